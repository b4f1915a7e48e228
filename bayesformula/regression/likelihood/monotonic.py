"""Monotonic effects as a regression on their steps, which every fast likelihood can take.

``b mo(x)`` is a sum over the steps of an indicator times a *rise*, ``b D share``. A product of two
has a rise for each pair of steps. The inner likelihood has the rises as coefficients at the end of
theta, with their columns made orthogonal to the others. What the data say of those others is then
nearly independent of the rises, so they are sampled as the inner likelihood has them.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import reduce
from math import prod
from typing import cast

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.posterior.blocks.simplex import shares
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.ops import DRAWS, Array, Ops
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.checks.separation import require_overlap
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.likelihood.plain import add_as_written
from bayesformula.regression.likelihood.rowwise import RowwiseLikelihood
from bayesformula.regression.likelihood.weight_pilot import STANDARD_NORMAL
from bayesformula.regression.pilot.guesses import guess
from bayesformula.regression.products import Product, Products
from bayesformula.regression.structure import GroupColumn, Predictor, Structure
from bayesformula.regression.terms.monotonic import Monotonic
from bayesformula.regression.terms.term import Expansion
from bayesformula.regression.transforms.rescaling import is_unbounded

_MOST_RISES = 400
# A rise's prior in the pilot, in units of its predictor. Its far bounds keep `arrange` off it.
_PILOT_SD, _PILOT_BOUND = 3.0, 1e9


@dataclass(frozen=True, slots=True, eq=False)
class _Rises:
    """One product's, at ``places`` in the inner theta."""

    dpar: str
    product: Product
    places: list[int]

    @property
    def factors(self) -> Sequence[Monotonic]:
        return cast(Sequence[Monotonic], self.product.unknowns)

    def columns(self) -> Floats:
        found = self.product.known[:, None]
        for each in self.factors:
            passed = each.steps[:, None] > np.arange(each.count)
            found = (found[:, :, None] * passed[:, None]).reshape(len(found), -1)
        return found

    def values(self, ops: Ops, theta: Array) -> Array:
        counts = [each.count for each in self.factors]
        cells = np.indices(counts).reshape(len(counts), -1)
        parts = (shares(ops, theta, f.members)[k] for f, k in zip(self.factors, cells, strict=True))
        total = ops.linear(
            np.full((prod(counts), 1), float(prod(counts))), theta[[self.product.coefficient]]
        )
        return reduce(ops.multiply, parts, total)

    def restrict(self, theta: Floats, errors: Floats, sign: float = 0.0) -> None:
        """Set the coefficient and shares in an inner theta, from its rises of one sign."""
        free = theta[self.places]
        sign = sign or np.copysign(1.0, free.sum())
        kept = np.maximum(sign * free, 0) + 0.3 * errors[self.places]
        theta[self.product.coefficient] = sign * max(sign * free.sum(), kept.max() / 2) / len(kept)
        kept = kept.reshape([each.count for each in self.factors]) / kept.sum()
        for axis, each in enumerate(self.factors):
            margin = np.moveaxis(kept, axis, 0).reshape(each.count, -1).sum(axis=1)
            theta[list(each.members)] = margin[:-1]


def _all_rises(structure: Structure, first: int) -> list[_Rises]:
    """Those of the products that hold no other kind of unknown."""
    found = []
    for dpar, predictor in structure.predictors.items():
        for product in predictor.products.values():
            counts = [each.count for each in product.unknowns if isinstance(each, Monotonic)]
            if len(counts) == len(product.unknowns) and prod(counts) <= _MOST_RISES:
                found.append(_Rises(dpar, product, [*range(first, first := first + prod(counts))]))
    return found


def require_overlapping_steps(structure: Structure, propriety: Propriety) -> None:
    """Refuse separation at any steps, which a flat coefficient of either sign could follow."""
    parameters, priors = list(propriety.parameters), list(propriety.priors)
    typical = structure.unpenalised()
    for rises in _all_rises(structure, len(priors)):
        k, count = rises.product.coefficient, len(rises.places)
        if priors[k].is_proper or count == 1:
            continue
        predictor = typical.predictors[rises.dpar]
        design = np.where(np.equal(predictor.coefficients, k), 0.0, predictor.design)
        places = range(len(priors), len(priors) + count)
        stepped = replace(predictor, design=design).with_columns(rises.columns(), places)
        ends = [(0.0, priors[k].upper), (priors[k].lower, 0.0)]
        for lower, upper in (pair for pair in ends if np.isinf(pair).any()):
            signed = [replace(priors[k], lower=lower, upper=upper)] * count
            require_overlap(
                typical.with_predictors({rises.dpar: stepped}),
                Propriety(parameters + [parameters[k]] * count, priors + signed),
            )


