"""Sampling a program with nutpie's NUTS.

nutpie's public route for a custom density calls back into Python and holds the GIL. Handing it
native callbacks takes its private classes, which only this module touches.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import nutpie
import pyarrow
from numpy.typing import NDArray
from nutpie import _lib
from nutpie.sample import CompiledModel

from bayesformula.arrays import Floats
from bayesformula.engine import program as native
from bayesformula.engine.program import Program

MAX_DEPTH = 10
# How each statistic covers the transitions behind a kept draw: thinning must hide no divergence.
_STATS: dict[str, Callable[[NDArray[Any]], NDArray[Any]]] = {
    **dict.fromkeys(("diverging", "maxdepth_reached", "depth"), lambda span: span.max(axis=1)),
    "n_steps": lambda span: span.sum(axis=1),
    **dict.fromkeys(("step_size", "energy", "logp"), lambda span: span[:, -1]),
}


@dataclass(frozen=True, slots=True)
class Chains:
    """The kept values, a row per draw and chain after chain, with the sampler's statistics."""

    kept: Floats
    stats: dict[str, NDArray[Any]]


def sample(
    program: Program,
    start: Callable[[np.random.Generator], Floats],
    *,
    chains: int,
    draws: int,
    warmup: int,
    seed: int,
    thin: int = 1,
    target_accept: float = 0.8,
    cores: int | None = None,
    low_rank: bool = False,
    progress: bool = False,
) -> Chains:
    """Run chains in threads. Ctrl-C raises, so that no partial trace is taken for a whole one."""
    sampler = nutpie.sample(
        _NativeModel(dims={}, program=program, start=start),
        draws=draws * thin,
        tune=warmup,
        chains=chains,
        cores=cores and min(chains, cores),
        seed=seed,
        target_accept=target_accept,
        maxdepth=MAX_DEPTH,
        adaptation="low_rank" if low_rank else "diag",
        progress_bar=progress,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        values, stats = sampler.wait().get_arrow_trace()
    except BaseException:
        sampler.cancel()
        raise
    kept = _column(values, "kept", draws * thin).reshape(chains * draws * thin, program.n_kept)
    spans = {name: _column(stats, name, draws * thin).reshape(-1, thin) for name in _STATS}
    return Chains(
        np.ascontiguousarray(kept[thin - 1 :: thin]),
        {name: _STATS[name](span) for name, span in spans.items()},
    )


def _column(batches: list[Any], name: str, draws: int) -> NDArray[Any]:
    columns = [pyarrow.array(batch.column(name))[-draws:] for batch in batches]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.concatenate([column.to_numpy(zero_copy_only=False) for column in flat])


@dataclass(frozen=True)
class _NativeModel(CompiledModel):  # type: ignore[misc]
    dims: dict[str, tuple[str, ...]]
    program: Program
    start: Callable[[np.random.Generator], Floats]

    @property
    def n_dim(self) -> int:
        return self.program.n_inputs

    def _make_sampler(self, settings: Any, init_mean: Any, cores: int, *rest: Any) -> Any:
        program, table = self.program, self.program.table.ctypes.data
        sizes: dict[str, int] = {}
        variables = _lib.PyVariable.new_variables(
            ["kept"], ["float64"], [(program.n_kept,)], sizes, {}
        )
        model = _lib.PyMcModel(
            _lib.LogpFunc(native.density.address, table, program),
            _lib.ExpandFunc(self.n_dim, program.n_kept, native.values.address, table, program),
            variables,
            self.n_dim,
            sizes,
            {},
            lambda seed: self.start(np.random.default_rng(seed)),
            None,
        )
        return _lib.PySampler.from_pymc(settings, cores, model, *rest)
