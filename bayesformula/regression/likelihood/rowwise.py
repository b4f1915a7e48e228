"""Any family, link and distributional formula, row by row, with the effects sampled."""

from collections.abc import Sequence
from copy import copy
from functools import cached_property, partial
from typing import Self

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import plus_indexed
from bayesformula.posterior.model import Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.population import require_posterior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.likelihood.merging import in_pieces, merged
from bayesformula.regression.likelihood.piloted import PilotedLikelihood
from bayesformula.regression.likelihood.row_density import add_rows
from bayesformula.regression.pilot.derivatives import Density
from bayesformula.regression.pilot.subsets import subset_starts, within_level_starts
from bayesformula.regression.structure import Predictor, Structure
from bayesformula.regression.transforms.attenuation import Attenuation
from bayesformula.regression.transforms.conditionals import (
    Conditional,
    approximate,
    to_coordinates,
    to_effects,
)
from bayesformula.regression.transforms.edge import Edge
from bayesformula.regression.transforms.enclosure import Enclosure
from bayesformula.regression.transforms.link_range import (
    BoundedIntercept,
    discourage_negative_roots,
    has_root_link,
)
from bayesformula.regression.transforms.shift import Shift

_SPARSE_SHARE = 0.06


class RowwiseLikelihood(PilotedLikelihood):
    """The family's own density in every distinct row."""

    _is_stand_in = False

    def __init__(
        self, structure: Structure, priors: Sequence[Prior], propriety: Propriety | None
    ) -> None:
        structure = merged(structure)
        if propriety:
            require_posterior(structure, propriety)
        super().__init__(structure, priors, n_variates=Groupings(structure).size)

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return subset_starts(self._structure, peak, rng)

    def hidden_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return within_level_starts(self._structure, peak, rng)

    def smoothed(self) -> Self:
        has_corner = self._structure.family.definition.log_rounded or has_root_link(self._structure)
        if self._bounded is None and self._enclosure is None and not has_corner:
            return self
        smoothed = copy(self)
        smoothed._is_stand_in = True
        smoothed._bounded = self._bounded and self._bounded.blurred()
        smoothed._enclosure = self._enclosure and self._enclosure.blurred()
        return smoothed

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        if self._enclosure is not None:
            return self._enclosure.apply(tape, theta, variates)
        theta = super().arrange(tape, theta, variates)
        change = self._bounded or self._shift or self._edge or self._attenuation
        return theta if change is None else change.apply(tape, theta)

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        effects = tape.together(self._effects(tape, theta, variates))

        def add(structure: Structure, tape: Tape) -> None:
            predictors = predictors_of(tape, structure, theta, effects)
            add_rows(tape, structure.without_curve(), theta, predictors, rounded=self._is_stand_in)
            if self._is_stand_in and has_root_link(structure):
                discourage_negative_roots(tape, structure, predictors["mu"])

        tape.add_in_pieces(partial(add, piece) for piece in in_pieces(self._structure))

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        return (
            self._groupings.named(evaluate(self._effects, theta, variates))
            if self._n_variates
            else {}
        )

    def variates(self, theta: Floats, effects: Values) -> Floats:
        def stages(tape: Tape, theta: Slots, effects: Slots) -> Slots:
            return to_coordinates(tape, self._conditionals, self._straight(tape, theta), effects)

        if not self._n_variates:
            return super().variates(theta, effects)
        return evaluate(stages, theta, self._groupings.vectors(effects))

    def _effects(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        if not self._n_variates:
            return variates
        return to_effects(tape, self._conditionals, self._straight(tape, theta), variates)

    def _straight(self, tape: Tape, theta: Slots) -> Slots:
        return theta if self._shift is None else self._shift.straightened(tape, theta)

    @cached_property
    def _conditionals(self) -> list[Conditional]:
        plain = approximate(self._groupings, self._pilot.approximation)
        change = self._enclosure or self._attenuation
        return plain if change is None else change.adapt(plain)

    @cached_property
    def _attenuation(self) -> Attenuation | None:
        theta = self._pilot.approximation.theta
        return Attenuation.of(self._structure, self._priors, theta, self._groupings)

    @cached_property
    def _bounded(self) -> BoundedIntercept | None:
        return BoundedIntercept.of(self._structure, self._priors, self._pilot.approximation)

    @cached_property
    def _enclosure(self) -> Enclosure | None:
        if self._bounded is not None:
            return None
        return Enclosure.of(
            self._structure, self._priors, self._groupings, self._pilot.approximation
        )

    @cached_property
    def _edge(self) -> Edge | None:
        return Edge.of(self._structure, self._priors, self._pilot.approximation.theta)

    @cached_property
    def _shift(self) -> Shift | None:
        return Shift.of(self._structure, self._priors, self._pilot.approximation)

    def _density(self) -> Density:
        return row_density(self._structure.without_curve(), len(self._priors))


def predictors_of(
    tape: Tape, structure: Structure, theta: Slots, effects: Slots | None
) -> dict[str, Slots]:
    """Each linear predictor in each row, with any effects."""
    predictors, groupings = {}, Groupings(structure)
    for name, predictor in structure.predictors.items():
        if predictor.curve:
            continue
        values = _population_level(tape, predictor, theta)
        index, weights = groupings.entries(name)
        predictors[name] = (
            plus_indexed(tape, values, effects, index, weights)
            if effects and len(index)
            else values
        )
    if curve := structure.curve:
        predictors["mu"] = curve.value(TapeOps(tape), predictors)
    return predictors


def row_density(structure: Structure, size: int) -> Density:
    """The pilot's, for a theta of this size."""
    shape = (len(structure.predictors), structure.rows)
    tape = Tape(size + shape[0] * shape[1])
    rows = tape.inputs[size:].reshape(*shape)
    predictors = {name: rows[k] for k, name in enumerate(structure.predictors)}
    add_rows(tape, structure, tape.inputs[:size], predictors, rounded=True)
    program = tape.program()

    def density(theta: Floats, predictors: Floats) -> tuple[float, Floats, Floats]:
        (height,), (gradient,) = program.gradient(np.append(theta, predictors)[None])
        return height, gradient[:size], gradient[size:].reshape(shape)

    return density


def _population_level(tape: Tape, predictor: Predictor, theta: Slots) -> Slots:
    design, offset = predictor.design, 0.0 if predictor.offset is None else predictor.offset
    coefficients = theta[positions(predictor)]
    if np.count_nonzero(design) >= _SPARSE_SHARE * design.size:
        return tape.linear(centred(predictor), coefficients, offset)
    # Centring would fill in a design of indicators, so its effect is added as one more column.
    first = len(coefficients) - design.shape[1]
    level = tape.linear(np.append(np.ones(first), -predictor.means)[None], coefficients)
    matrix = sparse.hstack([sparse.coo_array(design), sparse.coo_array(np.ones((len(design), 1)))])
    return tape.linear(matrix, Slots.join([coefficients[first:], level]), offset)
