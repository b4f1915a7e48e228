"""Coordinates for a response's unknown values, in which they are about standard normal.

On a scale without bounds, each has a normal guess from its own predictor, any measurement, and
the normal responses that it predicts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import sparse
from scipy.special import logit

from bayesformula.arrays import Floats
from bayesformula.distributions.deferred import Tensor, pt
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot, inverse_root, product, sum_of_products
from bayesformula.errors import UnsupportedError
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.regression.likelihood.normal import NormalResponse
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.structure import Free
from bayesformula.regression.terms.imputed import Gaps, gaps_key
from bayesformula.regression.terms.term import Effects

type Guess = tuple[Slots, Slots]
"""Each value's mean and SD."""

type Evidence = tuple[Slots, Slots]
"""A precision for each value, and that times an estimate of it."""


def evidence(
    tape: Tape, outcome: Outcome, theta: Slots, effects: Effects, column: str, count: int
) -> Iterator[Evidence]:
    """What a normal response says of its predictor ``mi(column)``, where that alone is unknown."""
    structure, places = outcome.weighted(~outcome.missing), outcome.sources[column]
    normal = None if structure.curve or outcome.errors is not None else NormalResponse.of(structure)
    if normal is None or normal.sigma is None:
        return
    weights = normal.weights * (places >= 0)
    for name, others in outcome.sources.items():
        if name != column and gaps_key(name) not in effects:
            weights[others >= 0] = 0.0
    if not len(rows := np.flatnonzero(weights)):
        return
    one, sigma = tape.constant(1.0), theta[[normal.sigma]]

    def mu_at(value: float) -> Slots:
        gaps: Effects = {gaps_key(column): Gaps(places, tape.constant(np.full(count, value)))}
        return structure.linear_predictor(TapeOps(tape), "mu", theta, {**effects, **gaps}, rows)

    base = mu_at(0.0)
    left = tape.rescale(base, -1.0, normal.y_with_offset[rows])
    slope = sum_of_products(tape, [(1.0, mu_at(1.0), one), (-1.0, base, one)])
    root = inverse_root(tape, product(tape, sigma, sigma))
    scaled = product(tape, slope, product(tape, root, root))
    cells = places[rows], np.arange(len(rows))
    to_values = sparse.coo_array((weights[rows], cells), shape=(count, len(rows)))
    yield (
        tape.linear(to_values, product(tape, scaled, slope)),
        tape.linear(to_values, product(tape, scaled, left)),
    )


