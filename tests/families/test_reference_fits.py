"""Fits under default settings against brms's and posteriordb's."""

import numpy as np
import pytest

import bayesformula as bf
from tests import peers


def fit_of(case):
    priors = [
        bf.prior(p["prior"], p["class"], coef=p["coef"], group=p["group"], dpar=p.get("dpar", ""))
        for p in case["priors"]
    ]
    family = bf.Family(case["family"], case.get("link"))
    return bf.fit(
        case["formulas"], peers.load(case["data"]), family, priors, seed=1, progress=False
    )


@pytest.mark.filterwarnings("ignore:.*Pareto k")
@pytest.mark.parametrize("case", peers.cases("brms_fits"))
def test_the_posterior_and_loo_agree_with_brms(case):
    fit = fit_of(case)
    peers.assert_agrees(fit, case["parameters"])
    scores = [fit.loo()]
    if scores[0].pareto_k.max() > 1:
        # Importance ratios then have no mean, and one run's elpd has an SD of up to 1.
        scores += [fit.update(seed=seed, progress=False).loo() for seed in range(2, 9)]
    assert np.mean([score.elpd for score in scores]) == pytest.approx(case["elpd_loo"], abs=2)


@pytest.mark.parametrize("case", peers.cases("posteriors"))
def test_the_posterior_agrees_with_posteriordb(case):
    peers.assert_agrees(fit_of(case), case["parameters"])
