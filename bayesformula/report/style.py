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


class _Figure(Figure):
    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        """Leave pyplot when a notebook shows this figure, or the cell's end would show it again."""
        if "inline" in plt.get_backend():
            plt.close(self)
        return {}


def new_figure(size: tuple[float, float], **options: Any) -> Figure:
    """A figure of ``size`` inches that ``plt.show()`` shows, and a notebook shows once."""
    return plt.figure(figsize=size, FigureClass=_Figure, **options)


def panels(
    count: int, *, columns: int = 3, size: tuple[float, float] = (3.4, 2.6), **options: Any
) -> tuple[Figure, list[Any]]:
    """A figure with ``count`` axes in rows of ``columns``, each ``size`` inches."""
    columns = max(1, min(count, columns))
    rows = max(1, math.ceil(count / columns))
    figure = new_figure((size[0] * columns, size[1] * rows), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, **options)
    for spare in grid.flat[count:]:
        spare.remove()
    axes = list(grid.flat[:count])
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes
