"""A latent model's data as numbers: rows or moments, group by group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import check_array_size
from bayesformula.sem.process.base import Process

_EM_STEPS = 500
_EM_TOLERANCE = 1e-7
_EM_CELLS = 500_000


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    """The rows of a group that have the same variables present.

    ``present`` are places among the observed variables, in order, so they end with all the
    exogenous ones. ``means`` and ``covariance`` (divided by ``nobs``) are of those alone.
    ``rows`` are places within the group, and empty for summary data.
    """

    present: Integers
    nobs: int
    means: Floats
    covariance: Floats
    rows: Integers

    def among(self, count: int) -> Integers:
        """Those of the first ``count`` variables that are present."""
        return self.present[self.present < count]


@dataclass(frozen=True, kw_only=True, eq=False)
class GroupSample:
    """One group's data. Columns are the endogenous variables, then the exogenous ones.

    Attributes
    ----------
    values
        A row per case, NaN where an endogenous value is missing. None for summary data.
    places
        Each row's place among the rows of the whole sample.
    patterns
        Sufficient statistics. Summary data without means has means of zero. A two-level model
        has each level's rough moments in their place.
    unused
        The columns that its ``group:`` block leaves out. In the moments they are standard normal.
    """

    label: str
    width: int
    values: Floats | None
    places: Integers
    patterns: tuple[Pattern, ...]
    unused: tuple[int, ...] = ()

    @classmethod
    def of(cls, label: str, rows: Floats, places: Integers) -> Self:
        patterns = patterns_of(rows) if len(rows) else ()
        return cls(label=label, width=rows.shape[1], values=rows, places=places, patterns=patterns)

    def without(self, unused: tuple[int, ...]) -> Self:
        """Mark columns that hold only zeros or NaN as unused."""
        if not unused:
            return self
        patterns = (
            replace(each, covariance=each.covariance + np.diag(np.isin(each.present, unused)))
            for each in self.patterns
        )
        return replace(self, patterns=tuple(patterns), unused=unused)

    @property
    def is_used(self) -> Booleans:
        return ~np.isin(range(self.width), self.unused)

    @property
    def rows(self) -> Floats:
        """``values``, where they are known to exist."""
        assert self.values is not None
        return self.values

    @property
    def nobs(self) -> int:
        return sum(pattern.nobs for pattern in self.patterns)

    @property
    def is_complete(self) -> bool:
        return all(len(pattern.present) == self.width for pattern in self.patterns)

    @property
    def means(self) -> Floats:
        """The maximum-likelihood estimate under no model."""
        return self._saturated[0]

    @property
    def covariance(self) -> Floats:
        """The maximum-likelihood estimate under no model, so divided by ``nobs``."""
        return self._saturated[1]

    @cached_property
    def coverage(self) -> Floats:
        """The number of rows that have each pair of variables."""
        present = np.zeros((len(self.patterns), self.width))
        for row, pattern in zip(present, self.patterns, strict=True):
            row[pattern.present] = 1
        present *= self.is_used
        return present.T * [pattern.nobs for pattern in self.patterns] @ present

    @cached_property
    def marginals(self) -> tuple[Floats, Floats]:
        """Each variable's mean and variance over the rows that have it."""
        if self.is_complete or self.values is None:
            return self.means, np.diag(self.covariance)
        values = np.where(self.is_used, self.values, 0.0)
        return np.nanmean(values, axis=0), np.nanvar(values, axis=0) + ~self.is_used

    @cached_property
    def _saturated(self) -> tuple[Floats, Floats]:
        if self.is_complete:
            return self.patterns[0].means, self.patterns[0].covariance
        return saturated_moments(self)


