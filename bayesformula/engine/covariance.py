"""The multivariate normal density of many rows, complete or not, from their statistics.

These stages leave out the powers of two pi.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.dense import add_large_product, arguments, invert_large
from bayesformula.engine.kernel import Kernel, Pointer, floats, helper, integers, variable
from bayesformula.engine.matrices import add_product, invert, transposed
from bayesformula.engine.tape import Slots, Tape

# A variable's variance, over its variance given all the others.
_MOST_INFLATION = 1e12
# From this many variables on, BLAS and LAPACK are quicker than our loops.
_LARGE = 32


class Gaps(NamedTuple):
    """Rows that lack the same variables.

    ``rows`` hold the regressors and then the responses, with any fixed value in place of an
    absent one. Other rows with the same cross-products will do, so they may be fewer than
    ``nobs``.
    """

    absent: Integers
    nobs: int
    rows: Floats


def add_normal(tape: Tape, covariance: Slots, scatter: Slots, count: Slots) -> Slots:
    """Add ``-(count log det(covariance) + trace(precision @ scatter)) / 2``.

    The density is zero unless ``covariance`` is clearly positive definite. Returns the precision.
    """
    cells = len(covariance)
    routines = arguments(size := math.isqrt(cells))
    outputs = tape.call(_normal, covariance, scatter, count, size, routines, outputs=2 * cells + 1)
    return outputs[:cells].reshape(size, size)


def add_gaps(tape: Tape, precision: Slots, coefficients: Slots, gaps: Sequence[Gaps]) -> None:
    """Turn the density of rows with stand-in values into that of the values that are present.

    A row with residuals e, precision K and absent variables m has the density of its present
    values when ``(g' inverse(K_mm) g - log det K_mm) / 2`` is added, where g is ``(K e)_m``.
    The cost grows with the number of absent variables, which is usually small.

    Parameters
    ----------
    coefficients
        The means' coefficients, by response and regressor.
    """
    size, regressors = coefficients.places.shape
    counts = [(len(each.absent), len(each.rows), each.nobs) for each in gaps]
    absent = np.concatenate([each.absent for each in gaps])
    rows = np.concatenate([each.rows for each in gaps])
    given = precision, transposed(coefficients), (size, regressors), counts, absent, rows
    tape.call(_gaps, *given, outputs=size * (size + 2))


@Kernel
def _normal(backward: int, work: Pointer, table: Pointer) -> float:
    covariance, dcovariance = variable(work, table, 0)
    scatter, dscatter = variable(work, table, 1)
    count, dcount = variable(work, table, 2)
    size, routines, cells = integers(table, 3)[0], integers(table, 4), len(covariance)
    # The outputs are the precision, a scratch matrix and the log determinant.
    y, dy = variable(work, table, 5)
    if backward:
        for i in range(cells):
            dy[i] = scatter[i] / 2 - dy[i]
            dscatter[i] -= y[i] / 2
            dcovariance[i] -= count[0] * y[i] / 2
        half = dy[cells:]
        if size < _LARGE:
            add_product(y, dy, half, size, size, size)
            add_product(half, y, dcovariance, size, size, size)
        else:
            add_large_product(routines, y, dy, half)
            add_large_product(routines, half, y, dcovariance)
        dcount[0] -= y[2 * cells] / 2
        return 0.0
    for i in range(cells):
        y[i] = covariance[i]
    log_det = y[2 * cells] = invert(y, size) if size < _LARGE else invert_large(routines, y)
    # The inverse of a matrix that is singular but for rounding can give any height at all.
    for i in range(0, cells, size + 1):
        if not 0 < y[i] * covariance[i] < _MOST_INFLATION:
            return -math.inf
    trace = 0.0
    for i in range(cells):
        trace += y[i] * scatter[i]
    return -(count[0] * log_det + trace) / 2 if log_det == log_det else -math.inf


@Kernel
def _gaps(backward: int, work: Pointer, table: Pointer) -> float:
    if backward:
        return 0.0
    precision, dprecision = variable(work, table, 0)
    coefficients, dcoefficients = variable(work, table, 1)
    shape, counts = integers(table, 2), integers(table, 3)
    all_absent, rows = integers(table, 4), floats(table, 5)
    scratch, spare = variable(work, table, 6)
    size, regressors = np.uint64(shape[0]), np.uint64(shape[1])
    residual, pulls, block = scratch, scratch[size:], scratch[size + size :]
    dresidual, fills = spare, spare[size:]
    total, row, first = 0.0, np.uint64(0), 0
    for pattern in range(0, len(counts), 3):
        n_absent, nobs = np.uint64(counts[pattern]), counts[pattern + 2]
        absent = all_absent[first:]
        first += counts[pattern]
        for a in range(n_absent):
            for b in range(n_absent):
                block[a * n_absent + b] = precision[absent[a] * shape[0] + absent[b]]
        total -= nobs * invert(block, counts[pattern]) / 2
        for a in range(n_absent):
            for b in range(n_absent):
                dprecision[absent[a] * shape[0] + absent[b]] -= nobs * block[a * n_absent + b] / 2
        for _ in range(counts[pattern + 1]):
            for j in range(size):
                residual[j], dresidual[j] = rows[row + regressors + j], 0.0
            for k in range(regressors):
                _add_multiple(residual, np.uint64(0), -rows[row + k], coefficients, k * size, size)
            for a in range(n_absent):
                pull, start = 0.0, np.uint64(absent[a]) * size
                for j in range(size):
                    pull += precision[start + j] * residual[j]
                pulls[a] = pull
            for a in range(n_absent):
                fill = 0.0
                for b in range(n_absent):
                    fill += block[a * n_absent + b] * pulls[b]
                fills[a] = fill
                total += fill * pulls[a] / 2
                residual[absent[a]] -= fill / 2
            for a in range(n_absent):
                start = np.uint64(absent[a]) * size
                _add_multiple(dprecision, start, fills[a], residual, np.uint64(0), size)
                _add_multiple(dresidual, np.uint64(0), fills[a], precision, start, size)
            for k in range(regressors):
                _add_multiple(
                    dcoefficients, k * size, -rows[row + k], dresidual, np.uint64(0), size
                )
            row += regressors + size
    return total


@helper
def _add_multiple(
    out: Floats, at: np.uint64, weight: float, source: Floats, start: np.uint64, n: np.uint64
) -> None:
    for j in range(n):
        out[at + j] += weight * source[start + j]
