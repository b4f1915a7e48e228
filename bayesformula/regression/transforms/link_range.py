"""Keeping mu inside its range, under a link that could take it out.

A log link can take a probability past 1, and an identity link a rate below 0. In both the density
ends where a row's predictor is zero, so the intercept is sampled as the least distance from that.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bayesformula.distributions.deferred import Tensor, pt
from bayesformula.distributions.links import SQRT
from bayesformula.engine import vectors
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.priors.resolved import Prior
from bayesformula.regression.pilot.approximation import Approximation
from bayesformula.regression.structure import Predictor, Structure
from bayesformula.regression.transforms.rescaling import is_unbounded

# By link and range of mu, the sign that the predictor must keep.
_SIDES = {
    ("log", (0.0, 1.0)): -1.0,
    ("identity", (0.0, np.inf)): 1.0,
    ("1/mu^2", (0.0, np.inf)): 1.0,
}
_BLUR = 0.3
_STEEPNESS = 1e4


@dataclass(frozen=True, slots=True, eq=False)
class BoundedIntercept:
    """Bounds the intercept, given the slopes, so that ``side`` times the predictor is positive.

    Attributes
    ----------
    softness
        A few times this far from its bound, the intercept stays as it is.
    blur
        If not zero, it rounds off the kinks where another row becomes the nearest.
    """

    mu: Predictor
    side: float
    softness: float
    blur: float = 0.0

    @classmethod
    def of(cls, structure: Structure, priors: Sequence[Prior], pilot: Approximation) -> Self | None:
        """None unless the coefficients alone set the bound, and the intercept is free."""
        side = _SIDES.get((structure.family.link.name, structure.family.definition.mu_range))
        if side is None or any(c.dpar == "mu" for c in structure.group_columns):
            return None
        mu = structure.predictors["mu"]
        if mu.intercept is None or not is_unbounded(priors[mu.intercept]):
            return None
        return cls(mu, side, float(pilot.spread[mu.intercept]))

    def blurred(self) -> Self:
        return replace(self, blur=_BLUR * self.softness)

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Move the intercept to the open side, adding the log Jacobian."""
        mu, side = self.mu, self.side
        slopes = theta[np.array(mu.coefficients, np.int64)]
        offset = 0.0 if mu.offset is None else mu.offset
        needed = tape.linear(side * (mu.means - mu.design), slopes, -side * offset)
        least: Any = Traced(tape, vectors.largest(tape, needed, self.blur))
        free = (side * Traced(tape, theta[mu.intercept]) - least) / self.softness
        (-np.logaddexp(0, -free)).add_to_density()
        intercept = (side * (least + self.softness * np.logaddexp(0, free))).slots
        return theta.replaced([mu.intercept], intercept)


def has_root_link(structure: Structure) -> bool:
    return "mu" in structure.predictors and structure.predictors["mu"].link is SQRT


def discourage_negative_roots(tape: Tape, structure: Structure, roots: Slots) -> None:
    """Penalise negative predictors under the sqrt link, in the search for peaks only.

    mu = eta^2, so each peak has a mirror image at -eta, which means nothing. The chains cannot
    cross to it, since a positive count has no probability at eta = 0.
    """
    tape.add(Expression(_fall_below_zero), roots[np.flatnonzero(structure.response.y > 0)])


def _fall_below_zero(root: Tensor) -> Tensor:
    return pt.switch(root > 0, 0.0, -_STEEPNESS * root**2)
