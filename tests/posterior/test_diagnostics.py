import arviz_stats.base as azs
import numpy as np
import pytest
from scipy.signal import lfilter

from bayesformula.posterior.diagnostics import diagnose, problems
from bayesformula.posterior.settings import Settings


def chains(correlation, seed, length=1000):
    noise = np.random.default_rng(seed).standard_t(5, size=(4, length))
    return lfilter([1], [1, -correlation], noise)


@pytest.mark.parametrize("length", [1000, 301])
def test_statistics_equal_arviz(length):
    series = {str(c): chains(c, k, length) for k, c in enumerate([-0.6, 0, 0.5, 0.9, 0.995])}
    series["ties"] = chains(0.3, 7, length).round(1)
    series["apart"] = chains(0, 8, length) + np.arange(4)[:, None]
    ours = diagnose({name: x.ravel() for name, x in series.items()}, 4)
    for k, x in enumerate(series.values()):
        assert ours.rhat[k] == pytest.approx(azs.array_stats.rhat(x))
        assert ours.ess_bulk[k] == pytest.approx(azs.array_stats.ess(x, method="bulk"), rel=0.01)
        tail = azs.array_stats.ess(x, method="tail", prob=(0.05, 0.95))
        assert ours.ess_tail[k] == pytest.approx(tail, rel=0.01)


def test_each_problem_names_its_remedy():
    calm = {"diverging": np.zeros(4000, bool), "maxdepth_reached": np.zeros(4000, bool)}
    good = {"a": chains(0, 1).ravel(), "fixed": np.ones(4000)}
    assert problems(diagnose(good, 4), calm, Settings()) == []

    bad = good | {"stuck": (chains(0, 2) + np.arange(4)[:, None]).ravel()}
    found = problems(diagnose(bad, 4), calm | {"diverging": np.arange(4000) < 3}, Settings())
    assert "3 of 4000" in found[0]
    assert "target_accept=0.95" in found[0]
    assert "R-hat is above 1.01 for stuck" in found[1]
    assert "below 400 for stuck" in found[2]
