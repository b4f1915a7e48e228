"""Each parameter's density, and its chains' traces."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from bayesformula.arrays import Floats
from bayesformula.errors import SpecificationError
from bayesformula.posterior.export import draws_frame
from bayesformula.posterior.result import Result
from bayesformula.report.selection import in_reading_order, requested_names
from bayesformula.report.style import (
    COLOURS,
    POSTERIOR,
    PRIOR,
    add_legend,
    add_note,
    check_panel_count,
    draw_density,
    hide_heights,
    panels,
    plain,
)
from bayesformula.report.window import Window

_MOST_BY_DEFAULT = 12


def plot_draws(result: Result, parameters: str | Iterable[str] | None) -> Figure:
    """A prior-only fit has independent draws, and so no traces."""
    available = _draws_by_name(result, parameters)
    names = list(available)[: _MOST_BY_DEFAULT if parameters is None else None]
    check_panel_count(len(names), "Name fewer parameters.")
    if result.prior_only:
        figure, axes = panels(len(names), size=(3.0, 2.0))
        figure.suptitle("Prior draws", fontsize="medium")
        for ax, name in zip(axes, names, strict=True):
            _density(ax, name, available[name], PRIOR, None)
    else:
        figure, axes = panels(2 * len(names), columns=2, size=(4.0, 1.45), width_ratios=(1, 1.7))
        for left, right, name in zip(axes[::2], axes[1::2], names, strict=True):
            _density(left, name, available[name], POSTERIOR, available[name])
            _traces(right, result.draws.by_chain(available[name]))
        axes[-1].set_xlabel("draw")
        add_legend(axes)
    if len(names) < len(available):
        add_note(axes, f"The first {len(names)} of {len(available)}. Name others to see them.")
    return figure


def _draws_by_name(result: Result, parameters: str | Iterable[str] | None) -> dict[str, Floats]:
    if parameters is not None:
        frame = draws_frame(result, result.draws, lambda known: requested_names(parameters, known))
        return {name: frame[name].to_numpy() for name in frame.columns}
    scalars = result.draws.scalars
    listed = in_reading_order(result.model)
    varying = {name: scalars[name] for name in listed if (scalars[name] != scalars[name][0]).any()}
    if not varying:
        raise SpecificationError("There is no parameter to plot: each is constant.")
    return varying


def _density(ax: Any, name: str, draws: Floats, colour: str, kept: Floats | None) -> None:
    window = Window.around(draws, kept)
    x, (density,) = window.densities(draws[None])
    draw_density(ax, x, density, colour, lw=1.3)
    hide_heights(ax)
    ax.set_title(plain(name), fontsize="medium", loc="left")
    ax.set_ylim(bottom=0)
    ax.locator_params(axis="x", nbins=4)
    if (outside := window.outside(draws) / len(draws)) >= 0.005:
        ax.set_xlabel(f"{outside:.0%} off the axis", fontsize="small", color="0.35")


def _traces(ax: Any, chains: Floats) -> None:
    for number, chain in enumerate(chains):
        colour = COLOURS[number % len(COLOURS)]
        label = f"chain {number + 1}" if number < len(COLOURS) else None
        ax.plot(np.arange(1, len(chain) + 1), chain, color=colour, lw=0.5, alpha=0.75, label=label)
    ax.margins(x=0)
    ax.locator_params(axis="y", nbins=3)
