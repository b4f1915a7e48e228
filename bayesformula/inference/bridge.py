"""The integral of a density from draws of it, by bridge sampling (Meng and Wong 1996)."""

from math import inf, log, sqrt

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayesformula.arrays import Floats
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.sample import Sample
from bayesformula.inference.target import Target

_METHOD = "bridge sampling"
_PARTS = 3


def integrate(target: Target, sample: Sample, rng: np.random.Generator) -> Estimate:
    """Bridge between the draws and normal distributions fitted to them.

    A proposal fitted to the very draws that it is scored on would bias the estimate. So each
    third of every chain is scored under the next third's proposal, and no two score each other.
    """
    chains = max(sample.chains, 1)
    parts = np.tile(np.arange(len(sample) // chains) * _PARTS // (len(sample) // chains), chains)
    drawn, proposed = np.empty(len(sample)), np.empty(len(sample))
    for part in range(_PARTS):
        proposal = target.proposal(sample.points[parts == (part + 1) % _PARTS])
        points = sample.points[own := parts == part]
        drawn[own] = target.program.log_density(points)
        drawn[own] -= proposal.log_density(proposal.whiten(points))
        whitened = rng.standard_normal(points.shape)
        proposed[own] = target.program.log_density(proposal.colour(whitened))
        proposed[own] -= proposal.log_density(whitened)
    return _solved(drawn, proposed, sample)


def _solved(drawn: Floats, proposed: Floats, sample: Sample) -> Estimate:
    """The optimal bridge and Fruehwirth-Schnatter's error, from two sets of log ratios."""
    finite = np.concatenate([drawn, proposed])
    finite = finite[np.isfinite(finite)]
    if not np.isfinite(proposed).any():
        return Estimate(-inf, inf, _METHOD)
    inflation = max(sample.inflation(np.maximum(drawn, finite.min())), 1.0)

    def terms(log_mass: float) -> tuple[Floats, Floats]:
        balance = log_mass + log(inflation)
        return expit(proposed - balance), expit(balance - drawn) / inflation

    def imbalance(log_mass: float) -> float:
        first, second = terms(log_mass)
        return float(first.mean() - second.mean())

    lowest, highest = finite.min() - 30, finite.max() + 30
    if imbalance(lowest) <= 0:
        return Estimate(-inf, inf, _METHOD)
    log_mass = brentq(imbalance, lowest, highest, xtol=1e-6, maxiter=2000)
    first, second = terms(log_mass)
    if (overlap := first.mean()) * len(first) < 1:
        return Estimate(log_mass, inf, _METHOD)
    variance = (first.var() + second.var() * sample.inflation(second)) / len(first)
    return Estimate(log_mass, sqrt(variance) / overlap, _METHOD)
