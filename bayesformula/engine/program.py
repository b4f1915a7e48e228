"""Running a tape's stages: for the sampler one point at a time, and for Python in batches."""

import copy
import ctypes
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple, Self

import numpy as np
from numba import types

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.kernel import (
    DOUBLES,
    LONGS,
    STAGE,
    Kernel,
    Pointer,
    caller,
    floats,
    integers,
)

# These two are the signatures of nutpie's callbacks.
_DENSITY = types.int64(types.int64, DOUBLES, DOUBLES, DOUBLES, LONGS)
_VALUES = types.int64(types.int64, types.int64, DOUBLES, DOUBLES, LONGS)
_BATCH = types.int64(*[types.int64] * 8)
_call_stage, call_density, _call_values = caller(STAGE), caller(_DENSITY), caller(_VALUES)
_FIRST_INPUT = 9  # Where a program's table holds the place of its first input.
_ZERO_DENSITY = 4
_NO_GRADIENT = 3
CELLS_OF_OVERHEAD = 3000
"""What any evaluation costs beside its ``Program.cells``."""

# Cells of a batch, few enough that Ctrl-C is seen between batches.
_BATCH_CELLS = 20_000_000


type Entry = range | np.ndarray[Any, Any]
"""An argument: places of the workspace, or data."""


class Stage(NamedTuple):
    """A run of stages that share a ``piece`` goes backward at once, and frees its slots."""

    address: int
    arguments: tuple[Entry, ...]
    outputs: range
    cells: int = 0
    piece: int | None = None


class Program:
    """A native log density with its gradient. Threads may share it.

    Attributes
    ----------
    cells
        The values that one evaluation touches: a measure of its cost that no clock affects.
    """

    def __init__(
        self, inputs: range, size: int, stages: Sequence[Stage], constant: float, kept: Integers
    ) -> None:
        self.n_inputs, self.n_kept = len(inputs), len(kept)
        tables = [table_of(size, (*stage.arguments, stage.outputs)) for stage in stages]
        order = _passes(stages)
        calls = np.array(
            [(stages[k].address, tables[k].ctypes.data, backward) for k, backward in order],
            np.int64,
        ).reshape(-1, 3)
        starts, stops = (
            np.array([(s.outputs.start, s.outputs.stop) for s in stages], np.int64).reshape(-1, 2).T
        )
        ordered = np.sort(kept)
        (writers,) = np.nonzero(ordered.searchsorted(stops) > ordered.searchsorted(starts))
        needed = calls[calls[:, 2] == 0][: writers.max(initial=-1) + 1]
        entries = (calls, np.array([constant]), needed, kept, inputs, np.empty(0))
        self.table = table_of(size, entries)
        # The tables hold bare addresses, so their arrays must stay alive.
        self._alive: object = (tuple(stages), tables, entries)
        self.cells = size + sum(
            e.size for s in stages for e in s.arguments if isinstance(e, np.ndarray)
        )
        self.cells += sum(stage.cells for stage in stages)
        self._batch = max(1, _BATCH_CELLS // max(self.cells, 1))

    def with_workspace(self) -> Self:
        """A copy for one thread at a time. A large workspace is slow to make for each call."""
        own, work = copy.copy(self), np.empty(2 * self.table[0])
        own.table, own._alive = self.table.copy(), (self._alive, work)
        own.table[-2:] = work.ctypes.data, work.size
        return own

    def log_density(self, points: Floats) -> Floats:
        """The log density at each row of ``points``; minus infinity where it is undefined."""
        densities = np.empty(len(points))
        self._run(density.address, points, None, densities)
        return densities

    def gradient(self, points: Floats) -> tuple[Floats, Floats]:
        """The log density and its gradient. Where either is undefined the density is -inf."""
        densities, gradients = np.empty(len(points)), np.zeros((len(points), self.n_inputs))
        self._run(density.address, points, gradients, densities)
        return densities, gradients

    def values(self, points: Floats) -> Floats:
        """The kept slots at each row of ``points``; NaN if a stage before them fails."""
        results = np.empty((len(points), self.n_kept))
        self._run(values.address, points, results, None)
        return results

    def _run(
        self, function: int, points: Floats, results: Floats | None, densities: Floats | None
    ) -> None:
        points = np.ascontiguousarray(points, float)
        assert points.shape[1:] == (self.n_inputs,), (points.shape, self.n_inputs)
        run = _BATCH_TYPE(batch.address)
        width = 0 if results is None else results.shape[1]
        for first in range(0, len(points), self._batch):
            count = min(self._batch, len(points) - first)
            arrays = [
                0 if a is None else a[first:].ctypes.data for a in (points, results, densities)
            ]
            run(function, count, self.n_inputs, width, *arrays, self.table.ctypes.data)


_BATCH_TYPE = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 9)


