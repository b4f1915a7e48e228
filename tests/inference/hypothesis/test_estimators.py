"""Each estimator, on a model whose answer is known."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import bayesformula as bf
from bayesformula.engine import nuts
from tests.inference.hypothesis.checks import assert_close, assert_withheld, first


@pytest.fixture(scope="module")
def known():
    """Priors N(0, 1), and independent posteriors N(0.6, 0.1) for ga and N(0.2, 0.1) for gb."""
    noise = np.linspace(-1, 1, 99)
    y = np.concatenate([0.6 / 0.99 + noise, 0.2 / 0.99 + noise])
    data = pd.DataFrame({"g": np.repeat(["a", "b"], 99), "y": y})
    priors = [bf.prior("normal(0, 1)"), bf.prior("constant(1)", "sigma")]
    return bf.fit("y ~ 0 + g", data, prior=priors, seed=2, progress=False)


A, B = stats.norm(0.6, 0.1), stats.norm(0.2, 0.1)


def test_an_equality_six_sds_from_the_draws(known):
    assert_close(first(known, "ga = 0"), 1 / 6.566e6)


def test_a_complement_that_no_draw_reaches(known):
    row = first(known, "ga > 0")
    assert row["bf_complement"] == pytest.approx(A.sf(0) / A.cdf(0), rel=0.04)


def test_values_beyond_the_range_of_floats_keep_their_logarithms(known):
    weighed = known.hypothesis("ga < -5")
    expected = A.logcdf(-5) - stats.norm.logcdf(-5)
    assert weighed.details()["log_bf_unconstrained"].iloc[0] == pytest.approx(expected, abs=0.05)
    assert weighed.to_frame()["bf_unconstrained"].iloc[0] > 0
    assert "upper bound" in weighed.to_frame()["method"].iloc[0]


def test_the_factors_of_a_mixed_hypothesis(known):
    details = known.hypothesis("ga = 0.5 & gb > 0.3").details().iloc[0]
    expected = [A.pdf(0.5), B.sf(0.3), stats.norm.pdf(0.5), stats.norm.sf(0.3)]
    assert list(details.iloc[:4]) == pytest.approx(expected, rel=0.05)


def test_a_band_may_be_written_with_bars(known):
    gap, prior = stats.norm(0.4, 0.02**0.5), stats.norm(0, 2**0.5)
    expected = (gap.cdf(0.1) - gap.cdf(-0.1)) / (prior.cdf(0.1) - prior.cdf(-0.1))
    assert_close(first(known, "|ga - gb| < 0.1"), expected)


def test_overlapping_hypotheses_have_a_joint_complement(known):
    frame = known.hypothesis("ga > 0.2; gb > 0; ga = gb", weights=[1, 1, 1]).to_frame()
    assert frame["hypothesis"].iloc[-1] == "complement"
    assert_close(frame.iloc[-1], A.cdf(0.2) * B.cdf(0), "fit")
    assert frame["complexity"].iloc[-1] == pytest.approx(stats.norm.cdf(0.2) / 2)


def test_stepwise_sampling_reaches_a_curved_region(known):
    row = first(known, "ga^2 + gb^2 < 0.01", effort=5)
    assert "stepwise" in row["method"]
    assert_close(row, stats.ncx2.cdf(1, 2, 40) / stats.chi2.cdf(0.01, 2), most=0.2)


def test_a_curved_equality_is_the_limit_of_its_bands(known):
    row = first(known, "ga^2 + gb^2 = 0.25", effort=5)
    assert_close(row, 100 * stats.ncx2.pdf(25, 2, 40) / stats.chi2.pdf(0.25, 2), most=0.1)


def test_an_equality_whose_prior_density_is_infinite_has_no_bayes_factor(known):
    assert_withheld(known, "ga * gb = 0", "infinite.*State a band", effort=5)


@pytest.mark.parametrize(
    ("text", "is_finite"),
    [("ga * gb = 0", False), ("ga * gb = 0.1", True), ("ga = 1 & ga * gb = 0", True)],
)
def test_more_effort_is_advised_only_where_the_prior_density_is_finite(known, text, is_finite):
    with pytest.warns(bf.BayesFormulaWarning, match="withheld.*a band") as caught:
        weighed = known.hypothesis(text, effort=0.01)
    assert ("effort=" in f"{caught[0].message} {weighed}") == is_finite


def test_a_monotone_function_is_weighed_as_its_parameter(known):
    assert_close(first(known, "exp(ga) = 1"), A.pdf(0) / stats.norm.pdf(0))
    assert_close(first(known, "exp(ga) < exp(gb)"), 2 * stats.norm.cdf(-0.4 / np.sqrt(0.02)))


def test_a_region_out_of_reach_gives_a_bound(known):
    with pytest.warns(bf.BayesFormulaWarning, match="bounds"):
        row = first(known, "abs(gb) > 2", effort=5)
    assert B.sf(2) < row["fit"] < 1e-15
    assert "upper bound" in row["method"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0 < gA < gB < gC", 1 / 48),
        ("gA = gB = gC", 3 / (8 * np.pi**2)),
        ("gA = gB < gC", 1 / (4 * np.pi)),
        ("gA + gB > 30", stats.cauchy(0, 2).sf(30)),
        ("gA > 1e12", stats.cauchy.sf(1e12)),
    ],
)
def test_complexity_under_cauchy_priors(groups, text, expected):
    priors = [bf.prior("cauchy(0, 1)")]
    fit = bf.fit("y ~ 0 + g", groups, prior=priors, sample_prior="only", seed=1, progress=False)
    weighed = fit.hypothesis(text)
    assert weighed.to_frame()["complexity"].iloc[0] == pytest.approx(expected, rel=0.04, abs=0)
    assert weighed.to_frame()["bf_unconstrained"].isna().all()
    assert "prior alone" in str(weighed)


def test_ordered_thresholds_have_the_prior_of_order_statistics(groups):
    data = groups.assign(y=np.digitize(groups["y"], [1, 2]) + 1)
    priors = [bf.prior("normal(0, 2)", "Intercept")]
    fit = bf.fit("y ~ 1", data, "cumulative", prior=priors, sample_prior="only", seed=1)
    frame = fit.hypothesis("Intercept[1] > 0; Intercept[2] - Intercept[1] = 1").to_frame()
    expected = [1 / 4, 2 * stats.norm(0, np.sqrt(8)).pdf(1)]
    assert list(frame["complexity"][:2]) == pytest.approx(expected, rel=0.05)


def test_a_bounded_parameter_within_and_at_its_bound():
    data = pd.DataFrame({"x": np.tile([-1.0, 1.0], 8), "y": np.sin(np.arange(16.0))})
    priors = [bf.prior("normal(0, 1)", lb=0), bf.prior("exponential(1)", "sigma")]
    fit = bf.fit("y ~ 0 + x", data, prior=priors, draws=4000, seed=1, target_accept=0.95)

    def likelihood(b, sigma):
        return (
            np.exp(-((data["y"] - b * data["x"]).to_numpy() ** 2).sum() / 2 / sigma**2) / sigma**16
        )

    def over_sigma(b):
        return integrate.quad(lambda s: likelihood(b, s) * np.exp(-s), 0.2, 5)[0]

    def over_b(function):
        return integrate.quad(lambda b: function(b) * 2 * stats.norm.pdf(b), 0, 3)[0]

    whole = over_b(over_sigma)
    assert_close(first(fit, "x = 0"), over_sigma(0) / whole)
    assert_close(first(fit, "sigma = 1"), over_b(lambda b: likelihood(b, 1)) / whole)
    with pytest.raises(bf.HypothesisError, match="its bound"):
        fit.hypothesis("x < 0")


def test_equalities_among_the_draws_have_the_densities_of_a_t_posterior(groups):
    """Under flat priors the means are multivariate t, with one degree of freedom lost to sigma."""
    data = groups.groupby("g").head(10)
    priors = [bf.prior("normal(0, 1000)"), bf.prior("normal(0, 1000)", "sigma")]
    fit = bf.fit("y ~ 0 + g", data, prior=priors, seed=1, progress=False)
    means, freedom = data.groupby("g")["y"].mean().to_numpy(), 26
    scale = np.sqrt(((data["y"] - np.repeat(means, 10)) ** 2).sum() / freedom / 10)
    pair = stats.multivariate_t(means[:2] * [2, 1], scale**2 * np.diag([4, 1]), freedom)
    near, far = means[0] + scale, means[1] - scale
    for text, expected in {
        f"gA = {near}": stats.t.pdf(1, freedom) / scale,
        f"gA = {near} & gC > {means[2]}": stats.t.pdf(1, freedom) / scale / 2,
        f"2 * gA = {2 * near} & gB = {far}": pair.pdf([2 * near, far]),
    }.items():
        assert_close(row := first(fit, text), expected, "fit")
        assert "projection" in row["method"] or ">" in text


def test_seventy_coefficients_need_no_further_sampling(monkeypatch):
    """With sigma known the cells' posteriors are independent normals."""
    y = np.random.default_rng(1).normal(size=(70, 3))
    data = pd.DataFrame({"g": np.repeat([f"c{k:02}" for k in range(70)], 3), "y": y.ravel()})
    priors = [bf.prior("normal(0, 1)"), bf.prior("constant(1)", "sigma")]
    fit = bf.fit("y ~ 0 + g", data, prior=priors, seed=1, progress=False)
    monkeypatch.delattr(nuts, "sample")
    posterior = stats.norm(y[0].sum() / 4, 0.5)
    evidence = stats.multivariate_normal(cov=np.eye(3) + 1).logpdf(y).sum()

    assert_close(first(fit, "gc00 > 3"), posterior.sf(3), "fit")
    found = bf.bayes_factor(fit, fit).log_marginal_likelihoods
    assert found == pytest.approx((evidence, evidence), abs=0.01)


