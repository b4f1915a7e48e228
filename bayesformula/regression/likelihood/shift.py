"""Letting the shift of a shifted lognormal move without dragging everything else along.

A new ``ndt`` changes the mean and the spread of ``log(y - ndt)``, and so every coefficient and
SD, along a curve. They are sampled as they would be at one fixed ``ndt``, and then carried over.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.deferred import Tensor, pt
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import inverse_root, sum_of_products
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.columns import positions, triangle
from bayesformula.regression.likelihood.normal import LeastSquares
from bayesformula.regression.likelihood.rescaling import is_unbounded, stretchable
from bayesformula.regression.structure import Free, Predictor, Structure


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Shift:
    """Follows the mean and spread of ``log(y - ndt)`` through two ``marks``, typical values of y.

    Attributes
    ----------
    ndt, centre
        Its position in theta, and the value at which nothing changes.
    stretched, level
        The positions that grow with the spread, and how much of the mean each takes.
    log_scales, log_level
        The same for the coefficients of a formula for log sigma, which take the log spread.
    """

    ndt: int
    centre: float
    marks: Floats
    stretched: Integers
    level: Floats
    log_scales: Integers
    log_level: Floats

    @classmethod
    def of(cls, structure: Structure, priors: Sequence[Prior], theta: Floats) -> Self | None:
        """None unless the family has a shift, with no formula, that is free to move."""
        definition, y = structure.family.definition, structure.response.y
        shifts = [structure.dpars[d.name] for d in definition.dpars if d.upper == "min_Y"]
        ndt = shifts[0] if shifts and definition.on_log_scale else None
        if not isinstance(ndt, Free) or priors[ndt.position].is_constant:
            return None
        centre = theta[ndt.position]
        logs = np.log(y[y > centre] - centre)
        if structure.family.link.name != "identity" or not len(logs) or not np.ptp(logs):
            return None
        marks = centre + np.exp(logs.mean() + logs.std() * np.array([-1, 1]))
        marks += max(priors[ndt.position].upper - marks[0], 0.0)

        places, level = _constant(structure.predictors["mu"], priors)
        scales = [c.sd for block in structure.groups for c in block.columns if c.dpar == "mu"]
        log_scales, log_level = np.zeros(0, np.int64), np.zeros(0)
        match structure.dpars.get("sigma"):
            case Free(position):
                scales.append(position)
            case Predictor() as sigma:
                log_scales, log_level = _constant(sigma, priors)
        scales = [k for k in scales if stretchable(priors[k])]
        return cls(
            ndt=ndt.position,
            centre=centre,
            marks=marks,
            stretched=np.array([*places, *scales], np.int64),
            level=np.append(level, np.zeros(len(scales))),
            log_scales=log_scales,
            log_level=log_level,
        )

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Carry theta over to its own ``ndt``, adding the log Jacobian."""
        logs, (low, high) = self._logs(tape, theta), np.log(self.marks - self.centre)
        spread = np.array([-1.0, 1.0]) / (high - low)
        stretch = tape.linear(spread[None], logs)
        inverse_root(tape, stretch, log_weight=-2.0 * len(self.stretched))
        moved = tape.linear(np.outer(self.level, 0.5 - spread * (low + high) / 2), logs)
        terms = [(1.0, theta[self.stretched], stretch), (1.0, moved, tape.constant(1.0))]
        theta = theta.replaced(self.stretched, sum_of_products(tape, terms))
        given = Slots.join([theta[self.log_scales], tape.map(_LOG, stretch)])
        matrix = np.column_stack([np.eye(len(self.log_scales)), self.log_level])
        return theta.replaced(self.log_scales, tape.linear(matrix, given))

    def straightened(self, tape: Tape, theta: Slots) -> Slots:
        """Theta with ``ndt`` on a scale in which the mean of ``log(y - ndt)`` is linear."""
        gaps = self.marks - self.centre
        slope = -1 / np.sum(1 / gaps)
        offset = self.centre - slope * np.log(gaps).sum()
        straight = tape.linear(np.full((1, 2), slope), self._logs(tape, theta), offset)
        return theta.replaced([self.ndt], straight)

    def _logs(self, tape: Tape, theta: Slots) -> Slots:
        return tape.map(_LOG, tape.linear(-np.ones((2, 1)), theta[self.ndt], self.marks))


def _constant(predictor: Predictor, priors: Sequence[Prior]) -> tuple[Integers, Floats]:
    """A predictor's unbounded coefficients, and the values that come nearest to making it one."""
    places = positions(predictor)
    free = np.array([is_unbounded(priors[k]) for k in places], bool)
    factor = triangle(predictor, None, np.ones(len(predictor.design)))
    return places[free], LeastSquares.of(factor[:, np.append(free, True)]).coefficients


def _log(x: Tensor) -> Tensor:
    return pt.log(x)


_LOG = Expression(_log, vectorised=False)
