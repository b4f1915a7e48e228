"""A latent model's data as numbers: rows or moments, group by group."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats, Integers

_EM_STEPS = 500
_EM_TOLERANCE = 1e-8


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
        Sufficient statistics. Summary data without means has means of zero.
    """

    label: str
    width: int
    values: Floats | None
    places: Integers
    patterns: tuple[Pattern, ...]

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
    def _saturated(self) -> tuple[Floats, Floats]:
        if self.is_complete:
            return self.patterns[0].means, self.patterns[0].covariance
        return saturated_moments(self.patterns, self.width)


@dataclass(frozen=True, slots=True, eq=False)
class Clusters:
    """Each row's cluster, as a place in ``labels``, and the known covariance between clusters.

    A ``kinship`` of None is the identity.
    """

    column: str
    labels: tuple[str, ...]
    codes: Integers
    kinship: Floats | None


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
        Only ever with one group of complete rows.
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


def patterns_of(values: Floats) -> tuple[Pattern, ...]:
    """Gather rows by which of their values are present."""
    absent = np.isnan(values)
    if not absent.any():
        return (_pattern(values, np.arange(values.shape[1]), np.arange(len(values))),)
    packed = np.ascontiguousarray(np.packbits(absent, axis=1))
    _, codes = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)
    members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])
    present = [np.flatnonzero(~absent[rows[0]]) for rows in members]
    return tuple(
        _pattern(values[np.ix_(rows, columns)], columns, rows)
        for rows, columns in zip(members, present, strict=True)
    )


def _pattern(values: Floats, present: Integers, rows: Integers) -> Pattern:
    means = values.mean(axis=0)
    centred = values - means
    return Pattern(present, len(rows), means, centred.T @ centred / len(rows), rows)


def saturated_moments(patterns: tuple[Pattern, ...], width: int) -> tuple[Floats, Floats]:
    """The normal maximum-likelihood means and covariance of incomplete rows, by EM."""
    counts = np.array([pattern.nobs for pattern in patterns], dtype=float)
    seen = np.zeros((len(patterns), width))
    centres = np.zeros((len(patterns), width))
    spreads = np.zeros((len(patterns), width, width))
    for place, pattern in enumerate(patterns):
        seen[place, pattern.present] = 1
        centres[place, pattern.present] = pattern.means
        spreads[place][np.ix_(pattern.present, pattern.present)] = pattern.covariance
    totals = counts @ seen
    origin = counts @ centres / totals
    centres = (centres - origin) * seen
    scale = np.sqrt(counts @ (np.einsum("kii->ki", spreads) + centres**2) / totals)
    centres /= scale
    spreads /= np.outer(scale, scale)

    identity, weights = np.eye(width), counts / counts.sum()
    both = seen[:, :, None] * seen[:, None, :]
    means, covariance = np.zeros(width), identity
    for _ in range(_EM_STEPS):
        # Padding with the identity lets all patterns be inverted at once.
        padded = np.where(both, covariance + 1e-10 * identity, identity)
        slopes = covariance @ (np.linalg.inv(padded) * both)
        filled = means + np.einsum("kij,kj->ki", slopes, centres - means)
        within = slopes @ (spreads @ slopes.mT - covariance) + covariance
        before, means = np.append(means, covariance), weights @ filled
        between = (filled - means).T * weights @ (filled - means)
        covariance = np.tensordot(weights, within, 1) + between
        covariance = (covariance + covariance.T) / 2
        if np.abs(np.append(means, covariance) - before).max() < _EM_TOLERANCE:
            break
    return origin + scale * means, covariance * np.outer(scale, scale)
