"""The pilot fit's update of the group standard deviations."""

from itertools import product

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.pilot.elimination import Matrix, level_blocks, positive_part
from bayesformula.regression.pilot.normal_priors import Beliefs


def probes(groupings: Groupings) -> Floats:
    """Random signs on each column of effects after the first grouping's, and zeros elsewhere.

    ``signs * (covariance @ signs)`` estimates their variances (Hutchinson 1989). A level's own
    information would understate them, by taking the other groupings' effects as known.
    """
    later = groupings.sds[groupings.all[0].size :] if groupings.all else groupings.sds
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(later), 1))
    return np.pad(
        signs * (later[:, None] == np.unique(later)), [(groupings.size - len(later), 0), (0, 0)]
    )


def update_sds(
    groupings: Groupings,
    beliefs: Beliefs,
    point: Floats,
    effects: Floats,
    information: Matrix,
    loadings: Floats,
    probed: Floats,
) -> tuple[Floats, Floats, float]:
    """The point with new SDs, the predictors' covariance by row, and the largest change."""
    theta, pull = beliefs.theta(point)[0], beliefs.precision_at(point)
    target, weight = theta.copy(), np.zeros(len(theta))
    place = {name: k for k, name in enumerate(groupings.predictors)}
    in_rows = np.zeros((len(place), len(place), len(groupings.all[0].index)))
    for grouping in groupings.all:
        sds, shape = theta[grouping.sds], (len(grouping.columns), grouping.n_levels)
        covariance = positive_part(level_blocks(information, grouping, grouping.start), sds)[1]
        for (a, first), (b, second) in product(enumerate(grouping.columns), repeat=2):
            (index, one), (_, other) = map(grouping.blocks[0].entries, (first, second))
            by_member = covariance[:, a, b][index] * one * other
            in_rows[place[first.dpar], place[second.dpar]] += by_member.sum(axis=0)
        errors = np.einsum("jaa->aj", covariance).mean(axis=1)
        errors = np.fmax(errors, probed[grouping.span].reshape(shape).mean(axis=1))
        errors += (loadings[grouping.span] ** 2).sum(axis=1).reshape(shape).mean(axis=1)
        unexplained = np.minimum(errors / sds**2, 1)
        determined = grouping.n_levels * (1 - unexplained)
        squares = (effects[grouping.span].reshape(shape) ** 2).sum(axis=1)
        # MacKay's update, with one imagined level more so that an SD stays clear of zero.
        variance = (squares + 2 * unexplained * sds**2) / (determined + unexplained)
        target[grouping.sds] = np.sqrt(variance)
        weight[grouping.sds] = 2 * determined**2 / grouping.n_levels + 0.5
    blend = (weight * beliefs.point(target) + pull * beliefs.centre) / (weight + pull)
    change = np.where((weight > 0) & beliefs.is_free & np.isfinite(blend), blend - point, 0.0)
    # A change matters less in an SD that is vague anyway.
    felt = np.abs(change) * np.minimum(1, np.sqrt(weight + pull) / 4)
    return point + change, in_rows, float(felt.max())
