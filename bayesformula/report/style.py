"""The look that all plots share."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from matplotlib.transforms import ScaledTranslation

from bayesformula.errors import LimitError, SpecificationError

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
POSTERIOR, PRIOR, OBSERVED = COLOURS[0], COLOURS[4], "#1A1A1A"
SOURCE_COLOURS = {"posterior": POSTERIOR, "prior": PRIOR}

MOST_PANELS = 100
MOST_LINES = 80
"""More lines than this cannot each have a name."""


def palette(count: int, single: str = POSTERIOR, *, ordered: bool = False) -> list[Any]:
    """A colour for each series. Ordered series, and very many, run from dark to light."""
    if count == 1:
        return [single]
    if count > len(COLOURS) or (ordered and count > 2):
        return list(map(tuple, plt.colormaps["viridis"](np.linspace(0, 0.82, count))))
    return list(COLOURS[:count])


def plain(text: object, width: int | None = None) -> str:
    """Text that Matplotlib shows as it is, where ``$x$`` would be read as mathematics.

    A legend hides labels that start with an underscore, so those get a zero-width space.
    With ``width``, it is wrapped and cut to three lines.
    """
    if width is not None:
        text = textwrap.fill(str(text), width, max_lines=3, placeholder=" ...")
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
    count: int,
    *,
    columns: int | None = None,
    size: tuple[float, float] = (3.4, 2.6),
    ax: Any = None,
    **options: Any,
) -> tuple[Figure, list[Any]]:
    """A figure with ``count`` axes of ``size`` inches each, or the user's ``ax``.

    By default the grid is about square, with three to six columns.
    """
    if ax is not None:
        if not isinstance(ax, Axes):
            raise SpecificationError(f"ax must be one Matplotlib Axes, not {type(ax).__name__}.")
        if count != 1:
            raise SpecificationError(
                f"ax= holds one panel, and this plot has {count}. Ask for one, or leave out ax=."
            )
        return ax.figure.figure, [ax]
    columns = columns or (2 if count == 4 else min(max(3, math.ceil(math.sqrt(count))), 6))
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


def draw_density(ax: Any, x: Any, y: Any, colour: Any, where: Any = None, **style: Any) -> None:
    """A curve, shaded beneath."""
    ax.plot(x, y, color=colour, **style)
    ax.fill_between(x, y, where=where, color=colour, alpha=0.25, lw=0)


def hide_heights(ax: Any) -> None:
    """The heights of a density need no scale."""
    ax.set_yticks([])
    ax.spines["left"].set_visible(False)


def scatter_rows(ax: Any, x: Any, y: Any, colour: Any, label: str | None = None) -> None:
    """The data's points: the more there are, the smaller and fainter."""
    weight = np.clip(8 / np.sqrt(len(x) + 1), 0.15, 0.7)
    ax.scatter(x, y, 4 + 14 * weight, color=colour, alpha=weight, lw=0, zorder=1, label=label)


def label_outer(axes: Sequence[Any]) -> None:
    """Give a grid's panels the same limits, and label only those on its left and lower edges."""
    if len(axes) == 1:
        return
    columns = axes[0].get_gridspec().ncols
    x, y = np.array([[ax.get_xlim(), ax.get_ylim()] for ax in axes]).swapaxes(0, 1)
    for number, ax in enumerate(axes):
        ax.set_xlim(x.min(), x.max())
        # Heights with no scale, as of densities, need not match.
        if len(ax.get_yticks()):
            ax.set_ylim(y.min(), y.max())
        if number % columns:
            ax.set_ylabel("")
            ax.tick_params(which="both", labelleft=False)
        if number // columns < (len(axes) - 1) // columns:
            ax.set_xlabel("")
            ax.tick_params(which="both", labelbottom=False)


def add_legend(axes: Sequence[Any], title: str | None = None, columns: int = 4) -> None:
    """One legend for what any panel labels: above them, or beside them if it has many keys.

    Here and in `add_note` a lone panel holds the text itself, since its figure may be the user's.
    """
    keys = {
        text: handle
        for ax in axes
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    is_long = len(keys) > 4
    place: dict[str, Any] = {"ncols": math.ceil(len(keys) / 12) if is_long else columns}
    if len(axes) > 1:
        place["loc"] = "outside right center" if is_long else "outside upper center"
    elif is_long:
        place |= {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
    else:
        # A line of the title takes a fifth of an inch.
        lift = 0.2 * len(axes[0].get_title().splitlines())
        above = axes[0].transAxes + ScaledTranslation(0, lift, axes[0].figure.dpi_scale_trans)
        place |= {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "bbox_transform": above}
    host = axes[0].figure if len(axes) > 1 else axes[0]
    style = {"fontsize": "small", "title_fontsize": "small", "frameon": False}
    legend = host.legend(keys.values(), keys, title=title and plain(title), **place, **style)
    for handle in legend.legend_handles:
        handle.set_alpha(1)


def add_note(axes: Sequence[Any], text: str) -> None:
    """Small print beneath the panels."""
    ax, is_alone = axes[0], len(axes) == 1
    inches = ax.figure.bbox.width / ax.figure.dpi * (ax.get_position().width if is_alone else 1)
    text = plain(textwrap.fill(text, max(48, int(14 * inches))))
    style = {"fontsize": "small", "color": "0.35"}
    if is_alone:
        # An empty label still has a place, just below the ticks.
        below = {"xycoords": ("axes fraction", ax.xaxis.label), "textcoords": "offset points"}
        ax.annotate(text, (0.5, 0), (0, -4), **below, ha="center", va="top", **style)
    else:
        ax.figure.supxlabel(text, **style)


def label_lines(ax: Any, names: Sequence[str]) -> None:
    """Name the places 0, 1, ... down the y axis."""
    if len(names) > MOST_LINES:
        ax.set_yticks([])
    else:
        ax.set_yticks(range(len(names)), map(plain, names))
    ax.tick_params(axis="y", length=0, labelsize="small" if len(names) > 25 else "medium")
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.grid(axis="y", color="0.93")
    ax.set_axisbelow(True)


def check_panel_count(count: int, remedy: str) -> None:
    if count > MOST_PANELS:
        raise LimitError(f"A figure holds at most {MOST_PANELS} panels, not {count}. {remedy}")


def label_levels(ax: Any, labels: Sequence[str], most: int = 30) -> None:
    """Name the places 0, 1, ... along the x axis, slanting or thinning the names to fit."""
    places = np.arange(len(labels))[:: 1 + (len(labels) - 1) // most]
    is_crowded = len(places) * max(len(labels[place]) + 1 for place in places) > 42
    style = {"rotation": 45, "ha": "right", "rotation_mode": "anchor", "fontsize": "small"}
    ax.set_xticks(places, [plain(labels[k]) for k in places], **(style if is_crowded else {}))
    ax.set_xlim(-0.6, len(labels) - 0.4)


def label_log_axis(axis: Any) -> None:
    """Plain numbers in place of powers of ten, where the axis spans few decades."""
    if (decades := np.ptp(np.log10(axis.get_view_interval()))) < 3:
        even = LogLocator(subs=(1, 2, 5)) if decades > 0.7 else MaxNLocator(5, steps=[1, 2, 5, 10])
        axis.set_major_locator(even)
        axis.set_major_formatter("{x:g}")
        axis.set_minor_formatter("")
