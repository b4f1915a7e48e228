"""Summaries, draws and predictions as tables."""

import arviz_stats as azs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import bayesformula as bf
from bayesformula.report.long_table import beside

SLEEP = bf.datasets.load("sleepstudy")
TESTS = bf.datasets.load("holzinger_swineford")
NEW = pd.DataFrame({"Days": [0, np.nan, 9], "Subject": "308", "draw": list("abc")}, [7, 7, 3])
ODD = "<b>_|&%"


def fit(*arguments, **options):
    return bf.fit(*arguments, seed=1, progress=False, **options)


@pytest.fixture(scope="module")
def line():
    """With sigma known and flat priors, the posterior is normal about least squares."""
    data = SLEEP.assign(Days=SLEEP["Days"].where(SLEEP.index != 3))
    priors = [bf.prior("flat", "Intercept"), bf.prior("constant(400)", "sigma")]
    return fit("Reaction ~ Days", data, prior=priors)


@pytest.fixture(scope="module")
def mixed():
    return fit("Reaction ~ Days + (1 | Subject)", SLEEP)


@pytest.fixture(scope="module")
def ratings():
    grades = pd.cut(SLEEP["Reaction"], [0, 260, 320, 999], labels=["low", "mid", ODD])
    return fit("grade ~ Days", SLEEP.assign(grade=grades), "cumulative")


def test_the_hdi_and_the_rope_are_arvizs(mixed):
    names = ["b_Days", "sd_Subject__Intercept"]
    ropes = dict(zip(names, [(10, 11), (0, 35)], strict=True))
    summary = mixed.summary(0.9, robust=True, ci_method="hdi", rope=ropes)
    found, posterior = summary.to_frame(), mixed.idata.posterior.to_dataset()
    for name in names:
        ends = azs.hdi(posterior[name], prob=0.9)
        percent = azs.ci_in_rope(posterior[[name]], ropes[name], ci_prob=0.9, ci_kind="hdi")[name]
        np.testing.assert_allclose(found.loc[name, ["lower", "upper"]], ends)
        assert found.at[name, "rope"] == pytest.approx(float(percent) / 100, abs=1 / 3600)
    assert np.isnan(found.at["sigma", "rope"])
    for text in ("Median", "l-90% HDI", "In ROPE", "10 to 11 for b_Days"):
        assert text in " ".join(str(summary).split())


def test_direction_and_rope_follow_a_normal_posterior(line):
    days, y = line.data["Days"], line.data["Reaction"]
    slope = stats.norm(stats.linregress(days, y).slope, 400 / np.sqrt(days.var() * (len(y) - 1)))
    longer = line.update(draws=6000, progress=False)
    found = longer.summary(p_direction=True, rope=(0, 15)).to_frame().loc["b_Days"]
    allowed = 4 * 0.5 / np.sqrt(found["ess_tail"])
    assert found["pd"] == pytest.approx(slope.sf(0), abs=allowed)
    assert found["rope"] == pytest.approx((slope.cdf(15) - slope.cdf(0)) / 0.95, abs=allowed)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rope": 0.1}, "lower and an upper end"),
        ({"rope": (1, -1)}, "lower and an upper end"),
        ({"rope": {"Dyas": (0, 1)}}, "no parameter 'Dyas'"),
        ({"ci_method": "hpd"}, '"eti" or "hdi"'),
    ],
)
def test_a_bad_summary_option_is_named(line, options, message):
    with pytest.raises(bf.SpecificationError, match=message):
        line.summary(**options)


def test_fits_go_side_by_side(line, mixed):
    table = bf.side_by_side({"line": line, "mixed": mixed}, robust=True)
    draws = mixed.draws()["sd_Subject__Intercept"]
    cell = "{:.2f} [{:.2f}, {:.2f}]".format(*draws.quantile([0.5, 0.025, 0.975]))
    rows = [[c.strip() for c in row.split("|")[1:-1]] for row in table.to_markdown().splitlines()]
    assert ["sd(Intercept)", "", cell] in rows
    assert ["Data:", "179 observations", "180 observations"] in rows
    chosen = bf.side_by_side({"line": line, "mixed": mixed}, ["sigma", "Days"]).to_frame()
    assert list(chosen.index) == [(p, f) for p in ("sigma", "b_Days") for f in ("line", "mixed")]
    assert chosen.at[("b_Days", "line"), "estimate"] == pytest.approx(line.draws()["b_Days"].mean())
    with pytest.raises(bf.SpecificationError, match="dict of fits"):
        bf.side_by_side([line, mixed])


@pytest.mark.parametrize(
    ("method", "escaped"),
    [
        ("to_markdown", r"&lt;b&gt;\_\|&amp;%"),
        ("to_html", "&lt;b&gt;_|&amp;%"),
        ("to_latex", r"\textless{}b\textgreater{}\_\textbar{}\&\%"),
    ],
)
def test_every_table_keeps_text_as_text(line, ratings, method, escaped):
    odd = fit(f"Reaction ~ `{ODD}`", SLEEP.rename(columns={"Days": ODD}))
    latent = fit(f"f =~ `{ODD}` + x2 + x3", TESTS.rename(columns={"x1": ODD}))
    tables = [
        odd.summary(),
        odd.summary().to_frame(),
        odd.fixef(),
        latent.residuals(),
        latent.residuals().to_frame(),
        odd.prior_summary(),
        odd.prior_summary().to_frame(),
        odd.prior_summary().describe(),
        ratings.predict(NEW),
        ratings.fitted(NEW),
        bf.side_by_side({ODD: line}),
        bf.compare({ODD: line, "again": line}),
    ]
    for table in tables:
        assert escaped in getattr(table, method)().replace(r"\allowbreak{}", "")


