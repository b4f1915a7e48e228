"""A predictor's population-level columns, as theta multiplies them."""

import numpy as np
from scipy.linalg import lapack

from bayesformula.arrays import Floats, Integers
from bayesformula.regression.structure import Predictor

# A block of rows stays in the processor's cache while it is factored.
_BLOCK_CELLS = 50_000


def positions(predictor: Predictor) -> Integers:
    """The place in theta of each column of ``centred``."""
    intercept = () if predictor.intercept is None else (predictor.intercept,)
    return np.array([*intercept, *predictor.coefficients], np.int64)


def centred(
    predictor: Predictor, rows: slice | Integers = slice(None), last: Floats | None = None
) -> Floats:
    """Ones if there is an intercept, then the centred design, then ``last``; column-major."""
    design, first = predictor.design[rows], int(predictor.intercept is not None)
    stop = first + design.shape[1]
    matrix = np.empty((len(design), stop + (last is not None)), order="F")
    matrix[:, :first] = 1.0
    np.subtract(design, predictor.means, out=matrix[:, first:stop])
    if last is not None:
        matrix[:, stop] = last[rows]
    return matrix


def triangle(predictor: Predictor, weights: Floats | None, last: Floats | None = None) -> Floats:
    """The square R factor of ``centred``, its rows weighted, without a copy of the design."""
    width = len(positions(predictor)) + (last is not None)
    factor = np.zeros((width, width), order="F")
    step = max(_BLOCK_CELLS // max(width, 1), width)
    for start in range(0, len(predictor.design) if width else 0, step):
        rows = slice(start, start + step)
        block = centred(predictor, rows, last)
        if weights is not None:
            block *= np.sqrt(weights[rows, None])
        factor = lapack.dtpqrt(0, min(width, 8), factor, block, overwrite_b=True)[0]
    return factor
