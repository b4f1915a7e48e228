"""Exact changes of variables that make a latent model's posterior easier to sample."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.latent.entries import Value
from bayesformula.latent.likelihood.inequalities import constrained_positions, pivots
from bayesformula.latent.likelihood.layout import Layout
from bayesformula.latent.likelihood.means import Means
from bayesformula.latent.likelihood.standardised import Standardised
from bayesformula.latent.likelihood.steps import Step, gather, scatter
from bayesformula.latent.partable import Marker, ParameterTable
from bayesformula.latent.shrinkage import DOUBLE_PARETO
from bayesformula.latent.units import parameter_units
from bayesformula.priors.resolved import Prior

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel

_PROBE = 1e-3
# A variance is known to within about n^-1/2 of its total, so an SD near zero to n^-1/4.
_SOFTNESS = 0.4
_SMALL_EFFECT = 0.25


class Arrangement:
    """The steps that a model's parameters and priors allow, in order."""

    def __init__(
        self, model: "LatentModel", priors: Sequence[Prior], guess: Floats, spread: Floats
    ) -> None:
        table = model.partable
        involved = constrained_positions(model, priors)
        taken = {k for positions in involved for k in positions}
        self._steps: list[Step] = [
            *(_Flip(marker) for marker in table.markers if _can_flip(table, priors, marker)),
            *pivots(model, priors, involved, guess, spread),
        ]
        softness = _SOFTNESS * np.array([group.nobs for group in model.sample.groups]) ** -0.25
        standardised = Standardised(Layout(table, priors, taken), softness)
        taken |= standardised.positions
        if bends := _bends(model, priors, taken, softness):
            self._steps.insert(0, _Softplus(list(bends), np.array(list(bends.values()))))
        if (rmse := table.hyperparameters.get("rmse")) in bends and table.minor_factors == "gdp":
            self._steps.append(_BulkSize(rmse, table.hyperparameters["minor_alpha"]))
        self._steps.append(standardised)
        if table.meanstructure:
            self._steps.append(Means.of(model, priors, taken))
        self.unbounded = frozenset(k for step in self._steps for k in step.unbounded)

    def forward(self, tape: Tape, sampled: Slots) -> Slots:
        theta = list(Traced(tape, sampled))
        for step in self._steps:
            if isinstance(log_jacobian := step.forward(theta), Traced):
                log_jacobian.add_to_density()
        return Traced.stack(tape, theta).slots

    def locate(self, guesses: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """The sampled values that give each guess, and their spread at the first."""
        sampled = self._inverse(np.vstack([guesses, guesses[0] + np.diag(_PROBE * spread)]))
        slopes = np.abs(np.diag(sampled[len(guesses) :]) - sampled[0]) / _PROBE
        return sampled[: len(guesses)], np.where(slopes > 0, slopes, spread)

    def _inverse(self, guesses: Floats) -> Floats:
        theta = list(guesses.T)
        with np.errstate(all="ignore"):
            for step in reversed(self._steps):
                step.inverse(theta)
        sampled = np.column_stack(theta)
        return np.where(np.isfinite(sampled), sampled, guesses)


@dataclass(frozen=True, slots=True)
class _Softplus:
    """SDs on their own scale down to ``bends``, and on the log scale only below that.

    On the log scale throughout, an SD that may be zero has a tail far longer than its peak.
    """

    unbounded: Sequence[int]
    bends: Floats

    def forward(self, theta: list[Value]) -> Value:
        scaled = gather(theta, self.unbounded) / self.bends
        softened = np.logaddexp(0.0, scaled)
        scatter(theta, self.unbounded, softened * self.bends)
        return scaled - softened

    def inverse(self, theta: list[Value]) -> None:
        for position, bend in zip(self.unbounded, self.bends, strict=True):
            theta[position] = theta[position] + bend * np.log(-np.expm1(-theta[position] / bend))


def _bends(
    model: "LatentModel", priors: Sequence[Prior], taken: set[int], softness: Floats
) -> dict[int, float]:
    """For the SDs that no other step handles, about the least that the data can tell from zero."""
    table, units = model.partable, parameter_units(model, priors)
    # Near zero an SD's correlations spread out, which the log scale follows better.
    correlated = {
        (entry.group, entry.op, variable)
        for entry in table.entries
        if entry.is_covariance and entry.kind == "free"
        for variable in (entry.lhs, entry.rhs)
    }
    bends = {
        k: units[k] * softness[entry.group]
        for k, entry in enumerate(table.owners)
        if priors[k].scale == "sd" and (entry.group, entry.op, entry.lhs) not in correlated
    }
    for name, position in table.hyperparameters.items():
        if name in ("rmse", "cross_scale"):
            bends[position] = _SMALL_EFFECT / np.sqrt(model.sample.nobs)
    # Any upper bound becomes a wall. That of 1 on rmse lies far beyond any real value.
    farthest = [np.inf] * len(table.owners) + [1.0] * len(table.hyperparameters)
    return {
        k: bend
        for k, bend in bends.items()
        if k not in taken and priors[k].lower == 0 and priors[k].upper >= farthest[k]
    }


@dataclass(frozen=True, slots=True)
class _BulkSize:
    """Samples the size of a typical residual in place of ``rmse``, which the far tail inflates."""

    rmse: int
    alpha: int
    unbounded: Sequence[int] = ()

    def forward(self, theta: list[Value]) -> Value:
        theta[self.rmse] = theta[self.rmse] * (ratio := self._ratio(theta))
        return np.log(ratio)

    def inverse(self, theta: list[Value]) -> None:
        theta[self.rmse] = theta[self.rmse] / self._ratio(theta)

    def _ratio(self, theta: list[Value]) -> Value:
        return DOUBLE_PARETO.sd(theta[self.alpha]) / DOUBLE_PARETO.normal_sd(theta[self.alpha])


@dataclass(frozen=True, slots=True)
class _Flip:
    """Reverses a factor whenever its marker's loading is negative, so no bound traps a chain."""

    marker: Marker

    @property
    def unbounded(self) -> Sequence[int]:
        return (self.marker.position,)

    def forward(self, theta: list[Value]) -> Value:
        flipped = self.marker.flipped
        scatter(theta, flipped, gather(theta, flipped) * np.sign(theta[self.marker.position]))

    def inverse(self, theta: list[Value]) -> None:
        pass


def _can_flip(table: ParameterTable, priors: Sequence[Prior], marker: Marker) -> bool:
    # Shrunk cross-loadings are not in theta, so they would be left behind.
    if "cross_scale" in table.hyperparameters:
        return False
    others = (priors[k] for k in marker.flipped if k != marker.position)
    own = priors[marker.position]
    return (own.lower, own.upper) == (0, np.inf) and all(p.lower == -p.upper for p in others)
