"""Changes of variable that make a multilevel posterior rounder. Each adds its log Jacobian."""

import math

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.kernel import Kernel, Pointer, floats, integers, variable
from bayesformula.engine.tape import Slots, Tape

_BEND = 0.85
_CORNER = 1.5


def shorten(tape: Tape, scales: Slots, corners: Floats, widths: Floats, rates: Floats) -> Slots:
    """Map positive values onto positive values, making a tail of their logarithm normal.

    Parameters
    ----------
    corners, widths
        Where the tail starts, and the spread of the logarithm outside it, where little changes.
    rates
        The slope of the log density in the tail: positive for a lower tail, negative for an upper.
    """
    signed = np.copysign(widths, rates)
    return tape.call(_shorten, scales, corners, signed, rates, outputs=len(scales))


def cholesky_product(tape: Tape, matrix: Slots, x: Slots) -> Slots:
    """``x`` times the last diagonal block of a matrix's lower Cholesky factor."""
    cells = len(matrix)
    return tape.call(_cholesky_product, matrix, x, math.isqrt(cells), outputs=cells + len(x))[
        cells:
    ]


@Kernel
def _shorten(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    corners, widths, rates = floats(table, 1), floats(table, 2), floats(table, 3)
    y, dy = variable(work, table, 4)
    log_jacobian = 0.0
    for i in range(len(x)):
        height = math.log(x[i] / corners[i]) / widths[i]
        radius = math.sqrt(height**2 + _CORNER**2)
        depth = (radius - height) / 2
        extra = _BEND * depth**2 / (radius * widths[i] * rates[i])
        if backward:
            bend = -extra * (2 + height / radius) / (radius * widths[i])
            dx[i] += (dy[i] * y[i] * (1 + extra) + extra + bend / (1 + extra)) / x[i]
        else:
            drop = _BEND * depth**2 / (2 * rates[i])
            y[i] = x[i] * math.exp(-drop)
            log_jacobian += math.log(1 + extra) - drop
    return log_jacobian


@Kernel
def _cholesky_product(backward: int, work: Pointer, table: Pointer) -> float:
    matrix, dmatrix = variable(work, table, 0)
    x, dx = variable(work, table, 1)
    size = integers(table, 2)[0]
    # The outputs are the factor, then the product.
    y, dy = variable(work, table, 3)
    skipped = size - len(x)
    results = size * size - skipped
    log_jacobian = 0.0
    for step in range(size):
        i = size - 1 - step if backward else step
        row = i * size
        if backward:
            for j in range(i, -1, -1):
                other = j * size
                if j >= skipped:
                    dx[j - skipped] += dy[results + i] * y[row + j]
                    dy[row + j] += dy[results + i] * x[j - skipped] + (j == i) / y[row + i]
                slope = dy[row + j] / y[other + j]
                if j == i:
                    slope /= 2
                else:
                    dy[other + j] -= slope * y[row + j]
                dmatrix[row + j] += slope
                for k in range(j):
                    dy[row + k] -= slope * y[other + k]
                    dy[other + k] -= slope * y[row + k]
        else:
            result = 0.0
            for j in range(i + 1):
                total = matrix[row + j]
                for k in range(j):
                    total -= y[row + k] * y[j * size + k]
                y[row + j] = math.sqrt(total) if j == i else total / y[j * size + j]
                if j >= skipped:
                    result += y[row + j] * x[j - skipped]
            if i >= skipped:
                y[results + i] = result
                log_jacobian += math.log(y[row + i])
    return log_jacobian


KERNELS = (_shorten, _cholesky_product)
