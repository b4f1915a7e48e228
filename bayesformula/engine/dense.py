"""Stages for dense matrices of up to thousands of rows, held row by row.

Whatever is cubic in their size calls SciPy's BLAS and LAPACK, to which a matrix is its transpose.
"""

import math
from functools import cache

import numpy as np
from numba import types
from numba.extending import get_cython_function_address

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.kernel import Kernel, Pointer, caller, floats, helper, integers, variable
from bayesformula.engine.tape import Slots, Tape

_call_5, _call_11, _call_13 = (caller(types.int64(*[types.int64] * n)) for n in (5, 11, 13))
# Fortran takes every argument by address, so each stage is given a table of these.
_GEMM, _TRMM, _TRSM, _POTRF, _POTRI = range(5)
_SIZE, _LEFT, _RIGHT, _UPPER, _PLAIN, _TURNED, _ZERO, _ONE = range(5, 13)


def cholesky(tape: Tape, matrix: Slots) -> Slots:
    """The lower Cholesky factor. The density is zero unless the matrix is positive definite."""
    size = math.isqrt(len(matrix))
    cells = tape.call(_cholesky, matrix, arguments(size), outputs=size**2 + 1)
    return cells[:-1].reshape(size, size)


def congruence(tape: Tape, symmetric: Floats, matrix: Slots) -> Slots:
    """``matrix.T @ symmetric @ matrix``, for square matrices."""
    size = len(symmetric)
    cells = tape.call(_congruence, matrix, symmetric, arguments(size), outputs=2 * size**2)
    return cells[: size**2].reshape(size, size)


def scaled(tape: Tape, symmetric: Floats, scales: Slots, diagonal: Floats) -> Slots:
    """The ``congruence`` with a diagonal matrix of ``scales``, plus a diagonal."""
    cells = tape.call(_scaled, scales, symmetric, diagonal, outputs=symmetric.size)
    return cells.reshape(*symmetric.shape)


def solve(tape: Tape, lower: Slots, x: Slots, *, first: int = 0, transposed: bool = False) -> Slots:
    """A vector over a lower triangle's diagonal block from row ``first``, or its transpose."""
    size = math.isqrt(len(lower))
    return tape.call(_solve, lower, x, (size, first * (size + 1), transposed), outputs=len(x))


def add_noisy_normals(tape: Tape, matrix: Slots, ratios: Slots, series: Slots) -> None:
    """Add the density of each row of ``series``, whose covariance is ``I + ratio * matrix``.

    It leaves out the powers of two pi.
    """
    size = math.isqrt(len(matrix))
    tape.call(_noisy_normals, matrix, ratios, series, arguments(size), outputs=size**2 + size + 1)


@cache
def arguments(size: int) -> Integers:
    """What a stage needs to call BLAS and LAPACK on matrices of this size."""
    names = ("blas dgemm", "blas dtrmm", "blas dtrsm", "lapack dpotrf", "lapack dpotri")
    routines = [get_cython_function_address(*f"scipy.linalg.cython_{n}".split()) for n in names]
    return np.array([*routines, size, *b"LRUNT", *np.array([0.0, 1.0]).view(np.int64)])


@helper
def _multiply(given: Integers, a: Floats, turn: int, b: Floats, keep: int, out: Floats) -> None:
    """``out = a @ b + keep * out``, with ``a`` transposed if ``turn`` says so."""
    at = np.int64(given.ctypes.data)
    n, left, right = at + 8 * _SIZE, np.int64(a.ctypes.data), np.int64(b.ctypes.data)
    shape = (at + 8 * _PLAIN, at + 8 * turn, n, n, n, at + 8 * _ONE)
    _call_13(given[_GEMM], (*shape, right, n, left, n, at + 8 * keep, np.int64(out.ctypes.data), n))


@helper
def invert_large(given: Integers, matrix: Floats) -> float:
    """As ``matrices.invert``. The cell after the matrix takes LAPACK's status."""
    size, at, cells = given[_SIZE], np.int64(given.ctypes.data), np.int64(matrix.ctypes.data)
    lapack = (at + 8 * _UPPER, at + 8 * _SIZE, cells, at + 8 * _SIZE, cells + 8 * size * size)
    matrix[size * size], log_det = 0.0, 0.0
    _call_5(given[_POTRF], lapack)
    if matrix[size * size] != 0:
        return math.nan
    for i in range(size):
        log_det += 2 * math.log(matrix[i * size + i])
    _call_5(given[_POTRI], lapack)
    for i in range(size):
        for j in range(i):
            matrix[j * size + i] = matrix[i * size + j]
    return log_det


@helper
def add_large_product(given: Integers, left: Floats, right: Floats, out: Floats) -> None:
    """Add ``left @ right`` to ``out``."""
    _multiply(given, left, _PLAIN, right, _ONE, out)


@helper
def _apply(given: Integers, routine: int, side: int, turn: int, lower: Floats, x: Floats) -> None:
    """Multiply or divide ``x`` in place by a triangle. ``side`` is that of Fortran's view."""
    at = np.int64(given.ctypes.data)
    n, triangle, target = at + 8 * _SIZE, np.int64(lower.ctypes.data), np.int64(x.ctypes.data)
    form = (at + 8 * side, at + 8 * _UPPER, at + 8 * turn, at + 8 * _PLAIN)
    _call_11(given[routine], (*form, n, n, at + 8 * _ONE, triangle, n, target, n))


@helper
def _clear_above(matrix: Floats, size: int) -> None:
    for i in range(size):
        for j in range(i + 1, size):
            matrix[i * size + j] = 0.0