def _passes(stages: Sequence[Stage]) -> list[tuple[int, bool]]:
    """Each stage's two calls in the order that they run, with whether each is the backward one."""
    order, last = [], []
    for piece, members in groupby(range(len(stages)), lambda k: stages[k].piece):
        run = list(members)
        order += [(k, False) for k in run]
        if piece is None:
            last += run
        else:
            order += [(k, True) for k in reversed(run)]
    return order + [(k, True) for k in reversed(last)]


def table_of(size: int, entries: Sequence[Entry]) -> Integers:
    """The arguments as a kernel reads them. The caller must keep the arrays alive."""
    table = [size]
    for entry in entries:
        if isinstance(entry, range):
            table += entry.start, len(entry)
        else:
            table += entry.ctypes.data, entry.size
    return np.array(table, np.int64)


def _density(n: int, point: Pointer, gradient: Pointer, result: Pointer, table: Pointer) -> int:
    """Evaluate the log density, and the gradient too unless ``n`` is negated."""
    size, calls = table[0], integers(table, 0)
    # Threads may share a table that has no workspace.
    work = floats(table, 5) if len(floats(table, 5)) else np.empty(2 * size)
    for i in range(abs(n)):
        work[table[_FIRST_INPUT] + i] = point[i]
    for i in range(np.uint64(size), np.uint64(2 * size)):
        work[i] = 0.0
    result[0] = -np.inf
    total = floats(table, 1)[0]
    for k in range(0, len(calls), 3):
        if not calls[k + 2]:
            total += _call_stage(calls[k], (0, work.ctypes.data, calls[k + 1]))
        elif n > 0:
            _call_stage(calls[k], (1, work.ctypes.data, calls[k + 1]))
        # Numba tests finiteness by x - x == 0, which reassociation folds to true.
        if not abs(total) < np.inf:
            return _ZERO_DENSITY
    for i in range(n):
        gradient[i] = work[size + table[_FIRST_INPUT] + i]
        if not abs(gradient[i]) < np.inf:
            return _NO_GRADIENT
    result[0] = total
    return 0


def _values(n: int, n_kept: int, point: Pointer, results: Pointer, table: Pointer) -> int:
    """Run only the stages that the kept slots need."""
    calls, kept = integers(table, 2), integers(table, 3)
    work = np.empty(2 * table[0])
    for i in range(n):
        work[table[_FIRST_INPUT] + i] = point[i]
    for i in range(np.uint64(table[0]), np.uint64(2 * table[0])):
        work[i] = 0.0
    total = 0.0
    for k in range(0, len(calls), 3):
        if total > -np.inf:
            total += _call_stage(calls[k], (0, work.ctypes.data, calls[k + 1]))
    for i in range(n_kept):
        results[i] = work[kept[i]] if total > -np.inf else np.nan
    return 0


def _batch(
    function: int, count: int, n: int, width: int, points: int, out: int, densities: int, table: int
) -> int:
    for k in range(count):
        point, row = points + 8 * n * k, out + 8 * width * k
        if densities:
            call_density(function, (n if out else -n, point, row, densities + 8 * k, table))
        else:
            _call_values(function, (n, width, point, row, table))
    return 0


density = Kernel(_density, _DENSITY)
values = Kernel(_values, _VALUES)
batch = Kernel(_batch, _BATCH)
