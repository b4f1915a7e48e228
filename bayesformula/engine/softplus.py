"""A map onto the positive numbers that is linear away from zero."""

import math

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.kernel import Kernel, Pointer, floats, variable
from bayesformula.engine.tape import Slots, Tape


def constrain(tape: Tape, free: Slots, scales: Floats) -> Slots:
    """``scale * log(1 + exp(x))``, adding the log Jacobian.

    Unlike ``exp`` it does not skew a distribution that seldom comes near zero.
    """
    return tape.call(_softplus, free, np.asarray(scales, float), outputs=len(free))


def unconstrain(values: Floats, scales: Floats) -> Floats:
    """Invert ``constrain`` for each row of ``values``."""
    with np.errstate(all="ignore"):
        return values / scales + np.log(-np.expm1(-values / scales))


@Kernel
def _softplus(backward: int, work: Pointer, table: Pointer) -> float:
    x, dx = variable(work, table, 0)
    scales = floats(table, 1)
    y, dy = variable(work, table, 2)
    log_jacobian = 0.0
    for i in range(len(x)):
        bend = math.log1p(math.exp(-abs(x[i])))
        log_slope = min(x[i], 0.0) - bend
        if backward:
            slope = math.exp(log_slope)
            dx[i] += dy[i] * scales[i] * slope + 1 - slope
        else:
            y[i] = scales[i] * (max(x[i], 0.0) + bend)
            log_jacobian += math.log(scales[i]) + log_slope
    return log_jacobian
