"""Tables and numbers as plain text."""

import math
from collections.abc import Iterable, Sequence

from tabulate import tabulate


def text_table(header: Sequence[str], rows: Iterable[Sequence[str]], labels: int = 1) -> str:
    """Aligned columns: the first ``labels`` to the left, and the rest to the right."""
    cells = [list(row) for row in rows]
    sides = ["left"] * labels + ["right"] * (len(header) - labels) if cells else None
    return str(tabulate(cells, list(header), "plain", disable_numparse=True, colalign=sides))


def decimals_for(spread: float) -> int:
    """The decimals that show two digits of ``spread``, and never fewer than two.

    Examples
    --------
    >>> decimals_for(7.3), decimals_for(0.0072)
    (2, 4)
    """
    return max(2, 1 - math.floor(math.log10(spread))) if 0 < spread < math.inf else 2


def number(value: float, decimals: int) -> str:
    """Fixed-point text, or scientific where that would be unreadable. NaN is blank.

    Examples
    --------
    >>> number(-0.001, 2), number(3.2e12, 2), number(4.5e-9, 10)
    ('0.00', '3.200e+12', '4.500e-09')
    """
    if math.isnan(value):
        return ""
    if abs(value) >= 1e10 or (decimals > 7 and abs(value) < 1e-4):
        return f"{value:.3e}"
    return f"{value:z.{decimals}f}"
