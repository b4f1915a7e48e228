"""How each kind of check draws one panel."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesformula.arrays import Floats
from bayesformula.inference.uniformity import Uniformity
from bayesformula.report.checks.comparison import Panel
from bayesformula.report.style import OBSERVED, PRIOR, hide_heights, label_levels, plain
from bayesformula.report.window import FARTHEST, Window
from bayesformula.robust import quantiles

INTERVALS = "median, 50% and 90% intervals"
_TAILS = (0.05, 0.25, 0.5, 0.75, 0.95)
_MOST_BARS = 200
_MOST_INTERVALS = 500


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Look:
    """What the panels of one variable share. ``categories`` maps their values to labels."""

    window: Window
    colour: str
    is_discrete: bool
    categories: dict[float, str]
    x: str | None


type Kind = Callable[[Any, Panel, Look], Window | None]
"""Draws a panel, and returns the window that it showed the simulated values in."""


def density(ax: Any, panel: Panel, look: Look) -> Window:
    window = look.window
    least_width = 0.5 if look.is_discrete and not window.log else 0.0
    x, curves = window.densities(panel.simulated, least_width)
    _overlay(ax, x, curves, look.colour)
    # A spike, simulated or observed, must not flatten the other curves.
    top = np.quantile(curves.max(axis=1), 0.75) * 1.3
    if panel.observed is not None:
        _, (curve,) = window.densities(panel.observed[None], least_width)
        ax.plot(x, curve, color=OBSERVED, lw=1.8, label="observed")
        top = np.clip(curve.max(), top, 6 * top or np.inf)
    ax.set(ylim=(0, 1.04 * min(top, ax.dataLim.y1) or 1), xlabel=plain(panel.variable))
    hide_heights(ax)
    window.apply(ax)
    return window


def ecdf(ax: Any, panel: Panel, look: Look) -> Window:
    window = look.window.widened(0.02)
    x, style = window.points(513), {"drawstyle": "steps-post"}

    def shares(values: Floats) -> Floats:
        running = window.counts(values, len(x) - 1).cumsum(axis=1)
        return running[:, :-1] / np.maximum(running[:, -1:], 1)

    _overlay(ax, x, shares(panel.simulated), look.colour, **style)
    if panel.observed is not None:
        ax.plot(
            x, shares(panel.observed[None])[0], color=OBSERVED, lw=1.8, label="observed", **style
        )
    ax.set(ylim=(-0.02, 1.02), xlabel=plain(panel.variable), ylabel="share at or below")
    window.apply(ax)
    return window


def histogram(ax: Any, panel: Panel, look: Look) -> Window:
    window, bins = look.window, int(np.clip(2 * np.cbrt(panel.simulated.shape[1]), 8, 40))
    if look.is_discrete and not window.log:
        window, bins = _whole_bins(window, 40)
    ax.set_ylabel("frequency")
    return _counts(ax, panel, look, window, bins, np.asarray)


def bars(ax: Any, panel: Panel, look: Look) -> Window | None:
    ax.set_ylabel("frequency")
    if not look.categories:
        return _whole_counts(ax, panel, look, np.asarray)
    values = list(look.categories)
    simulated = np.stack([(panel.simulated == value).sum(axis=1) for value in values], axis=1)
    if panel.observed is not None:
        heights = [(panel.observed == value).sum() for value in values]
        ax.bar(range(len(values)), heights, color="0.82", label="observed")
    interval_marks(ax, np.arange(len(values)), simulated, look.colour)
    label_levels(ax, list(look.categories.values()))
    ax.set(xlabel=plain(panel.variable), ylim=(0, None))
    return None


def rootogram(ax: Any, panel: Panel, look: Look) -> Window:
    ax.set_ylabel("square root of frequency")
    return _whole_counts(ax, panel, look, np.sqrt)


def intervals(ax: Any, panel: Panel, look: Look) -> Window | None:
    """Without ``x``, the rows are in the order of their predictions."""
    rows = panel.simulated.shape[1]
    panel = panel.rows(np.arange(count := min(rows, _MOST_INTERVALS)) * rows // count, "")
    if (x := panel.x) is None:
        x = 1.0 + np.argsort(np.argsort(quantiles(panel.simulated, [0.5])[0]))
    interval_marks(ax, x, panel.simulated, look.colour)
    if panel.observed is not None:
        size = 3.5 if count <= 60 else 2
        ax.plot(x, panel.observed, "o", color=OBSERVED, markersize=size, label="observed")
    some = f" ({count} of {rows:,} rows)" if count < rows else ""
    ax.set_xlabel(plain(look.x or "rank of prediction") + some)
    ax.set_ylabel(plain(panel.variable))
    ends = quantiles(panel.simulated, [_TAILS[0], _TAILS[-1]])
    if look.window.outside(ends):
        look.window.widened(0.02).apply(ax, "y")
        return look.window
    ax.set_yscale("log" if look.window.log else "linear")
    return None


def statistic(ax: Any, panel: Panel, look: Look) -> Window:
    """The panel holds a statistic of each simulated data set, and of the observed one."""
    window = Window.around(panel.simulated, panel.observed, log=look.window.log).widened(0.04)
    counts = window.counts(panel.simulated.T, 40)[0, 1:-1]
    ax.stairs(
        counts, window.points(41), fill=True, color=look.colour, alpha=0.55, label="simulated"
    )
    if panel.observed is not None:
        ax.axvline(panel.observed[0], ymax=0.9, color=OBSERVED, lw=2, label="observed")
        share = np.mean(panel.simulated >= panel.observed)
        text = f"{share:.0%} at or above the observed"
        ax.annotate(text, (1, 1), xycoords="axes fraction", ha="right", va="top", fontsize="small")
    ax.set(ylim=(0, 1.18 * counts.max(initial=1)), xlabel=plain(panel.variable))
    hide_heights(ax)
    window.apply(ax)
    return window


def loo_pit(ax: Any, panel: Panel, look: Look) -> None:
    """The panel holds PITs. Their cumulative share, less the uniform's, should stay in the band."""
    (pits,) = panel.simulated
    test = Uniformity(len(pits), bins=min(max(len(pits), 4), 50), studies=2000)
    x, lower, upper, line = test.curves(pits, 0.05)
    ax.fill_between(x, lower, upper, color="0.87", lw=0, label="95% band for a true model")
    ax.plot(x, line, color=look.colour, lw=1.6, label="observed")
    ax.set(xlim=(0, 1), xlabel=plain(f"LOO-PIT of {panel.variable}"), ylabel="ECDF less uniform")


