"""The size below which the data cannot tell a group SD from zero.

Below it the posterior is flat, which on the log scale is a long tail that a sampler crosses
slowly.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine import stretches
from bayesformula.engine.tape import Slots, Tape
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.conditionals import Conditional
from bayesformula.regression.likelihood.elimination import positive_part
from bayesformula.regression.likelihood.rescaling import stretchable

_FLAT_AT_ZERO = ("flat", "normal", "student_t", "cauchy", "exponential")


@dataclass(frozen=True, slots=True, eq=False)
class Resolution:
    """For the SDs at ``places``, that size, and the posterior's width in log SD above it."""

    places: Integers
    corners: Floats
    widths: Floats

    @classmethod
    def of(
        cls,
        priors: Sequence[Prior],
        theta: Floats,
        conditionals: Sequence[Conditional],
        spare: float,
    ) -> Self:
        """``spare`` is the share of the data that the first factor's effects leave unused."""
        found = []
        for number, conditional in enumerate(conditionals):
            factor, sds = conditional.factor, theta[conditional.factor.sds]
            covariance = positive_part(conditional.information.transpose(2, 0, 1), sds)[1]
            for column, k in enumerate(factor.sds):
                if not stretchable(priors[k]) or priors[k].distribution.name not in _FLAT_AT_ZERO:
                    continue
                information = 1 / covariance[:, column, column] - theta[k] ** -2.0
                precision = (1.0 if number else spare) * (information @ information) / 2
                if priors[k].is_proper:
                    precision += priors[k].ppf(0.7) ** -4.0
                if precision > 0:
                    found.append((k, precision**-0.25, 0.3 + 0.7 / np.sqrt(factor.n_levels)))
        places, corners, widths = np.reshape(found, (-1, 3)).T
        return cls(places.astype(np.int64), corners, widths)

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Shorten the SDs' tails, adding the log Jacobian."""
        shortened = stretches.shorten(tape, theta[self.places], self.corners, self.widths)
        return theta.replaced(self.places, shortened)
