"""Normal and lognormal multilevel models, with the largest grouping integrated out.

The data enters only through the cross-products of ``[Z Q e]``: the effects' design, an
orthonormal basis of the population-level design, and the least-squares residuals.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats
from bayesformula.engine.levels import LevelPosterior
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot, product
from bayesformula.posterior.model import Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.columns import LeastSquares, centred, positions
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.likelihood.normal import NormalResponse
from bayesformula.regression.likelihood.piloted import PilotedLikelihood
from bayesformula.regression.pilot.derivatives import Density
from bayesformula.regression.pilot.elimination import (
    Matrix,
    block_diagonal,
    compact,
    level_blocks,
    side_by_side,
)
from bayesformula.regression.structure import Structure
from bayesformula.regression.transforms.conditionals import (
    to_effects,
)

_MOST_TURNED = 3_000


@dataclass(frozen=True, slots=True, eq=False)
class _Levels:
    """The integrated grouping's information, levels first, and its score as a linear map."""

    blocks: Floats
    slopes: Matrix
    counts: Floats

    def pooled(self) -> "_Levels":
        """Fewer levels with the same integral.

        Levels with equal information enter only through their scores' cross-products, which
        the R factor of their slopes preserves.
        """
        if sparse.issparse(self.slopes):
            return self
        n_levels, width, _ = self.blocks.shape
        slopes = self.slopes.reshape(width, n_levels, -1).transpose(1, 0, 2).reshape(n_levels, -1)
        _, kinds, sizes = np.unique(self.blocks, axis=0, return_inverse=True, return_counts=True)
        alone = (sizes <= slopes.shape[1])[kinds]
        if alone.all():
            return self
        blocks, rows, counts = [self.blocks[alone]], [slopes[alone]], [self.counts[alone]]
        for kind in np.unique(kinds[~alone]):
            members = np.flatnonzero(kinds == kind)
            rows.append(upper := np.linalg.qr(slopes[members], mode="r"))
            blocks.append(self.blocks[members[: len(upper)]])
            counts.append(np.full(len(upper), len(members) / len(upper)))
        stacked = np.vstack(rows).reshape(-1, width, self.slopes.shape[1]).transpose(1, 0, 2)
        matrix = stacked.reshape(-1, self.slopes.shape[1])
        return _Levels(np.concatenate(blocks), matrix, np.concatenate(counts))


