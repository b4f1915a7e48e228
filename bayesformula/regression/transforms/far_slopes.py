"""A varying slope whose predictor lies far from zero, as in ``(year | id)``.

The data knows the intercepts at the predictor's mean. The model's own, at zero, are then tied to
the slopes by a correlation near -1, along a thin bent ridge.
"""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from math import copysign
from typing import Any, Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.posterior.model import Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.structure import GroupBlock, GroupColumn
from bayesformula.regression.transforms.rescaling import stretchable

_FAR_SDS = 2.0
_PRIOR_REACH = 0.95


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class FarSlope:
    """Carries SDs, correlations and effects between a predictor's zero and its ``mean``.

    Three SDs form a triangle: the intercept's at zero, its SD at the mean, and the *swing*,
    which is the slope's SD times the distance between the two.

    Attributes
    ----------
    correlation
        The position in theta of that between the intercept and the slope.
    others
        Those of the block's other columns: a row with the intercept, and a row with the slope.
    """

    factor: str
    intercept: GroupColumn
    slope: GroupColumn
    mean: float
    correlation: int
    others: Integers

    @classmethod
    def of(
        cls, block: GroupBlock, priors: Sequence[Prior], among: Container[int] | None = None
    ) -> Self | None:
        """A block's farthest slope, if it is far and no bound is in the way.

        ``among`` has the positions of one response's parameters, if the block spans several.

        Carrying over a second one as well makes the posterior harder to sample.
        """
        if {(priors[k].lower, priors[k].upper) for k in block.correlations} != {(-1, 1)}:
            return None
        if block.membership or any(column.is_product for column in block.columns):
            return None
        columns = block.columns
        free = {
            k: column
            for k, column in enumerate(columns)
            if stretchable(priors[column.sd]) and (among is None or column.sd in among)
        }
        intercepts = {column.dpar: k for k, column in free.items() if (column.values == 1).all()}
        distances = {
            k: abs(column.values.mean()) / spread
            for k, column in free.items()
            if column.dpar in intercepts and (spread := column.values.std())
        }
        if max(distances.values(), default=0) <= _FAR_SDS:
            return None
        slope = max(distances, key=distances.__getitem__)
        both = [intercepts[columns[slope].dpar], slope]
        pairs = np.zeros((len(columns), len(columns)), np.int64)
        pairs[np.tril_indices(len(columns), -1)] = block.correlations
        rows = (pairs + pairs.T)[both]
        return cls(
            factor=block.factor,
            intercept=columns[both[0]],
            slope=columns[slope],
            mean=float(columns[slope].values.mean()),
            correlation=int(rows[0, slope]),
            others=np.delete(rows, both, axis=1),
        )

    def centred(self, tape: Tape, theta: Slots) -> Slots:
        """Theta as it would be with the predictor centred: the intercept u0 becomes u0 + m u1."""
        given: Any = Traced(tape, theta)
        at_zero, swing = given[self.intercept.sd], self.mean * given[self.slope.sd]
        r = given[self.correlation]
        along = r * at_zero + swing
        at_mean = np.sqrt(along**2 + at_zero**2 * (1 - r**2))
        with_intercept, with_slope = given[self.others]
        others = (with_intercept * at_zero + with_slope * swing) / at_mean
        results = Slots.join(each.slots for each in (at_mean, along / at_mean, others))
        return theta.replaced([self.intercept.sd, self.correlation, *self.others[0]], results)

    def uncentred(self, tape: Tape, theta: Slots) -> Slots:
        """The model's own theta from one that is nearly ``centred``, adding the log Jacobian.

        These are the triangle's elliptic coordinates. The centred parameters would serve as well
        for a long swing, but they make a funnel where the SD at zero vanishes.
        """
        places = [self.intercept.sd, self.slope.sd, self.correlation]
        given: Any = Traced(tape, theta)
        at_mean, excess, lean = given[places]
        distance, half = abs(self.mean), copysign(0.5, self.mean)
        middle, tilt = distance * excess + at_mean / 2, half * at_mean * lean
        at_zero, swing = middle - tilt, middle + tilt
        ratio = at_mean**2 / (at_zero * swing)
        # The law of cosines, in a form that keeps its digits near a correlation of -1 or 1.
        correlation = half * (ratio * (1 - lean**2) - 2)
        np.log(ratio).add_to_density()
        results = Slots.join(each.slots for each in (at_zero, swing / distance, correlation))
        theta = theta.replaced(places, results)
        if not self.others.size:
            return theta
        # The other columns keep their partial correlations with the intercept, given the slope.
        with_intercept, with_slope = given[self.others]
        shrink = np.sqrt(ratio * (0.5 - half * correlation))
        (self.others.shape[1] * np.log(shrink)).add_to_density()
        turned = with_slope * correlation + (with_intercept - with_slope * lean) * shrink
        return theta.replaced(self.others[0], turned.slots)

    def moved(self, effects: Values, sign: float) -> Values:
        """The intercepts moved from zero to the mean, or back if ``sign`` is -1."""
        values = effects[self.slope.effect].copy()
        values[:, :, self.intercept.place] += sign * self.mean * values[:, :, self.slope.place]
        return {**effects, self.slope.effect: values}

    def cautions(self, priors: Sequence[Prior], centred: Floats) -> Iterator[str]:
        """Warn if a centred estimate puts the SD at zero beyond its prior."""
        prior, name = priors[self.intercept.sd], self.slope.coef
        least = abs(self.mean) * centred[self.slope.sd] - centred[self.intercept.sd]
        if prior.is_proper and least > prior.ppf(_PRIOR_REACH):
            yield (
                f"The intercepts of {self.factor} lie where {name} is 0, far from its mean of "
                f"{self.mean:.4g}. The prior on their SD, {prior.text}, therefore holds down the "
                f"slopes' SD too. Centre {name}, or widen that prior."
            )
