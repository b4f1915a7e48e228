"""Making one set of chains from runs on the parts of a posterior."""

from collections.abc import Sequence

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.chains import Chains


def allot(shares: Floats, chains: int, draws: int, rng: np.random.Generator) -> Integers:
    """How many draws each chain takes from each part, by systematic resampling."""
    edges = np.append(0, np.cumsum(shares[:-1])) * draws
    edges = np.floor(edges + rng.random((chains, 1))).astype(np.int64)
    return np.diff(np.minimum(edges, draws), append=draws)


def interleave(
    runs: Sequence[Chains], counts: Integers, peaks: Integers, rng: np.random.Generator
) -> Chains:
    """Each chain takes the first draws of its namesake in each run, in a random order of runs.

    A run's draws keep their own order, so that the diagnostics still see their autocorrelation.
    """
    firsts = np.cumsum([0, *(len(run.kept) for run in runs)])
    lengths = np.diff(firsts) // len(counts)
    parts, rows = [], []
    for chain, own in enumerate(counts):
        parts.append(labels := rng.permutation(np.repeat(np.arange(len(runs)), own)))
        places = np.empty(len(labels), np.int64)
        places[np.argsort(labels, kind="stable")] = np.concatenate(list(map(np.arange, own)))
        rows.append(firsts[labels] + chain * lengths[labels] + places)
    chosen = np.concatenate(rows)
    stats = {k: np.concatenate([run.stats[k] for run in runs])[chosen] for k in runs[0].stats}
    kept = np.vstack([run.kept for run in runs])[chosen]
    return Chains.of(kept, stats | {"peak": peaks[np.concatenate(parts)]})
