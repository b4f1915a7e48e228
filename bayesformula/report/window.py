"""Choosing what an axis shows of draws that may be wild, and smoothing them there."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.report.style import label_log_axis
from bayesformula.robust import quantiles

FARTHEST = 1e100
"""Matplotlib's ticks overflow not far beyond this."""

_BINS = 512
_MARGIN = 128
_ENOUGH_FOR_A_SPREAD = 5000
_ENOUGH_FOR_QUARTILES = 200_000
_CELLS_AT_ONCE = 2**16


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of an axis. On a log axis its ends are logarithms, to base 10."""

    start: float
    stop: float
    log: bool = False

    @classmethod
    def around(cls, draws: Floats, kept: Floats | None = None, *, log: bool = False) -> Self:
        """Hold all of ``kept``, and ``draws`` short of a heavy tail's far reaches."""
        scale, ends = cls(0, 1, log), []
        if len(values := _finite(scale.position(draws))):
            some = values[:: 1 + 2 * (len(values) // _ENOUGH_FOR_QUARTILES)]
            low, first, third, high = quantiles(some, [0.01, 0.25, 0.75, 0.99])
            reach = 4 * (third - first) or high - low
            ends += [max(values.min(), first - reach), min(values.max(), third + reach)]
        if kept is not None and len(values := _finite(scale.position(kept))):
            ends += [values.min(), values.max()]
        farthest = np.log10(FARTHEST) if log else FARTHEST
        start, stop = np.clip([min(ends, default=0), max(ends, default=1)], -farthest, farthest)
        if stop - start <= 1e-12 * abs(stop):
            start, stop = start - (pad := max(abs(stop) / 100, 0.5)), stop + pad
        return cls(float(start), float(stop), log)

    def position(self, values: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return np.log10(np.maximum(values, 0)) if self.log else values

    def points(self, count: int) -> Floats:
        """Evenly spaced values from end to end."""
        positions = np.linspace(self.start, self.stop, count)
        return 10**positions if self.log else positions

    def widened(self, share: float) -> "Window":
        pad = share * (self.stop - self.start)
        return Window(self.start - pad, self.stop + pad, self.log)

    def outside(self, values: Floats) -> int:
        positions = self.position(values)
        return int(np.count_nonzero((positions < self.start) | (positions > self.stop)))

    def counts(self, values: Floats, bins: int) -> Integers:
        """Each row's counts: below the window, in each of its bins, and above it."""
        # A few rows at a time, so that the temporary arrays stay in the processor's cache.
        step = max(1, _CELLS_AT_ONCE // max(1, values.shape[1]))
        if len(values) > step:
            starts = range(0, len(values), step)
            return np.vstack([self.counts(values[k : k + step], bins) for k in starts])
        with np.errstate(all="ignore"):
            share = (self.position(values) - self.start) / (self.stop - self.start)
            places = np.clip(np.where(share == 1, bins, np.floor(share * bins) + 1), 0, bins + 1)
        places += np.arange(len(values))[:, None] * (bins + 2)
        flat = places[~np.isnan(places)].astype(np.int64)
        return np.bincount(flat, minlength=len(values) * (bins + 2)).reshape(len(values), -1)

    def densities(self, values: Floats, least_width: float = 0.0) -> tuple[Floats, Floats]:
        """Points across the window, and each row's Gaussian kernel density at them."""
        bins, step = _BINS + 2 * _MARGIN, (self.stop - self.start) / _BINS
        counts = (wide := self.widened(_MARGIN / _BINS)).counts(values, bins)
        totals = np.maximum(counts.sum(axis=1, keepdims=True), 1)
        with np.errstate(all="ignore"):
            # Values far off the axis must not blur those on it.
            positions = self.position(values[:, :: 1 + values.shape[1] // _ENOUGH_FOR_A_SPREAD])
            positions = np.where(
                (positions < wide.start) | (positions > wide.stop), np.nan, positions
            )
            first, third = quantiles(positions.T, [0.25, 0.75])
            deviation = np.ma.masked_invalid(positions).std(axis=1).filled(np.nan)
            # Silverman's rule, which leaves out the quartiles where they are tied.
            spread = np.fmin(deviation, np.where(third > first, (third - first) / 1.34, np.nan))
        width = np.fmax(0.9 * spread[:, None] * totals**-0.2, least_width) / step
        width = np.clip(width, 1, _MARGIN / 3)
        kernel = np.exp(-2 * (np.pi * np.fft.rfftfreq(bins) * width) ** 2)
        smooth = np.fft.irfft(np.fft.rfft(counts[:, 1:-1]) * kernel)
        # An end that no value passes may be a bound, so what was smoothed past it is folded back.
        for side, tallies in ((smooth, counts), (smooth[:, ::-1], counts[:, ::-1])):
            if not least_width and not tallies[:, :_MARGIN].any():
                side[:, _MARGIN : 2 * _MARGIN] += side[:, _MARGIN - 1 :: -1]
        smooth = smooth[:, _MARGIN:-_MARGIN]
        return self.points(2 * _BINS + 1)[1::2], np.maximum(smooth, 0) / (totals * step)

    def apply(self, ax: Any, axis: str = "x") -> None:
        ax.set(**{f"{axis}scale": "log" if self.log else "linear"})
        ax.set(**{f"{axis}lim": self.points(2)})
        if self.log:
            label_log_axis(getattr(ax, f"{axis}axis"))


def density_between(draws: Floats, low: float, high: float) -> tuple[Floats, Floats]:
    """The density where the view and the draws overlap, so that a bound stays sharp."""
    finite = draws[np.isfinite(draws)]
    first, last = max(low, finite.min(initial=np.inf)), min(high, finite.max(initial=-np.inf))
    if not first < last:
        return np.array([low, high]), np.zeros(2)
    grid, (density,) = Window(first, last).densities(draws[None])
    return grid, density


def spans_decades(values: Floats) -> bool:
    """Whether values that are never negative range so widely that they need a log axis."""
    positive = values[values > 0]
    return bool(len(positive) and not (values < 0).any() and positive.max() / 1e3 > positive.min())


def _finite(values: Floats) -> Floats:
    finite = values[np.isfinite(values)]
    return np.clip(finite, -FARTHEST, FARTHEST, out=finite)
