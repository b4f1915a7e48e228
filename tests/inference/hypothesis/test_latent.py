"""Hypotheses about a CFA, against long runs and nested models."""

import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.tools.numdiff import approx_hess

import bayesformula as bf
from tests.inference.hypothesis.checks import assert_near_mean, assert_withheld, averaged, first

CFA = """
Visual =~ x1 + a*x2 + b*x3
Verbal =~ x4 + x5 + x6
Speed =~ x7 + x8 + x9
gap := b - a
"""


def fitted(model, **options):
    data = bf.datasets.load("holzinger_swineford")
    return bf.fit(model, data, seed=1, progress=False, **options)


@pytest.fixture(scope="module")
def fit():
    return fitted(CFA)


@pytest.fixture(scope="module")
def long_run():
    return fitted(CFA, draws=15_000, sample_prior="yes")


def test_an_ordering_of_loadings_agrees_with_a_long_run(fit, long_run):
    row = first(fit, "Visual =~ x3 < Visual =~ x2 < Visual =~ x1")
    for column, draws in (("fit", long_run.draws()), ("complexity", long_run.draws(prior=True))):
        assert_near_mean(row, column, (draws["b"] < draws["a"]) & (draws["a"] < 1))


def test_an_equality_of_loadings_agrees_with_a_long_run(fit, long_run):
    density = (long_run.draws()["gap"].abs() < 0.02) / 0.04
    for text in ("a = b", "gap = 0"):
        assert_near_mean(first(fit, text), "fit", density)


def test_standardised_values_agree_with_a_long_run(long_run):
    scaled = long_run.standardized()
    row = first(fitted(CFA, draws=4000), "std(a) > std(Visual=~x3)", effort=20)
    assert_near_mean(row, "fit", scaled["Visual=~x2"] > scaled["Visual=~x3"])


def test_zero_covariances_are_the_orthogonal_model(fit):
    text = "Verbal~~Visual = Visual~~Speed = Verbal~~Speed = 0"
    weighed = fit.hypothesis(text)
    row = weighed.to_frame().iloc[0]
    # The positive-definite matrices fill a volume of pi^2 / 2.
    assert row["complexity"] == pytest.approx(2 / np.pi**2)
    orthogonal = fitted(bf.SEM(CFA, orthogonal=True))
    nested = [bf.bayes_factor(orthogonal, fit, seed=seed) for seed in range(2, 6)]
    found = averaged(lambda seed: first(fit, text, seed=seed)["bf_unconstrained"], runs=4)
    # The runs share the fits' draws, so only the hypothesis's own error falls with their number.
    error = np.hypot(nested[0].log_bf_error, row["log_bf_error"] / 2)
    assert error < 0.03
    assert np.log(found / np.mean(list(map(float, nested)))) == pytest.approx(0, abs=4 * error)
    assert "on the scale of the priors" in " ".join(str(weighed).split())


def test_a_correlation_has_the_marginal_prior_of_its_block(fit):
    frame = fit.hypothesis("std(Visual~~Speed) = 0.4; std(Visual~~Speed) > 0.5").to_frame()
    marginal = stats.beta(1.5, 1.5, -1, 2)
    expected = [marginal.pdf(0.4), marginal.sf(0.5)]
    assert list(frame["complexity"][:2]) == pytest.approx(expected, rel=0.06)


def test_the_models_own_inequality_shapes_the_prior():
    priors = [bf.prior("normal(0, 1)", "loading")]
    fit = fitted(CFA + "b > a", prior=priors, sample_prior="only")
    frame = fit.hypothesis("a > 0; a = 0; b > a").to_frame()
    expected = [1 / 4, stats.norm.pdf(0), 1]
    assert list(frame["complexity"][:3]) == pytest.approx(expected, rel=0.06)
    with pytest.raises(bf.HypothesisError, match="Impossible"):
        fit.hypothesis("a > b", effort=20)


def test_bain_uses_lavaans_estimate(fit):
    # lavaan 0.6-21 gives 0.554 with a standard error of 0.109 from the observed information.
    expected = np.sqrt(301) * np.exp(-(((0.554 - 0.4) / 0.109) ** 2) / 2)
    found = fit.hypothesis("a = 0.4", prior="bain").to_frame()["bf_unconstrained"].iloc[0]
    assert found == pytest.approx(expected, rel=0.03)


def test_models_of_other_variables_are_not_compared(fit):
    with pytest.raises(bf.DataError, match="only one of them models x7"):
        bf.bayes_factor(fit, fitted("Visual =~ x1 + x2 + x3; Verbal =~ x4 + x5 + x6"))


def ml_gap_of_covariances():
    """Visual~~Verbal - Visual~~Speed, and its standard error from the observed information."""
    items = bf.datasets.load("holzinger_swineford")[[f"x{k}" for k in range(1, 10)]]
    observed = np.cov(items.T, ddof=0)

    def misfit(x):
        loadings = np.kron(np.eye(3), np.ones((3, 1))) * np.insert(x[:6], [0, 2, 4], 1)[:, None]
        factors = x[np.array([[6, 9, 10], [9, 7, 11], [10, 11, 8]])]
        implied = loadings @ factors @ loadings.T + np.diag(x[12:])
        distance = np.linalg.slogdet(implied)[1] + np.trace(np.linalg.solve(implied, observed))
        return len(items) / 2 * distance

    start = np.repeat([1, 0.7, 0.25, 0.7], [6, 3, 3, 9])
    best = optimize.minimize(lambda x: misfit(x) / 1000, start, tol=1e-8).x
    contrast = np.eye(21)[9] - np.eye(21)[10]
    return contrast @ best, np.sqrt(contrast @ np.linalg.solve(approx_hess(best, misfit), contrast))


def test_refused_equal_covariances_can_be_weighed_as_the_message_says(fit, long_run):
    text = "Visual~~Verbal = Visual~~Speed"
    assert_withheld(fit, text, 'prior="bain" weighs equal covariances', effort=10)
    draws = long_run.draws()
    gap = draws["Visual~~Verbal"] - draws["Visual~~Speed"]
    band = first(fit, "abs(Visual~~Verbal - Visual~~Speed) < 0.1")
    assert_near_mean(band, "fit", gap.abs() < 0.1)
    density = fit.hypothesis(text, prior="bain").to_frame()["fit"].iloc[0]
    assert density == pytest.approx(stats.norm.pdf(0, *ml_gap_of_covariances()), rel=0.01)


def test_an_uneven_order_in_an_sem_gets_no_advice_about_coding(fit):
    with pytest.warns(bf.BayesFormulaWarning, match=r"identical priors, bounds included\.$"):
        fit.hypothesis("a > b > x1~~x1")