class _Guide(RowwiseLikelihood):
    """Lends its coordinates."""

    def effects_on(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        return self._effects(tape, theta, variates)


class MonotonicLikelihood(Likelihood):
    """Wraps what ``build`` gives when the rises are coefficients.

    A varying slope is no such regression. The inner likelihood, at a guess of the shares, then
    gives only the coordinates, and the rows are worked out as they are written.
    """

    _is_stand_in = False

    @staticmethod
    def suits(structure: Structure) -> bool:
        products = [p for each in structure.predictors.values() for p in each.products.values()]
        rises = _all_rises(structure, 0)
        allowed = Products if _has_varying(structure) else Products | Expansion
        return (
            0 < len(rises) == len(products)
            and not (structure.curve and _has_varying(structure))
            and rises[-1].places[-1] < _MOST_RISES
            and all(isinstance(term, allowed) for term in structure.terms.values())
        )

    def __init__(
        self,
        structure: Structure,
        priors: Sequence[Prior],
        build: Callable[[Structure, Sequence[Prior]], Likelihood],
    ) -> None:
        self._structure, self._size = structure, len(priors)
        self._rises, self._priors = _all_rises(structure, len(priors)), list(priors)
        self._shear = np.zeros((len(priors), self._rises[-1].places[-1] + 1 - len(priors)))
        units = guess(structure.unpenalised(), len(priors)).units
        dpars = dict(structure.dpars)
        for (name, predictor), unit in zip(structure.predictors.items(), units, strict=True):
            if own := [each for each in self._rises if each.dpar == name]:
                if name in structure.nlpars:
                    unit = max(_size(priors[r.product.coefficient], units[0]) for r in own)
                dpars[name] = self._with_rises(predictor, own, unit)
        self._stepped, self._is_varying = replace(structure, dpars=dpars), _has_varying(structure)
        self._inner = self._guide(None) if self._is_varying else build(self._stepped, self._priors)
        if self._is_varying:
            self._inner = self._guide(self.start().theta[0])
        self.cases, self.cautions, tuning = (
            self._inner.cases,
            self._inner.cautions,
            self._inner.tuning,
        )
        self.tuning = Tuning(
            warmup=max(tuning.warmup, 300),
            target_accept=max(tuning.target_accept, 0.95 if self._is_varying else 0.9),
        )

    def start(self) -> Start:
        inner = self._inner.start()
        theta, spread = inner.theta.copy(), inner.spread.copy()
        for rises in self._rises:
            for row in theta:
                rises.restrict(row, inner.spread)
            spread[rises.product.coefficient] = inner.spread[rises.places].mean() / len(
                rises.places
            )
            for each in rises.factors:
                spread[list(each.members)] = 0.1 / each.count
        return replace(inner, theta=theta[:, : self._size], spread=spread[: self._size])

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        """Where the data rise and also fall, each sign of a coefficient may have a peak."""
        start, (inner,) = self._inner.start(), evaluate(self._extended, peak[None])
        found = self._inner.further_starts(inner, rng).copy()
        for row in found:
            for rises in self._rises:
                rises.restrict(row, start.spread)
        for rises in self._rises:
            turned = inner.copy()
            turned[rises.places] = start.theta[0, rises.places]
            rises.restrict(turned, start.spread, -np.copysign(1.0, peak[rises.product.coefficient]))
            found = np.vstack([found, turned])
        return evaluate(self._unsheared, found[:, : self._size])

    def hidden_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        if self._is_varying:
            return peak[None]
        found = self._inner.hidden_starts(evaluate(self._extended, peak[None])[0], rng)
        return evaluate(self._unsheared, found[:, : self._size])

    def around(self, peak: Floats, *, is_alone: bool) -> Likelihood:
        remade, inner = copy(self), self._guide(peak) if self._is_varying else self._inner
        remade._inner = inner.around(evaluate(self._extended, peak[None])[0], is_alone=is_alone)
        return remade

    def smoothed(self) -> Likelihood:
        smoothed = copy(self)
        smoothed._inner, smoothed._is_stand_in = self._inner.smoothed(), True
        return self if smoothed._inner is self._inner else smoothed

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        given = Slots.join([theta, self._values(tape, theta)])
        return self._unsheared(tape, self._inner.arrange(tape, given, variates)[: self._size])

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        inner, structure = self._inner, self._structure
        if not self._is_varying:
            inner.add_to(tape, self._extended(tape, theta), variates)
            return
        assert isinstance(inner, _Guide)
        vector = inner.effects_on(tape, self._extended(tape, theta), variates)
        effects = {key: vector[places] for key, places in Groupings(structure).places.items()}
        add_as_written(tape, structure, theta, effects, rounded=self._is_stand_in)

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        return self._inner.effects(evaluate(self._extended, theta), variates, rng)

    def variates(self, theta: Floats, effects: Values) -> Floats:
        return self._inner.variates(evaluate(self._extended, theta), effects)

    def _with_rises(self, predictor: Predictor, own: Sequence[_Rises], unit: float) -> Predictor:
        """The inner likelihood's predictor. Notes the rises' priors and ``_shear``."""
        columns = np.hstack([each.columns() for each in own])
        places = np.concatenate([each.places for each in own])
        for reach in np.abs(columns).max(axis=0):
            sd = _PILOT_SD * unit / (reach or 1.0)
            far = _PILOT_BOUND * sd
            self._priors.append(replace(STANDARD_NORMAL, arguments=(0, sd), lower=-far, upper=far))
        # Thresholds move together, against the predictor.
        sets = [[k] for k in positions(predictor)] + [list(predictor.thresholds)]
        free = [bool(s) and all(is_unbounded(self._priors[k]) for k in s) for s in sets]
        others = centred(predictor, last=-np.ones(len(columns)))[:, free]
        norms = np.linalg.norm(others, axis=0) + np.finfo(float).tiny
        slopes = np.linalg.lstsq(others / norms, columns, rcond=1e-7)[0] / norms[:, None]
        for moved, row in zip(
            (s for s, is_free in zip(sets, free, strict=True) if is_free), slopes, strict=True
        ):
            self._shear[np.ix_(moved, places - self._size)] = row
        terms = {s: term for s, term in predictor.terms.items() if not isinstance(term, Products)}
        return replace(predictor, terms=terms).with_columns(
            columns - others @ slopes, places.tolist()
        )

    def _guide(self, theta: Floats | None) -> _Guide:
        """With each varying slope's column as it is at some theta, or else at equal shares."""

        def known(column: GroupColumn) -> GroupColumn:
            if not column.is_product:
                return column
            product = self._structure.predictors[column.dpar].products[column.coef]
            values = product.typical()
            if theta is not None:
                values = product.times(
                    DRAWS, product.known[:, None], theta[:, None], {}, slice(None)
                )[:, 0]
            return replace(column, values=values, is_product=False)

        return _Guide(self._stepped.with_group_columns(known), self._priors, None)

    def _values(self, tape: Tape, theta: Slots) -> Slots:
        def record() -> Slots:
            return Slots.join([each.values(TapeOps(tape), theta) for each in self._rises])

        read = [
            k for r in self._rises for f in r.factors for k in (r.product.coefficient, *f.members)
        ]
        return tape.once(self, theta[read], record)

    def _sheared(self, tape: Tape, theta: Slots, sign: float) -> Slots:
        moved = np.flatnonzero(self._shear.any(axis=1))
        shift = tape.linear(sign * self._shear[moved], self._values(tape, theta))
        return (
            theta.replaced(moved, TapeOps(tape).add(theta[moved], shift)) if len(moved) else theta
        )

    def _extended(self, tape: Tape, theta: Slots) -> Slots:
        """The inner likelihood's theta."""
        return Slots.join([self._sheared(tape, theta, 1.0), self._values(tape, theta)])

    def _unsheared(self, tape: Tape, theta: Slots) -> Slots:
        return self._sheared(tape, theta, -1.0)


def _size(prior: Prior, otherwise: float) -> float:
    """A curve's parameter has no units of its own, so its prior says what a large change is."""
    return float(abs(prior.ppf([0.16, 0.84])).max() or otherwise) if prior.is_proper else otherwise


def _has_varying(structure: Structure) -> bool:
    return any(column.is_product for column in structure.group_columns)
