"""The map between theta and the unconstrained coordinates that a sampler moves in."""

from collections.abc import Set

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine import bounds, correlation
from bayesformula.engine.tape import Slots, Tape
from bayesformula.posterior.joint_prior import JointPrior, correlation_matrices


class Coordinates:
    """One real coordinate for each parameter that is not constant.

    Parameters
    ----------
    natural
        Positions in theta whose coordinate is the value itself. The prior is zero where such
        a value leaves its bounds.

    Attributes
    ----------
    free
        The position in theta of each coordinate.
    """

    def __init__(self, joint: JointPrior, natural: Set[int] = frozenset()) -> None:
        priors = joint.priors
        fixed = np.array([prior.is_constant for prior in priors], bool)
        self._constants = np.array([p.arguments[0] if p.is_constant else 0.0 for p in priors])
        self.free = np.flatnonzero(~fixed)
        lower = np.where(fixed, self._constants, joint.lower)
        upper = np.where(fixed, self._constants, joint.upper)

        self._matrices = [
            block
            for block in joint.matrices
            if all(k not in natural and (lower[k], upper[k]) == (-1, 1) for k in block.members)
        ]
        chains = []
        for order in joint.orders:
            members = list(order.members)
            lower[members] = np.maximum.accumulate(lower[members])
            upper[members[::-1]] = np.minimum.accumulate(upper[members[::-1]])
            if natural.isdisjoint(members):
                chains.append([k for k in members if not fixed[k]])
        chained = [k for chain in chains for k in chain]
        elsewhere = {*natural, *chained, *(k for b in self._matrices for k in b.members)}
        limited = np.isfinite(lower) | np.isfinite(upper)
        singles = [k for k in self.free if limited[k] and k not in elsewhere]
        self._bounded = np.array(singles + chained, np.int64)
        followers = [k for chain in chains for k in chain[1:]]
        self._bounds = (
            lower[self._bounded],
            upper[self._bounded],
            np.isin(self._bounded, followers),
        )

    def __len__(self) -> int:
        return len(self.free)

    def constrain(self, tape: Tape, free: Slots) -> Slots:
        """Theta, constants included. Adds the log Jacobian to the density."""
        theta = free
        if len(self.free) < len(self._constants):
            theta = tape.constant(self._constants).replaced(self.free, free)
        if len(self._bounded):
            inside = bounds.constrain(tape, theta[self._bounded], *self._bounds)
            theta = theta.replaced(self._bounded, inside)
        for block in self._matrices:
            members = list(block.members)
            theta = theta.replaced(members, correlation.constrain(tape, theta[members], block.size))
        return theta

    def unconstrain(self, theta: Floats) -> Floats:
        """The coordinates of each row of theta."""
        free = theta.copy()
        free[:, self._bounded] = bounds.unconstrain(theta[:, self._bounded], *self._bounds)
        for block in self._matrices:
            factors = np.linalg.cholesky(correlation_matrices(theta, block))
            free[:, block.members] = correlation.unconstrain(factors)
        return free[:, self.free]

    def locate(self, guesses: Floats, spread: Floats) -> tuple[Floats, Floats]:
        """Coordinates near each guess, moved inside the support, and the spread at the first."""
        theta, scale = np.array(guesses, float), np.array(spread, float)
        lowest, upper, follows = self._bounds
        for index, k in enumerate(self._bounded):
            lower = np.full(len(theta), lowest[index])
            if follows[index]:
                lower = np.maximum(lower, theta[:, self._bounded[index - 1]])
            value, room = theta[:, k], np.minimum(spread[k], (upper[index] - lower) / 4)
            value[:] = np.where(value <= lower, lower + room, value)
            value[:] = np.where(value >= upper[index], upper[index] - room, value)
            nearest = min(value[0] - lower[0], upper[index] - value[0])
            if np.isfinite(nearest):
                scale[k] = min(spread[k] / nearest, 1.0)
        for block in self._matrices:
            least = np.linalg.eigvalsh(correlation_matrices(theta, block))[:, :1]
            theta[:, block.members] *= 0.98 / np.maximum(1 - least, 0.98)
        return self.unconstrain(theta), scale[self.free]
