"""The normal density of incomplete rows in clusters, with each cluster's effect integrated out.

A row has precision K over the values that it has, and zeros elsewhere. A cluster's rows estimate
its effect as ``m = inverse(A) sum(K r)``, where ``A = sum(K)``, so m has the covariance
``between + inverse(A)``. The gradient is the mean, over the effect's posterior, of the gradient
with the effect known (Fisher's identity).
"""

import math

import numpy as np

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.engine.kernel import Kernel, Pointer, helper, integers, variable
from bayesformula.engine.matrices import add_multiple, add_product, invert
from bayesformula.engine.tape import Slots, Tape


def add_nested(
    tape: Tape,
    within: Slots,
    between: Slots,
    residuals: Slots,
    seen: Booleans,
    sizes: Integers,
    is_shared: Booleans,
) -> None:
    """Add the density, without its powers of two pi.

    Parameters
    ----------
    residuals, seen
        By row and variable, cluster after cluster. A residual that is not seen is any number.
    sizes
        The clusters' numbers of rows.
    is_shared
        The variables that have no part within clusters. They are read from a cluster's first row.
    """
    patterns, codes = np.unique(seen & ~is_shared, axis=0, return_inverse=True)
    starts, width = np.append(0, np.cumsum(sizes)), len(is_shared)
    known = seen[starts[:-1]] & is_shared
    measured = np.logical_or.reduceat(patterns[codes], starts[:-1])
    masks = np.stack([measured, known, measured | known], axis=1)
    data = patterns, np.bincount(codes), codes, starts, masks
    scratch = (len(patterns) + 4) * width**2 + 4 * width
    tape.call(_nested, within, between, residuals, *data, outputs=scratch)


@Kernel
def _nested(backward: int, work: Pointer, table: Pointer) -> float:
    if backward:
        return 0.0
    within, dwithin = variable(work, table, 0)
    between, dbetween = variable(work, table, 1)
    residuals, dresiduals = variable(work, table, 2)
    patterns, counts, codes = integers(table, 3), integers(table, 4), integers(table, 5)
    starts, masks = integers(table, 6), integers(table, 7)
    precisions, spreads = variable(work, table, 8)
    p, cells = len(patterns) // len(counts), len(within)
    own = precisions[len(counts) * cells :]
    error, weights, half, left = own, own[cells:], own[2 * cells :], own[3 * cells :]
    effect = own[4 * cells :]
    slope, gap, pull = effect[p:], effect[2 * p :], effect[3 * p :]

    deviance = 0.0
    for k in range(len(counts)):
        for cell in range(cells):
            precisions[k * cells + cell] = within[cell]
        deviance += counts[k] * _invert_part(precisions[k * cells :], patterns[k * p :], p)
    for cluster in range(len(starts) - 1):
        first, stop, mask = starts[cluster], starts[cluster + 1], masks[3 * p * cluster :]
        own[:] = 0.0
        for row in range(first, stop):
            precision = precisions[codes[row] * cells :]
            add_multiple(error, 1.0, precision, cells)
            add_product(residuals[row * p :], precision, pull, 1, p, p)
        deviance += _invert_part(error, mask, p)
        add_multiple(weights, 1.0, between, cells)
        add_multiple(weights, 1.0, error, cells)
        deviance += _invert_part(weights, mask[2 * p :], p)
        add_product(pull, error, effect, 1, p, p)
        for i in range(p):
            effect[i] += mask[p + i] * residuals[first * p + i]
        add_product(effect, weights, slope, 1, p, p)
        # From m to the effect's posterior mean, and in `left` its covariance.
        add_product(slope, error, gap, 1, p, p)
        add_multiple(effect, -1.0, gap, p)
        add_product(error, weights, half, p, p, p)
        add_product(half, error, left, p, p, p)
        for cell in range(cells):
            left[cell] = error[cell] - left[cell]
        add_multiple(dbetween, -0.5, weights, cells)
        for i in range(p):
            deviance += slope[i] * effect[i]
            dresiduals[first * p + i] -= mask[p + i] * slope[i]
            add_multiple(dbetween[i * p :], slope[i] / 2, slope, p)
        for row in range(first, stop):
            for i in range(p):
                gap[i], pull[i] = residuals[row * p + i] - effect[i], 0.0
            add_product(gap, precisions[codes[row] * cells :], pull, 1, p, p)
            add_multiple(spreads[codes[row] * cells :], 0.5, left, cells)
            for i in range(p):
                deviance += gap[i] * pull[i]
                dresiduals[row * p + i] -= pull[i]
                add_multiple(dwithin[i * p :], pull[i] / 2, pull, p)
    for k in range(len(counts)):
        precision = precisions[k * cells :]
        half[:cells] = 0.0
        add_product(precision, spreads[k * cells :], half, p, p, p)
        add_product(half, precision, dwithin, p, p, p)
        add_multiple(dwithin, -counts[k] / 2, precision, cells)
    return -deviance / 2 if deviance == deviance else -math.inf


@helper
def _invert_part(matrix: Floats, mask: Integers, size: int) -> float:
    """Invert the block that ``mask`` marks, clear the rest, and return its log determinant."""
    for i in range(size):
        for j in range(size):
            if not (mask[i] and mask[j]):
                matrix[i * size + j] = 1.0 if i == j else 0.0
    log_det = invert(matrix, size)
    for i in range(size):
        matrix[i * size + i] *= mask[i]
    return log_det