class CollapsedLikelihood(PilotedLikelihood):
    """The effects of the first grouping are drawn afterwards. Any others are sampled."""

    def __init__(
        self,
        structure: Structure,
        response: NormalResponse,
        priors: Sequence[Prior],
        propriety: Propriety | None,
    ) -> None:
        groupings = Groupings(structure)
        first = groupings.all[0]
        super().__init__(structure, priors, n_variates=groupings.size - first.size)
        self._response, self._places = response, positions(response.predictor)

        root_weights = np.sqrt(response.weights)[:, None]
        columns = centred(response.predictor, last=response.y) * root_weights
        basis, self._triangle = np.linalg.qr(columns)
        if propriety:
            propriety.require_independent(response.predictor, self._triangle, response.weights)
        design = sparse.csr_array(groupings.design("mu") * root_weights)
        among, between = sparse.csr_array(design.T @ design), design.T @ basis
        among.sort_indices()
        size = first.size
        # Both maps act on the sampled effects followed by the residuals' coordinates in the basis.
        slopes, blocks = (
            -side_by_side(among[:size, size:], between[:size]),
            level_blocks(among, first),
        )
        self._basis = None
        if first.is_related or first.overlaps:
            self._basis = turn = first.basis((own := among[:size, :size]).toarray())
            slopes, blocks = (
                turn.T @ slopes,
                (turn * (own @ turn)).sum(axis=0).clip(0)[:, None, None],
            )
        self._levels = _Levels(blocks, slopes, np.ones(first.n_levels))
        cross, identity = sparse.coo_array(between[size:]), sparse.eye_array(basis.shape[1])
        self._squares = compact(
            sparse.block_array([[among[size:, size:], cross], [cross.T, identity]])
        )
        if propriety and response.sigma is not None:
            self._require_residuals(propriety, response.sigma, design[:, :size], columns)

    @staticmethod
    def suits(structure: Structure) -> bool:
        """Whether the first grouping's levels, or combinations of them, are independent normals."""
        first = Groupings(structure).all[0]
        if any(block.df is not None for block in first.blocks):
            return False
        can_turn = len(first.columns) == 1 and (first.is_related or first.n_levels <= _MOST_TURNED)
        return can_turn or not (first.is_related or first.overlaps)

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        precision = self._response.add_normaliser(tape, theta)
        sampled = to_effects(tape, self._later, theta, variates)
        given = self._given(tape, theta, sampled)
        add_dot(tape, -0.5, given, product(tape, tape.linear(self._squares, given), precision))
        self._posterior(tape, self._levels.pooled(), theta, given, precision).integrate()

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        first = self._groupings.all[0]

        def given(tape: Tape, theta: Slots, variates: Slots) -> tuple[LevelPosterior, Slots]:
            precision = self._response.add_normaliser(tape, theta)
            sampled = to_effects(tape, self._later, theta, variates)
            rest = self._given(tape, theta, sampled)
            return self._posterior(tape, self._levels, theta, rest, precision), sampled

        drawn = self._with_first_drawn(given, theta, variates, rng)
        if self._basis is not None:
            drawn[:, first.span] = drawn[:, first.span] @ self._basis.T
        return self._groupings.named(drawn)

    def variates(self, theta: Floats, effects: Values) -> Floats:
        return self._later_variates(theta, effects)

    def _given(self, tape: Tape, theta: Slots, sampled: Slots) -> Slots:
        misfit = tape.linear(self._triangle[:, :-1], theta[self._places], -self._triangle[:, -1])
        return Slots.join([sampled, misfit])

    def _posterior(
        self, tape: Tape, levels: _Levels, theta: Slots, given: Slots, precision: Slots
    ) -> LevelPosterior:
        information = np.ascontiguousarray(levels.blocks.transpose(1, 2, 0))
        score = tape.linear(levels.slopes, given).reshape(len(information), -1)
        root = self._groupings.all[0].root(tape, theta)
        return LevelPosterior(tape, root, information, score, precision, levels.counts)

    def _density(self) -> Density:
        response = self._response
        y = response.y_with_offset

        def density(theta: Floats, predictors: Floats) -> tuple[float, Floats, Floats]:
            sigma = 1.0 if response.sigma is None else theta[response.sigma]
            residuals = y - predictors[0]
            by_row = response.weights * residuals / sigma**2
            squares, by_theta = by_row @ residuals, np.zeros(len(theta))
            if response.sigma is not None:
                by_theta[response.sigma] = (squares - response.count) / sigma
            return -squares / 2 - response.count * np.log(sigma), by_theta, by_row[None]

        return density

    def _require_residuals(
        self, propriety: Propriety, sigma: int, design: sparse.csr_array, columns: Floats
    ) -> None:
        """See what is left of the response once the first grouping has explained all it can."""
        blocks = self._levels.blocks
        if self._basis is not None:
            blocks = np.where(blocks > 1e-10 * blocks.max(), blocks, 0.0)
        turn = sparse.eye_array(design.shape[1]) if self._basis is None else self._basis
        norms = np.sqrt(np.einsum("jaa->ja", blocks)) + 1e-150
        outer = norms[:, :, None] * norms[:, None, :]
        inverses = np.linalg.pinv(blocks / outer, rtol=1e-12, hermitian=True) / outer
        within = columns - design @ (
            turn @ (block_diagonal(inverses) @ (turn.T @ (design.T @ columns)))
        )
        within[:, np.linalg.norm(within, axis=0) < 1e-10 * np.linalg.norm(columns, axis=0)] = 0.0
        fit = LeastSquares.of(np.linalg.qr(within, mode="r"))
        propriety.require_residuals(
            sigma,
            np.concatenate([self._places, self._groupings.all[0].sds]),
            rows=self._response.count,
            rank=fit.rank + round(np.einsum("jab,jba->", inverses, blocks)),
            is_exact=fit.is_exact(self._response.size),
        )