@dataclass(frozen=True, eq=False)
class Clusters:
    """Each row's cluster, as a place in ``labels``, and the known covariance between clusters.

    A ``kinship`` of None is the identity. Under a ``process``, which gives that covariance
    instead, each row is a cluster and there are no labels.
    """

    column: str
    labels: tuple[str, ...]
    codes: Integers
    kinship: Floats | None
    process: Process | None = None

    def related(self, noise: Any) -> Any:
        """Independent values for each cluster, as values for each row that have the kinship."""
        return (noise if self.kinship is None else self._root @ noise)[..., self.codes, :]

    @cached_property
    def _root(self) -> Floats:
        sizes, axes = np.linalg.eigh(np.asarray(self.kinship))
        return axes * np.sqrt(np.maximum(sizes, 0))


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Sample:
    """The rows that are used, in the caller's order.

    Attributes
    ----------
    index
        Their labels in the caller's data. Empty for summary data.
    kept
        Their places in the caller's data.
    clusters
        Only ever with one group.
    """

    groups: tuple[GroupSample, ...]
    index: pd.Index
    kept: Integers
    clusters: Clusters | None = None

    @property
    def nobs(self) -> int:
        return sum(group.nobs for group in self.groups)

    @property
    def has_rows(self) -> bool:
        return self.groups[0].values is not None

    @property
    def places(self) -> Integers:
        """Where each usable row stands along ``index``, which for new data has the others too."""
        return self.kept if len(self.index) > self.nobs else np.arange(self.nobs)

    @property
    def rows(self) -> Floats:
        """The observed variables along ``index``."""
        rows, places = np.full((len(self.index), self.groups[0].width), np.nan), self.places
        for group in self.groups:
            rows[places[group.places]] = group.rows
        return rows

    @property
    def process(self) -> Process | None:
        return self.clusters.process if self.clusters else None

    @property
    def own_kinship(self) -> float:
        """The mean kinship of a cluster with itself."""
        kinship = self.clusters.kinship if self.clusters else None
        return 1.0 if kinship is None else np.diag(kinship).mean()


def patterns_of(values: Floats) -> tuple[Pattern, ...]:
    """Gather rows by which of their values are present."""
    absent = np.isnan(values)
    if not absent.any():
        return (_pattern(values, np.arange(values.shape[1]), np.arange(len(values))),)
    packed = np.ascontiguousarray(np.packbits(absent, axis=1))
    _, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    check_array_size(
        len(members) * values.shape[1] ** 2,
        f"The moments of {len(members):,} patterns of missing values",
        'Use fewer rows or variables, or missing="listwise".',
    )
    present = [np.flatnonzero(~absent[rows[0]]) for rows in members]
    return tuple(
        _pattern(values[np.ix_(rows, columns)], columns, rows)
        for rows, columns in zip(members, present, strict=True)
    )


def _pattern(values: Floats, present: Integers, rows: Integers) -> Pattern:
    means = values.mean(axis=0)
    centred = values - means
    return Pattern(present, len(rows), means, centred.T @ centred / len(rows), rows)


def saturated_moments(group: GroupSample) -> tuple[Floats, Floats]:
    """The normal maximum-likelihood means and covariance of incomplete rows, by EM."""
    origin, variances = group.marginals
    scale, step = np.sqrt(variances), max(1, _EM_CELLS // group.width**2)
    batches = [
        _Batch(group.patterns[first : first + step], origin, scale)
        for first in range(0, len(group.patterns), step)
    ]
    means, covariance = np.zeros(group.width), np.eye(group.width)
    for _ in range(_EM_STEPS):
        sums, squares = zip(*(batch.expected(means, covariance) for batch in batches), strict=True)
        before, means = np.append(means, covariance), np.sum(sums, axis=0) / group.nobs
        covariance = np.sum(squares, axis=0) / group.nobs - np.outer(means, means)
        covariance = (covariance + covariance.T) / 2
        if np.abs(np.append(means, covariance) - before).max() < _EM_TOLERANCE:
            break
    return origin + scale * means, covariance * np.outer(scale, scale)


class _Batch:
    """Some patterns' standardised statistics, padded with zeros to one width."""

    def __init__(self, patterns: Sequence[Pattern], origin: Floats, scale: Floats) -> None:
        shape = len(patterns), len(scale)
        self._counts = np.array([pattern.nobs for pattern in patterns], dtype=float)
        self._seen, self._centres = np.zeros(shape, dtype=bool), np.zeros(shape)
        self._spreads = np.zeros((*shape, len(scale)))
        for place, pattern in enumerate(patterns):
            self._seen[place, pattern.present] = True
            self._centres[place, pattern.present] = pattern.means - origin[pattern.present]
            self._spreads[place][np.ix_(pattern.present, pattern.present)] = pattern.covariance
        self._centres /= scale
        self._spreads /= np.outer(scale, scale)

    def expected(self, means: Floats, covariance: Floats) -> tuple[Floats, Floats]:
        """The expected sums and cross-products of the completed rows."""
        identity, both = np.eye(len(means)), self._seen[:, :, None] & self._seen[:, None, :]
        # Padding with the identity lets all patterns be inverted at once.
        padded = np.where(both, covariance + 1e-10 * identity, identity)
        slopes = covariance @ (np.linalg.inv(padded) * both)
        filled = means + np.einsum("kij,kj->ki", slopes, self._centres - means)
        within = slopes @ (self._spreads @ slopes.mT - covariance) + covariance
        between = filled.T * self._counts @ filled
        return self._counts @ filled, np.tensordot(self._counts, within, 1) + between
