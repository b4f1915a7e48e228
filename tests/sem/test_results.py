"""What a fitted SEM reports."""

import numpy as np
import pandas as pd
import pytest

import bayesformula as bf
from bayesformula.sem.model import LatentModel
from bayesformula.sem.results.standardize import standardized
from bayesformula.sem.table.partable import entry_name
from tests import peers
from tests.seeds import monte_carlo

TWO = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"
TRUE = """f =~ 0.8*x1 + 0.7*x2 + 0.6*x3; g =~ 0.8*x4 + 0.7*x5 + 0.6*x6; f ~~ 0.3*g
    x1 ~~ 0.36*x1; x2 ~~ 0.51*x2; x3 ~~ 0.64*x3; x4 ~~ 0.36*x4; x5 ~~ 0.51*x5; x6 ~~ 0.64*x6"""
INDEX_CASES = ("hs_three_factors", "hs_mimic", "hs_scalar", "growth_covariates", "missing_fiml")


def fit(*arguments, **options):
    return bf.fit(*arguments, seed=1, progress=False, **options)


def sem_of(case):
    options = {name.replace(".", "_"): value for name, value in case["options"].items()}
    return bf.SEM(case["syntax"], growth=options.pop("function", "") == "growth", **options)


@pytest.fixture(scope="module")
def gappy(hs):
    data = hs.assign(x2=hs.x2.where(hs.index % 7 > 0)).set_axis([f"p{k}" for k in hs.index])
    return data.sample(frac=1, random_state=1)


@pytest.fixture(scope="module")
def grouped(gappy):
    return fit(bf.SEM("g =~ x4 + x5 + x6 + x2; g ~ grade", group="sex"), gappy)


@pytest.fixture(scope="module")
def cfa(hs):
    return fit(TWO, hs)


@pytest.mark.parametrize("case", peers.cases("lavaan_models", lambda c: c["estimator"] == "ML"))
def test_lavaans_estimates_standardise_to_its_std_all(case):
    model = LatentModel(sem_of(case), peers.load(case["data"]))
    rows = {
        row["lhs"]
        if row["op"] == ":="
        else entry_name(*map(row.get, ("lhs", "op", "rhs")), row["group"] - 1): row
        for row in case["parameters"]
    }
    found = standardized(
        model.structure, {n: np.array([row["est"]]) for n, row in rows.items() if row["free"]}
    )
    assert {name for name, row in rows.items() if row["free"] or row["op"] == ":="} <= found.keys()
    for name in found.keys() & rows.keys():
        assert found[name][0] == pytest.approx(rows[name]["std_all"], abs=1e-6), name


@pytest.mark.parametrize("case", peers.cases("lavaan_models", lambda c: c["id"] in INDEX_CASES))
def test_fit_indices_are_near_lavaans(case):
    found = fit(sem_of(case), peers.load(case["data"])).fit_indices()["estimate"]
    # An RMSEA near zero is the root of a small, noisy excess.
    assert found["brmsea"] ** 2 == pytest.approx(case["fit"]["rmsea"] ** 2, abs=0.0005)
    assert found["bcfi"] == pytest.approx(case["fit"]["cfi"], abs=0.005)
    assert found["srmr"] == pytest.approx(case["fit"]["srmr"], abs=0.005)
    assert found["df"] == pytest.approx(case["df"], abs=2)


def test_ppp_is_that_of_replicated_rows(cfa, hs):
    def ratio(rows, implied):
        product = np.linalg.solve(implied, np.cov(rows.T, bias=True))
        return len(rows) * (np.trace(product) - np.linalg.slogdet(product)[1] - 6)

    rows, rng, exceeds = hs.filter(regex="x[1-6]").to_numpy(), monte_carlo(1), []
    for _, d in cfa.draws()[::4].iterrows():
        loadings = np.zeros((6, 2))
        loadings[:3, 0], loadings[3:, 1] = [1, d["f=~x2"], d["f=~x3"]], [1, d["g=~x5"], d["g=~x6"]]
        factors = np.array([[d["f~~f"], d["f~~g"]], [d["f~~g"], d["g~~g"]]])
        implied = loadings @ factors @ loadings.T + np.diag([d[f"x{k}~~x{k}"] for k in range(1, 7)])
        replicate = rng.multivariate_normal(np.zeros(6), implied, len(rows))
        exceeds.append(ratio(replicate, implied) > ratio(rows, implied))
    # The share is near 0.04, so its standard error from 1,000 draws is 0.006.
    assert cfa.fit_indices().estimate["ppp"] == pytest.approx(np.mean(exceeds), abs=0.025)


