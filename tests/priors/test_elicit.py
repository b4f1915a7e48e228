import matplotlib
import numpy as np
import pytest
from scipy import stats

from bayesformula.errors import PriorError
from bayesformula.priors.elicitation import elicit
from bayesformula.priors.statement import read_prior

SCIPY = {
    "normal": stats.norm,
    "student_t": stats.t,
    "cauchy": stats.cauchy,
    "logistic": stats.logistic,
    "double_exponential": stats.laplace,
    "uniform": lambda lower, upper: stats.uniform(lower, upper - lower),
    "lognormal": lambda mu, sigma: stats.lognorm(sigma, scale=np.exp(mu)),
    "gamma": lambda shape, rate: stats.gamma(shape, scale=1 / rate),
    "inv_gamma": lambda shape, scale: stats.invgamma(shape, scale=scale),
    "weibull": lambda shape, scale: stats.weibull_min(shape, scale=scale),
}


def elicited(family, *ends, **options):
    return SCIPY[family](*read_prior(elicit(family, *ends, **options), {}).arguments)


def test_reaction_times_on_the_log_scale():
    found = elicited("normal", 500, 2500, scale="log")
    assert np.exp(found.interval(0.95)) == pytest.approx((500, 2500), rel=0.003)


def test_probabilities_on_the_logit_scale():
    found = elicited("student_t", 0.6, 0.9, scale="logit", mass=0.8, nu=7)
    assert found.args[0] == 7
    assert stats.logistic.cdf(found.interval(0.8)) == pytest.approx((0.6, 0.9), abs=0.002)


@pytest.mark.parametrize("family", SCIPY)
@pytest.mark.parametrize("ends", [(500, 2500), (2e-5, 9e-5), (1000.2, 1010.4)], ids=str)
def test_the_interval_holds_the_mass_in_any_units(family, ends):
    saving = matplotlib.rcParams["savefig.bbox"]
    assert np.diff(elicited(family, *ends, mass=0.9).cdf(ends)) == pytest.approx(0.9, abs=0.003)
    assert matplotlib.rcParams["savefig.bbox"] == saving


def test_an_exponential_has_a_closed_form():
    (rate,) = read_prior(elicit("exponential", 0, 200), {}).arguments
    assert rate == pytest.approx(-np.log(0.05) / 200, rel=0.003)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("nromal", 0, 1), {}, "Did you mean 'normal'"),
        (("half_normal", 0, 1), {}, "-upper, upper"),
        (("normal", 2, 1), {}, "must be below"),
        (("normal", 0, np.inf), {}, "finite number"),
        (("normal", 0, 1), {"scale": "log"}, "strictly between"),
        (("normal", 0, 1), {"scale": "ln"}, "scale must be"),
        (("normal", 0, 1), {"mass": 95}, "between 0 and 1"),
        (("normal", 0, 1), {"nu": 3}, "student_t only"),
        (("gamma", -1, 1), {}, "lies between 0 and inf"),
        (("exponential", 500, 600), {}, "No exponential prior"),
    ],
)
def test_impossible_requests_are_refused(arguments, options, message):
    with pytest.raises(PriorError, match=message):
        elicit(*arguments, **options)
