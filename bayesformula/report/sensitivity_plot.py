"""Plots of a sensitivity analysis."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from bayesformula.inference.sensitivity import THRESHOLD, Refits
from bayesformula.priors.plot import MOST_PANELS
from bayesformula.report.selection import requested_names
from bayesformula.report.style import COLOURS, POSTERIOR, PRIOR, panels, plain

_MOST_LINES = 60
_MARKS = {
    "own_prior": ("its own prior", "o", COLOURS[1]),
    "all_priors": ("all priors", "D", PRIOR),
    "likelihood": ("the likelihood", "s", POSTERIOR),
}


def plot_power_scaling(frame: pd.DataFrame, parameters: str | Iterable[str] | None) -> Figure:
    """A line of dots for each scalar. Of very many, those most sensitive to the priors."""
    if parameters is None:
        sensitive = frame[["own_prior", "all_priors"]].max(axis=1).nlargest(_MOST_LINES).index
        shown = frame[frame.index.isin(sensitive)]
    else:
        shown = frame.loc[requested_names(parameters, list(frame.index))]
    figure, (ax,) = panels(1, size=(6.4, 1.3 + 0.28 * len(shown)))
    places = np.arange(len(shown))
    for nudge, (column, (text, marker, colour)) in enumerate(_MARKS.items(), start=-1):
        heights = places + 0.16 * nudge
        ax.plot(shown[column], heights, marker, color=colour, ms=4.5, label=text, clip_on=False)
    ax.axvline(THRESHOLD, color="0.4", linestyle="--", linewidth=1)
    ax.set_yticks(places, [plain(name) for name in shown.index])
    ax.set_ylim(len(shown) - 0.5, -0.5)
    ax.set_xlim(0, max(ax.get_xlim()[1], 2 * THRESHOLD))
    ax.grid(axis="y", color="0.92")
    is_cut = parameters is None and len(shown) < len(frame)
    cut = f"; the {len(shown)} most sensitive of {len(frame)}" if is_cut else ""
    ax.set_xlabel(f"Power-scaling sensitivity (dashed: {THRESHOLD}{cut})")
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def plot_refits(refits: Refits, parameters: str | Iterable[str] | None) -> Figure:
    """A panel for each scalar. Of very many, those that shift most."""
    estimates = refits.estimates
    shifts = estimates["shift"].abs().groupby(estimates["parameter"], sort=False).max().fillna(0)
    if parameters is None:
        names = list(shifts.index[shifts.index.isin(shifts.nlargest(MOST_PANELS).index)])
    else:
        names = requested_names(parameters, list(shifts.index))
    labels = list(estimates["priors"].unique())
    columns = 4 if len(names) == 4 or len(names) > 9 else 3
    figure, axes = panels(
        len(names), columns=columns, size=(3.0, 0.9 + 0.28 * len(labels)), sharey=True
    )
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
    axes[0].set_yticks(range(len(labels)), [plain(text) for text in labels])
    axes[0].set_ylim(len(labels) - 0.4, -0.6)
    is_cut = parameters is None and len(names) < len(shifts)
    cut = f" (the {len(names)} of {len(shifts)} that shift most)" if is_cut else ""
    figure.supxlabel(f"Posterior mean and {100 * refits.prob:g}% interval{cut}", fontsize="medium")
    return figure
