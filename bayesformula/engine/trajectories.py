"""Hamiltonian transitions of a few steps, for a density that is nearly standard normal.

A step through the angle h is a leapfrog step with kicks of tan(h / 2) and a drift of sin(h). For a
normal density of unit variance, whatever its mean, that is the exact motion, so only what is not
normal costs acceptance. Like any leapfrog step it is reversible and preserves volume, and
Metropolis's test makes the draws exact.
"""

import copy
import ctypes
import math
from typing import Any, NamedTuple, Self

import numpy as np
from numba import types

from bayesformula.arrays import Floats
from bayesformula.engine import program as native
from bayesformula.engine.elementary import log
from bayesformula.engine.kernel import LONGS, Kernel, Pointer, floats, helper
from bayesformula.engine.program import Program, call_density, table_of

# Varying the angle by this share stops any coordinate from always returning to its start.
_JITTER = 0.16
# The warp's powers straighten this many SDs out, which within these limits keeps it one-to-one.
_BEND, _MOST_SKEW, _MOST_TAIL = 6.0, 0.06, 0.004

_SIGNATURE = types.int64(*[types.int64] * 3, LONGS)
_CALL = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)


class Warp(NamedTuple):
    """The inputs as ``centre + scale * (w + skew * w**2 + tail * w**3)``, for standard normal w.

    Without it the slight skews of many effects would add up, and steps shrink with their number.
    """

    centre: Floats
    scale: Floats
    skew: Floats
    tail: Floats

    @classmethod
    def none(cls, size: int) -> Self:
        return cls(np.zeros(size), np.ones(size), np.zeros(size), np.zeros(size))

    @classmethod
    def fitted(cls, points: Floats, gradients: Floats) -> Self:
        """From points that roughly follow the density, and its gradients there.

        The scale minimises the Fisher divergence. To first order, a multiple of Hermite's
        polynomial of degree k adds k + 1 times that multiple to the gradient.
        """
        middle = points.mean(axis=0)
        scale = np.sqrt(points.std(axis=0) / gradients.std(axis=0))
        z = (points - middle) / scale
        basis = np.stack([np.ones_like(z), z, z * z - 1, z * (z * z - 3)]).transpose(2, 0, 1)
        pull = basis @ (gradients * scale).T[:, :, None]
        shift, _, bend, flare = np.linalg.solve(basis @ basis.mT + 1e-9 * np.eye(4), pull)[..., 0].T
        skew = np.clip(bend / 3, -_MOST_SKEW, _MOST_SKEW)
        # The squares are the skew's own effects on the tails and the scale.
        tail = np.clip(flare / 4 + 2.5 * skew**2, -_MOST_TAIL, _MOST_TAIL)
        centre = middle + scale * (shift.clip(-1, 1) - skew)
        return cls(centre, scale * (1 - 3 * tail + 3.5 * skew**2), skew, tail)

    def inverse(self, points: Floats) -> Floats:
        """The w that gives these inputs, by bisection, closely enough to go on from."""
        wanted = (points - self.centre) / self.scale
        # The slope lies between 0.1 and 2.
        w, reach = np.zeros_like(wanted), 5 * np.abs(wanted)
        for _ in range(30):
            w += reach * np.sign(wanted - _bent(w, self.skew, self.tail))
            reach /= 2
        return w


def _bent(w: Any, skew: Any, tail: Any) -> Any:
    flat = 1 / np.sqrt(1 + w * w / _BEND**2)
    return w + w * w * flat * (2 * skew / (1 + flat) + tail * w * flat)


_bent_natively = helper(_bent)


class Transitions(NamedTuple):
    """A row for each. The gradients are those of the program, at its ``points``.

    Attributes
    ----------
    errors
        The rise in energy along each trajectory. It is infinite if that met a density of zero.
    """

    points: Floats
    gradients: Floats
    errors: Floats
    accepted: Floats
    step_size: Floats
    energy: Floats
    logp: Floats


