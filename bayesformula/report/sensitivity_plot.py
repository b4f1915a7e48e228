"""Plots of a sensitivity analysis."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesformula.inference.other_priors import Refits
from bayesformula.inference.sensitivity import THRESHOLD
from bayesformula.priors.plot import MOST_PANELS
from bayesformula.report.selection import requested_names
from bayesformula.report.style import (
    COLOURS,
    POSTERIOR,
    PRIOR,
    add_legend,
    add_note,
    label_lines,
    panels,
    plain,
)

_MOST_LINES = 60
_MARKS = {
    "own_prior": ("its own prior", "o", COLOURS[1]),
    "all_priors": ("all priors", "D", PRIOR),
    "likelihood": ("the likelihood", "s", POSTERIOR),
}


def plot_power_scaling(
    frame: pd.DataFrame, parameters: str | Iterable[str] | None, ax: Any
) -> Figure:
    """A line of dots for each scalar."""
    strengths = frame[["own_prior", "all_priors"]].max(axis=1).fillna(0)
    names, note = _chosen(strengths, parameters, _MOST_LINES)
    shown = frame.loc[names]
    figure, (ax,) = panels(1, size=(6.4, 1.5 + 0.28 * len(shown)), ax=ax)
    places = np.arange(len(shown))
    for nudge, (column, (text, marker, colour)) in enumerate(_MARKS.items(), start=-1):
        heights = places + 0.16 * nudge
        ax.plot(shown[column], heights, marker, color=colour, ms=4.5, label=text, clip_on=False)
    ax.axvline(THRESHOLD, color="0.4", linestyle="--", linewidth=1)
    label_lines(ax, names)
    ax.set(xlim=(0, max(ax.get_xlim()[1], 2 * THRESHOLD)), xlabel="Power-scaling sensitivity")
    add_legend([ax])
    add_note([ax], f"The dashed line is at {THRESHOLD}. {note}")
    return figure


def plot_refits(
    refits: Refits, order: list[str], parameters: str | Iterable[str] | None, ax: Any
) -> Figure:
    """A panel for each scalar."""
    estimates = refits.estimates
    shifts = estimates["shift"].abs().groupby(estimates["parameter"]).max().fillna(0).loc[order]
    names, note = _chosen(shifts, parameters, MOST_PANELS)
    labels = list(estimates["priors"].unique())
    figure, axes = panels(len(names), size=(3.0, 0.9 + 0.28 * len(labels)), ax=ax, sharey=True)
    for ax, name in zip(axes, names, strict=True):
        lines = estimates.loc[estimates["parameter"] == name, ["priors", "mean", "lower", "upper"]]
        ax.axvline(lines["mean"].iloc[0], color="0.8", linewidth=1)
        for priors, mean, lower, upper in lines.to_numpy():
            place = labels.index(priors)
            colour = COLOURS[place % len(COLOURS)]
            ax.plot([lower, upper], [place, place], color=colour)
            ax.plot(mean, place, "o", color=colour)
        ax.set_title(plain(name), fontsize="medium")
        ax.locator_params(axis="x", nbins=4)
        label_lines(ax, labels)
    add_note(axes, f"Posterior means and {100 * refits.prob:g}% intervals. {note}")
    return figure


def _chosen(
    strengths: pd.Series, parameters: str | Iterable[str] | None, most: int
) -> tuple[list[str], str]:
    """The names asked for, or else as many as fit, and a note of any that are left out."""
    if parameters is not None:
        return requested_names(parameters, list(strengths.index)), ""
    # The coefficients come first, and must not be crowded out by all that derives from them.
    first, others = strengths.index[: (half := most // 2)], strengths.iloc[half:]
    names = [*first, *others.index[others.index.isin(others.nlargest(half).index)]]
    note = f"The first {half}, and the {half} most sensitive of the other {len(others)}."
    return names, note if len(names) < len(strengths) else ""
