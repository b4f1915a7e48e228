"""The look that all plots share."""

import math
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
POSTERIOR, PRIOR, OBSERVED = COLOURS[0], COLOURS[4], "#1A1A1A"


def plain(text: object) -> str:
    """Text that Matplotlib shows as it is, where ``$x$`` would be read as mathematics.

    A legend hides labels that start with an underscore, so those get a zero-width space.
    """
    shown = str(text).replace("$", r"\$")
    return "\u200b" + shown if shown.startswith("_") else shown


def panels(
    count: int, *, columns: int = 3, size: tuple[float, float] = (3.4, 2.6), **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure with ``count`` axes in rows of ``columns``, each ``size`` inches."""
    columns = max(1, min(count, columns))
    rows = max(1, math.ceil(count / columns))
    extent = (size[0] * columns, size[1] * rows)
    figure, grid = plt.subplots(
        rows, columns, figsize=extent, layout="constrained", squeeze=False, **options
    )
    for spare in grid.flat[count:]:
        spare.remove()
    axes = list(grid.flat[:count])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes
