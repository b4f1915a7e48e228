"""Convergence checks for effects, of which there may be many thousands.

Among so many, some pass an R-hat of 1.01 by chance. The limit is therefore one that none should
reach if each has the effective sample size that is asked of a parameter: the between-chain
variance is then a multiple of a chi-square, and Bonferroni's bound covers them all.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from bayesformula.arrays import Floats
from bayesformula.errors import listing
from bayesformula.posterior.diagnostics import ESS_PER_CHAIN, diagnose
from bayesformula.posterior.model import Axes, Values
from bayesformula.posterior.names import cell_name

_FALSE_ALARMS = 1e-3
_MOST_EXAMINED = 50


class Unsettled(NamedTuple):
    """One value of an array of effects, on which the chains disagree."""

    rhat: float
    name: str
    place: tuple[int, ...]


def unsettled(effects: Values, chains: int) -> list[Unsettled]:
    """The worst of those whose R-hat is beyond chance, worst first.

    The plain R-hat, which needs no sorting, picks those for which the rank-normalised one is found.
    """
    count = sum(array[0].size for array in effects.values())
    if not count or len(next(iter(effects.values()))) < 8 * chains:
        return []
    freedom = 2 * chains - 1
    limit = np.sqrt(1 + chdtri(freedom, _FALSE_ALARMS / count) / freedom * 2 / ESS_PER_CHAIN)
    found = []
    for name, array in effects.items():
        flat = array.reshape(len(array), -1)
        plain = _plain_rhat(flat, chains)
        worst = [k for k in np.argsort(-plain)[:_MOST_EXAMINED].tolist() if plain[k] > limit]
        ranked = diagnose({str(k): flat[:, k] for k in worst}, chains).rhat if worst else ()
        found += [
            Unsettled(float(rhat), name, tuple(map(int, np.unravel_index(k, array.shape[1:]))))
            for k, rhat in zip(worst, ranked, strict=True)
            if rhat > limit
        ]
    return sorted(found, reverse=True)


def effect_problem(found: Sequence[Unsettled], axes: Mapping[str, Axes]) -> str:
    def label(effect: Unsettled) -> str:
        pairs = zip(axes[effect.name].values(), effect.place, strict=True)
        return cell_name(effect.name, (labels[k] for labels, k in pairs))

    return (
        f"The chains disagree on {listing(map(label, found), 6)} (R-hat up to "
        f"{found[0].rhat:.2f}). Such an effect may have several peaks, as when a group's rows "
        "contradict each other under a heavy-tailed family. Check those rows, and raise draws=."
    )


@np.errstate(all="ignore")
def _plain_rhat(draws: Floats, chains: int) -> Floats:
    """The split R-hat of each column, and zero where it has none."""
    half = len(draws) // chains // 2
    halves = [part for chain in np.split(draws, chains) for part in (chain[:half], chain[-half:])]
    between = np.var([part.mean(axis=0) for part in halves], axis=0, ddof=1)
    within = np.mean([part.var(axis=0, ddof=1) for part in halves], axis=0)
    return np.nan_to_num(np.sqrt(between / within + (half - 1) / half))
