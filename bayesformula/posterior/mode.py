"""The mode of a density and its curvature there, which make a posterior easy to sample."""

from dataclasses import dataclass, replace

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.engine.program import Program

_MOST_STEPS = 80
_PROBE = 1e-3
_GAIN_TOLERANCE = 0.005
_MASS_TOLERANCE = 0.3
# One step may widen an axis only tenfold, since a nearly flat spot says little about the bulk.
_LEAST_CURVATURE = 0.01
_MOST_CURVATURE = 1e4
_MOST_SURPRISE = 20
_STEP_LENGTHS = ((2.0, 1.0, 0.5), (0.25, 0.1, 0.03, 1e-2, 1e-3, 1e-4, 1e-6, 1e-9, 1e-12))


@dataclass(frozen=True, slots=True)
class Mode:
    """A peak. Near it the coordinates that moved have covariance ``root @ root.T``.

    ``is_reached`` is false if the climb stopped short, when that covariance is only rough.
    """

    point: Floats
    root: Floats
    log_density: float
    is_reached: bool

    def outweighs(self, other: "Mode") -> bool:
        """Whether it holds more mass, since a narrow peak can be higher and yet negligible."""
        rise = self.log_density - other.log_density
        if not (self.is_reached and other.is_reached):
            return rise > _GAIN_TOLERANCE
        widening = np.linalg.slogdet(self.root)[1] - np.linalg.slogdet(other.root)[1]
        return bool(rise + widening > _MASS_TOLERANCE)


def find_mode(program: Program, starts: Floats, spread: Floats, moving: Integers) -> Mode:
    """The weightiest peak reached from any start, each of which must have a finite density.

    Parameters
    ----------
    spread
        A rough scale for each coordinate.
    moving
        The coordinates to optimise. The others keep their starting values.
    """
    best = _climb(program, starts[0], np.diag(spread[moving]), moving, None)
    for start in starts[1:]:
        found = _climb(program, start, np.diag(spread[moving]), moving, best)
        best = found if found.outweighs(best) else best
    return replace(best, root=_aligned(best.root))


def _climb(
    program: Program, point: Floats, root: Floats, moving: Integers, known: Mode | None
) -> Mode:
    """Newton's method in axes that it rescales as it goes, so that units do not matter.

    Taking the curvatures' absolute values makes it climb away from saddles.
    """
    to_known = None if known is None else np.linalg.inv(known.root)
    (height,), (gradient,) = program.gradient(point[None])
    for _ in range(_MOST_STEPS if len(moving) else 0):
        curvatures, axes = np.linalg.eigh(_curvature(program, point, gradient, root, moving))
        curvatures = np.maximum(np.abs(curvatures), _LEAST_CURVATURE)
        root = root @ axes / np.sqrt(curvatures)
        slope = root.T @ gradient[moving]
        # Curvatures measured along badly scaled axes are too inexact to stop on.
        is_settled = _LEAST_CURVATURE < curvatures.min() <= curvatures.max() < _MOST_CURVATURE
        if slope @ slope / 2 < _GAIN_TOLERANCE and is_settled:
            return Mode(point, root, float(height), is_reached=True)
        step = np.zeros_like(point)
        step[moving] = root @ slope
        for lengths in _STEP_LENGTHS:
            trials = point + np.outer(lengths, step)
            heights, gradients = program.gradient(trials)
            # A rise far beyond what the slope promises is rounding error at absurd values.
            promised = np.multiply(lengths, slope @ slope)
            heights[heights > height + _MOST_SURPRISE * (1 + promised)] = -np.inf
            if heights[top := heights.argmax()] > height:
                break
        else:
            if curvatures.max() < _MOST_CURVATURE:
                break
            continue
        point, height, gradient = trials[top], heights[top], gradients[top]
        if known and np.linalg.norm(to_known @ (point - known.point)[moving]) < 1:
            break
    return Mode(point, root, float(height), is_reached=False)


def _curvature(
    program: Program, point: Floats, gradient: Floats, root: Floats, moving: Integers
) -> Floats:
    """Minus the Hessian along the columns of ``root``, by differences of the gradient."""
    rows = np.eye(len(moving))
    pending = np.arange(len(moving))
    # A probe that lands where the density is zero is tried the other way, then shorter.
    for probe in (_PROBE, -_PROBE, _PROBE**2, -(_PROBE**2)):
        points = np.tile(point, (len(pending), 1))
        points[:, moving] += probe * root.T[pending]
        heights, gradients = program.gradient(points)
        found = np.isfinite(heights)
        rows[pending[found]] = (gradient - gradients[found])[:, moving] @ root / probe
        if not len(pending := pending[~found]):
            break
    return (rows + rows.T) / 2


def _aligned(root: Floats) -> Floats:
    """The square root whose axes lie nearest the coordinates' own.

    The sampler's adaptation scales each axis alone, so it can then correct single parameters.
    """
    scales = np.linalg.norm(root, axis=1, keepdims=True)
    left, singular, _ = np.linalg.svd(root / scales)
    return scales * (left * singular) @ left.T
