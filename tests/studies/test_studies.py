import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesformula as bf
from bayesformula.posterior.sampling.refits import Failure, run_all

SLEEP = bf.datasets.load("sleepstudy")
SAMPLES = [SLEEP.sample(90, random_state=k) for k in range(6)]
QUICK = {"seed": 1, "progress": False}
SHORT = {"chains": 2, "draws": 200, **QUICK}
SPAWN = multiprocessing.get_context("spawn")
PROPER = [
    bf.prior("normal(0, 0.05)"),
    bf.prior("normal(5.5, 0.3)", "Intercept"),
    bf.prior("normal(0, 0.3)", "sigma"),
]


class Fatal(pd.DataFrame):
    """Data that kills the first worker to receive it."""

    def __reduce_ex__(self, protocol):
        return _arrive, (pd.DataFrame(self), self.attrs["flag"], os.getpid())


def _arrive(data, flag, parent):
    if os.getpid() == parent:  # Dask's scheduler, which passes it on.
        data = Fatal(data)
        data.attrs["flag"] = flag
    elif not flag.exists():
        flag.touch()
        os._exit(1)
    return data


def study(executor, flag=None):
    datasets = list(SAMPLES)
    if flag:
        datasets[3] = Fatal(datasets[3])
        datasets[3].attrs["flag"] = flag
    return bf.fit_many("Reaction ~ Days", datasets, executor=executor, **QUICK).draws()


@pytest.fixture(scope="module")
def serial():
    with ThreadPoolExecutor(1) as one:
        return study(one)


def test_threads_give_the_serial_results(serial):
    assert study(None).equals(serial)


def test_a_process_pool_gives_them_though_a_worker_is_killed(serial, tmp_path):
    with ProcessPoolExecutor(2, mp_context=SPAWN) as pool:
        assert study(pool, tmp_path / "killed").equals(serial)
    assert (tmp_path / "killed").exists()


def test_dask_gives_them_though_a_worker_is_killed(serial, tmp_path):
    from dask.distributed import Client, LocalCluster

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(host="127.0.0.1", **options) as cluster, Client(cluster) as client:
        assert study(client, tmp_path / "killed").equals(serial)
    assert (tmp_path / "killed").exists()


def test_a_task_that_always_kills_its_worker_loses_no_other():
    tasks = [partial(abs, -1), partial(os._exit, 1), partial(abs, -3)]
    with ProcessPoolExecutor(1, mp_context=SPAWN) as pool:
        first, fatal, last = run_all(tasks, executor=pool, progress=False)
    assert (first, type(fatal), last) == (1, Failure, 3)


def test_a_failed_fit_is_reported_and_the_others_kept(serial):
    with pytest.warns(bf.BayesFormulaWarning, match="1 of 3 fits failed"):
        fits = bf.fit_many("Reaction ~ Days", [SAMPLES[0], SLEEP[["Days"]], SAMPLES[2]], **QUICK)
    assert "Reaction" in fits.failures[1]
    np.testing.assert_array_equal(fits[2].draws(), serial.loc[2])
    with pytest.raises(bf.SpecificationError, match="Dyas"):
        bf.fit_many("Reaction ~ Dyas", SAMPLES[:2], **QUICK)


def test_pooling_follows_rubins_rules():
    pooled = bf.fit_many("Reaction ~ Days", SAMPLES, **QUICK).pool().summary().to_frame()
    pooled = pooled.loc["b_Days"]
    lines = [stats.linregress(data["Days"], data["Reaction"]) for data in SAMPLES]
    slopes, within = [line.slope for line in lines], np.mean([line.stderr**2 for line in lines])
    between = np.var(slopes, ddof=1) * (1 + 1 / 6)
    assert pooled["mean"] == pytest.approx(np.mean(slopes), abs=0.05)
    assert pooled["sd"] == pytest.approx(np.sqrt(within + np.var(slopes)), rel=0.04)
    assert pooled["fmi"] == pytest.approx(between / (between + within), abs=0.03)


def test_data_sets_may_be_keyed_by_tuples():
    fits = bf.fit_many("Reaction ~ Days", {(90, "a"): SAMPLES[0], (90, "b"): SAMPLES[1]}, **QUICK)

    slopes = fits.to_frame()["mean"].xs("b_Days", level="parameter").to_dict()

    assert slopes == pytest.approx({key: fit.draws()["b_Days"].mean() for key, fit in fits.items()})
    assert fits.draws().index[-1] == ((90, "b"), 3999)
    assert fits.pool().fixef().at["Days", "estimate"] == pytest.approx(np.mean([*slopes.values()]))


