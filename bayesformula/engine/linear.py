"""Linear stages: gathering, and products with a dense or a sparse matrix."""

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.kernel import Kernel, Pointer, floats, integers, variable

# Rows handled at a time, so that they stay in the fastest cache while the columns pass.
_BLOCK = 1024
_PLACE = 2**32 - 1
_RUNS, _INTERLEAVED = 7, 200


@Kernel
def gather(backward: int, work: Pointer, table: Pointer) -> float:
    """Copy the values at given places of the workspace."""
    places = integers(table, 0)
    y, dy = variable(work, table, 1)
    if backward:
        adjoints = table[0]
        for i in range(len(y)):
            work[adjoints + places[i]] += dy[i]
    else:
        for i in range(len(y)):
            y[i] = work[places[i]]
    return 0.0


@Kernel
def clear(backward: int, work: Pointer, table: Pointer) -> float:
    """Zero the adjoints of slots that are about to be used again."""
    _, dy = variable(work, table, 0)
    for i in range(0 if backward else len(dy)):
        dy[i] = 0.0
    return 0.0


def packed(rows: Integers, places: Integers, weights: Floats) -> tuple[Integers, Floats]:
    """The cells of a sparse matrix, as ``sparse_product`` reads them.

    Neighbouring cells add to the same value, so that each would wait for the last. Several runs of
    them are therefore interleaved.
    """
    cells = np.asarray(rows, np.int64) << 32 | places
    if len(cells) < _INTERLEAVED:
        return cells, weights
    order = np.arange(len(cells))
    whole = order[: len(order) // _RUNS * _RUNS]
    whole[:] = whole.reshape(_RUNS, -1).T.ravel()
    return cells[order], weights[order]


@Kernel
def sparse_product(backward: int, work: Pointer, table: Pointer) -> float:
    """``offset + A x``. Each cell of A has a row, a place of the workspace, and a weight."""
    cells, weights, offset = integers(table, 0), floats(table, 1), floats(table, 2)
    y, dy = variable(work, table, 3)
    if backward:
        adjoints = table[0]
        for k in range(len(cells)):
            work[adjoints + (cells[k] & _PLACE)] += weights[k] * dy[np.uint64(cells[k] >> 32)]
    else:
        for i in range(len(y)):
            y[i] = offset[i]
        for k in range(len(cells)):
            y[np.uint64(cells[k] >> 32)] += weights[k] * work[cells[k] & _PLACE]
    return 0.0


@Kernel
def dense_product(backward: int, work: Pointer, table: Pointer) -> float:
    """``offset + A x`` for a matrix stored column by column."""
    x, dx = variable(work, table, 0)
    matrix, offset = floats(table, 1), floats(table, 2)
    y, dy = variable(work, table, 3)
    # Unsigned indices spare the test for negative ones, which would stop vectorisation.
    for first in range(0, len(y), _BLOCK):
        rows = range(np.uint64(first), np.uint64(min(first + _BLOCK, len(y))))
        if not backward:
            for i in rows:
                y[i] = offset[i]
        for j in range(len(x)):
            column = np.uint64(j * len(y))
            if backward:
                total = 0.0
                for i in rows:
                    total += matrix[column + i] * dy[i]
                dx[j] += total
            else:
                weight = x[j]
                for i in rows:
                    y[i] += matrix[column + i] * weight
    return 0.0
