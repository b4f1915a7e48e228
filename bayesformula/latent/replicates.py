"""A latent model's data beside replicates of it, for predictive checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.latent.effects import bartlett
from bayesformula.latent.moments import Moments, lower_roots, pieces
from bayesformula.latent.predict import with_new_population
from bayesformula.latent.sample import GroupSample
from bayesformula.latent.statistics import equivalent_rows
from bayesformula.posterior.model import Values

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel

type _Summary = tuple[Floats, Floats]
"""Means, and the cross-products around them."""


def replicated(
    model: "LatentModel", values: Values, data: Any, rng: np.random.Generator
) -> tuple[Floats | None, Floats]:
    """The endogenous variables by row, if there are any, and each draw's simulation of them."""
    if data is None and not model.sample.has_rows:
        return _summaries(model, values, rng)
    simulated = model.predict(values, data, rng)[0]
    return model.observed(data)[0] if model.has_responses else None, simulated


def _summaries(
    model: "LatentModel", values: Values, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """A few rows with the sample's means and covariances, and the same for each draw's replicate.

    Only their moments, over all the groups, mean anything. The cost does not grow with the cases.
    """
    table, groups = model.partable, model.sample.groups
    own = slice(len(table.endogenous))
    observed = [(group.means[own], group.nobs * group.covariance[own, own]) for group in groups]
    parts = []
    with np.errstate(all="ignore"):
        for piece in pieces(table, with_new_population(model, values, rng)):
            replicates = [
                _replicate(Moments(table, piece, code, model.sample), group, rng)
                for code, group in enumerate(groups)
            ]
            parts.append(_pooled_rows(groups, replicates))
    return _pooled_rows(groups, observed), np.concatenate(parts)


def _replicate(moments: Moments, group: GroupSample, rng: np.random.Generator) -> _Summary:
    """The cases are rotated into their mean, a row for each exogenous variable, and pure noise."""
    count, width, _ = moments.within.shape
    given = equivalent_rows(group.nobs * group.covariance[width:, width:])
    colour, left = lower_roots(moments.within).mT, max(0, group.nobs - 1 - len(given))
    if left < width:
        rest = rng.standard_normal((count, left, width))
    else:
        rest = bartlett(np.full(count, float(left)), width, rng).mT
    rows = np.hstack([rng.standard_normal((count, 1 + len(given), width)), rest]) @ colour
    rows[:, 1 : 1 + len(given)] += given @ moments.slopes[:, :width].mT
    means = moments.means[:, :width] + rows[:, 0] / np.sqrt(group.nobs)
    return means, rows[:, 1:].mT @ rows[:, 1:]


def _pooled_rows(groups: Sequence[GroupSample], summaries: Sequence[_Summary]) -> Floats:
    counts = np.array([group.nobs for group in groups])
    means, scatters = map(np.array, zip(*summaries, strict=True))
    centre = np.average(means, axis=0, weights=counts)
    between = np.einsum("g,g...i,g...j->...ij", counts, means - centre, means - centre)
    steps = lower_roots((scatters.sum(axis=0) + between) / (counts.sum() - 1)).mT
    # One row on each side of the centre for each variable: 2p rows, whose divisor is 2p - 1.
    steps *= np.sqrt(steps.shape[-1] - 0.5)
    return centre[..., None, :] + np.concatenate([steps, -steps], axis=-2)
