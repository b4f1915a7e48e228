"""Keeping mu inside its range where bounding the intercept cannot: two bounds, or group effects.

With non-centred effects, each row's predictor, measured from a point inside the range, is
proportional to the coefficients' offsets from that point and to the SDs. So all of those are shrunk
by one multiplier. If the nearest row would lie a share g of its way to a bound, the multiplier is
``(1 + g^p)^(-1/p)``, which maps all of space onto the inside.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats, Integers
from bayesformula.engine import vectors
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.priors.resolved import Prior
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.groupings import Grouping, Groupings
from bayesformula.regression.pilot.approximation import Approximation
from bayesformula.regression.pilot.guesses import guess
from bayesformula.regression.structure import Structure
from bayesformula.regression.transforms.conditionals import Conditional, turned
from bayesformula.regression.transforms.rescaling import is_unbounded, stretchable

# A bound this many posterior SDs from every row is seldom met, and centred effects sample better.
_OUT_OF_REACH = 6.0
_LEAST_POWER = 6.0
_BLUR = 0.3


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Enclosure:
    """Draws ``theta[places]`` in towards ``centre``, where every row is inside the bounds.

    Attributes
    ----------
    places
        The coefficients of ``design``, then the SDs of mu's group effects.
    shares
        From the rows' distances from the centre to each one's share of its way to each bound.
    power
        The larger it is, the nearer to a bound the drawing in starts.
    blur
        If not zero, it rounds off the kinks where another row becomes the nearest.
    """

    groupings: Groupings
    places: Integers
    centre: Floats
    design: Floats
    shares: sparse.csr_array
    power: float
    blur: float = 0.0

    @classmethod
    def of(
        cls,
        structure: Structure,
        priors: Sequence[Prior],
        groupings: Groupings,
        pilot: Approximation,
    ) -> Self | None:
        """None unless a bound is within reach, and the priors let everything be drawn in."""
        if not len(bounds := _bounds(structure)):
            return None
        mu = structure.predictors["mu"]
        coefficients, design = positions(mu), centred(mu)
        sds = [c.sd for c in structure.group_columns if c.dpar == "mu"]
        if not all(
            [
                *(is_unbounded(priors[k]) for k in coefficients),
                *(stretchable(priors[k]) for k in sds),
            ]
        ):
            return None
        centre = guess(structure, len(priors)).thetas[0, coefficients]
        level = design @ centre + (0.0 if mu.offset is None else mu.offset)
        least, most = structure.family.definition.mu_range
        if not ((least < (means := mu.link.inverse(level))) & (means < most)).all():
            return None

        gaps, distances = bounds[:, None] - level, design @ (pilot.theta[coefficients] - centre)
        variances = ((design @ pilot.root[coefficients]) ** 2).sum(axis=1)
        if sds:
            effects = groupings.design("mu")
            precisions = pilot.information.diagonal() + pilot.theta[groupings.sds] ** -2.0
            distances += effects @ pilot.effects
            variances += effects**2 @ (1 / precisions)
        errors = np.sqrt(variances)
        shares, widths = (distances / gaps).ravel(), (errors / np.abs(gaps)).ravel()
        nearest = np.argmax(shares + 2 * widths)
        if sds and (shares + _OUT_OF_REACH * widths).max() < 1:
            return None
        return cls(
            groupings=groupings,
            places=np.array([*coefficients, *sds], np.int64),
            centre=np.append(centre, np.zeros(len(sds))),
            design=design,
            shares=sparse.csr_array(sparse.vstack([sparse.diags_array(1 / gap) for gap in gaps])),
            power=max(_LEAST_POWER, 1 / widths[nearest]),
        )

    def blurred(self) -> Self:
        return replace(self, blur=_BLUR / self.power)

    def adapt(self, conditionals: Sequence[Conditional]) -> list[Conditional]:
        """Non-centred coordinates: those of effects about which the data says nothing."""
        return [
            replace(
                c,
                information=0 * c.information,
                offset=0 * c.offset,
                slopes=0 * c.slopes,
                mirror=None,
                basis=_among(c.grouping),
            )
            for c in conditionals
        ]

    def apply(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        """Draw theta in, adding the log Jacobian."""
        away = tape.rescale(theta[self.places], 1.0, -self.centre)
        distances = tape.linear(self.design, away[: self.design.shape[1]])
        index, weights = self.groupings.entries("mu")
        if len(index):
            effects = self._effects(tape, theta, variates)
            distances = vectors.plus_indexed(tape, distances, effects, index, weights)
        share: Any = Traced(
            tape, vectors.largest(tape, tape.linear(self.shares, distances), self.blur)
        )
        log_share = np.log(np.maximum(share, 0) + 1e-10)
        log_multiplier = np.logaddexp(0, self.power * log_share) / -self.power
        # The multiplier r scales every direction but the radial one, whose slope is r^(p + 1).
        ((len(self.places) + self.power) * log_multiplier).add_to_density()
        inside = (Traced(tape, away) * np.exp(log_multiplier) + self.centre).slots
        return theta.replaced(self.places, inside)

    def _effects(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        columns = []
        for grouping in self.groupings.all:
            root = grouping.root(tape, theta).entries
            own = variates[grouping.span].reshape(len(grouping.columns), -1)
            own = turned(tape, _among(grouping), own)
            for row in range(len(grouping.columns)):
                terms = [(1.0, own[k], root[row, k]) for k in range(row + 1)]
                columns.append(vectors.sum_of_products(tape, terms))
        return Slots.join(columns)


def _among(grouping: Grouping) -> Floats | None:
    return grouping.blocks[0].effect.among


def _bounds(structure: Structure) -> Floats:
    """The predictor's values at the ends of mu's range that the link can pass."""
    link, (least, most) = structure.family.link, structure.family.definition.mu_range
    ends = [least] * (link.lower < least) + [most] * (link.upper > most)
    with np.errstate(divide="ignore"):
        return (
            link.forward(np.array(ends, float)) if link.name in ("identity", "log") else np.zeros(0)
        )