@Kernel
def _cholesky(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    given = integers(table, 1)
    # The last output takes LAPACK's status.
    y, dy = variable(work, table, 2)
    size, at = given[_SIZE], np.int64(given.ctypes.data)
    if backward:
        # Murray (2016), Differentiation of the Cholesky decomposition, equation 9.
        _apply(given, _TRMM, _RIGHT, _TURNED, y, dy)
        _clear_above(dy, size)
        for i in range(size):
            dy[i * size + i] /= 2
        _apply(given, _TRSM, _RIGHT, _TURNED, y, dy)
        _apply(given, _TRSM, _LEFT, _PLAIN, y, dy)
        for k in range(len(x)):
            dx[k] += dy[k]
        return 0.0
    for k in range(len(x)):
        y[k] = x[k]
    y[len(x)], n, cells = 0.0, at + 8 * _SIZE, np.int64(y.ctypes.data)
    _call_5(given[_POTRF], (at + 8 * _UPPER, n, cells, n, cells + 8 * len(x)))
    _clear_above(y, size)
    return -math.inf if y[len(x)] != 0 else 0.0


@Kernel
def _noisy_normals(backward: int, work: Pointer, table: Pointer) -> float:
    if backward:
        return 0.0
    matrix, dmatrix = variable(work, table, 0)
    ratios, dratios = variable(work, table, 1)
    series, dseries = variable(work, table, 2)
    given = integers(table, 3)
    # The outputs are a lower triangle, LAPACK's status and one series times its precision.
    lower, _ = variable(work, table, 4)
    size, at, cells = given[_SIZE], np.int64(given.ctypes.data), np.int64(lower.ctypes.data)
    lapack = (at + 8 * _UPPER, at + 8 * _SIZE, cells, at + 8 * _SIZE, cells + 8 * len(matrix))
    pull, n, total = lower[len(matrix) + 1 :], np.uint64(size), 0.0
    for k in range(len(ratios)):
        for cell in range(len(matrix)):
            lower[cell] = ratios[k] * matrix[cell]
        for i in range(size):
            lower[i * size + i] += 1
            pull[i] = series[k * size + i]
        lower[len(matrix)] = 0.0
        _call_5(given[_POTRF], lapack)
        if lower[len(matrix)] != 0:
            return -math.inf
        _substitute(lower, size, pull, False)
        for i in range(size):
            total -= math.log(lower[i * size + i]) + pull[i] * pull[i] / 2
        _substitute(lower, size, pull, True)
        _call_5(given[_POTRI], lapack)
        for row in range(n):
            dseries[np.uint64(k) * n + row] -= pull[row]
            # Only the lower triangle is read, so a cell below the diagonal counts for two.
            lower[row * n + row] = (lower[row * n + row] + pull[row] * pull[row]) / 2
            by_ratio = 0.0
            for column in range(row + np.uint64(1)):
                slope = pull[row] * pull[column] - lower[row * n + column]
                dmatrix[row * n + column] += ratios[k] * slope
                by_ratio += slope * matrix[row * n + column]
            dratios[k] += by_ratio
    return total


@Kernel
def _congruence(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    symmetric, given = floats(table, 1), integers(table, 2)
    y, dy = variable(work, table, 3)
    half, size = y[len(x) :], given[_SIZE]
    if backward:
        for i in range(size):
            for j in range(i + 1):
                dy[i * size + j] = dy[j * size + i] = dy[i * size + j] + dy[j * size + i]
        _multiply(given, half, _PLAIN, dy, _ONE, dx)
    else:
        _multiply(given, symmetric, _PLAIN, x, _ZERO, half)
        _multiply(given, x, _TURNED, half, _ZERO, y)
    return 0.0


@Kernel
def _scaled(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    symmetric, diagonal = floats(table, 1), floats(table, 2)
    y, dy = variable(work, table, 3)
    size = np.uint64(len(x))
    for i in range(size):
        row, own, total = i * size, x[i], 0.0
        if backward:
            for j in range(size):
                slope = dy[row + j] * symmetric[row + j]
                total += slope * x[j]
                dx[j] += slope * own
            dx[i] += total
        else:
            for j in range(size):
                y[row + j] = own * symmetric[row + j] * x[j]
            y[row + i] += diagonal[i]
    return 0.0


@helper
def _substitute(lower: Floats, width: int, x: Floats, transposed: bool) -> None:
    size = np.uint64(len(x))
    for step in range(size):
        i = size - np.uint64(1) - step if transposed else step
        row = i * np.uint64(width)
        if transposed:
            x[i] = found = x[i] / lower[row + i]
            for j in range(i):
                x[j] -= lower[row + j] * found
        else:
            rest = x[i]
            for j in range(i):
                rest -= lower[row + j] * x[j]
            x[i] = rest / lower[row + i]


@Kernel
def _solve(backward: int, work: Pointer, table: Pointer) -> float:
    whole, dwhole = variable(work, table, 0)
    x, dx = variable(work, table, 1)
    form = integers(table, 2)
    width, lower, dlower, transposed = form[0], whole[form[1] :], dwhole[form[1] :], form[2] != 0
    y, dy = variable(work, table, 3)
    size = np.uint64(len(x))
    if not backward:
        for i in range(size):
            y[i] = x[i]
        _substitute(lower, width, y, transposed)
        return 0.0
    _substitute(lower, width, dy, not transposed)
    rows, columns = (y, dy) if transposed else (dy, y)
    for i in range(size):
        dx[i] += dy[i]
        row, weight = i * np.uint64(width), rows[i]
        for j in range(i + np.uint64(1)):
            dlower[row + j] -= weight * columns[j]
    return 0.0