def test_residuals_are_near_those_of_the_implied_correlations(cfa, hs):
    std, found = cfa.standardized(), cfa.residuals().to_frame()
    implied = (std["f=~x3"] * std["f~~g"] * std["g=~x5"]).mean()
    assert len(found) == 15
    assert found.estimate["x3~~x5"] == pytest.approx(hs.x3.corr(hs.x5) - implied, abs=0.01)
    assert len(cfa.residuals().plot().axes[0].texts) == 15


def test_r_squared_is_the_squared_standardised_loading(cfa):
    np.testing.assert_allclose(cfa.draws()["r2_x2"], cfa.standardized()["f=~x2"] ** 2)


def test_factor_scores_follow_the_conditional_normal(hs):
    data = hs.assign(x2=hs.x2.where(hs.index > 0))
    syntax = "f =~ x1 + 2*x2; f ~ 0.5*x3; f ~~ 3*f; x1 ~~ 1*x1; x2 ~~ 4*x2; x1 ~ 1*1; x2 ~ 0*1"
    model = LatentModel(bf.SEM(syntax), data)
    means, sds = model.observation.score_moments({"unused": np.zeros(2)}, model.sample)
    precision = 1 / 3 + 1 + data.x2.notna()
    expected = (0.5 * data.x3 / 3 + (data.x1 - 1) + data.x2.fillna(0) / 2) / precision
    np.testing.assert_allclose(means[:, 0], expected)
    np.testing.assert_allclose(sds[:, 0], precision**-0.5)


def test_factor_scores_line_up_with_the_input_rows(grouped, gappy):
    scores = grouped.factor_scores()
    assert scores.index.equals(gappy.index)
    assert scores.g.isna().equals(gappy.grade.isna())
    pd.testing.assert_frame_equal(grouped.factor_scores(gappy[5:9]), scores[5:9])
    draws = grouped.factor_scores(gappy[:4], kind="draws", seed=1)
    np.testing.assert_allclose(draws.mean(["chain", "draw"]), scores[:4], atol=0.03)
    np.testing.assert_allclose(
        draws.std(["chain", "draw"]), grouped.factor_scores(kind="sd")[:4], rtol=0.05
    )


def test_new_rows_come_back_in_place(grouped, gappy):
    new = gappy[:5].assign(grade=[7, 8, np.nan, 7, 8])
    predicted = grouped.posterior_predict(new[["sex", "grade"]], seed=1)
    assert predicted.shape == (4, 1000, 5, 4)
    for values in (predicted.to_numpy()[..., 0], grouped.log_lik(new).to_numpy()):
        assert np.isnan(values).any(axis=(0, 1)).tolist() == [False, False, True, False, False]
    np.testing.assert_allclose(grouped.log_lik(gappy[:5]), grouped.log_lik()[:, :, :5])
    with pytest.raises(bf.DataError, match="not fitted: 3"):
        grouped.posterior_predict(new.assign(sex=3))


def test_predictions_reproduce_a_saturated_models_moments(hs):
    rows = fit("x1 + x2 ~ x3; x1 ~~ x2", hs).posterior_predict(seed=1).to_numpy()
    joint = np.column_stack([rows.reshape(-1, 2), np.tile(hs.x3, 4000)])
    np.testing.assert_allclose(joint.mean(axis=0), hs[["x1", "x2", "x3"]].mean(), atol=0.02)
    np.testing.assert_allclose(np.cov(joint.T), hs[["x1", "x2", "x3"]].cov(), atol=0.05)


def test_predicted_rows_share_their_clusters_effect(hs):
    sem = bf.SEM("x1 ~~ 1*x1; x1 ~RF~ 3*x1; x1 ~ prior('normal(0, 0.001)')*1", cluster="school")
    rows = fit(sem, hs, sample_prior="only", draws=2000).posterior_predict(seed=1).to_numpy()
    found = np.cov(rows.reshape(8000, -1)[:, [0, 1, 300]].T)
    np.testing.assert_allclose(found, [[4, 3, 0], [3, 4, 0], [0, 0, 4]], atol=0.35)


