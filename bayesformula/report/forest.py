"""A forest plot: a line for each of some quantities, with its median and intervals."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesformula.arrays import Integers
from bayesformula.intervals import central_levels, check_probability
from bayesformula.posterior.grid import shown
from bayesformula.report.style import (
    MOST_LINES,
    OBSERVED,
    SOURCE_COLOURS,
    add_legend,
    add_note,
    check_panel_count,
    label_lines,
    label_log_axis,
    palette,
    panels,
    plain,
)
from bayesformula.report.window import FARTHEST
from bayesformula.robust import quantiles


def plot_forest(
    draws: pd.DataFrame,
    *,
    quantity: str = "",
    source: str = "posterior",
    prob: float = 0.95,
    reference: float | None = 0.0,
    log: bool = False,
    panel_by: str | None = None,
    colour_by: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each column of ``draws``, from the top down.

    Parameters
    ----------
    draws
        A row for each draw. The columns may have several named levels: ``panel_by`` and
        ``colour_by`` each name one, and the others label the lines.
    quantity
        The label of the axis.
    source : {"posterior", "prior"}
    reference
        Where to draw the line of no effect, if anywhere.
    log
        Use a log axis, as suits ratios.
    """
    check_probability(prob)
    labels = draws.columns.to_frame(index=False)
    split = [name for name in (panel_by, colour_by) if name is not None]
    panel, titles = _distinct(labels[[] if panel_by is None else [panel_by]])
    colour, keys = _distinct(labels[[] if colour_by is None else [colour_by]])
    line, names = _distinct(labels.drop(columns=split))
    if panel_by is not None and labels[panel_by].dtype.kind in "biuf":
        titles = [f"{panel_by} = {title}" for title in titles]
    check_panel_count(len(titles), "Plot fewer quantities.")

    lines = len(names) if len(names) <= MOST_LINES else 24
    height = 1.1 + 0.22 * lines * (1 + len(keys)) / 2
    width = (4.6 if len(titles) == 1 else 2.8) + 0.08 * max(map(len, names)) / min(len(titles), 4)
    figure, axes = panels(len(titles), columns=4, size=(width, height), ax=ax, sharey=True)
    inner = 0.5 if prob > 0.5 else prob / 2
    levels = sorted({*central_levels(prob), *central_levels(inner)})
    ends = np.clip(quantiles(draws.to_numpy(), levels), -FARTHEST, FARTHEST)
    places = line + (colour - (len(keys) - 1) / 2) * min(0.25, 0.7 / len(keys))
    weight = max(lines / len(names), 0.25)
    dtype = None if colour_by is None else labels[colour_by].dtype
    shades = palette(len(keys), SOURCE_COLOURS[source], ordered=getattr(dtype, "ordered", False))
    for number, (each, title) in enumerate(zip(axes, titles, strict=True)):
        for series, shade in enumerate(shades):
            own = (panel == number) & (colour == series)
            low, first, median, third, high = ends[:, own]
            each.hlines(places[own], low, high, color=shade, lw=1.2 * weight)
            each.hlines(places[own], first, third, color=shade, lw=3.2 * weight)
            style = {"color": shade, "mfc": "white", "ms": 5 * weight, "mew": 1.3 * weight}
            style |= {"color": OBSERVED} if weight < 0.5 else {}
            each.plot(median, places[own], "o", **style, label=plain(keys[series]))
        if reference is not None:
            each.axvline(reference, color="0.5", linestyle="--", lw=0.9, zorder=0)
        each.set_title(plain(title), fontsize="medium")
        each.set_xlabel(plain(quantity))
        each.locator_params(axis="x", nbins=6 if len(axes) == 1 else 4)
        if log:
            each.set_xscale("log")
            label_log_axis(each.xaxis)
        label_lines(each, names)
    if colour_by is not None:
        add_legend(axes, colour_by)
    intervals = f"{100 * inner:g}% and {100 * prob:g}% intervals"
    add_note(axes, f"{source.capitalize()} medians, with {intervals}")
    return figure


def _distinct(labels: pd.DataFrame) -> tuple[Integers, list[str]]:
    """Each row's place among the distinct rows, and their names."""
    rows = list(map(tuple, labels.astype(object).to_numpy()))
    places = {row: place for place, row in enumerate(dict.fromkeys(rows))}
    return np.array([places[row] for row in rows]), [", ".join(map(shown, row)) for row in places]
