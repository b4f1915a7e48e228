"""Letting the shift of a shifted lognormal move without dragging everything else along.

A new ``ndt`` changes the mean and the spread of ``log(y - ndt)``, and so every coefficient and
SD, along a curve. They are sampled as they would be at one fixed ``ndt``, and then carried over.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.distributions.deferred import Tensor, pt
from bayesformula.distributions.links import IDENTITY, Link
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import inverse_root, sum_of_products
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.approximation import Approximation
from bayesformula.regression.likelihood.columns import LeastSquares, positions, triangle
from bayesformula.regression.likelihood.rescaling import is_unbounded, stretchable
from bayesformula.regression.structure import Free, Predictor, Structure


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Shift:
    """Follows the mean and spread of ``log(y - ndt)`` through two ``marks``, typical values of y.

    Attributes
    ----------
    ndt, link, centre
        Its position in theta, or its intercept's; the scale that it has there; and the value on
        that scale at which nothing changes.
    stretched, level
        The positions that grow with the spread, and how much of the mean each takes.
    log_scales, log_level
        The same for the coefficients of a formula for log sigma, which take the log spread.
    """

    ndt: int
    link: Link
    centre: float
    marks: Floats
    stretched: Integers
    level: Floats
    log_scales: Integers
    log_level: Floats

    @classmethod
    def of(cls, structure: Structure, priors: Sequence[Prior], pilot: Approximation) -> Self | None:
        """None unless the family has a shift that is free to move."""
        definition, y = structure.family.definition, structure.response.y
        shifts = [structure.dpars[d.name] for d in definition.dpars if d.upper == "min_Y"]
        match (
            shifts if definition.on_log_scale and structure.family.link.name == "identity" else []
        ):
            case [Free(ndt)]:
                link = IDENTITY
            case [Predictor(intercept=int(ndt), link=link)] if link.name == "log":
                pass
            case _:
                return None
        theta = pilot.theta
        value = link.inverse(theta[ndt])
        logs = np.log(y[y > value] - value)
        if priors[ndt].is_constant or not len(logs) or not np.ptp(logs):
            return None
        marks = value + np.exp(logs.mean() + logs.std() * np.array([-1, 1]))

        # A coefficient that its prior holds in place would not follow.
        is_loose = pilot.prior_precision * pilot.spread**2 < 0.5
        movable = is_loose & np.array([is_unbounded(prior) for prior in priors])
        places, level = _constant(structure.predictors["mu"], movable)
        scales = [c.sd for block in structure.groups for c in block.columns if c.dpar == "mu"]
        log_scales, log_level = np.zeros(0, np.int64), np.zeros(0)
        match structure.dpars.get("sigma"):
            case Free(position):
                scales.append(position)
            case Predictor() as sigma:
                log_scales, log_level = _constant(sigma, movable)
        scales = [k for k in scales if stretchable(priors[k])]
        return cls(
            ndt=ndt,
            link=link,
            centre=theta[ndt],
            marks=marks,
            stretched=np.array([*places, *scales], np.int64),
            level=np.append(level, np.zeros(len(scales))),
            log_scales=log_scales,
            log_level=log_level,
        )

    def apply(self, tape: Tape, theta: Slots) -> Slots:
        """Carry theta over to its own ``ndt``, adding the log Jacobian."""
        logs, (low, high) = self._logs(tape, theta), np.log(self._gaps)
        spread = np.array([-1.0, 1.0]) / (high - low)
        stretch = tape.linear(spread[None], logs)
        inverse_root(tape, stretch, log_weight=-2.0 * len(self.stretched))
        moved = tape.linear(np.outer(self.level, 0.5 - spread * (low + high) / 2), logs)
        terms = [(1.0, theta[self.stretched], stretch), (1.0, moved, tape.constant(1.0))]
        theta = theta.replaced(self.stretched, sum_of_products(tape, terms))
        given = Slots.join(
            [theta[self.log_scales], tape.map(Expression(_log, vectorised=False), stretch)]
        )
        matrix = np.column_stack([np.eye(len(self.log_scales)), self.log_level])
        return theta.replaced(self.log_scales, tape.linear(matrix, given))

    def straightened(self, tape: Tape, theta: Slots) -> Slots:
        """Theta with ``ndt`` on a scale in which the mean of ``log(y - ndt)`` is linear."""
        growth = 1.0 if self.link is IDENTITY else np.exp(self.centre)
        slope = -1 / np.sum(growth / self._gaps)
        offset = self.centre - slope * np.log(self._gaps).sum()
        straight = tape.linear(np.full((1, 2), slope), self._logs(tape, theta), offset)
        return theta.replaced([self.ndt], straight)

    @property
    def _gaps(self) -> Floats:
        return self.marks - self.link.inverse(np.array(self.centre))

    def _logs(self, tape: Tape, theta: Slots) -> Slots:
        expression = Expression(_log_gap, self.link, vectorised=False)
        return tape.map(expression, theta[self.ndt], self.marks, self._gaps[0] / 20)


def _constant(predictor: Predictor, movable: Booleans) -> tuple[Integers, Floats]:
    """A predictor's movable coefficients, and the values that come nearest to making it one."""
    places = positions(predictor)
    free = movable[places]
    factor = triangle(predictor, None, np.ones(len(predictor.design)))
    return places[free], LeastSquares.of(factor[:, np.append(free, True)]).coefficients


def _log_gap(link: Link, ndt: Tensor, mark: Tensor, margin: Tensor) -> Tensor:
    """The gap is kept positive, so that the change of variable holds for every ndt."""
    gap = mark - link.symbolic_inverse(ndt)
    return pt.log((gap + pt.sqrt(gap**2 + margin**2)) / 2)


def _log(x: Tensor) -> Tensor:
    return pt.log(x)
