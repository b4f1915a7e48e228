import bambi as bmb
import numpy as np
import preliz as pz
import pymc as pm
import pytest
from pytensor.compile.mode import Mode

from bayesformula.errors import PriorError, UnsupportedError
from bayesformula.priors.table import prior
from tests.priors.test_distributions import resolved


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("Normal", {}),
        ("Normal", {"mu": 1, "tau": 4}),
        ("HalfNormal", {"sigma": 2}),
        ("TruncatedNormal", {"mu": 1, "sigma": 2, "lower": -1, "upper": 2}),
        ("StudentT", {"nu": 4, "lam": 4}),
        ("HalfStudentT", {"nu": 4, "sigma": 3}),
        ("Cauchy", {"alpha": 1, "beta": 2}),
        ("HalfCauchy", {"beta": 2}),
        ("Laplace", {"mu": 1, "b": 2}),
        ("Logistic", {"mu": 1, "s": 2}),
        ("Gumbel", {"mu": 1, "beta": 2}),
        ("SkewNormal", {"mu": 1, "sigma": 2, "alpha": 3}),
        ("ExGaussian", {"mu": 1, "sigma": 2, "nu": 3}),
        ("LogNormal", {"mu": 1, "sigma": 2}),
        ("Exponential", {"scale": 4}),
        ("Gamma", {"alpha": 2, "beta": 3}),
        ("Gamma", {"mu": 2, "sigma": 3}),
        ("InverseGamma", {"mu": 2, "sigma": 3}),
        ("ChiSquared", {"nu": 3}),
        ("Weibull", {"alpha": 2, "beta": 3}),
        ("Pareto", {"alpha": 2, "m": 3}),
        ("Beta", {"mu": 0.3, "sigma": 0.1}),
        ("Beta", {"mu": 0.3, "nu": 9}),
        ("Uniform", {"lower": -1, "upper": 3}),
    ],
    ids=str,
)
def test_a_bambi_prior_keeps_pymcs_density(name, arguments):
    ours = resolved(bmb.Prior(name, **arguments))
    points = ours.ppf([0.01, 0.4, 0.9])
    theirs = pm.logp(getattr(pm, name).dist(**arguments), points)
    assert ours.logpdf(points) == pytest.approx(theirs.eval(mode=Mode("py", None)), abs=1e-6)


@pytest.mark.parametrize(
    ("given", "text", "bounds"),
    [
        (lambda: pz.Normal(1, 2), "normal(1, 2)", {}),
        (lambda: pz.Gamma(mu=2, sigma=1), "gamma(4, 2)", {}),
        (lambda: pz.HalfStudentT(3, 2), "student_t(3, 0, 2)", {"lb": 0}),
        (lambda: pz.TruncatedNormal(0, 1, lower=-1), "normal(0, 1)", {"lb": -1}),
        (lambda: pz.Truncated(pz.Laplace(0, 1), upper=2), "double_exponential(0, 1)", {"ub": 2}),
    ],
)
def test_a_preliz_distribution_is_restated(given, text, bounds):
    assert prior(given()) == prior(text, **bounds)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (lambda: pz.Normal(), PriorError),
        (lambda: pz.Poisson(2), UnsupportedError),
        (lambda: bmb.Prior("Normal", sd=2), PriorError),
        (lambda: bmb.Prior("Normal", sigma=2, tau=1), PriorError),
        (lambda: bmb.Prior("Normal", mu=np.array([0, 1])), PriorError),
        (lambda: bmb.Prior("Normal", sigma=bmb.Prior("HalfNormal")), UnsupportedError),
        (lambda: bmb.Prior("Normal", dist=pm.Cauchy), UnsupportedError),
    ],
)
def test_what_cannot_be_restated_is_refused(given, error):
    with pytest.raises(error):
        prior(given())