def test_draws_are_chosen_by_name_or_pattern(mixed):
    whole = mixed.draws()
    pd.testing.assert_frame_equal(mixed.draws(["sigma", "Days"]), whole[["sigma", "b_Days"]])
    assert list(mixed.draws("r_Subject")) == list(whole.filter(like="r_Subject["))
    assert list(mixed.draws("^b_", regex=True)) == ["b_Intercept", "b_Days"]
    for pattern, message in (("^z", "No parameter matches"), ("(", "no regular expression")):
        with pytest.raises(bf.SpecificationError, match=message):
            mixed.draws(pattern, regex=True)


def test_a_fit_gives_back_its_formula_and_the_rows_that_it_used(line):
    assert line.formula == bf.Formula("Reaction ~ Days")
    rows = line.data
    assert list(rows.index) == [k for k in range(180) if k != 3]
    rows.iloc[0] = 0
    assert line.data["Reaction"].equals(SLEEP["Reaction"].drop(3))


def test_residuals_are_the_response_less_the_predictions(line):
    draws, data = line.draws(), line.data
    means = draws[["b_Intercept"]].to_numpy() + np.outer(draws["b_Days"], data["Days"])
    errors = data["Reaction"].to_numpy() - means
    found = line.residuals(0.8, method="posterior_epred")
    assert found.index.equals(data.index)
    expected = [errors.mean(0), errors.std(0, ddof=1), *np.quantile(errors, [0.1, 0.9], axis=0)]
    np.testing.assert_allclose(found.T, expected, atol=1e-8)
    # Simulated responses add sigma. An SD of 4,000 draws has a relative error of 0.011.
    np.testing.assert_allclose(line.residuals()["error"], np.hypot(400, expected[1]), rtol=0.06)
    held = line.residuals(newdata=NEW.assign(Reaction=300.0), long=True)
    assert held["estimate"].isna().tolist() == [False, True, False]
    assert held["draw"].tolist() == list("abc")


def test_censored_rows_and_categories_have_no_residuals(ratings):
    data = SLEEP.assign(c=(SLEEP["Reaction"] > 400).astype(int))
    found = fit("Reaction | cens(c) ~ Days", data).residuals()
    assert found.isna().all(axis=1).equals(data["c"] == 1)
    with pytest.raises(bf.SpecificationError, match="numerical response"):
        ratings.residuals()


def test_ordinal_predictions_are_the_categories_shares(ratings):
    draws = ratings.draws()
    below = stats.logistic.cdf(draws.filter(like="b_Intercept").sub(9 * draws["b_Days"], axis=0))
    found = ratings.predict(NEW)
    assert list(found) == ["P(Y = low)", "P(Y = mid)", f"P(Y = {ODD})"]
    np.testing.assert_allclose(found.loc[3], np.diff(below.mean(axis=0), prepend=0, append=1))
    assert found.iloc[1].isna().all()
    long = ratings.predict(NEW, long=True)
    np.testing.assert_allclose(long["share"], found.to_numpy().ravel())
    assert long["category"].tolist() == ["low", "mid", ODD] * 3


@pytest.mark.parametrize("ndraws", [None, 7])
def test_long_tables_pair_each_draw_with_its_row(mixed, ndraws):
    long = mixed.epred_draws(NEW, ndraws=ndraws, re_formula="NA")
    assert list(long) == [*NEW, "row", "draw__", "epred"]
    assert len(long) == 3 * (ndraws or 4000)
    draws = mixed.draws().loc[long["draw__"]].reset_index()
    np.testing.assert_allclose(long["epred"], draws["b_Intercept"] + draws["b_Days"] * long["Days"])
    assert (NEW["draw"].to_numpy()[long["row"]] == long["draw"]).all()


def test_long_tables_take_categories_indicators_and_foreign_tables(ratings):
    long = ratings.epred_draws(pl.DataFrame({"Days": [0, 9], "unused": [[1], [2]]}))
    means = long.groupby(["Days", "category"])["epred"].mean()
    np.testing.assert_allclose(means, ratings.fitted({"Days": [0, 9]}, long=True)["estimate"])
    paths = fit("x1 + x2 ~ x3; x1 ~~ x2", TESTS.assign(x3=TESTS["x3"].where(TESTS.index > 0)))
    long = paths.predicted_draws(ndraws=2, seed=1)
    wide = paths.posterior_predict(ndraws=2, seed=1).sel(indicator="x2", obs=5)
    own = long[(long["row"] == 4) & (long["indicator"] == "x2")]
    np.testing.assert_array_equal(own["prediction"], wide.values.ravel())
    assert (own["x1"] == TESTS.at[5, "x1"]).all()


def test_a_long_table_overwrites_none_of_the_datas_columns():
    table = beside(pd.DataFrame({"row": ["a"], "row__": ["b"]}), {}, 1)
    assert table.to_dict("list") == {"row": ["a"], "row__": ["b"], "row____": [0]}