def test_simulated_rows_have_the_implied_moments():
    rows = bf.simulate("f =~ y1 + 0.5*y2; f ~ 2*x; y2 ~ 3*1; y1 ~~ 0.2*y1", 200_000, seed=1)
    np.testing.assert_allclose(rows[["y1", "y2", "x"]].mean(), [0, 3, 0], atol=0.02)
    expected = [[5.2, 2.5, 2], [2.5, 2.25, 1], [2, 1, 1]]
    np.testing.assert_allclose(rows[["y1", "y2", "x"]].cov(), expected, rtol=0.02)
    with pytest.raises(bf.SpecificationError, match="have none: f=~y2"):
        bf.simulate("f =~ y1 + y2", 10)
    with pytest.raises(bf.SpecificationError, match="too large"):
        bf.simulate("a ~~ 2*b", 10)


def test_one_orientation_in_every_chain(hs):
    draws = fit(bf.SEM("f =~ x4 + x5 + x6", std_lv=True), hs.assign(x5=-hs.x5)).draws()
    assert (draws["f=~x4"] > 0).all()
    assert (draws["f=~x4"] * draws["f=~x5"]).mean() == pytest.approx(-hs.x4.cov(hs.x5), abs=0.05)


def test_a_lower_second_group_has_a_negative_latent_mean():
    parts = [bf.simulate(f"{TRUE}; f ~ {-k}*1", 300, seed=k).assign(arm=k) for k in (0, 1)]
    sem = bf.SEM(TWO, std_lv=True, group="arm", group_equal=["loadings", "intercepts"])
    draws = fit(sem, pd.concat(parts)).draws()["f~1.g2"]
    assert abs(draws.mean() + 1) < 3 * draws.std() < 0.5


def test_a_variance_at_its_bound_is_flagged():
    matrix = pd.DataFrame([[1, 0.8, 0.7], [0.8, 1, 0.4], [0.7, 0.4, 1]], columns=list("abc"))
    with pytest.warns(bf.BayesFormulaWarning, match=r"bound of zero: a~~a\."):
        heywood = fit("f =~ a + b + c", bf.Covariance(matrix, 200))
    assert (heywood.draws()["a~~a"] > 0).all()
    assert "Heywood" in str(heywood)


@pytest.mark.filterwarnings("ignore::bayesformula.ConvergenceWarning")
def test_a_two_item_factor_on_its_own_is_named(hs):
    with pytest.warns(bf.BayesFormulaWarning, match="(?s)identif.*f=~x2"):
        fit("f =~ x1 + x2", hs, draws=100)


def test_units_change_no_standardised_result(cfa, hs):
    scaled = fit(TWO, hs.assign(x1=hs.x1 * 1e4, x5=hs.x5 / 1e4)).standardized()
    usual = cfa.standardized()
    # Two means of at least 2,000 effective draws differ by 0.03 SDs.
    assert ((scaled.mean() - usual.mean()).abs() < 0.12 * usual.std()).drop(["f~~f", "g~~g"]).all()


def test_a_product_is_taken_draw_by_draw(hs):
    mediation = fit("x5 ~ a*x1; x6 ~ b*x5 + x1; ab := a*b", hs[:30])
    draws = mediation.draws()
    np.testing.assert_array_equal(draws["ab"], draws["x5~x1"] * draws["x6~x5"])
    assert mediation.summary().to_frame().lower["ab"] == pytest.approx(draws["ab"].quantile(0.025))


def test_the_summary_has_minorbsems_sections(hs):
    sem = bf.SEM(f"{TWO}; h =~ x7 + x8 + x9; g ~ f + h", std_lv="total", minor_factors="normal")
    text = str(fit(sem, hs, sample_prior="only"))
    titles = ["Paths:", "R-squared:", "Loadings:", "Factor correlations:", "Residual variances:"]
    places = [text.index(title) for title in ("rmse", *titles)]
    assert places == sorted(places)


def test_methods_say_when_they_do_not_apply(hs):
    priors = [bf.prior("normal(0, 1)")]
    with pytest.raises(bf.SpecificationError, match="is for an SEM"):
        fit("x1 ~ x2", hs, prior=priors, sample_prior="only").standardized()
    with pytest.raises(bf.SpecificationError, match="prior-only"):
        fit(TWO, hs, sample_prior="only").fit_indices()


