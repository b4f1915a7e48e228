"""Binomial counts in 200 groups, integrated on a grid of the intercept and the SD."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import bayesformula as bf
from bayesformula.engine import nuts
from bayesformula.posterior import proposal
from tests.inference.hypothesis.checks import assert_close, first

INTERCEPTS, SDS = np.linspace(-1, 1, 201), np.linspace(0, 1.5, 151)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(4)
    y = rng.binomial(12, special.expit(rng.normal(0.2, 0.6, 200)))
    return pd.DataFrame({"g": np.arange(200), "y": y, "n": 12})


@pytest.fixture(scope="module")
def fit(data):
    priors = [bf.prior("normal(0, 1)", "Intercept"), bf.prior("normal(0, 1)", "sd")]
    formula = "y | trials(n) ~ 1 + (1 | g)"
    return bf.fit(formula, data, "binomial", prior=priors, seed=1, progress=False)


@pytest.fixture(scope="module")
def log_joint(data):
    nodes, weights = special.roots_hermitenorm(40)
    chances = special.expit(INTERCEPTS[:, None, None] + SDS[:, None] * nodes)
    counts = data["y"].value_counts()
    each = (np.log(stats.binom.pmf(y, 12, chances) @ weights / weights.sum()) for y in counts.index)
    log_likelihood = sum(n * term for n, term in zip(counts, each, strict=True))
    prior = stats.norm.logpdf(INTERCEPTS)[:, None] + stats.halfnorm.logpdf(SDS)
    return log_likelihood + prior


@pytest.fixture(scope="module")
def density(log_joint):
    return special.softmax(log_joint) / 0.01**2


def test_an_equality(fit, density):
    assert_close(first(fit, "Intercept = 0"), density[100].sum() * 0.01, "fit", most=0.05)


def test_more_effects_than_a_dense_proposal_takes(fit, density, monkeypatch):
    monkeypatch.setattr(proposal, "_MOST_DENSE", 100)
    assert_close(first(fit, "Intercept = 0"), density[100].sum() * 0.01, "fit", most=0.05)


def test_no_variance(fit, density):
    row = first(fit, "sd_g__Intercept = 0", effort=20)
    assert_close(row, density[:, 0].sum() * 0.01 / stats.halfnorm.pdf(0), most=0.05)


def test_a_rare_inequality(fit, density):
    expected = integrate.simpson(density[:, 90:].sum(axis=0) * 0.01, dx=0.01)
    assert_close(first(fit, "sd_g__Intercept > 0.9", effort=20), expected, "fit", most=0.05)


def test_by_default_those_tails_get_true_bounds_and_no_further_sampling(fit, density, monkeypatch):
    monkeypatch.delattr(nuts, "sample")
    marginal = density.sum(axis=0) * 0.01
    with pytest.warns(bf.BayesFormulaWarning, match="bounds.*effort=10"):
        weighed = fit.hypothesis("sd_g__Intercept > 1; sd_g__Intercept = 0; Intercept > -0.3")
    frame = weighed.to_frame()
    assert marginal[100:].sum() * 0.01 < frame["fit"][0] < 0.01
    assert marginal[0] < frame["fit"][1] < 0.1
    assert frame["method"][:2].str.contains("upper bound").all()
    assert 0.99 < frame["probability"][2] < 1
    assert "lower bound" in frame["method"][2]


@pytest.mark.filterwarnings("ignore:The fit of")
def test_an_equality_just_out_of_reach_gets_a_close_bound(fit, density):
    """The bound is the density at 4 SDs, which for a normal is 90 times that at 5."""
    marginal = density.sum(axis=1) * 0.01
    mean = np.average(INTERCEPTS, weights=marginal)
    sd = np.sqrt(np.average((INTERCEPTS - mean) ** 2, weights=marginal))
    place = np.searchsorted(INTERCEPTS, mean - 5 * sd)
    row = first(fit, f"Intercept = {INTERCEPTS[place]}")
    assert row["method"].startswith("fit: projection (upper bound)")
    assert marginal[place] < row["fit"] < 300 * marginal[place]


def test_an_sd_of_zero_among_the_draws():
    """Twenty groups that do not differ, with the intercept known."""
    data = pd.DataFrame({"g": range(20), "y": np.random.default_rng(2).binomial(12, 0.5, 20)})
    priors = [bf.prior("constant(0)", "Intercept"), bf.prior("normal(0, 1)", "sd")]
    formula = "y | trials(12) ~ 1 + (1 | g)"
    fit = bf.fit(formula, data, "binomial", prior=priors, seed=1, progress=False)
    nodes, weights = special.roots_hermitenorm(40)
    each = stats.binom.pmf(
        data[["y"]].to_numpy()[..., None], 12, special.expit(SDS[:, None] * nodes)
    )
    likelihood = (each @ weights).prod(axis=0)
    evidence = integrate.simpson(likelihood * stats.halfnorm.pdf(SDS), x=SDS)
    assert_close(first(fit, "sd_g__Intercept = 0"), likelihood[0] / evidence, most=0.05)


def test_one_effect(fit, data, density):
    z = np.arange(-5.95, 6, 0.1)
    chances = special.expit(INTERCEPTS[::3, None, None] + SDS[::3, None] * z)
    weights = stats.binom.pmf(data["y"][0], 12, chances) * stats.norm.pdf(z)
    positive = weights[..., z > 0].sum(axis=2) / weights.sum(axis=2)
    expected = np.average(positive, weights=density[::3, ::3])
    row = first(fit, "r_g[0,Intercept] > 0")
    assert row["fit"] == pytest.approx(expected, abs=0.03)
    assert row["complexity"] == pytest.approx(0.5, abs=0.02)


def test_the_marginal_likelihood(fit, log_joint):
    expected = special.logsumexp(log_joint) + 2 * np.log(0.01)
    assert bf.bayes_factor(fit, fit).log_marginal_likelihoods == pytest.approx(
        (expected, expected), abs=0.05
    )
