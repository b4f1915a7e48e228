"""Draws that stand for a distribution, and the shares of them that meet a condition."""

from dataclasses import dataclass
from math import inf, log, sqrt

import numpy as np
from scipy.special import softmax

from bayesformula.arrays import Booleans, Floats
from bayesformula.inference.estimate import Estimate
from bayesformula.posterior.diagnostics import inflation

FEWEST_STARTS = 50


@dataclass(frozen=True, slots=True, eq=False)
class Sample:
    """Independent points, which may be weighted, or else ``chains`` one after another."""

    points: Floats
    weights: Floats | None = None
    chains: int = 0

    def __len__(self) -> int:
        return len(self.points)

    def share(self, hits: Booleans) -> Estimate:
        """The probability of a hit. With none it is the 95% upper bound."""
        weights = np.full(len(self), 1 / len(self)) if self.weights is None else self.weights
        share = min(float(weights @ hits), 1.0)
        # Under half of one effective draw counts as no hit, for which the bound is 3 / n.
        if share < weights @ weights / 2:
            return Estimate(log(min(3 * weights @ weights, 0.5)), 1.0, "counting", is_bound=True)
        # One more miss keeps the error above zero when every point is a hit.
        variance = weights**2 @ (hits - share) ** 2 + (weights @ weights * share) ** 2
        inflation = self.inflation(hits.astype(float))
        return Estimate(log(share), sqrt(variance * inflation) / share, "counting")

    def inflation(self, values: Floats) -> float:
        """How much autocorrelation multiplies the variance of these values' mean."""
        return inflation(values, self.chains) if self.chains else 1.0

    def thinned(self, step: int) -> "Sample":
        """Every ``step``-th draw of each chain."""
        by_chain = self.points.reshape(self.chains, -1, self.points.shape[1])
        return Sample(np.vstack(list(by_chain[:, ::step])), chains=self.chains)

    def resampled(self, size: int, rng: np.random.Generator) -> Floats:
        """Equally weighted points, in their original order."""
        weights = np.full(len(self), 1 / len(self)) if self.weights is None else self.weights
        places = np.searchsorted(np.cumsum(weights), (np.arange(size) + rng.random()) / size)
        return self.points[np.minimum(places, len(self) - 1)]


def log_mean(logs: Floats) -> Floats:
    """The log of the mean along the first axis, from the values' logs."""
    highest = np.nan_to_num(logs.max(axis=0), neginf=0.0)
    with np.errstate(divide="ignore"):
        return highest + np.log(np.exp(logs - highest).mean(axis=0))


def effective_size(log_weights: Floats) -> float:
    """How many equally weighted points these are worth."""
    if log_weights.max() == -inf:
        return 0.0
    weights = softmax(log_weights)
    return float(1 / (weights @ weights))


def relative_error(log_weights: Floats) -> float:
    """The standard error of the log of the weights' mean."""
    effective = effective_size(log_weights)
    return sqrt(max(1 / effective - 1 / len(log_weights), 0.0)) if effective else inf


def flattened(log_weights: Floats) -> Floats:
    """Tempered weights: raised to a power below 1 until their effective size is large enough."""
    least = min(len(log_weights) / 15, np.isfinite(log_weights).sum() / 2)
    while effective_size(log_weights) < least:
        log_weights = 0.7 * log_weights
    return softmax(log_weights)
