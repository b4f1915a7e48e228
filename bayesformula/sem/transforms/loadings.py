"""Steps of the arrangement for loadings: their signs, and ordinal items' long tails."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayesformula.priors.resolved import Prior
from bayesformula.sem.implied.entries import Value
from bayesformula.sem.structure.structure import Structure
from bayesformula.sem.table.partable import Marker, ParameterTable
from bayesformula.sem.transforms.steps import Step, gather, scatter


@dataclass(frozen=True, slots=True)
class Flip:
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


@dataclass(frozen=True, slots=True)
class _FisherZ:
    """Samples asinh of ordinal items' loadings, which is Fisher's z of the standardised ones.

    The data barely tells a high loading from a higher one, which leaves a long tail.
    """

    positions: Sequence[int]
    unbounded: Sequence[int] = ()

    def forward(self, theta: list[Value]) -> Value:
        grown = np.exp(gather(theta, self.positions))
        scatter(theta, self.positions, (grown - 1 / grown) / 2)
        return np.log((grown + 1 / grown) / 2)

    def inverse(self, theta: list[Value]) -> None:
        for position in self.positions:
            theta[position] = np.arcsinh(theta[position])


def fisher_steps(
    structure: Structure, priors: Sequence[Prior], taken: set[int], flips: Sequence[Flip]
) -> list[Step]:
    table, flipped = structure.partable, {flip.marker.position for flip in flips}
    positions = [
        k
        for k, (entry, prior) in enumerate(zip(table.owners, priors, strict=False))
        if entry.op == "=~" and entry.rhs in table.categories and k not in taken
        if table.graph.variances[entry.target].is_constant
        and (k in flipped or (prior.lower, prior.upper) == (-np.inf, np.inf))
    ]
    return [_FisherZ(positions)] if positions else []


def can_flip(table: ParameterTable, priors: Sequence[Prior], marker: Marker) -> bool:
    # Shrunk cross-loadings are not in theta, so they would be left behind.
    if table.cross:
        return False
    others = (priors[k] for k in marker.flipped if k != marker.position)
    own = priors[marker.position]
    return (own.lower, own.upper) == (0, np.inf) and all(map(_is_even, set(others)))


def _is_even(prior: Prior) -> bool:
    """Whether it is symmetric about zero. Otherwise the density jumps as a factor reverses."""
    if prior.is_flat or prior.is_constant or prior.is_lkj:
        return prior.lower == -prior.upper
    low, high = np.split(prior.ppf(np.array([0.1, 0.3, 0.9, 0.7])), 2)
    return prior.lower == -prior.upper and np.allclose(low, -high, rtol=1e-6, atol=0)
