"""Awkward posteriors are sampled cleanly, and correctly, at the first attempt."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import bayesformula as bf
from bayesformula.fitting.request import specify
from tests import peers
from tests.likelihood.cases import Prepared, simulate

DATA = simulate(subjects=24, items=16).assign(
    raw_x=lambda d: 2000 + 0.001 * d.x,
    raw_y=lambda d: 2000 + 0.001 * d.y,
    third=lambda d: d.item % 3,
    mostly_once=lambda d: np.minimum(d.index, 300 + (d.index - 300) // 2),
    noise=lambda d: np.random.default_rng(9).normal(size=len(d)),
)


def first_attempt(formula, data, family=None, prior=None):
    """Settings that are given leave no room for a second try. Any warning fails the test."""
    model, table = specify(formula, data, family, prior, None)
    tuning = model.likelihood(table.resolve()).tuning
    settings = {"warmup": tuning.warmup, "target_accept": tuning.target_accept}
    return bf.fit(formula, data, family, prior, seed=1, progress=False, **settings)


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("raw_y ~ 0 + Intercept + raw_x", None),
        ("raw_y ~ raw_x + (1 | subject) + (1 | item)", None),
        ("noise ~ x + (x | third)", None),
        ("y ~ x + (1 | school / subject) + (1 | item)", None),
        ("y ~ x + (1 | subject) + (1 | mostly_once)", None),
        ("rt ~ x + (x | subject) + (1 | item)", "shifted_lognormal"),
        ("hit ~ x + (1 | pair)", "bernoulli"),
        ("count ~ x + (x | subject) + (1 | item)", "negbinomial"),
        ("rating ~ x + (1 | subject) + (1 | third)", "cumulative"),
        ("rt ~ x + (1 | subject)", bf.Family("gamma", "inverse")),
        ("count ~ a", bf.Family("poisson", "identity")),
    ],
)
def test_default_tuning_converges(formula, family):
    fit = first_attempt(formula, DATA, family)
    assert not fit.idata.sample_stats["diverging"].any()
    assert fit.idata.sample_stats["n_steps"].mean() < 20


def moments(values, weights):
    mean = np.average(values, weights=weights)
    return {"mean": mean, "sd": np.sqrt(np.average((values - mean) ** 2, weights=weights))}


def test_eight_schools_agrees_with_quadrature():
    """Rubin's (1981) coaching effects."""
    y = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
    se = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])
    data = pd.DataFrame({"y": y, "error": se, "school": list("abcdefgh")})
    priors = [bf.prior("normal(0, 5)", "Intercept"), bf.prior("cauchy(0, 5)", "sd")]
    fit = first_attempt("y | se(error) ~ 1 + (1 | school)", data, prior=priors)

    mean, sd = np.meshgrid(np.linspace(-20, 25, 200), np.arange(0.05, 80, 0.1))
    weights = stats.norm.pdf(y, mean[..., None], np.hypot(se, sd[..., None])).prod(axis=-1)
    weights *= stats.norm.pdf(mean, 0, 5) * stats.cauchy.pdf(sd, 0, 5)
    expected = {"Intercept": moments(mean, weights), "sd_school__Intercept": moments(sd, weights)}
    peers.assert_agrees(fit, expected)


def test_a_few_rows_agree_with_the_t_distribution():
    data = DATA[:12]
    fit = first_attempt("y ~ x", data, prior=[bf.prior("flat", k) for k in ("Intercept", "sigma")])
    exact = sm.OLS(data.y, sm.add_constant(data.x)).fit()
    # A flat prior on sigma costs one degree of freedom.
    slope = stats.t(9, exact.params["x"], exact.bse["x"] * np.sqrt(10 / 9))
    peers.assert_agrees(fit, {"b_x": {"mean": slope.mean(), "sd": slope.std()}})


@pytest.mark.parametrize(
    ("response", "family", "peer"),
    [("y", None, sm.families.Gaussian()), ("count", "poisson", sm.families.Poisson())],
)
def test_estimates_ignore_the_priors(response, family, peer):
    case = Prepared(f"{response} ~ x", DATA, family, bf.prior("normal(-1, 0.01)"))
    exact = sm.GLM(DATA[response], sm.add_constant(DATA.x), peer).fit()
    position = [parameter.name for parameter in case.model.parameters].index("b_x")
    value, error = case.likelihood.estimates()[position]
    assert value == pytest.approx(exact.params["x"], abs=0.1 * exact.bse["x"])
    assert error == pytest.approx(exact.bse["x"], rel=0.02)


def test_a_separated_coefficient_has_no_estimate():
    data = DATA.assign(count=DATA["count"] * (1 - DATA.a))
    case = Prepared("count ~ x + a", data, "poisson", bf.prior("normal(0, 1)"))
    names = {case.model.parameters[k].name for k in case.likelihood.estimates()}
    assert names == {"b_x"}
