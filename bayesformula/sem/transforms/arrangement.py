"""Exact changes of variables that make a latent model's posterior easier to sample."""

from collections.abc import Sequence

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.priors.resolved import Prior
from bayesformula.sem.structure.structure import Structure
from bayesformula.sem.transforms.bounded import bounded_steps
from bayesformula.sem.transforms.correlations import sparse_correlations
from bayesformula.sem.transforms.inequalities import constrained_positions, pivots
from bayesformula.sem.transforms.layout import Layout
from bayesformula.sem.transforms.loadings import Flip, can_flip, fisher_steps
from bayesformula.sem.transforms.means import Means
from bayesformula.sem.transforms.standardised import Standardised
from bayesformula.sem.transforms.steps import Step
from bayesformula.sem.transforms.thresholds import Thresholds

_PROBE = 1e-3
# A variance is known to within about n^-1/2 of its total, so an SD near zero to n^-1/4.
_SOFTNESS = 0.4


class Arrangement:
    """The steps that a model's parameters and priors allow, in order.

    Attributes
    ----------
    unmet
        The inequalities that no step makes true.
    """

    def __init__(
        self,
        structure: Structure,
        priors: Sequence[Prior],
        guess: Floats,
        spread: Floats,
        *,
        flip: bool = True,
    ) -> None:
        table = structure.partable
        involved = constrained_positions(structure, priors)
        taken = {k for positions in involved for k in positions}
        softness = {entry: _SOFTNESS * structure.cases(entry) ** -0.25 for entry in table.entries}
        standardised = Standardised(Layout(table, priors, taken), softness)
        flips = [
            Flip(marker) for marker in table.markers if flip and can_flip(table, priors, marker)
        ]
        self.has_flips = bool(flips)
        handled = taken | standardised.positions | {flip.marker.position for flip in flips}
        handled |= {k for block in structure.ordered_blocks for k in block.members}
        met = pivots(structure, priors, involved, guess, spread)
        self.unmet = [
            each for each in table.inequalities if all(each is not p.inequality for p in met)
        ]
        self._steps: list[Step] = [
            *fisher_steps(structure, priors, taken, flips),
            *bounded_steps(structure, priors, handled, softness),
            *flips,
            *sparse_correlations(structure, priors, taken),
            *met,
            standardised,
            *([Means.of(structure, priors, taken)] if table.meanstructure else []),
            Thresholds(structure, priors, taken),
        ]
        self.unbounded = frozenset(k for step in self._steps for k in step.unbounded)

    def forward(self, tape: Tape, sampled: Slots) -> Slots:
        theta = list(Traced(tape, sampled))
        for step in self._steps:
            if isinstance(log_jacobian := step.forward(theta), Traced):
                log_jacobian.add_to_density()
        return Traced.stack(tape, theta).slots

    def locate(self, guesses: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """The sampled values that give each guess, and their spread at the first."""
        sampled = self.inverse(np.vstack([guesses, guesses[0] + np.diag(_PROBE * spread)]))
        slopes = np.abs(np.diag(sampled[len(guesses) :]) - sampled[0]) / _PROBE
        return sampled[: len(guesses)], np.where(slopes > 0, slopes, spread)

    def inverse(self, guesses: Floats) -> Floats:
        theta = list(guesses.T)
        with np.errstate(all="ignore"):
            for step in reversed(self._steps):
                step.inverse(theta)
        sampled = np.column_stack(theta)
        return np.where(np.isfinite(sampled), sampled, guesses)
