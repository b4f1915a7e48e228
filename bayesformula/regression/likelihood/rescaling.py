"""Sampling coefficients in units of their own uncertainty, which the standard deviations set.

With few rows or few levels, a coefficient's spread grows with ``sigma`` or a group SD, and the
two form a funnel. The variance of a linear estimator is linear in those variances, so it is
cheap to divide out.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import inverse_root, product
from bayesformula.priors.resolved import Prior

FEW = 60
"""Below this many levels or residual degrees of freedom, a funnel is worth removing."""

_LEAST_SHARE = 0.01


def is_unbounded(prior: Prior) -> bool:
    return (prior.lower, prior.upper) == (-np.inf, np.inf)


def stretchable(prior: Prior) -> bool:
    """Whether any positive multiple of an allowed value is allowed."""
    return (prior.lower, prior.upper) == (0, np.inf)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rescaling:
    """A stretch of ``theta[places]`` about ``centre``, along the columns of ``axes``.

    Attributes
    ----------
    readers
        Rows that give a deviation's coordinate along each axis.
    scales, slopes, rest
        Along each axis, the data's precision is ``1 / (slopes @ theta[scales]**2 + rest)``.
    prior_share
        The prior's precision along each axis. At the centre the two add up to one.
    """

    places: Integers
    centre: Floats
    axes: Floats
    readers: Floats
    scales: Integers
    slopes: Floats
    rest: Floats
    prior_share: Floats

    @classmethod
    def of(
        cls,
        priors: Sequence[Prior],
        theta: Floats,
        coefficients: Integers,
        root: Floats,
        prior_precision: Floats,
        loadings: Mapping[int, Floats],
        sigma: int | None,
    ) -> Self | None:
        """Work out a rescaling from a normal approximation, or None if there is no funnel.

        Parameters
        ----------
        root
            The error of ``theta`` is ``root @ e``, for a standard normal ``e``.
        loadings
            For each SD's position, the covariance of its standardised effects with ``e``.
        sigma
            The position of the SD that accounts for the rest of the error, if one does.
        """
        places = np.array([k for k in coefficients if is_unbounded(priors[k])], np.int64)
        scales = [*loadings, *([] if sigma is None else [sigma])]
        if not len(places) or all(priors[k].is_constant for k in scales):
            return None
        rotation, upper = np.linalg.qr(root[places].T)
        from_prior = np.sqrt(prior_precision)[:, None] * root @ rotation
        sources = [from_prior, *(loading @ rotation for loading in loadings.values())]
        parts = [source.T @ source for source in sources]
        # Unequal weights keep apart the axes that answer to different sources.
        turn = np.linalg.eigh(sum(np.sqrt(k + 1) * part for k, part in enumerate(parts)))[1]
        shares = np.array([((part @ turn) * turn).sum(axis=0) for part in parts])
        shares = np.vstack([shares, np.maximum(1 - shares.sum(axis=0), 1e-12)])
        shares /= shares.sum(axis=0)
        kept = shares[1 : 1 + len(scales)].sum(axis=0) > _LEAST_SHARE
        if not kept.any():
            return None
        shares = shares[:, kept]
        variances = shares[1:] / (1 - shares[0]) ** 2
        return cls(
            places=places,
            centre=theta[places],
            axes=upper.T @ turn[:, kept],
            readers=np.linalg.solve(upper, turn[:, kept]).T,
            scales=np.array(scales, np.int64),
            slopes=variances[: len(scales)].T / np.maximum(theta[scales] ** 2, 1e-300),
            rest=variances[len(scales) :].sum(axis=0),
            prior_share=shares[0],
        )

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Stretch the coefficients, adding the log Jacobian."""
        given, scales = theta[self.places], theta[self.scales]
        variance = tape.linear(self.slopes, product(tape, scales, scales), self.rest)
        root = inverse_root(tape, variance)
        precision = tape.rescale(product(tape, root, root), 1.0, self.prior_share)
        stretch = tape.rescale(inverse_root(tape, precision, log_weight=1.0), 1.0, -1.0)
        along = tape.linear(self.readers, given, -self.readers @ self.centre)
        matrix = np.hstack([np.eye(len(given)), self.axes])
        moved = tape.linear(matrix, Slots.join([given, product(tape, along, stretch)]))
        return theta.replaced(self.places, moved)
