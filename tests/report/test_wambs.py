"""The report's checks, and the checklist that sums them up."""

import re
from dataclasses import replace

import matplotlib.pyplot as plt
import numpy as np
import pytest
from scipy import signal, stats

import bayesformula as bf
from bayesformula.documents import Table
from bayesformula.report.wambs.checklist import checklist
from bayesformula.report.wambs.convergence import Convergence, run_twice_as_long
from tests.regression.design.fits import SMALL, simulated

NOTED = [
    bf.prior("normal(0, 100)", class_="Intercept", note="wide"),
    bf.prior("constant(2)", class_="sigma", note="known"),
]


@pytest.fixture(scope="module")
def fit():
    return bf.fit("y ~ 1", simulated(), prior=NOTED, **SMALL)


@pytest.fixture(scope="module")
def report(fit):
    return fit.prior_report(progress=False)


def tables(report, first):
    found = (b for b in report.blocks() if isinstance(b, Table) and b.header[0] == first)
    return [{row[0]: row[1:] for row in table.rows} for table in found]


def worries(table):
    return {int(row[0].partition(".")[0]): row[1] for row in table.rows}


def with_intercept(result, values):
    draws = replace(result.draws, scalars={**result.draws.scalars, "b_Intercept": values})
    return replace(result, posterior=draws)


def test_the_simulated_means_are_those_of_the_conjugate_model(report):
    before, after = (table["mean of y"] for table in tables(report, "Statistic"))
    mean = simulated().y.mean()

    for row, centre, sd in ((before, 0, 100), (after, mean, np.sqrt(2 * 4 / 60))):
        assert float(row[0]) == pytest.approx(mean, abs=0.005)
        # The 2.5% point of 500 normal draws has an error of 0.12 SDs; allow four.
        expected = stats.norm(centre, sd).interval(0.95)
        np.testing.assert_allclose(np.array(row[1:3], float), expected, atol=0.48 * sd)


def test_the_longer_run_has_twice_the_length_and_draws_of_its_own(fit):
    result = fit._result
    longer = run_twice_as_long(result, progress=False)

    assert len(longer.draws) == 2 * len(result.draws)
    assert longer.settings.warmup == 2 * result.settings.warmup
    assert longer.settings.seed != result.settings.seed


def test_what_was_not_checked_is_not_passed(fit):
    found = worries(fit.prior_report(False, rerun=False).blocks()[-1])

    assert [point for point, worry in found.items() if worry == "not checked"] == [3, 7, 8, 9]
    assert found[1] == "no"


def test_a_second_run_elsewhere_and_sticky_chains_are_worries(fit):
    noise = np.random.default_rng(0).normal(size=(3, len(fit.draws())))
    sticky = signal.lfilter([1], [1, -0.9], noise[2])
    first, alike, moved, slow = (
        with_intercept(fit._result, values) for values in (*noise[:2], noise[1] + 0.3, sticky)
    )

    assert Convergence(first, alike).unstable == []
    assert worries(checklist(Convergence(first, moved), [], []))[3] == "yes"
    # Its standard error is the root of (1 - 0.81) / 2000.
    assert Convergence(slow, None).frame.lag1["b_Intercept"] == pytest.approx(0.9, abs=0.04)
    found = worries(checklist(Convergence(slow, None), [], ["sigma"]))
    assert [found[point] for point in (1, 4, 5)] == ["yes"] * 3


def test_a_refit_counts_for_the_variances_only_if_it_changes_their_priors(fit):
    refits = fit.sensitivity({"far": bf.prior("normal(0.7, 0.25)", "Intercept")}, progress=False)
    found = worries(fit.prior_report(refits, rerun=False).blocks()[-1])

    assert (found[7], found[9]) == ("not checked", "yes")


def test_fit_measures_are_the_fits_own(fit, report):
    (measures,) = tables(report, "Measure")

    assert measures["Leave-one-out elpd (SE)"][0].startswith(f"{fit.loo().elpd:.1f} (")


def test_a_saved_report_has_its_figures(report, tmp_path):
    for suffix in ("md", "tex", "html"):
        report.save(tmp_path / f"my 100%.{suffix}")
    saved = {path.suffix: path.read_text("utf-8") for path in tmp_path.glob("my 100%.*")}
    in_markdown = re.findall(r"\]\((.*)\)", saved[".md"])
    in_latex = re.findall(r"includegraphics\[.*\]\{(.*)\}", saved[".tex"])

    assert in_markdown == in_latex == [f"my-100--figure-{k}.png" for k in range(1, 6)]
    assert all((tmp_path / name).read_bytes().startswith(b"\x89PNG") for name in in_latex)
    assert saved[".html"].count("data:image/png") == 5
    assert plt.get_fignums() == []
    with pytest.raises(bf.SpecificationError, match="ends in"):
        report.save(tmp_path / "report.pdf")


def test_a_pooled_fit_is_not_checked_against_its_first_data_set_alone():
    sets = [simulated(), simulated().assign(x=lambda rows: rows.z)]
    pooled = bf.fit_many("y ~ x", sets, **SMALL).pool()
    found = worries(pooled.prior_report().blocks()[-1])

    assert [found[point] for point in (3, 8)] == ["not checked"] * 2
    for call in (pooled.sensitivity, lambda: pooled.pp_check("loo_pit")):
        with pytest.raises(bf.SpecificationError, match="one data set"):
            call()