def test_new_rows_need_a_summarys_means(hs):
    summarised = fit(TWO, bf.Covariance(hs.filter(regex="^x").cov(), len(hs)))
    with pytest.raises(bf.DataError, match="had none"):
        summarised.factor_scores(hs)


def test_simulated_responses_keep_the_missing_values_and_the_parameters(gappy):
    model = LatentModel(bf.SEM(f"{TWO}; f ~ grade", group="sex"), gappy)
    before = model.observed()[0]
    changed = model.with_observed(np.nan_to_num(2 * before))
    np.testing.assert_array_equal(changed.observed()[0], 2 * before)
    np.testing.assert_array_equal(type(model)(model.sem, changed.data).observed()[0], 2 * before)
    np.testing.assert_array_equal(model.observed()[0], before)
    assert changed.parameters == model.parameters


def test_expected_values_follow_the_paths(grouped, gappy):
    new, draws = pd.DataFrame({"sex": gappy.sex.iloc[0], "grade": [7, np.nan, 9]}), grouped.draws()
    expected = draws[["x5~1"]].to_numpy() + np.outer(draws["g=~x5"] * draws["g~grade"], new.grade)
    for method in (grouped.posterior_epred, grouped.posterior_linpred):
        found = method(new).sel(indicator="x5").to_numpy()
        np.testing.assert_allclose(found.reshape(-1, 3), expected)
        with pytest.raises(bf.SpecificationError, match="dpar applies to regressions"):
            method(dpar="sigma")


def test_without_predictors_or_intercepts_the_expected_values_are_the_means(cfa, hs):
    means = cfa.posterior_epred(hs[:2]).sel(indicator="x2")
    error = hs.x2.sem() / means.isel(obs=0).size ** 0.5
    np.testing.assert_allclose(means.mean(["chain", "draw"]), hs.x2.mean(), atol=4 * error)


def test_a_summary_has_no_rows_to_fold(hs):
    summaries = {
        name: bf.Covariance(rows.cov(), 150) for name, rows in hs[["x1", "x2"]].groupby(hs.sex)
    }
    with pytest.raises(bf.DataError, match="a Covariance has none"):
        fit(bf.SEM("x1 ~ x2", group="sex"), summaries).kfold()


def test_a_pair_that_no_row_has_together_has_no_residual():
    rows = bf.simulate("f =~ 1*a + 1*b + 1*c + 1*d; f ~~ 4*f", 20_000, seed=1)
    rows.loc[:9_999, "a"], rows.loc[10_000:, "d"] = np.nan, np.nan
    cohorts = fit("f =~ a + b + c + d", rows)

    assert list(cohorts.residuals().to_frame().index) == ["a~~b", "a~~c", "b~~c", "b~~d", "c~~d"]
    # The model is true, so no residual is much more than a correlation's standard error.
    assert cohorts.fit_indices().loc["srmr", "estimate"] < 10_000**-0.5


@pytest.mark.parametrize("syntax", ["f =~ x1 + x2 + x3", "x1 ~ x2"])
def test_updating_with_plain_syntax_keeps_the_options(hs, syntax):
    options = {"std_lv": True, "group": "school"}
    before = fit(bf.SEM("f =~ x4 + x5 + x6", **options), hs)

    after = before.update(formula=syntax, progress=False)

    assert after.draws().equals(fit(bf.SEM(syntax, **options), hs).draws())


@pytest.mark.parametrize("syntax", ["f =~ x4 + x5 + x6", "x4 + x5 ~ x1 + x2"])
def test_taking_means_from_the_data_wins_no_comparison(hs, syntax):
    """Under wide priors on the means, the two fits are one model."""
    fits = {str(m): fit(bf.SEM(syntax, meanstructure=m), hs) for m in (False, True)}

    assert bf.compare(fits)["elpd_diff"].abs().max() < 0.6
    assert fits["False"].loo().elpd == pytest.approx(fits["True"].loo().elpd, abs=0.6)


def test_the_summary_and_the_fit_indices_give_one_ppp(hs):
    saturated = fit("f =~ x4 + x5 + x6", hs)

    assert f"PPP: {saturated.fit_indices().loc['ppp', 'estimate']:.3f}" in str(saturated)
