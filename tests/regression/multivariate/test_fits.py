"""What a fit of several responses gives, against algebra on its own draws."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesformula as bf
from tests.regression.likelihood.cases import simulate

_RNG = np.random.default_rng(2)
DATA = simulate(subjects=20, items=6).assign(
    z=lambda d: 0.9 * d.y + _RNG.normal(0, 0.5, len(d)), late=lambda d: d.subject > 3
)
GAPPY = DATA.assign(y=DATA.y.mask(DATA.item == 0), z=DATA.z.mask(DATA.subject == 0))
MODELS = {
    "rescor": (bf.Multivariate("mvbind(y, z) | mi() ~ x", rescor=True), GAPPY),
    "groups": (
        bf.Multivariate(
            "y ~ x + (1 | p | subject)", "rating | subset(late) ~ a + (1 | p | subject)"
        ),
        DATA,
        ["gaussian", "cumulative"],
    ),
    "imputed": (bf.Multivariate("z | mi() ~ mi(y)", "y | mi() ~ x"), GAPPY),
}


@cache
def fitted(name):
    return bf.fit(*MODELS[name], seed=1, progress=False)


def test_missing_responses_add_nothing_to_the_error_of_loo():
    found = bf.fit("y | mi() ~ x", GAPPY, seed=1).loo()
    seen = found.elpd_i.to_numpy()[GAPPY["y"].notna()]

    assert found.se == pytest.approx(len(seen) * stats.sem(seen))


def flat(array):
    return array.stack(sample=["chain", "draw"]).transpose("sample", ...).to_numpy()


def assert_standard_normal(z):
    assert stats.kstest(np.ravel(z), "norm").pvalue > 1e-5


def test_predictions_have_a_last_dimension_of_responses():
    fit = fitted("rescor")
    found, d = fit.posterior_epred(), fit.draws()
    assert found.dims == ("chain", "draw", "obs", "resp")
    assert list(found["resp"]) == ["y", "z"]
    expected = d[["b_z_Intercept", "b_z_x"]] @ np.array([np.ones(len(DATA)), DATA.x])
    np.testing.assert_allclose(flat(found.sel(resp="z")), expected)
    np.testing.assert_allclose(flat(fit.posterior_linpred(resp="z")), expected)
    np.testing.assert_allclose(flat(fit.posterior_epred(resp=["z"]))[..., 0], expected)
    np.testing.assert_allclose(fit.fitted().loc["z", "estimate"], expected.mean())
    np.testing.assert_allclose(
        fit.residuals(method="posterior_epred", resp="z")["estimate"], GAPPY.z - expected.mean()
    )
    assert list(fit.epred_draws(ndraws=2)["resp"][:4]) == ["y", "y", "z", "z"]
    assert list(fit.predict(long=True)["resp"].unique()) == ["y", "z"]
    with pytest.raises(bf.SpecificationError, match="no response 'w'"):
        fit.posterior_predict(resp="w")


def test_simulated_responses_keep_their_correlation():
    fit, new = fitted("rescor"), DATA[:3]
    d, errors = fit.draws(), flat(fit.posterior_predict(new) - fit.posterior_epred(new))
    y, z = (errors / d[["sigma_y", "sigma_z"]].to_numpy()[:, None]).T
    rho = d["rescor__y__z"].to_numpy()
    assert_standard_normal([y, (z - rho * y) / np.sqrt(1 - rho**2)])


def test_a_missing_response_is_drawn_given_the_others_in_its_row():
    d, row = fitted("rescor").draws(), GAPPY.iloc[6]
    y, z = (d[f"b_{n}_Intercept"] + d[f"b_{n}_x"] * row.x for n in "yz")
    rho, sigma = d["rescor__y__z"], d["sigma_y"]
    mean = y + rho * sigma * (row.z - z) / d["sigma_z"]
    assert_standard_normal((d["Ymi_y[7]"] - mean) / (sigma * np.sqrt(1 - rho**2)))


def test_a_missing_predictor_is_drawn_given_the_response_that_it_predicts():
    fit, row = fitted("imputed"), GAPPY.iloc[6]
    d = fit.draws()
    slope, own, other = d["bsp_z_miy"], d["sigma_y"] ** -2, d["sigma_z"] ** -2
    score = own * (d["b_y_Intercept"] + d["b_y_x"] * row.x)
    score += other * slope * (row.z - d["b_z_Intercept"])
    precision = own + other * slope**2
    assert_standard_normal(((d["Ymi_y[7]"] - score / precision) * np.sqrt(precision))[::4])
    expected = d["b_z_Intercept"] + slope * d["Ymi_y[7]"]
    np.testing.assert_allclose(flat(fit.posterior_epred(resp="z"))[:, 6], expected)
    np.testing.assert_array_equal(
        flat(fit.impute())[:, 6], np.c_[np.full(len(d), row.z), d["Ymi_y[7]"]]
    )


def test_a_new_row_without_its_predictor_is_scored_by_integrating_over_it():
    fit, new = fitted("imputed"), GAPPY.iloc[[6] * 50]
    d = fit.draws()
    mean = d["b_z_Intercept"] + d["bsp_z_miy"] * (d["b_y_Intercept"] + d["b_y_x"] * new.x.iloc[0])
    exact = stats.norm(mean, np.hypot(d["sigma_z"], d["bsp_z_miy"] * d["sigma_y"])).pdf(
        new.z.iloc[0]
    )
    found = np.exp(flat(fit.log_lik(new)))
    assert found.mean() == pytest.approx(exact.mean(), abs=5 * found.std() / found.size**0.5)


def test_a_lone_response_with_gaps_has_the_posterior_of_its_complete_rows():
    fit = bf.fit("y | mi() ~ x", GAPPY, seed=1, progress=False)
    seen, d = GAPPY.dropna(subset="y"), fit.draws()
    line = stats.linregress(seen.x, seen.y)
    assert d["b_x"].mean() == pytest.approx(line.slope, abs=0.1 * line.stderr)
    assert d["b_x"].std() == pytest.approx(line.stderr, rel=0.08)
    assert_standard_normal((d["Ymi[7]"] - d["b_Intercept"] - d["b_x"] * DATA.x[6]) / d["sigma"])
    assert fit.posterior_predict().dims == ("chain", "draw", "obs")
    assert (flat(fit.log_lik())[:, GAPPY.y.isna()] == 0).all()
    mu = flat(fit.posterior_epred(seen))
    r2 = mu.var(axis=1) / (mu.var(axis=1) + (seen.y.to_numpy() - mu).var(axis=1))
    np.testing.assert_allclose(fit.bayes_r2(summary=False)["R2"], r2)


def test_a_new_level_has_correlated_effects_in_the_responses():
    fit, new = fitted("groups"), DATA[:2].assign(subject=["new", "newer"])
    own = fit.posterior_linpred(new, allow_new_levels=True) - fit.posterior_linpred(
        new, re_formula="NA"
    )
    d = fit.draws()
    sds = d[["sd_subject__y_Intercept", "sd_subject__rating_Intercept"]].to_numpy()
    y, rating = (flat(own) / sds[:, None]).T
    rho = d["cor_subject__y_Intercept__rating_Intercept"].to_numpy()
    assert_standard_normal([y, (rating - rho * y) / np.sqrt(1 - rho**2)])


def test_a_response_counts_only_in_its_subset():
    fit = fitted("groups")
    total, y, rating = (flat(fit.log_lik(resp=resp)) for resp in (None, "y", "rating"))
    y[:, DATA.late] += rating
    np.testing.assert_allclose(total, y)
    np.testing.assert_allclose(flat(fit.log_lik(DATA)), y)
    simulated = fit.posterior_predict(ndraws=2).sel(resp="rating")
    np.testing.assert_array_equal(np.isnan(simulated[0, 0]), ~DATA.late)
    assert len(fit.loo(resp="rating").elpd_i) == DATA.late.sum()
    with pytest.raises(bf.SpecificationError, match="differ in their categories"):
        fit.posterior_epred()


def test_coefficients_and_group_effects_are_named_after_their_responses():
    fit = fitted("groups")
    d, effects = fit.draws(), fit.ranef()["subject"]
    assert fit.fixef().loc["rating_a", "estimate"] == pytest.approx(d["b_rating_a"].mean())
    assert list(effects.index[:2]) == [("0", "y_Intercept"), ("0", "rating_Intercept")]
    own = d["b_y_Intercept"] + d["r_subject__y[5,Intercept]"]
    assert fit.coef()["subject"].loc[("5", "y_Intercept"), "estimate"] == pytest.approx(own.mean())
    assert "cor(y_Intercept,rating_Intercept)" in str(fit)


def test_effects_are_shown_for_the_responses_that_have_them():
    fit = fitted("groups")
    found = fit.conditional_effects().to_frame()
    assert set(zip(found["resp"], found["effect"], strict=True)) == {("y", "x"), ("rating", "a")}
    assert set(fit.conditional_effects("x").to_frame()["effect"]) == {"x"}
    slope = fit.average_effects("x", resp="y").to_frame()["estimate"]
    assert slope.item() == pytest.approx(fit.draws()["b_y_x"].median())
    with pytest.raises(bf.SpecificationError, match="resp=: y, rating"):
        fit.marginal_means("a")


def test_leaving_out_one_of_correlated_responses_is_refused():
    with pytest.raises(bf.UnsupportedError, match="correlated residuals"):
        fitted("rescor").loo(resp="y")


@pytest.mark.filterwarnings("ignore:.*Pareto k")
def test_cross_validation_by_refitting_agrees_with_importance_sampling():
    fit = fitted("rescor")
    refitted = fit.kfold(4, seed=1, progress=False).elpd_i
    assert np.corrcoef(refitted, fit.loo().elpd_i)[0, 1] > 0.97


def test_dots_amend_every_formula():
    fit = fitted("rescor").update(formula=". ~ . + a", progress=False)
    assert {"b_y_a", "b_z_a", "b_z_x", "rescor__y__z"} <= set(fit.draws())


def test_a_fit_survives_pickling():
    fit = fitted("imputed")
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(fit)).fitted(), fit.fitted())


def test_the_slope_of_an_imputed_predictor_does_not_depend_on_its_zero():
    data = DATA.assign(x=DATA.x.mask(DATA.index % 7 == 0), y=DATA.y + DATA.x)
    formula = bf.Multivariate("y ~ mi(x)", "x | mi() ~ 1")
    near, far = (
        bf.fit(formula, data.assign(x=data.x + zero), seed=1, progress=False).draws()["bsp_y_mix"]
        for zero in (0, 20)
    )
    assert far.mean() == pytest.approx(near.mean(), abs=0.15 * near.std())


def test_new_rows_outside_a_subset_may_hold_anything():
    data = DATA.assign(kind=DATA.item.map("aabbcc".__getitem__), rt=DATA.rt.where(DATA.item < 4, 0))
    formula = bf.Multivariate("rt | subset(kind != 'c') ~ kind", "y ~ x")
    fit = bf.fit(formula, data, ["lognormal", "gaussian"], seed=1, progress=False)
    expected, outside = flat(fit.log_lik()), data.kind == "c"
    np.testing.assert_allclose(flat(fit.log_lik(data)), expected)
    np.testing.assert_allclose(flat(fit.log_lik(data[outside])), expected[:, outside])


def test_a_response_is_shrunk_as_it_would_be_alone():
    text, settings = "horseshoe(par_ratio = 0.2)", {"seed": 1, "progress": False}
    formula = bf.Multivariate("z ~ x", "y | subset(late) ~ x + a + se", rescor=False)
    joint = bf.fit(formula, DATA, prior=bf.prior(text, resp="y"), **settings)
    alone = bf.fit("y ~ x + a + se", DATA[DATA.late], prior=bf.prior(text), **settings).draws()
    draws = pickle.loads(pickle.dumps(joint)).draws()
    for name in ("x", "se"):
        assert stats.ks_2samp(draws[f"b_y_{name}"], alone[f"b_{name}"]).statistic < 0.07
        assert stats.ks_2samp(draws[f"sdb_y_{name}"], alone[f"sdb_{name}"]).statistic < 0.07
    assert f"{0.2 / DATA.late.sum() ** 0.5:.6g}" in str(joint.prior_summary())
    assert "hs_global_y" in str(joint)