@pytest.mark.parametrize(
    ("formula", "family", "labels", "cause"),
    [
        (bf.SEM("Reaction ~ Days", group="k"), None, ("ab", "ba"), "groups are b, a"),
        ("Reaction ~ k", None, ("ac", "bc"), "levels of k are b, c"),
        ("k ~ Days", "bernoulli", ("ab", "bc"), "categories are b, c"),
    ],
)
def test_names_that_differ_in_meaning_are_not_pooled(formula, family, labels, cause):
    datasets = [SLEEP.assign(k=list(pair) * 90) for pair in labels]
    fits = bf.fit_many(formula, datasets, family, **QUICK)

    for method in (fits.pool, fits.draws):
        with pytest.raises(bf.DataError, match=cause):
            method()
    with pytest.warns(bf.BayesFormulaWarning, match=cause):
        fits.to_frame()


def assert_calibrated(calibration):
    """The verdict fails one right model in 100, so take more simulations and a rarer p-value."""
    p_values = calibration.to_frame()["p_value"]
    assert p_values.min() > 5e-5
    assert calibration.passed == (p_values.min() >= 0.01 / len(p_values))


def test_calibration_passes_and_catches_a_wrong_prior():
    calibrate = partial(bf.calibrate, "Reaction ~ Days", SLEEP[:20], "lognormal", PROPER, **SHORT)
    assert_calibrated(calibrate(simulations=200))
    wrong = calibrate(simulations=100, truth=bf.prior("normal(0.15, 0.05)"))
    assert not wrong.to_frame().loc["b_Days", "passed"]
    assert "FAILED for" in str(wrong)
    assert len(wrong.plot().axes) == 4


def test_calibration_passes_for_a_cfa():
    tests = bf.datasets.load("holzinger_swineford")[:100]
    priors = [bf.prior("normal(1, 0.3)", "loading")]
    priors += [bf.prior("gamma(10, 12)", class_) for class_ in ("sigma", "sd")]
    syntax = "f =~ x1 + x2 + x3 + x4"
    assert_calibrated(bf.calibrate(syntax, tests, prior=priors, simulations=100, **SHORT))


def test_leaving_out_each_subject_matches_the_closed_form():
    flat = [bf.prior("flat", "Intercept"), bf.prior("constant(50)", "sigma")]
    data = SLEEP.assign(Days=SLEEP["Days"].where(SLEEP.index != 3)).set_axis([0] * 180)
    fit = bf.fit("Reaction ~ Days", data, prior=flat, **QUICK)
    used, expected = data.dropna(), []
    for subject, held in used.groupby("Subject"):
        rest = used[used["Subject"] != subject]
        x, new = (np.column_stack([np.ones(len(d)), d["Days"]]) for d in (rest, held))
        inverse = np.linalg.inv(x.T @ x)
        spread = 50 * np.sqrt(1 + ((new @ inverse) * new).sum(axis=1))
        centre = new @ inverse @ x.T @ rest["Reaction"].to_numpy()
        expected += list(stats.norm.logpdf(held["Reaction"], centre, spread))
    result = fit.kfold(18, group="Subject", progress=False)
    np.testing.assert_allclose(result.elpd_i, expected, atol=0.03)
    # R's loo package takes the sample SD, as brms's kfold does.
    assert result.se == pytest.approx(len(expected) * stats.sem(result.elpd_i.values))


def test_unseen_groups_are_harder_to_predict_than_unseen_rows():
    fit = bf.fit("Reaction ~ Days + (1 | Subject)", SLEEP, **QUICK)
    by_row = fit.kfold(progress=False)
    assert by_row.elpd == pytest.approx(fit.loo().elpd, abs=8)
    assert fit.kfold(6, group="Subject", progress=False).elpd < by_row.elpd - 40


def test_kfold_names_a_bad_seed_and_too_few_groups():
    fit = bf.fit("Reaction ~ Days", SLEEP, **QUICK)
    for seed in (-1, 1.5):
        with pytest.raises(bf.SpecificationError, match="seed must be a whole number"):
            fit.kfold(seed=seed, progress=False)
    with pytest.raises(bf.SpecificationError, match="too few for k=2"):
        fit.kfold(group=["all"] * len(SLEEP), progress=False)


def test_an_unknown_data_set_is_named_beside_the_known():
    fits = bf.fit_many("Reaction ~ Days", {"all": SLEEP}, **QUICK)
    with pytest.raises(bf.DataError, match=r"no data set 0\. They are: all"):
        fits[0]


def test_calibrate_names_sample_prior_as_an_argument_that_it_lacks():
    with pytest.raises(TypeError, match=r"calibrate\(\) got an unexpected .* 'sample_prior'"):
        bf.calibrate("y ~ 1", pd.DataFrame({"y": [0.0, 1.0]}), sample_prior="yes")
