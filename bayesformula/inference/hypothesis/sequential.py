"""A polytope's mass under independent priors of any shape, however heavy their tails.

Each parameter is drawn between the bounds that the earlier ones leave, and the draw is weighted
by the prior mass between them. The weights are bounded, which they are not when a t distribution
stands in for several Cauchy priors. Where in its interval each should fall is learnt as it goes.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.hypothesis.polytope import Polytope, Rows, pivots, solve
from bayesformula.inference.sample import flattened, log_mean, relative_error
from bayesformula.priors.resolved import Prior

_METHOD = "integration"
_BINS = 24
_MOST_ROUNDS, _ROUND = 8, 2000
_MOST_BATCHES, _BATCH = 8, 4000
_GOAL = 0.007
# The share of the draws that ignore what was learnt, so that no part of the cube is missed.
_EVEN = 0.05


def mass(polytope: Polytope, priors: Sequence[Prior], rng: np.random.Generator) -> Estimate:
    """The equalities' density times the inequalities' probability given them."""
    cube = _Cube(polytope, priors)
    grids = np.tile(np.linspace(0, 1, _BINS + 1), (cube.size, 1))
    for _ in range(_MOST_ROUNDS):
        shares, log_weights = cube.drawn(grids, _ROUND, rng)
        if relative_error(log_weights) in (0, inf):
            break
        grids = np.array([_refined(column, flattened(log_weights)) for column in shares.T])
        if relative_error(log_weights) < 3 * _GOAL:
            break
    log_weights = np.zeros(0)
    for _ in range(_MOST_BATCHES):
        log_weights = np.append(log_weights, cube.drawn(grids, _BATCH, rng)[1])
        if (error := relative_error(log_weights)) <= _GOAL:
            break
    return Estimate(float(log_mean(log_weights)), error, _METHOD)


def _refined(shares: Floats, weights: Floats) -> Floats:
    """Edges that split the weights into equal parts."""
    order = np.argsort(shares)
    edges = np.concatenate([[0.0], shares[order], [1.0]])
    below = np.concatenate([[0.0], np.cumsum(weights[order]) - weights[order] / 2, [1.0]])
    return np.interp(np.linspace(0, 1, _BINS + 1), (1 - 1e-9) * below + 1e-9 * edges, edges)


class _Cube:
    """Maps the unit cube onto the polytope."""

    def __init__(self, polytope: Polytope, priors: Sequence[Prior]) -> None:
        # Equalities fix the parameters with the widest priors, whose densities vary least.
        spreads = np.array([np.ptp(prior.ppf([0.25, 0.75])) for prior in priors])
        scaled = polytope.zero.composed(np.zeros(len(priors)), np.diag(spreads))
        solution = solve(scaled)
        assert solution is not None
        fixed = pivots(scaled.matrix)
        free = np.setdiff1d(np.arange(len(priors)), fixed)
        centre, basis = spreads * solution[0], spreads[:, None] * solution[1] / spreads[free]
        rows = (polytope.positive + _bounds(priors, fixed)).composed(centre, basis)
        # In the order written, each link of a chain is bounded by the one before it.
        order = np.argsort(np.vstack([rows.matrix != 0, np.ones(len(free))]).argmax(axis=0))
        rows = rows.over(order)
        last = np.where(rows.matrix != 0, np.arange(len(free)), -1).max(axis=1, initial=-1)
        self._steps = [(priors[k], rows[last == step]) for step, k in enumerate(free[order])]
        self._fixed = [(priors[k], basis[k, order], centre[k]) for k in fixed]
        self._log_jacobian = -float(np.linalg.slogdet(polytope.zero.matrix[:, fixed])[1])
        self.size = len(free)

    def drawn(self, grids: Floats, count: int, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """Points of the cube, each bin of the grids being equally likely, and their log weights."""
        shares, values = rng.random((count, self.size)), np.zeros((count, self.size))
        log_weights = np.full(count, self._log_jacobian)
        for step, ((prior, rows), grid) in enumerate(zip(self._steps, grids, strict=True)):
            learnt = np.interp(shares[:, step], np.linspace(0, 1, _BINS + 1), grid)
            share = shares[:, step] = np.where(rng.random(count) < _EVEN, shares[:, step], learnt)
            widths = np.diff(grid)[np.searchsorted(grid[1:-1], share, side="right")]
            lower, upper = (prior.cdf(edge) for edge in rows.limits(values, step))
            room = np.maximum(upper - lower, 0.0)
            with np.errstate(divide="ignore"):
                log_weights += np.log(room) - np.log(_EVEN + (1 - _EVEN) / (_BINS * widths))
            values[:, step] = prior.ppf(np.clip(lower + share * room, 1e-300, 1 - 1e-16))
        for prior, weights, offset in self._fixed:
            log_weights += prior.logpdf(values @ weights + offset)
        return shares, log_weights


def _bounds(priors: Sequence[Prior], positions: Integers) -> Rows:
    ends = [
        (sign, k, end)
        for k in positions
        for sign, end in ((1.0, priors[k].lower), (-1.0, priors[k].upper))
        if abs(end) < inf
    ]
    matrix = np.zeros((len(ends), len(priors)))
    for row, (sign, k, _) in zip(matrix, ends, strict=True):
        row[k] = sign
    return Rows(matrix, np.array([-sign * end for sign, _, end in ends]), ("",) * len(ends))
