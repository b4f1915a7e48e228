"""Stages for correlation matrices, held as their pairs in ``numpy.tril_indices`` order."""

import math

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.kernel import Kernel, Pointer, floats, integers, variable
from bayesformula.engine.tape import Slots, Tape


def constrain(tape: Tape, free: Slots, size: int) -> Slots:
    """Map real numbers to a positive-definite matrix's pairs, adding the log Jacobian.

    Each number is the inverse tanh of a partial correlation.
    """
    n_pairs = len(free)
    return tape.call(_from_partials, free, size, outputs=2 * n_pairs + size**2)[:n_pairs]


def unconstrain(factors: Floats) -> Floats:
    """Invert ``constrain``, given a stack of the matrices' Cholesky factors."""
    rows, columns = np.tril_indices(factors.shape[-1], -1)
    tails = np.sqrt(np.cumsum(factors[..., ::-1] ** 2, axis=-1)[..., ::-1])
    return np.arcsinh(factors[..., rows, columns] / tails[..., rows, columns + 1])


def cholesky(tape: Tape, pairs: Slots, size: int, *, log_det_weight: float = 0.0) -> Slots:
    """The lower Cholesky factor, ``size`` by ``size``, with zeros above the diagonal.

    The density becomes zero if the matrix is not positive definite, and gains the matrix's log
    determinant times ``log_det_weight``.
    """
    factor = tape.call(_cholesky, pairs, size, float(log_det_weight), outputs=size**2)
    return factor.reshape(size, size)


@Kernel
def _from_partials(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    size = integers(table, 1)[0]
    # The outputs are the pairs, then the partial correlations, then the Cholesky factor.
    y, dy = variable(work, table, 2)
    partials, factor = len(x), 2 * len(x)
    log_jacobian = 0.0
    for step in range(size):
        i = size - 1 - step if backward else step
        pair, row = i * (i - 1) // 2, factor + i * size
        if backward:
            for j in range(i):
                for k in range(j + 1):
                    dy[row + k] += dy[pair + j] * y[factor + j * size + k]
                    dy[factor + j * size + k] += dy[pair + j] * y[row + k]
            later, rest = dy[row + i] * y[row + i], y[row + i] ** 2
            for j in range(i - 1, -1, -1):
                partial = y[partials + pair + j]
                rest += y[row + j] ** 2
                own = dy[row + j] * math.sqrt(rest) * (1 - partial**2)
                dx[pair + j] += own - partial * (later + size - j)
                later += dy[row + j] * y[row + j]
        else:
            rest = 1.0
            for j in range(i):
                partial, shrink = math.tanh(x[pair + j]), 1 / math.cosh(x[pair + j])
                y[partials + pair + j], y[row + j] = partial, partial * rest
                rest *= shrink
                log_jacobian += (size - j) * math.log(shrink)
                total = 0.0
                for k in range(j + 1):
                    total += y[row + k] * y[factor + j * size + k]
                y[pair + j] = total
            y[row + i] = rest
    return log_jacobian


@Kernel
def _cholesky(backward: int, work: Pointer, table: Pointer) -> float:
    pairs, dpairs = variable(work, table, 0)
    size, weight = integers(table, 1)[0], floats(table, 2)[0]
    y, dy = variable(work, table, 3)
    if backward:
        for i in range(size - 1, 0, -1):
            row = i * size
            for j in range(i, -1, -1):
                other = j * size
                slope = dy[row + j] / y[other + j]
                if j == i:
                    slope = slope / 2 + weight / y[row + i] ** 2
                else:
                    dpairs[i * (i - 1) // 2 + j] += slope
                    dy[other + j] -= slope * y[row + j]
                for k in range(j):
                    dy[row + k] -= slope * y[other + k]
                    dy[other + k] -= slope * y[row + k]
        return 0.0
    log_det = 0.0
    for i in range(size):
        row, rest = i * size, 1.0
        for j in range(i):
            total = pairs[i * (i - 1) // 2 + j]
            for k in range(j):
                total -= y[row + k] * y[j * size + k]
            y[row + j], y[j * size + i] = total / y[j * size + j], 0.0
            rest -= y[row + j] ** 2
        if not rest > 0:
            return -math.inf
        y[row + i] = math.sqrt(rest)
        log_det += math.log(rest)
    return weight * log_det


KERNELS = (_from_partials, _cholesky)
