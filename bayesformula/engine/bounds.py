"""Stages that keep values between bounds."""

import math

import numpy as np
from scipy.special import logit

from bayesformula.arrays import Booleans, Floats
from bayesformula.engine.kernel import Kernel, Pointer, floats, integers, variable
from bayesformula.engine.tape import Slots, Tape


def constrain(tape: Tape, free: Slots, lower: Floats, upper: Floats, chained: Booleans) -> Slots:
    """Map real numbers between their bounds, adding the log Jacobian.

    A ``chained`` value also stays above the one before it.
    """
    bounds = np.asarray(lower, float), np.asarray(upper, float)
    return tape.call(_constrain, free, *bounds, chained, outputs=len(free))


def unconstrain(values: Floats, lower: Floats, upper: Floats, chained: Booleans) -> Floats:
    """Invert ``constrain`` for each row of ``values``."""
    lower = np.where(chained, np.maximum(lower, np.roll(values, 1, axis=-1)), lower)
    below, above = np.isfinite(lower), np.isfinite(upper)
    with np.errstate(all="ignore"):
        inside = logit((values - lower) / (upper - lower))
        choices = [inside, np.log(values - lower), -np.log(upper - values)]
    return np.select([below & above, below, above], choices, values)


def require_within(tape: Tape, x: Slots, lower: Floats | float, upper: Floats | float) -> None:
    """Make the density zero unless each value lies between its bounds."""
    tape.call(_within, x, *(np.broadcast_to(np.asarray(b, float), len(x)) for b in (lower, upper)))


@Kernel
def _constrain(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    lowest, highest, chained = floats(table, 1), floats(table, 2), integers(table, 3)
    y, dy = variable(work, table, 4)
    log_jacobian = 0.0
    for step in range(len(x)):
        i = len(x) - 1 - step if backward else step
        follows = chained[i] != 0 and y[i - 1] > lowest[i]
        lower, upper = y[i - 1] if follows else lowest[i], highest[i]
        if lower > -math.inf and upper < math.inf:
            width = upper - lower
            if backward:
                share = (y[i] - lower) / width
                dx[i] += dy[i] * width * share * (1 - share) + 1 - 2 * share
                if follows:
                    dy[i - 1] += dy[i] * (1 - share) - 1 / width
            else:
                # Measuring from the nearer bound keeps a tiny distance exact.
                odds = math.exp(-abs(x[i]))
                distance = width * odds / (1 + odds)
                y[i] = upper - distance if x[i] > 0 else lower + distance
                log_jacobian += math.log(distance / (1 + odds))
        elif lower > -math.inf:
            if backward:
                dx[i] += dy[i] * (y[i] - lower) + 1
                if follows:
                    dy[i - 1] += dy[i]
            else:
                y[i] = lower + math.exp(x[i])
                log_jacobian += x[i]
        elif upper < math.inf:
            if backward:
                dx[i] += dy[i] * (upper - y[i]) - 1
            else:
                y[i] = upper - math.exp(-x[i])
                log_jacobian -= x[i]
        elif backward:
            dx[i] += dy[i]
        else:
            y[i] = x[i]
    return log_jacobian


@Kernel
def _within(backward: int, work: Pointer, table: Pointer) -> float:
    if not backward:
        x, _ = variable(work, table, 0)
        lower, upper = floats(table, 1), floats(table, 2)
        for i in range(len(x)):
            if not lower[i] <= x[i] <= upper[i]:
                return -math.inf
    return 0.0


KERNELS = (_constrain, _within)
