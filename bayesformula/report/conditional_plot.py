"""Drawing conditional effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.ticker import MaxNLocator

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import SpecificationError
from bayesformula.frames import as_factor, label
from bayesformula.posterior.grid import Effect, Points, Settings, in_words, shown
from bayesformula.report.style import (
    COLOURS,
    MOST_PANELS,
    SOURCE_COLOURS,
    add_legend,
    add_note,
    check_panel_count,
    label_levels,
    label_outer,
    palette,
    panels,
    plain,
    scatter_rows,
)
from bayesformula.report.window import FARTHEST, spans_decades

_LONGEST_LEGEND = 24
_MOST_LARGE_PANELS = 9
_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, slots=True, eq=False)
class _Panel:
    """``curves`` is lower, median, upper and then any single draws, by series, by points."""

    effect: Effect
    settings: Settings
    series_name: str
    series: Sequence[Any]
    curves: Floats


def plot_effects(
    effects: Sequence[Effect], legend: str, source: str, *, points: bool = False, ax: Any = None
) -> Figure:
    by_effect = [list(_panels(effect)) for effect in effects]
    check_panel_count(count := sum(map(len, by_effect)), "Name fewer effects or conditions.")
    is_compact = len(effects) == 1 and count > _MOST_LARGE_PANELS
    size = (5.6, 4.0) if count == 1 else (1.9, 1.7) if is_compact else (3.8, 3.3)
    figure, axes = panels(count, size=size, ax=ax)
    notes, unused = [], iter(axes)
    for effect, own in zip(effects, by_effect, strict=True):
        own_axes = [next(unused) for _ in own]
        for each, panel in zip(own_axes, own, strict=True):
            if effect.is_surface:
                _draw_surface(each, panel)
            else:
                _draw(each, panel, SOURCE_COLOURS[source], points)
            title = plain(in_words(panel.settings), 22 if is_compact else 40)
            each.set_title(title, fontsize="small" if is_compact else "medium")
        if effect.is_surface:
            label = plain(f"Median of {effect.quantity}", 40)
            figure.colorbar(each.collections[0], ax=each, label=label)
            continue
        _share_y(own_axes, effect, points)
        # Where several effects share the figure, each keeps its words at its last panel.
        last = own_axes if len(effects) == 1 else own_axes[-1:]
        if 1 < len(panel.series) <= _LONGEST_LEGEND:
            add_legend(last, panel.series_name)
        if len(effects) == 1:
            notes += _held(effect)
        elif _held(effect):
            add_note(last, " ".join(_held(effect)))
    if is_compact:
        label_outer(axes)
    if effects[0].draws is not None and effects[0].grid.is_continuous:
        legend = f"{source.capitalize()} median and {len(effects[0].draws)} draws"
    if any((np.abs(effect.bands) > FARTHEST).any() for effect in effects):
        legend += f", cut off at {FARTHEST:g}"
    add_note(axes, " ".join([f"{legend}.", *notes, *(_points(effects[0]).notes if points else ())]))
    return figure


def _held(effect: Effect) -> list[str]:
    words = "held " * bool(effect.grid.held) + effect.grid.others_in_words
    return [f"{words[0].upper()}{words[1:]}."] if words else []


def _share_y(axes: Sequence[Any], effect: Effect, points: bool) -> None:
    for ax in axes[1:]:
        ax.sharey(axes[0])
    # A log axis would hide the data's zeros.
    if _is_wild(effect.bands) and not (points and (_points(effect).y <= 0).any()):
        axes[0].set_yscale("log")
    axes[0].autoscale(axis="y")


def _is_wild(bands: Floats) -> bool:
    """Whether a plain axis would press the medians flat, and a log axis would not."""
    if not spans_decades(bands) or np.nanmax(bands) <= 1:
        return False
    return bool(np.nanmax(bands) / 20 > np.nanmedian(bands[1]))


def _panels(effect: Effect) -> Iterator[_Panel]:
    """Categories take the colours, or else the second variable does. The rest make panels."""
    grid = effect.grid
    first, *others = grid.values
    curves = effect.bands if effect.draws is None else np.concatenate([effect.bands, effect.draws])
    depth, rows, width = curves.shape
    length = len(grid.values[first])
    # Colours cannot tell many subjects apart.
    is_crowd = bool(others) and len(grid.values[others[0]]) > len(COLOURS)
    if effect.categories:
        name, series = effect.response, effect.categories
        curves = curves.reshape(depth, -1, length, width).swapaxes(2, 3)
    else:
        is_gridded = is_crowd and others[0] not in effect.ordered and rows <= MOST_PANELS * length
        name = others.pop(0) if others and not is_gridded else ""
        series = tuple(grid.values.get(name, [""]))
        curves = curves.reshape(depth, -1, len(series), length)
    facets = product(grid.conditions, *(grid.values[other] for other in reversed(others)))
    for position, (condition, *values) in enumerate(facets):
        settings = dict(zip(others, reversed(values), strict=True)) | condition
        yield _Panel(effect, settings, name, series, curves[:, position])


def _draw(ax: Any, panel: _Panel, single_colour: str, points: bool) -> None:
    effect, count = panel.effect, len(panel.series)
    name, x = next(iter(effect.grid.values.items()))
    is_line = effect.grid.is_continuous and len(x) > 1
    colours = palette(count, single_colour, ordered=panel.series_name in effect.ordered)
    gap = min(0.3 if points else 0.18, 0.75 / count)
    for number, (value, colour) in enumerate(zip(panel.series, colours, strict=True)):
        curves = np.clip(panel.curves[:, number], -FARTHEST, FARTHEST)
        curves[np.abs(curves) < 1 / FARTHEST] = 0
        shift = (number - (count - 1) / 2) * gap
        if is_line:
            _draw_line(ax, np.array(x, dtype=float), curves, colour, shown(value), count)
        else:
            _draw_levels(ax, np.arange(len(x), dtype=float) + shift, curves, colour, shown(value))
        if points:
            data = _points(effect)
            settings = effect.grid.held | panel.settings | {panel.series_name: value}
            rows = _rows_at(effect, data, settings)
            at = data.frame[name].to_numpy(float) if is_line else _places(data, name, x)
            rows &= ~np.isnan(at) & ~np.isnan(data.y)
            # The golden ratio's multiples scatter evenly, and alike in every call.
            scatter = (np.arange(rows.sum()) * _GOLDEN_RATIO + 0.5) % 1 - 0.5
            at = at[rows] if is_line else at[rows] + shift + 0.7 * gap * scatter
            scatter_rows(ax, at, data.y[rows], colour)
    if is_line:
        ax.margins(x=0.02 * points)
    else:
        label_levels(ax, [shown(value) for value in x])
    ax.set(xlabel=plain(name), ylabel=plain(effect.quantity, 40))


def _draw_surface(ax: Any, panel: _Panel) -> None:
    """The median, in colours that all the effect's panels share, with white at zero."""
    (across, x), (up, y), *_ = panel.effect.grid.values.items()
    reach = min(np.abs(panel.effect.bands[1]).max(), FARTHEST) or 1.0
    levels = MaxNLocator(14, symmetric=True).tick_values(-reach, reach)
    ax.contourf(np.sort(x), y, panel.curves[1][:, np.argsort(x)], levels, cmap="RdBu_r")
    ax.set(xlabel=plain(across), ylabel=plain(up))


