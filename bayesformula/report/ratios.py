"""Probabilities and Bayes factors as numbers and as text, from their logarithms."""

from collections.abc import Sequence
from math import exp, isnan, log

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.inference.estimate import Estimate

LARGEST_LOG = log(1e300)


def exponentials(logs: Floats | Sequence[float]) -> Floats:
    """The values, kept from overflowing and from rounding to zero."""
    return np.exp(np.clip(logs, -LARGEST_LOG, LARGEST_LOG))


def shown(estimate: Estimate, bound: str = "") -> str:
    """Three digits, however large or small the number."""
    if isnan(estimate.log):
        return ""
    sign = f"{bound} " if estimate.is_bound and bound else ""
    # The small step up keeps 9.996 from being shown as 10.00.
    power, rest = divmod(estimate.log / log(10) + 2.2e-4, 1)
    if -3 <= power < 5:
        return f"{sign}{exp(estimate.log):.{max(0, 2 - int(power))}f}"
    return f"{sign}{10 ** (rest - 2.2e-4):.2f}e{power:+03.0f}"
