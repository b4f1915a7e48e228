"""Sampling a program with nutpie's NUTS.

nutpie's public route for a custom density calls back into Python and holds the GIL. Handing it
native callbacks takes its private extension module, which only this module touches.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import Any

import numpy as np
import pyarrow
from numpy.typing import NDArray

from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine import program as native
from bayesformula.engine.cancelling import raise_if_cancelled
from bayesformula.engine.chains import STATS, Chains
from bayesformula.engine.program import Program
from bayesformula.engine.progress import ProgressBar

MAX_DEPTH = 10
_REFRESH_SECONDS = 0.2


def _extension() -> Any:
    """nutpie's sampler without its package, which spends a second importing ArviZ's plots."""
    name = "nutpie._lib"
    if name not in sys.modules:
        package: Any = find_spec("nutpie")
        spec: Any = PathFinder.find_spec(name, package.submodule_search_locations)
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


_lib = _extension()


def sample(
    program: Program,
    start: Callable[[np.random.Generator], Floats],
    *,
    chains: int,
    draws: int,
    warmup: int,
    seed: int,
    thin: int = 1,
    apart: int = 0,
    target_accept: float = 0.8,
    max_depth: int = MAX_DEPTH,
    splits_normal: bool = False,
    cores: int | None = None,
    progress: bool = False,
) -> Chains:
    """Run chains in threads. Ctrl-C raises, so that no partial trace is taken for a whole one.

    With ``splits_normal``, each step follows a normal approximation exactly and only the rest by
    leapfrog (split HMC). Steps then need not shrink as nearly normal coordinates are added.
    """
    settings = _lib.PyNutsSettings.Diag(seed)
    lengths = {"num_chains": chains, "num_tune": warmup, "num_draws": draws * thin}
    settings.update({**lengths, "target_accept": target_accept, "maxdepth": max_depth})
    settings.update({"exact_normal_trajectory": splits_normal})
    bar = ProgressBar(chains * (warmup + draws * thin), shown=progress)
    sampler = _lib.PySampler.from_pymc(
        settings,
        min(chains, cores or available_cores()),
        _model(program, start),
        _lib.ProgressType.none(),
        (lambda states: bar.note(sum(s.finished_draws for s in states))) if progress else None,
        int(1000 * _REFRESH_SECONDS),
        _lib.PyStorage.arrow(),
    )
    with bar:
        try:
            while not _finished(sampler):
                raise_if_cancelled()
                bar.show()
        except BaseException:
            sampler.abort()
            raise
    values, stats = sampler.take_results().get_arrow_trace()
    kept = _column(values, "kept", draws * thin).reshape(chains * draws * thin, program.n_kept)
    every = Chains.of(kept, {name: _column(stats, name, draws * thin) for name in STATS}, apart)
    if thin == 1:
        return every
    return every.thinned(np.tile(np.arange(thin - 1, draws * thin, thin), (chains, 1)))


def _column(batches: list[Any], name: str, draws: int) -> NDArray[Any]:
    columns = [pyarrow.array(batch.column(name))[-draws:] for batch in batches]
    flat = [column.flatten() if hasattr(column, "flatten") else column for column in columns]
    return np.concatenate([column.to_numpy(zero_copy_only=False) for column in flat])


def _finished(sampler: Any) -> bool:
    with suppress(TimeoutError):
        sampler.wait(_REFRESH_SECONDS)
        return True
    return False


def _model(program: Program, start: Callable[[np.random.Generator], Floats]) -> Any:
    table, n_inputs, n_kept = program.table.ctypes.data, program.n_inputs, program.n_kept
    sizes: dict[str, int] = {}
    variables = _lib.PyVariable.new_variables(["kept"], ["float64"], [(n_kept,)], sizes, {})
    return _lib.PyMcModel(
        _lib.LogpFunc(native.density.address, table, program),
        _lib.ExpandFunc(n_inputs, n_kept, native.values.address, table, program),
        variables,
        n_inputs,
        sizes,
        {},
        lambda seed: start(np.random.default_rng(seed)),
        None,
    )