def interval_marks(ax: Any, x: NDArray[Any], draws: Floats, colour: str) -> None:
    """A thin and a thick line for each column of draws, and a dot at its median."""
    low, first, middle, third, high = np.clip(quantiles(draws, _TAILS), -FARTHEST, FARTHEST)
    weight = float(np.clip(40 / len(x), 0.3, 1))
    ax.vlines(x, low, high, color=colour, lw=1.2 * weight, alpha=0.4 + 0.6 * weight)
    ax.vlines(x, first, third, color=colour, lw=3.2 * weight)
    ax.plot(x, middle, "o", color=colour, markersize=5 * weight, label=f"simulated: {INTERVALS}")


def _overlay(ax: Any, x: Floats, curves: Floats, colour: str, **style: Any) -> None:
    alpha = float(np.clip((28 if colour == PRIOR else 15) / len(curves), 0.04, 0.7))
    ax.plot(x, curves.T, color=colour, lw=0.7, alpha=alpha, **style)[0].set_label("simulated")


def _whole_bins(window: Window, most: int) -> tuple[Window, int]:
    """Bins that each hold as many whole numbers, one where there are few enough."""
    first, last = np.ceil(window.start), np.floor(window.stop)
    width = max(1, np.ceil((last - first + 1) / most))
    bins = max(1, int(np.ceil((last - first + 1) / width)))
    return Window(first - 0.5, first - 0.5 + bins * width), bins


def _whole_counts(ax: Any, panel: Panel, look: Look, height: Callable[..., Floats]) -> Window:
    window = _counts(ax, panel, look, *_whole_bins(look.window, _MOST_BARS), height)
    ax.locator_params(axis="x", integer=True)
    return window


def _counts(
    ax: Any, panel: Panel, look: Look, window: Window, bins: int, height: Callable[..., Floats]
) -> Window:
    edges, middles = window.points(bins + 1), window.points(2 * bins + 1)[1::2]
    if panel.observed is not None:
        observed = height(window.counts(panel.observed[None], bins)[0, 1:-1])
        ax.stairs(observed, edges, fill=True, color="0.82", label="observed")
        ax.vlines(edges[1:-1], 0, np.minimum(observed[1:], observed[:-1]), color="white", lw=0.6)
    simulated = height(window.counts(panel.simulated, bins)[:, 1:-1])
    interval_marks(ax, middles, simulated, look.colour)
    ax.set(xlabel=plain(panel.variable), ylim=(0, None))
    window.apply(ax)
    return window
