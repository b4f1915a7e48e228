"""The scores of one group's entries at one point, with their information and variance.

A unit of any one entry adds ``u v' + v u'`` to the covariances and ``s u`` to the means, where u
and v are columns of the total effects or of the covariances.

The leading entries are the free ones, and ``weights`` says how each moves with the parameters. The
rest are candidates for freeing.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import check_array_size
from bayesformula.sem.implied.moments import Moments
from bayesformula.sem.results.answers import Answers
from bayesformula.sem.table.partable import Entry

_STEP = 1e-5


class Products(NamedTuple):
    """Inner products: of the parameters, of each candidate with those, and with itself."""

    free: Floats
    shared: Floats
    alone: Floats

    @classmethod
    def of(cls, vectors: Floats, weights: Floats) -> Self:
        free, candidates = weights.T @ vectors[: len(weights)], vectors[len(weights) :]
        return cls(free @ free.T, candidates @ free.T, (candidates**2).sum(axis=1))

    @classmethod
    def joined(cls, groups: Sequence[Self]) -> Self:
        free, shared, alone = zip(*groups, strict=True)
        return cls(np.sum(free, axis=0), np.concatenate(shared), np.concatenate(alone))

    def left(self, slopes: Floats) -> Floats:
        """Each candidate's square, once ``slopes`` times the parameters are taken from it."""
        return self.alone + (slopes * (slopes @ self.free - 2 * self.shared)).sum(axis=1)


type Scores = tuple[tuple[Floats, Floats], Products, Products]
"""The parameters' scores and the candidates', their information, and their variance."""


def normal_scores(moments: Moments, entries: Sequence[Entry], weights: Floats) -> Scores:
    """Each pattern of missing values needs only the inner products of the columns."""
    (columns, u, v, s), count = _changes(moments, entries), len(weights)

    def between(first: Integers, second: Integers) -> Floats:
        same = inner[u[first], u[second]] * (inner[v[first], v[second]] + s[first] * s[second])
        return same + inner[u[first], v[second]] * inner[v[first], u[second]]

    every = np.arange(len(entries))
    (score, alone), shared = np.zeros((2, len(entries))), np.zeros((len(entries), count))
    for pattern in moments.fitted.patterns:
        implied = moments.covariance[0][np.ix_(pattern.present, pattern.present)]
        gap = pattern.means - moments.means[0, pattern.present]
        pulls = np.linalg.solve(implied, columns[pattern.present])
        misfit = pulls.T @ (pattern.covariance + np.outer(gap, gap) - implied) @ pulls
        inner = pulls.T @ columns[pattern.present]
        score += pattern.nobs * (misfit[u, v] + s * (gap @ pulls)[u])
        alone += pattern.nobs * between(every, every)
        shared += pattern.nobs * between(every[:, None], every[:count])
    shared = shared @ weights
    information = Products(weights.T @ shared[:count], shared[count:], alone[count:])
    return (score[:count] @ weights, score[count:]), information, information


def ordinal_scores(moments: Moments, entries: Sequence[Entry], weights: Floats) -> Scores:
    """Of diagonally weighted least squares on the answers' shares and correlations.

    Each statistic is a mean over the rows that have it, which also give the sandwich variance.
    """
    table, rows, count = moments.table, moments.fitted.rows, len(weights)
    places = [table.index[name] for name in table.categories]
    continuous = np.setdiff1d(range(table.width), places)
    first, second = np.tril_indices(table.width)
    size = max(len(rows), 2 * len(entries)) * max(len(table.variables) ** 2, len(entries))
    check_array_size(size, "The modification indices", "Fit fewer variables or rows.")

    columns, *ends, s = _changes(moments, entries)
    sds = np.sqrt(np.diag(moments.covariance[0]))
    u, v = columns.T[ends]
    shift, spread = s[:, None] * u, u[:, :, None] * v[:, None] + v[:, :, None] * u[:, None]
    # Each step moves the standardised moments about as far. A threshold moves none of them.
    reach = np.abs(u / sds).max(axis=1) * (np.abs(v / sds).max(axis=1) + np.abs(s))
    steps = _STEP / np.where(reach > 0, reach, 1)

    def implied(step: Floats) -> Floats:
        thresholds = {n: moments.thresholds(n).repeat(len(step), 0) for n in table.categories}
        for k, entry in enumerate(entries):
            if entry.is_threshold:
                thresholds[entry.lhs][k, entry.threshold_number - 1] += step[k]
        means = moments.means + step[:, None] * shift
        answers = Answers(
            table, means, moments.covariance + step[:, None, None] * spread, thresholds
        )
        covariances = answers.covariance(range(table.width))[:, first, second]
        return np.hstack([*answers.shares.values(), means[:, continuous], covariances])

    above, below = implied(steps), implied(-steps)
    centred = rows - np.nanmean(rows, axis=0)
    shares = [
        np.heaviside(list(own)[:-1] - rows[:, [place]], 1)
        for place, own in zip(places, table.categories.values(), strict=True)
    ]
    terms = np.hstack([*shares, rows[:, continuous], centred[:, first] * centred[:, second]])
    counts = np.maximum((~np.isnan(terms)).sum(axis=0), 1)
    observed = np.nansum(terms, axis=0) / counts

    def as_correlations(changes: Floats) -> Floats:
        """To first order. An ordinal variable's variance drops out, as its shares determine it."""
        rest, own = changes[..., : -len(first)], changes[..., -len(first) :]
        seen = observed[-len(first) :]
        growth = own[..., first == second] / seen[first == second]
        pairs = own - seen * (growth[..., first] + growth[..., second]) / 2
        return np.concatenate([rest, growth[..., continuous], pairs[..., first != second]], axis=-1)

    influence = as_correlations(np.nan_to_num(terms - observed) / counts)
    errors = np.linalg.norm(influence, axis=0)
    errors[errors == 0] = np.inf
    slopes = as_correlations(above - below) / (2 * steps[:, None] * errors)
    score = slopes @ (as_correlations(observed - (above[0] + below[0]) / 2) / errors)
    variance = Products.of(slopes @ (influence / errors).T, weights)
    return (score[:count] @ weights, score[count:]), Products.of(slopes, weights), variance


def _changes(
    moments: Moments, entries: Sequence[Entry]
) -> tuple[Floats, Integers, Integers, Floats]:
    """The columns, each entry's places of u and v among them, and its s."""
    effects, index = moments.total_effects[0], moments.table.index
    means, size = moments.means[0] * moments.table.meanstructure, len(effects)
    columns = np.hstack([effects, moments.covariance[0], effects / 2, np.zeros((size, 1))])
    v, s = np.full(len(entries), 3 * size), np.zeros(len(entries))
    for k, entry in enumerate(entries):
        if entry.is_directed:
            v[k], s[k] = size + index[entry.predictor], means[index[entry.predictor]]
        elif entry.op == "~~":
            v[k] = 2 * size * entry.is_variance + index[entry.rhs]
        else:
            s[k] = entry.op == "~1"
    return columns, np.array([index[entry.outcome] for entry in entries]), v, s
