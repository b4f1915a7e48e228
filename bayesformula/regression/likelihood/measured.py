"""Predictors with measurement error, in coordinates in which their true values are nearly normal.

A unit's error moves its rows as a group effect would, whose SD grows with the predictor's
coefficient. A regression on the expected true values, with such effects, is the *guide*: it gives
only the coordinates, and the rows are worked out as they are written.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from bayesformula.arrays import Floats
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import inverse_root, product
from bayesformula.posterior.model import Start, Tuning, Values
from bayesformula.posterior.ops import DRAWS
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior, held_at
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.likelihood.nonlinear import UnbentLikelihood
from bayesformula.regression.likelihood.normal import NormalResponse
from bayesformula.regression.likelihood.plain import add_as_written
from bayesformula.regression.pilot.approximation import Quadratic
from bayesformula.regression.pilot.curve_fits import first_start
from bayesformula.regression.pilot.elimination import LEAST_SD
from bayesformula.regression.pilot.subsets import subset_starts
from bayesformula.regression.structure import GroupBlock, GroupColumn, Structure
from bayesformula.regression.terms.measured import Measured, Measurements
from bayesformula.regression.transforms.conditionals import Conditional, approximate, to_coordinates

# Keeps a guide's SD, which is a divisor, off zero where a hypothesis sets a coefficient to zero.
_LEAST_SD = 1e-9


def _mismatch(pull: Any, centre: Any, sd: Any, guessed: Any, guessed_sd: Any) -> tuple[Any, Any]:
    """The shift and stretch from an error's own variate to the guide's.

    Where the response says little of an error the two variates agree, and where it says much
    the two errors do.
    """
    share = pull / (1 + pull)
    return share * (centre - guessed) / guessed_sd, 1 + share * (sd / guessed_sd - 1)


def _to_own(effect: Any, scale: Any, *given: Any) -> Any:
    shift, stretch = _mismatch(*given)
    return (effect / scale - shift) / stretch


def _to_guides(z: Any, *given: Any) -> Any:
    shift, stretch = _mismatch(*given)
    return shift + stretch * z


def _log_ratio(effect: Any, scale: Any, *given: Any) -> Any:
    """Of the density of an error's own variate to that of the guide's."""
    squares = (effect / scale) ** 2 - _to_own(effect, scale, *given) ** 2
    return squares / 2 - np.log(_mismatch(*given)[1])


@dataclass(frozen=True, slots=True, eq=False)
class _Error:
    """One predictor's in the guide, which took it to have this ``centre`` and ``sd`` in each unit.

    The column's SD takes the place of ``sdme`` in theta. It is ``reader @ theta + rest``, and has
    the sign of the slope.
    """

    column: GroupColumn
    reader: Floats
    rest: float
    centre: Floats
    sd: Floats


class MeasuredLikelihood(UnbentLikelihood):
    """The guide's likelihood, but for its rows. Every term of ``structure`` is a ``Products``."""

    def __init__(self, structure: Structure, priors: Sequence[Prior]) -> None:
        self._written, self._unseen = structure, structure.hyperparameters
        self._guess = first_start(structure, priors)
        self._stand_in = replace(structure.unpenalised(), residuals=None)
        for k in structure.residuals.labels if structure.residuals else ():
            self._unseen.append(k)
            self._guess[k] = priors[k].ppf(0.5) if priors[k].is_proper else 0.0
        first = UnbentLikelihood(self._guess[None], self._stand_in, priors).start().theta[0]
        first[self._unseen] = self._guess[self._unseen]
        self._errors = {
            each: list(_errors_of(structure, each, first)) for each in structure.measurements
        }
        self._all = [error for errors in self._errors.values() for error in errors]
        held = {e.column.sd: held_at(priors[e.column.sd], first[e.column.sd]) for e in self._all}
        groups = (*self._stand_in.groups, *map(self._block, self._errors))
        guide = replace(self._stand_in, groups=groups)
        super().__init__(first[None], guide, [held.get(k, p) for k, p in enumerate(priors)])
        self.tuning = Tuning(warmup=300, target_accept=max(self.tuning.target_accept, 0.85))

    def start(self) -> Start:
        own = super().start()
        theta, spread = own.theta.copy(), own.spread.copy()
        theta[:, self._unseen], spread[self._unseen] = self._guess[self._unseen], 0.1
        for each in self._errors:
            sds = self._guess[list(each.sds)]
            spread[[*each.means, *each.sds]] = np.tile(sds, 2) / np.sqrt(len(each.x))
        return replace(own, theta=theta, spread=spread)

    def quadratic(self, near: Floats) -> Quadratic:
        found = super().quadratic(near)
        centre = found.centre.copy()
        centre[self._unseen] = self._guess[self._unseen]
        return found._replace(centre=centre)

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        stand_in = self._stand_in
        return peak[None][:0] if stand_in.curve else subset_starts(stand_in, peak, rng)

    def hidden_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return peak[None][:0]

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        return {}

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        effects = self._own_effects(tape, theta, variates)
        add_as_written(tape, self._written, theta, effects, rounded=self._is_stand_in)

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        def stages(*slots: Any) -> Slots:
            found = self._own_effects(*slots)
            return Slots.join(found[key] for key in self._groupings.places)

        named = dict(self._groupings.named(evaluate(stages, theta, variates)))
        return named | {e.column.effect: named[e.column.effect][:, :, 0] for e in self._all}

    def variates(self, theta: Floats, effects: Values) -> Floats:
        def stages(tape: Tape, theta: Slots, given: Slots) -> Slots:
            guides, vector, places = self._straight(tape, theta), given, self._groupings.places
            for each, errors in self._errors.items():
                own = [given[places[error.column.key]] for error in errors]
                for k, error in enumerate(errors):
                    known = self._mismatched(tape, theta, each, own[:k])
                    v = tape.map(Expression(_to_guides), own[k], *known)
                    # The guide's inverse takes its SDs to be positive.
                    square = product(tape, sd := guides[[error.column.sd]], sd)
                    size = product(tape, square, inverse_root(tape, square))
                    vector = vector.replaced(places[error.column.key], product(tape, v, size))
            return to_coordinates(tape, self._conditionals, guides, vector)

        own = {e.column.effect: effects[e.column.effect][:, :, None] for e in self._all}
        return evaluate(stages, theta, self._groupings.vectors({**effects, **own}))

    def _own_effects(self, tape: Tape, theta: Slots, variates: Slots) -> dict[Hashable, Slots]:
        """The model's effects, adding their density. The errors' are under their names too."""
        vector, guides = self._effects(tape, theta, variates), self._straight(tape, theta)
        effects = {key: vector[places] for key, places in self._groupings.places.items()}
        for each, errors in self._errors.items():
            own: list[Slots] = []
            for column in (error.column for error in errors):
                known = self._mismatched(tape, theta, each, own)
                given = effects[column.key], guides[[column.sd]], *known
                tape.add(Expression(_log_ratio), *given)
                own.append(tape.map(Expression(_to_own), *given))
                effects[column.key] = effects[column.effect] = own[-1]
        return effects

    def _straight(self, tape: Tape, theta: Slots) -> Slots:
        """The guide's theta."""

        def record() -> Slots:
            readers, rests = [e.reader for e in self._all], [e.rest for e in self._all]
            sds = tape.linear(np.array(readers), theta, rests)
            return theta.replaced([error.column.sd for error in self._all], sds)

        return tape.once(self, theta, record)

    def _mismatched(
        self, tape: Tape, theta: Slots, measurements: Measurements, before: Sequence[Slots]
    ) -> tuple[Any, ...]:
        """The arguments of ``_mismatch`` for the error that follows these variates."""
        ops, errors, k = TapeOps(tape), self._errors[measurements], len(before)
        columns, guides = [error.column for error in errors], self._straight(tape, theta)
        # By key, since merging identical rows gives the guide copies of the columns.
        keyed = ((c, [column.key for column in c.grouping.columns]) for c in self._conditionals)
        own, keys = next(each for each in keyed if columns[0].key in each[1])
        places = [keys.index(column.key) for column in columns]
        sds = guides[[column.sd for column in columns]]
        # What the response says of each unit's errors, as a multiple of what their prior does.
        pull = tape.linear(np.abs(own.information[places, places].T), product(tape, sds, sds))
        pull = product(tape, pull, own.noise.precision(tape, guides))
        found = measurements.errors(ops, theta)
        return pull, found.given(ops, k, before), found.root[k][k], errors[k].centre, errors[k].sd

    def _block(self, measurements: Measurements) -> GroupBlock:
        group, levels = measurements.group, measurements.levels
        # A group term on the same levels trades off against the errors, so they go together.
        alike = (b.grouping == (group, "", "") and b.levels == levels for b in self._written.groups)
        return GroupBlock(
            factor=group if any(alike) else f"me {group}",
            levels=levels or ("",) * len(measurements.x),
            index=measurements.index,
            columns=tuple(error.column for error in self._errors[measurements]),
        )

    @cached_property
    def _conditionals(self) -> list[Conditional]:
        """For a normal response they are made exact, as they must be where sigma may vanish."""
        found, groupings = self._pilot.approximation, self._groupings
        normal = None if self._structure.curve else NormalResponse.of(self._structure)
        if normal is None:
            return approximate(groupings, found)
        weights = normal.weights / (1.0 if normal.sigma is None else found.theta[normal.sigma] ** 2)
        design, columns = groupings.design("mu"), centred(normal.predictor)
        weighted, places = sparse.csr_array(design.T * weights), positions(normal.predictor)
        coupling, information = np.zeros_like(found.coupling), sparse.csr_array(weighted @ design)
        coupling[:, places] = weighted @ columns
        prior = sparse.diags_array(np.maximum(found.theta[groupings.sds], LEAST_SD) ** -2.0)
        score = weighted @ (normal.y - columns @ found.theta[places])
        effects = spsolve(sparse.csc_array(information + prior), score)
        exact = replace(found, effects=effects, information=information, coupling=coupling)
        return approximate(groupings, exact)