def _draw_line(ax: Any, x: Floats, curves: Floats, colour: Any, name: str, count: int) -> None:
    x, (lower, middle, upper, *draws) = np.sort(x), curves[:, np.argsort(x)]
    if draws:
        alpha = np.clip(14 / len(draws), 0.1, 0.6)
        ax.plot(x, np.transpose(draws), color=colour, lw=0.6, alpha=alpha)
    else:
        ax.fill_between(x, lower, upper, color=colour, alpha=min(0.22, 1 / count), lw=0)
        if 1 < count <= 3:
            ax.plot(x, np.c_[lower, upper], color=colour, lw=0.5, alpha=0.6)
    rim = [withStroke(linewidth=3.6, foreground="white")] if draws else []
    ax.plot(x, middle, color=colour, lw=1.8, label=plain(name), path_effects=rim, zorder=3)


def _draw_levels(ax: Any, x: Floats, curves: Floats, colour: Any, name: str) -> None:
    lower, middle, upper, *draws = curves
    if draws:
        ax.plot(x, np.transpose(draws), "_-", color=colour, lw=0.5, alpha=0.12)
    ax.vlines(x, lower, upper, color=colour, lw=1.8, zorder=3)
    ax.plot(x, middle, "o", color=colour, ms=6, mec="white", mew=0.7, label=plain(name), zorder=3)


def _points(effect: Effect) -> Points:
    if effect.points is None:
        raise SpecificationError(
            f"points=True draws the data, which is not on the scale of {effect.quantity!r}. Show "
            "the response's mean, median or prediction, with categorical=False for a rating."
        )
    return effect.points


def _rows_at(effect: Effect, data: Points, settings: Settings) -> Booleans:
    """Which of the data's rows belong with these values of the grid's columns."""
    rows, grid = np.ones(len(data.y), dtype=bool), effect.grid.frame
    # Factors come first, so that a number is the nearest among those shown for its own levels.
    for name in sorted(settings.keys() & set(data.frame), key=lambda n: (n not in data.factors, n)):
        values = list(dict.fromkeys(grid[name]))
        rows &= _places(data, name, values) == values.index(settings[name])
        grid = grid[grid[name] == settings[name]]
    return rows


def _places(data: Points, name: str, values: Sequence[Any]) -> Floats:
    """Each row's position among values: its own level's or NaN, or the nearest number's."""
    if name in data.factors:
        codes = as_factor(data.frame[name]).codes_in([label(value) for value in values])
        return np.where(codes < 0, np.nan, codes)
    distances = np.abs(data.frame[name].to_numpy(float)[:, None] - np.array(values, dtype=float))
    return distances.argmin(axis=1).astype(float)
