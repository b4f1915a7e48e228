"""Stages for small dense matrices, which are held row by row.

Indices are unsigned throughout: that spares the test for negative ones, which would stop LLVM
from vectorising the loops.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.kernel import Kernel, Pointer, floats, helper, integers, variable
from bayesformula.engine.tape import Slots, Tape


def transposed(matrix: Slots) -> Slots:
    return Slots(matrix.places.T)


def product(tape: Tape, left: Slots, right: Slots, offset: ArrayLike = 0.0) -> Slots:
    """``offset + left @ right``. It is quickest when ``right`` has long rows."""
    (rows, inner), columns = left.places.shape, right.places.shape[1]
    shift = np.broadcast_to(np.asarray(offset, float), (rows, columns))
    result = tape.call(_product, left, right, (rows, inner, columns), shift, outputs=shift.size)
    return result.reshape(rows, columns)


def propagate(tape: Tape, weights: Slots, links: Integers, matrix: Slots) -> Slots:
    """``inverse(I - A) @ matrix``, where A has ``weights`` at the rows and columns in ``links``.

    Every link into a row must come before any link out of it.
    """
    shape = matrix.places.shape
    result = tape.call(_propagate, weights, links * shape[1], shape[1], matrix, outputs=len(matrix))
    return result.reshape(*shape)


@helper
def invert(matrix: Floats, size: int) -> float:
    """Invert a symmetric matrix in place, and return its log determinant.

    That is NaN unless the matrix is positive definite.
    """
    n, log_det = np.uint64(size), 0.0
    for k in range(n):
        pivot = matrix[k * n + k]
        if not pivot > 0:
            return math.nan
        log_det += math.log(pivot)
        matrix[k * n + k] = 1.0
        for j in range(n):
            matrix[k * n + j] /= pivot
        for i in range(n):
            if i != k:
                weight = matrix[i * n + k]
                matrix[i * n + k] = 0.0
                for j in range(n):
                    matrix[i * n + j] -= weight * matrix[k * n + j]
    return log_det


@helper
def add_multiple(out: Floats, weight: float, source: Floats, size: int) -> None:
    for i in range(np.uint64(size)):
        out[i] += weight * source[i]


@helper
def add_product(
    left: Floats, right: Floats, out: Floats, rows: int, inner: int, width: int
) -> None:
    """Add ``left @ right`` to ``out``."""
    m, n = np.uint64(inner), np.uint64(width)
    one, four = np.uint64(1), np.uint64(4)
    for i in range(np.uint64(rows)):
        # Four rows at a time save three of every four loads and stores of the result.
        for block in range(m // four):
            at, first = i * m + block * four, block * four * n
            a, b, c, d = left[at], left[at + one], left[at + one + one], left[at + four - one]
            for j in range(n):
                k = first + j
                out[i * n + j] += (
                    a * right[k]
                    + b * right[k + n]
                    + c * right[k + n + n]
                    + d * right[k + n + n + n]
                )
        for last in range(m - m % four, m):
            a = left[i * m + last]
            for j in range(n):
                out[i * n + j] += a * right[last * n + j]


@Kernel
def _product(backward: int, work: Pointer, table: Pointer) -> float:
    left, dleft = variable(work, table, 0)
    right, dright = variable(work, table, 1)
    shape, offset = integers(table, 2), floats(table, 3)
    y, dy = variable(work, table, 4)
    if not backward:
        for i in range(len(y)):
            y[i] = offset[i]
        add_product(left, right, y, shape[0], shape[1], shape[2])
        return 0.0
    inner, width = np.uint64(shape[1]), np.uint64(shape[2])
    for i in range(np.uint64(shape[0])):
        for k in range(inner):
            weight, total = left[i * inner + k], 0.0
            for j in range(width):
                total += dy[i * width + j] * right[k * width + j]
                dright[k * width + j] += weight * dy[i * width + j]
            dleft[i * inner + k] += total
    return 0.0


@Kernel
def _propagate(backward: int, work: Pointer, table: Pointer) -> float:
    weights, dweights = variable(work, table, 0)
    links, width = integers(table, 1), np.uint64(integers(table, 2)[0])
    x, dx = variable(work, table, 3)
    y, dy = variable(work, table, 4)
    if backward:
        for k in range(len(weights) - 1, -1, -1):
            target, source = np.uint64(links[2 * k]), np.uint64(links[2 * k + 1])
            weight, total = weights[k], 0.0
            for j in range(width):
                total += dy[target + j] * y[source + j]
                dy[source + j] += weight * dy[target + j]
            dweights[k] += total
        for i in range(len(x)):
            dx[i] += dy[i]
        return 0.0
    for i in range(len(x)):
        y[i] = x[i]
    for k in range(len(weights)):
        target, source, weight = np.uint64(links[2 * k]), np.uint64(links[2 * k + 1]), weights[k]
        for j in range(width):
            y[target + j] += weight * y[source + j]
    return 0.0