@dataclass(eq=False)
class TrueValues:
    """``shift`` and ``scale`` make up for what the guesses leave out."""

    outcome: Outcome
    shift: Floats = field(init=False)
    scale: Floats = field(init=False)

    def __post_init__(self) -> None:
        structure, errors = self.outcome.structure, self.outcome.errors
        family, self.rows = structure.family.definition, self.outcome.unknown
        if any(dpar.upper == "min_Y" for dpar in family.dpars):
            raise UnsupportedError(
                f"The family {family.name} is not supported for a response that has an SD in mi() "
                "or that predicts another through mi()."
            )
        self._lower, self._upper = family.lower, family.upper
        self.shift, self.scale = np.zeros(len(self.rows)), np.ones(len(self.rows))
        self._y, self._precision = self.unbounded(structure.response.y), np.zeros(structure.rows)
        if errors is not None:
            slopes = (self.unbounded(structure.response.y + 1e-6 * errors) - self._y) / 1e-6
            self._precision = np.where(self.outcome.missing, 0.0, np.nan_to_num(slopes**-2.0))
        sigma, link = structure.dpars.get("sigma"), structure.family.link.name
        is_located = link == "identity" and (family.on_log_scale or np.isinf(family.lower))
        has_sigma = is_located and isinstance(sigma, Free) and structure.response.se is None
        self._sigma = sigma.position if has_sigma else None  # type: ignore[union-attr]
        self._line, self._spread = np.array([0.0, 1.0]), 1.0

    def calibrate(self, eta: Floats) -> None:
        """Where mu and sigma are not on this scale, regress the values on a pilot's predictor."""
        if self._sigma is None:
            seen = ~self.outcome.missing
            design = np.column_stack([np.ones(seen.sum()), eta[seen] - eta.mean()])
            level, slope = np.linalg.lstsq(design, self._y[seen], rcond=1e-8)[0]
            self._line = np.array([level - slope * eta.mean(), slope])
            self._spread = float(np.std(self._y[seen] - slope * eta[seen])) or 1.0

    def unbounded(self, y: Floats) -> Floats:
        if np.isinf(self._lower):
            return y
        above = np.maximum(y - self._lower, 1e-300)
        return (
            np.log(above) if np.isinf(self._upper) else logit(above / (self._upper - self._lower))
        )

    def values(self, tape: Tape, guess: Guess, variates: Slots) -> Slots:
        """The values at some variates, adding the Jacobian and any measurements' density."""
        centre, spread = guess
        z = tape.rescale(variates, self.scale, self.shift)
        tape.add_constant(np.log(self.scale).sum())
        y = sum_of_products(tape, [(1.0, centre, tape.constant(1.0)), (1.0, z, spread)])
        if np.isfinite(self._upper):
            width = self._upper - self._lower
            tape.add(Expression(_log_slope), y)
            tape.add_constant(len(y) * np.log(width))
            y = tape.rescale(tape.map(Expression(_expit), y), width, self._lower)
        elif np.isfinite(self._lower):
            add_dot(tape, 1.0, y, tape.constant(np.ones(len(y))))
            y = tape.rescale(tape.map(Expression(_exp), y), 1.0, self._lower)
        if (errors := self.outcome.errors) is not None:
            seen = np.flatnonzero(~self.outcome.missing)
            sds, measured = errors[seen], self.outcome.structure.response.y[seen]
            misses = tape.rescale(y[seen], 1 / sds, -measured / sds)
            add_dot(tape, -0.5, misses, misses)
            tape.add_constant(-np.log(2 * np.pi * sds**2).sum() / 2)
        return y

    def variates(self, tape: Tape, guess: Guess, unbounded: Slots) -> Slots:
        """Invert ``values``, given them on the scale without bounds."""
        (centre, spread), one = guess, tape.constant(1.0)
        away = sum_of_products(tape, [(1.0, unbounded, one), (-1.0, centre, one)])
        z = product(tape, away, inverse_root(tape, product(tape, spread, spread)))
        return tape.rescale(z, 1 / self.scale, -self.shift / self.scale)

    def guess(self, tape: Tape, theta: Slots, eta: Slots, others: Sequence[Evidence]) -> Guess:
        """The logarithms of its SDs are added to the density."""
        sigma = tape.constant(self._spread) if self._sigma is None else theta[[self._sigma]]
        root = inverse_root(tape, product(tape, sigma, sigma))
        own, measured = product(tape, root, root), self._precision[self.rows]
        total = tape.rescale(own[np.zeros(len(self.rows), np.int64)], 1.0, measured)
        expected = tape.rescale(eta[self.rows], self._line[1], self._line[0])
        score = tape.rescale(product(tape, expected, own), 1.0, measured * self._y[self.rows])
        for more, pull in others if np.isinf(self._lower) else ():
            total, score = TapeOps(tape).add(total, more), TapeOps(tape).add(score, pull)
        spread = inverse_root(tape, total, log_weight=1.0)
        return product(tape, product(tape, score, spread), spread), spread


def _exp(x: Tensor) -> Tensor:
    return pt.exp(x)


def _expit(x: Tensor) -> Tensor:
    return pt.sigmoid(x)


def _log_slope(x: Tensor) -> Tensor:
    return -pt.softplus(x) - pt.softplus(-x)
