"""Checks of the means, standard deviations and correlations of several variables."""

from math import comb
from typing import Any

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import DataError, SpecificationError
from bayesformula.posterior.responses import Responses
from bayesformula.report.checks.kinds import interval_marks
from bayesformula.report.style import OBSERVED, label_levels

MOMENTS = {"means": "mean", "sds": "standard deviation", "correlations": "correlation"}
_MOST_PAIRS = 45


def summary_kind(responses: Responses, kind: str) -> str:
    """The check to draw for a fit to a Covariance, where correlations stand in for the default."""
    if kind == "dens_overlay":
        return "correlations" if len(responses.variables) > 1 else "sds"
    if kind not in MOMENTS or (kind == "means" and responses.means == "unknown"):
        raise DataError(
            f"A check of the kind {kind!r} needs more than this fit's Covariance holds. Use "
            "'correlations' or 'sds', or 'means' if it has them."
        )
    return kind


def figure_size(kind: str, variables: int) -> tuple[float, float]:
    places = min(comb(variables, 2), _MOST_PAIRS) if kind == "correlations" else variables
    return float(np.clip(2 + 0.22 * places, 5.6, 14)), 4.0


def draw_moments(
    ax: Any, kind: str, names: list[str], observed: Floats | None, simulated: Floats, colour: str
) -> list[str]:
    """Draw each variable's or pair's statistic against its simulations, and return any notes."""
    first = simulated[0] if observed is None else observed
    with np.errstate(all="ignore"):
        values = _moments(kind, np.concatenate([first[None], simulated]))
    notes = []
    if kind == "correlations":
        if len(names) < 2:
            raise SpecificationError("A check of correlations needs two or more variables.")
        pairs = zip(*np.triu_indices(len(names), 1), strict=True)
        names = [f"{names[first]}, {names[second]}" for first, second in pairs]
        if len(names) > _MOST_PAIRS:
            shown, which = np.arange(_MOST_PAIRS), "that come first"
            if observed is not None:
                misfit = np.abs(values[0] - np.nanmedian(values[1:], axis=0))
                shown, which = (
                    np.sort(np.argsort(-misfit)[shown]),
                    "farthest from their simulations",
                )
            notes.append(f"The {_MOST_PAIRS} of {len(names)} pairs {which}.")
            names, values = [names[pair] for pair in shown], values[:, shown]
    places = np.arange(len(names))
    interval_marks(ax, places, values[1:], colour)
    if observed is not None:
        ax.plot(places, values[0], "_", color=OBSERVED, markersize=11, mew=2, label="observed")
    label_levels(ax, names, most=60)
    ax.set_ylabel(MOMENTS[kind])
    return notes


def _moments(kind: str, data: Floats) -> Floats:
    """A row for each data set. All lack the values that the first lacks."""
    present = ~np.isnan(data[0])
    counts = present.sum(axis=0)
    means = np.where(present, data, 0).sum(axis=1) / counts
    if kind == "means":
        return means
    centred = np.where(present, data - means[:, None], 0)
    if kind == "sds":
        return np.sqrt((centred**2).sum(axis=1) / (counts - 1))
    # Entry (i, j) sums variable i over the rows that have both i and j.
    weights = present.astype(np.float64)
    both, sums = weights.T @ weights, centred.mT @ weights
    squares = (centred**2).mT @ weights - sums**2 / both
    correlations = (centred.mT @ centred - sums * sums.mT / both) / np.sqrt(squares * squares.mT)
    return correlations[:, *np.triu_indices(len(counts), 1)]