class Walker:
    """One chain, which one thread at a time may advance."""

    def __init__(self, program: Program, start: Floats, rng: np.random.Generator) -> None:
        self._program, self._rng = program.with_workspace(), rng
        self._warp, self._position = np.array(Warp.none(len(start))), np.array(start)
        self._function, self._kernel = native.density.address, _CALL(_kernel.address)

    def adopt(self, warp: Warp, point: Floats) -> None:
        """Go on from the inputs ``point``, in other coordinates."""
        self._warp, self._position = np.array(warp), warp.inverse(point)

    def branch(self) -> Self:
        """A copy that goes on from here, with random numbers of its own."""
        other = copy.copy(self)
        other._position, other._rng = self._position.copy(), self._rng.spawn(1)[0]
        return other

    def advance(self, count: int, steps: int, angle: float) -> Transitions:
        momenta = self._rng.standard_normal((count, len(self._position)))
        lengths = angle / steps * self._rng.uniform(1 - _JITTER, 1 + _JITTER, count)
        allowed, gradients = self._rng.standard_exponential(count), np.empty_like(momenta)
        record = np.empty((4, count))
        table = table_of(
            0, (self._position, self._warp, momenta, gradients, lengths, allowed, record)
        )
        self._kernel(self._function, self._program.table.ctypes.data, steps, table.ctypes.data)
        errors, accepted, energy, logp = record
        return Transitions(momenta, gradients, errors, accepted, lengths, energy, logp)


def _advance(function: int, program: int, steps: int, table: Pointer) -> int:
    """Each transition's momentum is overwritten by the inputs at which it leaves the chain."""
    position, warp, momenta = floats(table, 0), floats(table, 1), floats(table, 2)
    gradients, lengths, allowed = floats(table, 3), floats(table, 4), floats(table, 5)
    record, count, n = floats(table, 6), len(lengths), np.uint64(len(position))
    centre, scale, skew, tail = warp, warp[n:], warp[n + n :], warp[n + n + n :]
    work = np.empty((9, len(position) + 1))
    trial, point, gradient, force, p = work[0], work[1], work[2], work[3], work[4]
    last_point, last_gradient, last_force, found = work[5], work[6], work[7], work[8]
    height = logp = -math.inf
    for i in range(n):
        p[i] = last_force[i] = 0.0
    # A first round of one step of no length only evaluates the start.
    for k in range(-1, count):
        row, length = np.uint64(max(k, 0)) * n, lengths[k] if k >= 0 else 0.0
        kick, drift, before, new = math.tan(length / 2), math.sin(length), -height, -math.inf
        for i in range(n):
            p[i], trial[i], force[i] = momenta[row + i], position[i], last_force[i]
            before += p[i] * p[i] / 2
        for _ in range(steps if k >= 0 else 1):
            for i in range(n):
                p[i] += kick * force[i]
                trial[i] = w = trial[i] + drift * p[i]
                point[i] = centre[i] + scale[i] * _bent_natively(w, skew[i], tail[i])
            given = (len(position), point.ctypes.data, gradient.ctypes.data, found.ctypes.data)
            if call_density(function, (*given, program)):
                new = -math.inf
                break
            new = found[0]
            for i in range(n):
                w = trial[i]
                flat = 1 / math.sqrt(1 + w * w / _BEND**2)
                square = flat * flat
                slope = 1 + w * flat * (2 * skew[i] + tail[i] * w * flat * (1 + 2 * square))
                curve = 2 * flat * square * (skew[i] + tail[i] * w * flat * (4 * square - 1))
                force[i] = gradient[i] * scale[i] * slope + curve / slope
                p[i] += kick * force[i]
                new += log(slope)
        after = -new
        for i in range(n):
            after += p[i] * p[i] / 2
        error = after - before if after < math.inf else math.inf
        if is_accepted := k < 0 or error < allowed[k]:
            height, logp = new, found[0]
            for i in range(n):
                position[i], last_force[i] = trial[i], force[i]
                last_point[i], last_gradient[i] = point[i], gradient[i]
        if k >= 0:
            record[k], record[count + k] = error, is_accepted
            record[2 * count + k], record[3 * count + k] = after if is_accepted else before, logp
            for i in range(n):
                momenta[row + i], gradients[row + i] = last_point[i], last_gradient[i]
    return 0


_kernel = Kernel(_advance, _SIGNATURE)
