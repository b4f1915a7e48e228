"""Shrunk cross-loadings, in coordinates that suit both a small and a large scale."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.traced import Traced
from bayesformula.latent.effects import cross_units
from bayesformula.latent.entries import Value
from bayesformula.latent.moments import cross_entries
from bayesformula.latent.partable import ParameterTable
from bayesformula.latent.shrinkage import DOUBLE_PARETO, add_density

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel


@dataclass(frozen=True, slots=True, eq=False)
class CrossLoadings:
    """Each is its coordinate times the SD that its prior and ``information`` would give it."""

    table: ParameterTable
    units: Floats
    information: Floats
    smoothed: bool = False

    @classmethod
    def of(cls, model: "LatentModel") -> Self:
        cases = [model.sample.groups[entry.group].nobs for entry in cross_entries(model.partable)]
        return cls(model.partable, cross_units(model), np.array(cases) / 2)

    def __len__(self) -> int:
        return len(self.units)

    def spreads(self, theta: Any) -> Any:
        scale, alpha = self._shrinkage(theta)
        prior_sd = scale * DOUBLE_PARETO.normal_sd(alpha)
        return self.units / np.sqrt(self.information + prior_sd**-2)

    def add_to(self, tape: Tape, theta: list[Traced], latent: Slots) -> dict[str, Value]:
        """Add the density of ``latent``, and give the loadings by name."""
        if not len(self):
            return {}
        spreads, (scale, alpha) = self.spreads(theta), self._shrinkage(theta)
        loadings = spreads * Traced(tape, latent)
        np.log(spreads / self.units).add_to_density()
        add_density(DOUBLE_PARETO, loadings / self.units, scale, alpha, smoothed=self.smoothed)
        return {e.name: value for e, value in zip(cross_entries(self.table), loadings, strict=True)}

    def _shrinkage(self, theta: Any) -> tuple[Any, Any]:
        places = self.table.hyperparameters
        return theta[places["cross_scale"]], theta[places["cross_alpha"]]