def _errors_of(structure: Structure, measurements: Measurements, theta: Floats) -> Iterator[_Error]:
    # The stand-ins take each predictor alone.
    alone = theta.copy()
    alone[list(measurements.correlations)] = 0.0
    found = measurements.errors(DRAWS, alone[:, None])
    for k, (position, effect) in enumerate(
        zip(measurements.sds, measurements.effects, strict=True)
    ):
        dpar, slopes = _slopes(structure, measurements, k, len(theta))
        centre, sd = found.centres[k][:, 0], found.root[k][k][:, 0]
        slopes *= (sd * measurements.noise[:, k])[measurements.index, None]
        values = slopes @ theta / theta[position]
        column = GroupColumn(
            dpar=dpar, coef="", values=values, sd=position, effect=effect.name, place=0
        )
        total = values @ values
        rest = theta[position] * (_LEAST_SD if total else 1.0)
        yield _Error(column, values @ slopes / (total or 1.0), rest, centre, sd)


def _slopes(structure: Structure, owner: Measurements, k: int, size: int) -> tuple[str, Floats]:
    """The first predictor that holds a true value, and the map from theta to its slope in it."""
    slopes = np.zeros((structure.rows, size))
    for dpar, predictor in structure.predictors.items():
        for each in predictor.products.values():
            for unknown in each.unknowns:
                if isinstance(unknown, Measured) and unknown.is_of(owner, k):
                    others = (other.typical() for other in each.unknowns if other is not unknown)
                    slopes[:, each.coefficient] += reduce(np.multiply, others, each.known)
        if slopes.any():
            return dpar, slopes
    return next(iter(structure.predictors)), slopes
