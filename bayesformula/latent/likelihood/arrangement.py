"""Exact changes of variables that make a latent model's posterior easier to sample.

Each step changes some values of theta in place and returns its log Jacobian. Its inverse, which
only starting values need, gives one of the points that lead to a value.
"""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import TYPE_CHECKING, Protocol

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.latent.entries import EntryValues, Value
from bayesformula.latent.likelihood.inequalities import constrained_positions, pivots
from bayesformula.latent.likelihood.means import Means
from bayesformula.latent.partable import Entry, Marker, ParameterTable
from bayesformula.priors.resolved import Prior

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel


class Step(Protocol):
    @property
    def unbounded(self) -> Sequence[int]:
        """The positions that it brings inside their bounds."""

    def forward(self, theta: list[Value]) -> Value: ...

    def inverse(self, theta: list[Value]) -> None: ...


class Arrangement:
    """The steps that a model's parameters and priors allow, in order."""

    def __init__(
        self, model: "LatentModel", priors: Sequence[Prior], guess: Floats, spread: Floats
    ) -> None:
        table = model.table
        involved = constrained_positions(model, priors)
        taken = {k for positions in involved for k in positions}
        reflected = [k for k, prior in enumerate(priors) if k not in taken and _reaches_zero(prior)]
        self._steps: list[Step] = [
            *([_Reflection(reflected)] if os.environ.get("REFLECT") else []),
            *(_Flip(marker) for marker in table.markers if _can_flip(table, priors, marker)),
            *pivots(model, priors, involved, guess, spread),
            *_balls(table, priors, taken),
            *([Means.of(model, priors, taken)] if table.meanstructure else []),
        ]
        self.unbounded = frozenset(k for step in self._steps for k in step.unbounded)

    def forward(self, tape: Tape, sampled: Slots) -> Slots:
        theta = list(Traced(tape, sampled))
        for step in self._steps:
            if isinstance(log_jacobian := step.forward(theta), Traced):
                log_jacobian.add_to_density()
        return Traced.stack(tape, theta).slots

    def inverse(self, guesses: Floats) -> Floats:
        theta = list(guesses.T)
        with np.errstate(all="ignore"):
            for step in reversed(self._steps):
                step.inverse(theta)
        sampled = np.column_stack(theta)
        return np.where(np.isfinite(sampled), sampled, guesses)


def _multiply(theta: list[Value], positions: Sequence[int], factor: Traced | None = None) -> None:
    """Multiply by ``factor``, or else each by its own sign, in one stage."""
    values = Traced.stack(theta[0].tape, (theta[k] for k in positions))
    for k, value in zip(positions, abs(values) if factor is None else values * factor, strict=True):
        theta[k] = value


@dataclass(frozen=True, slots=True)
class _Reflection:
    """An SD as the size of a real number.

    The likelihood reads its square, so the density is smooth through zero. On the log scale an SD
    that may be zero has a long tail on one side and a cliff on the other.
    """

    unbounded: Sequence[int]

    def forward(self, theta: list[Value]) -> Value:
        _multiply(theta, self.unbounded)

    def inverse(self, theta: list[Value]) -> None:
        pass


def _reaches_zero(prior: Prior) -> bool:
    """Whether it is on an SD and has a density at zero that is neither nothing nor infinite."""
    if prior.scale != "sd" or (prior.lower, prior.upper) != (0, np.inf):
        return False
    distribution, arguments = prior.distribution.general_form(prior.arguments)
    is_exponential = distribution.name == "gamma" and arguments[0] == 1
    return is_exponential or distribution.support(*arguments)[0] < 0


@dataclass(frozen=True, slots=True)
class _Flip:
    """Reverses a factor whenever its marker's loading is negative, so no bound traps a chain."""

    marker: Marker

    @property
    def unbounded(self) -> Sequence[int]:
        return (self.marker.position,)

    def forward(self, theta: list[Value]) -> Value:
        _multiply(theta, self.marker.flipped, np.sign(theta[self.marker.position]))

    def inverse(self, theta: list[Value]) -> None:
        pass


def _can_flip(table: ParameterTable, priors: Sequence[Prior], marker: Marker) -> bool:
    # Shrunk cross-loadings are not in theta, so they would be left behind.
    if "cross_scale" in table.hyperparameters:
        return False
    others = (priors[k] for k in marker.flipped if k != marker.position)
    own = priors[marker.position]
    return (own.lower, own.upper) == (0, np.inf) and all(p.lower == -p.upper for p in others)


@dataclass(frozen=True, slots=True)
class _Ball:
    """Shrinks the paths into a factor of variance 1 until they explain less than all of it."""

    table: ParameterTable
    priors: Sequence[Prior]
    variance: Entry
    unbounded: Sequence[int]

    def forward(self, theta: list[Value]) -> Value:
        radius = self._radius(theta)
        factor = np.tanh(radius) / radius
        _multiply(theta, self.unbounded, factor)
        log_cosh = np.logaddexp(radius, -radius) - np.log(2)
        return (len(self.unbounded) - 1) * np.log(factor) - 2 * log_cosh

    def inverse(self, theta: list[Value]) -> None:
        radius = self._radius(theta)
        for k in self.unbounded:
            theta[k] = theta[k] * np.arctanh(np.minimum(radius, 0.95)) / radius

    def _radius(self, theta: list[Value]) -> Value:
        return np.sqrt(EntryValues(self.table, self.priors, theta).explained(self.variance)[0])


def _balls(table: ParameterTable, priors: Sequence[Prior], taken: set[int]) -> list[_Ball]:
    """For each factor with several free paths of its own, in causal order."""
    derived = {(e.group, e.lhs): e for e in table.entries if e.kind == "derived"}
    incoming: dict[tuple[int, str], list[Entry]] = {place: [] for place in derived}
    for entry in table.entries:
        if entry.is_directed and not entry.is_zero:
            incoming.setdefault((entry.group, entry.outcome), []).append(entry)
    uses = Counter(k for e in table.entries for k in (e.position, *dict(e.terms)))
    shared = taken | {k for k, count in uses.items() if count > 1}
    probe = EntryValues(table, priors, list(np.full((len(priors), 1), 0.01)))
    sources = {place: [(e.group, e.predictor) for e in incoming[place]] for place in derived}
    balls = []
    for place in filter(derived.__contains__, TopologicalSorter(sources).static_order()):
        positions = [entry.position for entry in incoming[place]]
        are_own = all(
            k >= 0 and k not in shared and priors[k].lower <= -1 and priors[k].upper >= 1
            for k in positions
        )
        # A residual that correlates with a predictor's changes the shape of the region.
        if len(positions) > 1 and are_own and not np.ndim(probe.explained(derived[place])[1]):
            balls.append(_Ball(table, priors, derived[place], positions))
    return balls
