"""Climbing a program's density by L-BFGS (Nocedal and Wright 2006, chapter 7), natively."""

import ctypes
import math

import numpy as np
from numba import types

from bayesformula.arrays import Floats
from bayesformula.engine import program as native
from bayesformula.engine.kernel import DOUBLES, Kernel, Pointer, helper
from bayesformula.engine.matrices import add_multiple
from bayesformula.engine.program import Program, call_density

_MEMORY = 8
_LEAST_GAIN = 1e-3
_MOST_TRIALS = 20
_GROWTH = 4.0
_HOME_RADIUS = 1.5

_SIGNATURE = types.float64(*[types.int64] * 5, types.float64, DOUBLES, DOUBLES)
_CALL = ctypes.CFUNCTYPE(
    ctypes.c_double, *[ctypes.c_int64] * 5, ctypes.c_double, *[ctypes.c_void_p] * 2
)


def ascend(
    program: Program, start: Floats, scales: Floats, steps: int, home: tuple[int, float] = (0, 0.0)
) -> tuple[Floats, float]:
    """The point reached and its log density, which is minus infinity if the climb found nothing.

    Parameters
    ----------
    scales
        A rough scale for each coordinate. Zero holds it still.
    home
        A number of leading coordinates, and a height. A climb that nears their origin below that
        height is on a known peak, and is given up.
    """
    point, scales = np.array(start, float), np.ascontiguousarray(scales, float)
    assert point.shape == scales.shape == (program.n_inputs,)
    function, table = native.density.address, program.table.ctypes.data
    arguments = (function, table, len(point), steps, *home, point.ctypes.data, scales.ctypes.data)
    height = _CALL(_kernel.address)(*arguments)
    return point, height


@helper
def _dot(first: Floats, second: Floats) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


def _ascend(
    function: int,
    table: int,
    n: int,
    steps: int,
    n_home: int,
    home_height: float,
    point: Pointer,
    scales: Pointer,
) -> float:
    work = np.empty((2 * _MEMORY + 4, n))
    moves, changes = work[:_MEMORY], work[_MEMORY:]
    slope, direction, trial, gradient = work[-4], work[-3], work[-2], work[-1]
    small = np.empty((3, _MEMORY))
    products, weights, found = small[0], small[1], small[2]
    height, promise, length, gamma, reach, stored = -math.inf, 0.0, 0.0, 1.0, 1.0, 0
    for i in range(n):
        direction[i] = slope[i] = 0.0
    # The first round only evaluates the start.
    for step in range(steps + 1):
        for attempt in range(_MOST_TRIALS + 1):
            if attempt == (_MOST_TRIALS if step else 1):
                return height
            for i in range(n):
                trial[i] = point[i] + length * scales[i] * direction[i]
            addresses = (n, trial.ctypes.data, gradient.ctypes.data, found.ctypes.data, table)
            if (
                call_density(function, addresses) == 0
                and found[0] > height + length * promise / 1e4
            ):
                break
            length /= _GROWTH
        gain, height, distance = found[0] - height, found[0], 0.0
        move, change = moves[stored % _MEMORY], changes[stored % _MEMORY]
        for i in range(n):
            point[i], move[i] = trial[i], length * direction[i]
            change[i], slope[i] = slope[i] - scales[i] * gradient[i], scales[i] * gradient[i]
            direction[i] = slope[i]
            distance += trial[i] ** 2 if i < n_home else 0.0
        if n_home and distance < _HOME_RADIUS**2 and height < home_height:
            return -math.inf
        if step:
            reach = max(_GROWTH * math.sqrt(_dot(move, move)), reach / 2)
            product = _dot(move, change)
            if product > 0:
                products[stored % _MEMORY], gamma = product, product / _dot(change, change)
                stored += 1
            else:
                # Where the density curves upward, the curvatures met so far mislead.
                gamma, stored = reach / math.sqrt(_dot(slope, slope)), 0

        oldest = max(stored - _MEMORY, 0)
        for count in range(stored - 1, oldest - 1, -1):
            k = count % _MEMORY
            weights[k] = _dot(moves[k], direction) / products[k]
            add_multiple(direction, -weights[k], changes[k], n)
        for i in range(n):
            direction[i] *= gamma
        for count in range(oldest, stored):
            k = count % _MEMORY
            weight = weights[k] - _dot(changes[k], direction) / products[k]
            add_multiple(direction, weight, moves[k], n)
        promise = _dot(slope, direction)
        if not promise > 0 or max(promise, gain) < _LEAST_GAIN:
            break
        length = min(1.0, reach / math.sqrt(_dot(direction, direction)))
    return height


_kernel = Kernel(_ascend, _SIGNATURE)