@pytest.fixture(scope="module")
def nine_factors():
    names = [[f"x{factor}{item}" for item in "abc"] for factor in range(9)]
    data = pd.DataFrame(np.random.default_rng(1).normal(size=(50, 27)), columns=np.ravel(names))
    syntax = "; ".join(f"f{k} =~ {' + '.join(items)}" for k, items in enumerate(names))
    return partial(bf.fit, syntax, data, sample_prior="only", seed=1, progress=False)


def test_correlations_in_a_large_matrix_have_the_lkj_marginals(nine_factors):
    """Two that share a variable are independent, each a beta of shape eta + (9 - 2) / 2."""
    fit = nine_factors(prior=bf.prior("lkj(2)", "cor"))
    one = stats.beta(5.5, 5.5, -1, 2)
    expected = {
        "f0~~f1 = 0": one.pdf(0),
        "std(f3~~f7) > 0.8": one.sf(0.8),
        "std(f2~~f5) = std(f5~~f8)": one.expect(one.pdf),
    }
    found = fit.hypothesis(list(expected)).to_frame()["complexity"][:3]
    assert list(found) == pytest.approx(list(expected.values()), rel=0.03)


def test_correlations_joined_by_pairs_with_their_own_priors(nine_factors):
    """Given two sides of a triangle, the third is their product plus a partial correlation's."""
    sides = bf.prior("constant(0.8)", "cor", coef=["f0~~f1", "f1~~f2"])
    fit = nine_factors(prior=[bf.prior("lkj(2)", "cor"), sides])
    third = stats.beta(5, 5, 0.64 - 0.36, 0.72)
    assert first(fit, "std(f0~~f2) > 0.7")["complexity"] == pytest.approx(third.sf(0.7), rel=0.06)
