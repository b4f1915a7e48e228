"""Coordinates for the effects in which their posterior is nearly standard normal.

The factors are taken from the last to the first. Each level's effects are measured from their
approximate posterior mean, in units of their approximate posterior spread, given theta and the
factors already taken. Levels with much data thus come out centred and those with little
non-centred, whatever the SDs, and a coefficient can move without dragging its effects behind.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.levels import LevelPosterior
from bayesformula.engine.tape import Slots, Tape
from bayesformula.regression.likelihood.elimination import (
    Elimination,
    Matrix,
    block_diagonal,
    compact,
    dense,
    level_blocks,
    nonzeros,
    positive_part,
    side_by_side,
    solve_with_prior,
)
from bayesformula.regression.likelihood.factors import Factor, Factors
from bayesformula.regression.likelihood.pilot import Approximation


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Conditional:
    """What the data says about one factor's levels, once the factors before it are integrated out.

    Attributes
    ----------
    information
        Columns by columns by levels.
    offset, slopes, reads
        The score is ``offset + slopes @ [later effects, theta[reads]]``.
    mirror
        A factor that crosses an earlier one is well determined in every direction but its mean.
        Reflecting its levels in the plane normal to this vector makes that mean the first
        level, and leaves their prior as it was.
    """

    factor: Factor
    information: Floats
    offset: Floats
    slopes: Matrix
    reads: Integers
    mirror: Floats | None

    def posterior(self, tape: Tape, theta: Slots, later: Slots, precision: Slots) -> LevelPosterior:
        score = tape.linear(self.slopes, Slots.join([later, theta[self.reads]]), self.offset)
        root = self.factor.root(tape, theta)
        shaped = score.reshape(len(self.information), -1)
        return LevelPosterior(tape, root, self.information, shaped, precision)

    def reflect(self, tape: Tape, effects: Slots) -> Slots:
        """Apply the reflection, which is its own inverse."""
        width = len(self.information)
        if self.mirror is None:
            return effects.reshape(width, -1)
        size = len(effects)
        rows, columns = np.arange(size), np.repeat(np.arange(width), len(self.mirror))
        normal = np.tile(self.mirror, width)
        heights = tape.linear(sparse.coo_array((normal, (columns, rows))), effects)
        cells = np.tile(rows, 2), np.concatenate([rows, size + columns])
        matrix = sparse.coo_array((np.concatenate([np.ones(size), -2 * normal]), cells))
        return tape.linear(matrix, Slots.join([effects, heights])).reshape(width, -1)


def to_effects(
    tape: Tape, conditionals: Sequence[Conditional], theta: Slots, latent: Slots, precision: Slots
) -> Slots:
    """The effects at some coordinates, adding the coordinates' log prior density."""
    effects, stop = Slots.join([]), len(latent)
    for conditional in reversed(conditionals):
        own = latent[stop - conditional.factor.size : stop].reshape(
            len(conditional.information), -1
        )
        found = conditional.posterior(tape, theta, effects, precision).effects(own)
        effects = Slots.join([conditional.reflect(tape, found), effects])
        stop -= len(own)
    return effects


def to_coordinates(
    tape: Tape, conditionals: Sequence[Conditional], theta: Slots, effects: Slots, precision: Slots
) -> Slots:
    """Invert ``to_effects``."""
    parts = []
    for conditional in conditionals:
        own, effects = effects[: conditional.factor.size], effects[conditional.factor.size :]
        posterior = conditional.posterior(tape, theta, effects, precision)
        parts.append(posterior.coordinates(conditional.reflect(tape, own)))
    return Slots.join(parts)


def approximate(factors: Factors, pilot: Approximation, variance: float = 1.0) -> list[Conditional]:
    """Each factor's conditional, for use with a precision of ``1 / variance`` at the centre."""
    found = []
    reads = np.flatnonzero(pilot.coupling.any(axis=0))
    information, coupling = pilot.information, pilot.coupling[:, reads]
    for factor in factors.all:
        size, sds = factor.size, pilot.theta[factor.sds]
        effects, mirror = pilot.effects[factor.span], None
        prior = np.diag(np.maximum(sds, 1e-100) ** -2.0)
        if nonzeros(own := information[:size, :size]) == nonzeros(level_blocks(own, factor)):
            elimination = Elimination.of(information, factor, pilot.theta)
            blocks, across, remainder = (
                elimination.blocks,
                elimination.across,
                elimination.remainder,
            )
            slopes = side_by_side(across, coupling[:size])
            coupling = coupling[size:] - across.T @ (elimination.covariance @ coupling[:size])
        else:
            mirror, across = _mirror(factor.n_levels), dense(information[:size, size:])
            blocks = positive_part(_reflected_blocks(own, factor, mirror), sds)[0]
            right = np.hstack([across, coupling[:size]])
            solved = solve_with_prior(own, np.repeat(sds, factor.n_levels), right)
            # The blocks leave out what links the levels, so these slopes are set to match the
            # regression that the whole matrix gives.
            slopes = block_diagonal(blocks + prior) @ _reflected(solved, mirror)
            effects = _reflected(effects[:, None], mirror)[:, 0]
            removed = across.T @ solved
            remainder = compact(information[size:, size:] - removed[:, : len(removed)])
            coupling = coupling[size:] - removed[:, len(removed) :]
        centre = np.concatenate([pilot.effects[factor.span.stop :], pilot.theta[reads]])
        offset = block_diagonal(blocks + prior) @ effects + slopes @ centre
        found.append(
            Conditional(
                factor=factor,
                information=np.ascontiguousarray(variance * blocks.transpose(1, 2, 0)),
                offset=variance * offset,
                slopes=-variance * slopes,
                reads=reads,
                mirror=mirror,
            )
        )
        information = remainder
    return found


def _mirror(n_levels: int) -> Floats:
    normal = np.full(n_levels, n_levels**-0.5)
    normal[0] += 1
    return normal / np.linalg.norm(normal)


def _reflected(matrix: Floats, mirror: Floats) -> Floats:
    """Reflect the levels along a matrix's rows."""
    shaped = matrix.reshape(len(matrix) // len(mirror), len(mirror), matrix.shape[1])
    return (shaped - 2 * mirror[:, None] * (mirror @ shaped)[:, None]).reshape(matrix.shape)


def _reflected_blocks(information: Matrix, factor: Factor, mirror: Floats) -> Floats:
    """The level blocks of a matrix after its rows and its columns are reflected."""
    width = len(factor.columns)
    images = (information @ np.kron(np.eye(width), mirror[:, None])).reshape(width, -1, width)
    mixed, along = images.transpose(1, 0, 2), mirror[:, None, None]
    both = mixed + mixed.transpose(0, 2, 1)
    return level_blocks(information, factor) - 2 * along * both + 4 * along**2 * (mirror @ images)
