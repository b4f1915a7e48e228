"""The likelihood of any regression, as it is written: every row, with every effect non-centred.

It serves where no faster form applies, and the tests hold each faster form to it.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.student import make_student
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import add_dot
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.common import add_standard_normal
from bayesformula.regression.likelihood.row_density import add_rows
from bayesformula.regression.pilot.curve_fits import first_start
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.term import Effects


def add_as_written(
    tape: Tape, structure: Structure, theta: Slots, effects: Effects, *, rounded: bool = False
) -> None:
    """Add the density of the rows given their effects, and that of any measured predictors."""
    ops, outer = TapeOps(tape), structure.without_curve()
    predictors = {n: structure.linear_predictor(ops, n, theta, effects) for n in outer.predictors}
    add_rows(tape, outer, theta, predictors, rounded=rounded)
    add_measurements(tape, structure, theta)


def add_measurements(tape: Tape, structure: Structure, theta: Slots) -> None:
    for each in structure.measurements:
        ones = tape.constant(np.ones(len(each.x)))
        add_dot(tape, 1.0, each.log_density(TapeOps(tape), theta), ones)


class PlainLikelihood(Likelihood):
    tuning = Tuning(warmup=1000, target_accept=0.9)

    def __init__(self, structure: Structure, priors: Sequence[Prior]) -> None:
        self._structure, self._priors, self.cases = structure, priors, structure.rows
        self._counts = structure.effect_counts()
        self._shapes = [(effect.size, count) for effect, count in self._counts]
        self._ends = np.cumsum([0, *(size * count for size, count in self._shapes)])

    def start(self) -> Start:
        theta = first_start(self._structure, self._priors)
        spread = 0.1 * np.where(theta == 0, 1.0, np.abs(theta))
        return Start(theta=theta[None], spread=spread, variate_noise=np.zeros(self._ends[-1]))

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        structure = self._structure
        add_standard_normal(tape, variates)
        parts = iter(self._coloured(tape, theta, variates))
        effects: dict[Hashable, Slots] = {}
        for block, part in zip(structure.groups, parts, strict=False):
            effects |= {column.key: part[k] for k, column in enumerate(block.columns)}
        effects |= {effect.name: next(parts)[:, 0] for effect in structure.effects}
        add_as_written(tape, structure, theta, effects)

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        drawn = evaluate(lambda *slots: Slots.join(self._coloured(*slots)), theta, variates)
        parts = zip(np.hsplit(drawn, self._ends[1:]), self._shapes, strict=False)
        return self._structure.named_effects([p.reshape(-1, *shape).mT for p, shape in parts])

    def variates(self, theta: Floats, effects: Values) -> Floats:
        pairs = zip(self._counts, self._structure.unnamed_effects(effects), strict=True)
        parts = [effect.standardised(theta.T, drawn.T) for (effect, _), drawn in pairs]
        return np.vstack([theta.T[:0], *(part.reshape(-1, len(theta)) for part in parts)]).T

    def _coloured(self, tape: Tape, theta: Slots, variates: Slots) -> list[Slots]:
        spans = zip(self._counts, self._ends, self._ends[1:], strict=False)
        parts = []
        for (effect, count), first, last in spans:
            z = variates[first:last].reshape(-1, count)
            if effect.df is not None:
                make_student(tape, z, theta[effect.df])
            if effect.among is not None:
                rows = (tape.linear(effect.among, z[k]) for k in range(effect.size))
                z = Slots.join(rows).reshape(-1, count)
            parts.append(effect.coloured(TapeOps(tape), theta, z))
        return parts
