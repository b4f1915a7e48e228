"""Factor scores of normal rows: the regression of the factors on each row's observed variables."""

from collections.abc import Iterator

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import check_array_size
from bayesformula.posterior.model import Values, count_draws
from bayesformula.sem.data.sample import Sample
from bayesformula.sem.implied.moments import MINOR
from bayesformula.sem.linear_algebra import diagonal, lower_roots
from bayesformula.sem.structure.structure import Structure


def moments(structure: Structure, values: Values, sample: Sample) -> tuple[Floats, Floats]:
    """The posterior means and SDs, as the sample's rows by factors."""
    means, sds = np.empty((2, sample.nobs, len(structure.partable.latent)))
    values = structure.affordable(values)
    for places, rows, weights, covariances in _regressions(structure, values, sample):
        centre = weights.mean(axis=0)
        deviations = (weights - centre).transpose(1, 0, 2)
        spreads = deviations.mT @ deviations / len(weights)
        between = np.stack([((rows @ spread) * rows).sum(axis=1) for spread in spreads], axis=1)
        means[places] = rows @ centre.T
        sds[places] = np.sqrt(np.maximum(between + diagonal(covariances).mean(0), 0))
    return means, sds


def draws(structure: Structure, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
    """Draws by the sample's rows by factors."""
    shape = count_draws(values), sample.nobs, len(structure.partable.latent)
    check_array_size(int(np.prod(shape)), "The factor scores", "Ask for fewer draws or rows.")
    scores = np.empty(shape)
    for places, rows, weights, covariances in _regressions(structure, values, sample):
        noise = rng.standard_normal((shape[0], len(rows), shape[2]))
        scores[:, places] = rows @ weights.mT + noise @ lower_roots(covariances).mT
    return scores


def _regressions(
    structure: Structure, values: Values, sample: Sample
) -> Iterator[tuple[Integers, Floats, Floats, Floats]]:
    """For each pattern of missing values: its rows' places, their centred values with a last
    column of ones, and each draw's weights on those and remaining covariance of the factors.
    """
    table = structure.partable
    width, factors = table.width, slice(len(table.observed), None)
    for code, group in enumerate(sample.groups):
        centre = structure.sample.groups[code].means
        parts = []
        for each in structure.in_pieces(values, code):
            linear = np.concatenate([each.slopes, each.means[:, :, None]], axis=2)
            linear[:, :width, -1] -= centre[:width]
            joint = each.with_cluster_part(each.conditional_covariance)[:, factors].copy()
            parts.append((each.of_one_row, joint, linear))
        within, joint, linear = map(np.concatenate, zip(*parts, strict=True))
        for pattern in group.patterns:
            seen = pattern.among(width)
            gains = np.linalg.solve(within[:, seen[:, None], seen], joint[:, :, seen].mT).mT
            weights = np.concatenate([gains, linear[:, factors] - gains @ linear[:, seen]], axis=2)
            rows = group.rows[np.ix_(pattern.rows, pattern.present)] - centre[pattern.present]
            covariances = joint[:, :, factors] - gains @ joint[:, :, seen].mT
            if MINOR in values:
                covariances = _without_negative_variance(covariances)
            ones = np.ones((len(rows), 1))
            yield group.places[pattern.rows], np.hstack([rows, ones]), weights, covariances


def _without_negative_variance(covariances: Floats) -> Floats:
    """Minor factors can take covariance away, so that the rows seem to more than fix a factor."""
    sizes, axes = np.linalg.eigh(covariances)
    return (axes * np.maximum(sizes, 0)[:, None]) @ axes.mT
