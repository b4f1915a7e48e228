"""What a sampler returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesformula.arrays import Floats, Integers

STATS: dict[str, np.ufunc | None] = {
    **dict.fromkeys(("diverging", "maxdepth_reached", "depth"), np.maximum),
    "n_steps": np.add,
    **dict.fromkeys(("step_size", "energy", "logp")),
}
"""How each statistic covers the transitions behind a kept draw. Thinning hides no divergence."""


@dataclass(frozen=True, slots=True)
class Chains:
    """The kept values, a row per draw and chain after chain, with the sampler's statistics.

    Attributes
    ----------
    variates
        The last of the kept values, if they are held apart. Very many have single precision.
    """

    kept: Floats
    stats: dict[str, NDArray[Any]]
    variates: NDArray[Any]

    @classmethod
    def of(cls, kept: Floats, stats: dict[str, NDArray[Any]], apart: int = 0) -> "Chains":
        """With this many of the values held apart."""
        leading, variates = np.hsplit(kept, [kept.shape[1] - apart])
        return cls(leading, stats, variates)

    def thinned(self, places: Integers) -> "Chains":
        """The draws at ``places``, which has a row of rising positions within each chain."""
        firsts = len(self.kept) // len(places) * np.arange(len(places))[:, None]
        ends = places + firsts
        # After a chain's spans comes one more, of its unused draws, which may be empty.
        edges = np.hstack([firsts, ends + 1])
        stats = {}
        for name, values in self.stats.items():
            if (cover := STATS.get(name)) is None:
                stats[name] = values[ends.ravel()]
            else:
                spans = cover.reduceat(np.pad(values, (0, 1)), edges.ravel())
                stats[name] = spans.reshape(edges.shape)[:, :-1].ravel()
        return Chains(self.kept[ends.ravel()], stats, self.variates[ends.ravel()])
