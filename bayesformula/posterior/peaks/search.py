"""The search for every peak of a density that holds a real share of its mass.

Many starts are climbed cheaply. An end counts as a new peak if a valley parts it from each known
one, and its mass is then estimated from its curvature (Laplace's method).
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from bayesformula.arrays import Booleans, Floats
from bayesformula.engine.ascent import ascend
from bayesformula.engine.cancelling import raise_if_cancelled
from bayesformula.engine.program import CELLS_OF_OVERHEAD, Program
from bayesformula.engine.quadrature import averaged
from bayesformula.engine.tape import Slots, Tape
from bayesformula.posterior.mode import Mode, climb

NEGLIGIBLE = 9.0
"""How far below the greatest a peak's log mass may be put, by Laplace's method, and still count."""

_STEPS, _HELD_STEPS = 200, 12
# A model whose gradient is cheap gets more scattered starts.
_FEWEST_STARTS, _MOST_STARTS, _CELLS_OF_STARTS = 12, 64, 100_000
_FEWEST_ROUNDS, _MOST_ROUNDS = 6, 16
_NEIGHBOURS = 6
# Curvatures cost a gradient for each coordinate, so large models look at the highest ends only.
_FEWEST_CURVATURES, _COORDINATES_OF_CURVATURES = 3, 600
_CELLS_FOR_THREADS = 20_000
# In log units: the shallowest valley, and the error of a mass where a climb stopped short.
_LEAST_DIP, _ROUGHNESS = 0.1, 5.0
# A finer quadrature, and the log density for each effect by which a true peak may exceed it.
_FINER_NODES, _EXCESS_EACH = 12, 0.05
_WIDTHS = 3.0 ** np.arange(-6, 6)
# Where a path between two points is evaluated: densely at the ends, for a narrow peak's valley.
_PATH = np.array([0.003, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97, 0.99, 0.997])


class Starts(NamedTuple):
    """Points to climb from, and the coordinates of each that stay put while the rest adjust."""

    points: Floats
    held: Booleans

    @classmethod
    def at(cls, points: Floats, held: Booleans) -> Self:
        """``held`` may leave out trailing coordinates, which then move."""
        return cls(points, np.pad(held, [(0, 0), (0, points.shape[1] - held.shape[1])]))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.vstack([p.points for p in parts]), np.vstack([p.held for p in parts]))


@dataclass(slots=True)
class Allowance:
    """The work that some searches may share, as their starts times the cells of a gradient.

    Attributes
    ----------
    is_unfinished
        Whether a search stopped before it had started from every peak that counts.
    """

    left: float = np.inf
    is_unfinished: bool = False

    def permits(self, rounds: int) -> bool:
        """A few peaks are searched from whatever that costs, so that size alone stops nothing."""
        return self.left > 0 or (rounds < _FEWEST_ROUNDS and not self.is_unfinished)


@dataclass(frozen=True, kw_only=True, eq=False)
class Search:
    """A density over real space, and what is known of where its peaks may be.

    Attributes
    ----------
    identity
        Values that tell peaks apart. Mirror images, which share them, are one peak.
    noise
        Typical errors of the trailing inputs, such as group effects. Their joint mode with the
        others misleads, so the density is averaged over this step, to either side of a point.
        That is a variational bound on the density with those inputs integrated out.
    spread
        A rough scale for each input. Those past the modes' roots are taken to be independent.
    cases
        The number of observations. Another peak may lie about its root, in posterior SDs, away.
    suggest
        Gives further starts, from a peak that has been found.
    """

    tape: Tape
    identity: Slots
    noise: Floats
    spread: Floats
    cases: float
    suggest: Callable[[Mode, np.random.Generator], Sequence[Starts]]
    cores: int = 1
    _spreads: dict[Mode, tuple[Floats, Floats]] = field(default_factory=dict, init=False)

    def peaks(
        self,
        known: Sequence[Mode],
        rng: np.random.Generator,
        margin: float = NEGLIGIBLE,
        allowance: Allowance | None = None,
    ) -> list[Mode]:
        """The peaks within ``margin`` of the greatest log mass, greatest first.

        Each peak that counts is searched from in turn, while the allowance lasts.
        """
        allowance = allowance or Allowance()
        peaks: list[Mode] = []
        for mode in known:
            peaks = self._merged(self._with_trailing_climbed(mode), peaks)
        # Where every parameter is constant, only the effects are left.
        if not len(known[0].root):
            return peaks[:1]
        margin += np.sqrt(len(self.spread) - len(known[0].root))
        searched: list[Mode] = []
        while True:
            counted = _counted(peaks, margin)
            waiting = [peak for peak in counted if peak not in searched]
            is_capped = max(len(searched), len(counted) // 2) >= _MOST_ROUNDS
            if not waiting or is_capped or not allowance.permits(len(searched)):
                allowance.is_unfinished |= bool(waiting)
                return counted
            searched.append(origin := waiting[0])
            starts = Starts.join([*self.suggest(origin, rng), self._scattered(origin, rng)])
            allowance.left -= len(starts.points) * (self.program.cells + CELLS_OF_OVERHEAD)
            peaks = self._searched_from(origin, peaks, margin, starts)

    def spread_at(self, mode: Mode) -> tuple[Floats, Floats]:
        """The identifying values at a peak, and their SDs there."""
        if mode not in self._spreads:
            steps = np.pad(mode.root.T, [(1, 0), (0, len(mode.point) - len(mode.root))])
            values = self.exact.values(mode.point + 0.01 * steps)
            sds = np.sqrt(np.nansum((values[1:] - values[0]) ** 2, axis=0)) / 0.01
            self._spreads[mode] = values[0].copy(), sds
        return self._spreads[mode]

    @cached_property
    def exact(self) -> Program:
        return self.tape.program(keep=self.identity)

    @cached_property
    def program(self) -> Program:
        """What is climbed."""
        return self._climbed_tape.program()

    @cached_property
    def _climbed_tape(self) -> Tape:
        return averaged(self.exact, self.noise) if self.noise.any() else self.tape

    def _searched_from(
        self, origin: Mode, peaks: list[Mode], margin: float, starts: Starts
    ) -> list[Mode]:
        """The peaks, with any that are reached from starts around one of them."""
        size = len(origin.root)
        ends = sorted(self._climbed(origin, starts), key=lambda end: -end[1])
        curvatures = max(_FEWEST_CURVATURES, _COORDINATES_OF_CURVATURES // size)
        seen: list[tuple[Floats, float]] = []
        for point, height in ends:
            # A lower peak may be wider, by at most 4 in the log of each coordinate's SD.
            lowest = _counted(peaks, margin)[0].log_density - margin - 4 * size
            if height < lowest or not curvatures:
                break
            others = (*((peak.point, peak.log_density) for peak in peaks), *seen)
            higher = [other for other, top in others if top > height - 0.5]
            if any(self._share_a_hill(point, higher[k]) for k in self._nearest(point, higher)):
                continue
            if self._is_mirror_image(point, height, peaks):
                continue
            if self._is_rounding_error(point, origin):
                continue
            seen.append((point, height))
            curvatures -= 1
            found = self._with_trailing_climbed(climb(self.program, point, origin.root))
            if not self._is_rounding_error(found.point, origin):
                peaks = self._merged(found, peaks)
        return peaks

    def _merged(self, found: Mode, peaks: list[Mode]) -> list[Mode]:
        """The peaks and one more, which replaces any lower one on the same hill."""
        point, height = found.point, found.log_density
        if self._is_mirror_image(point, height, peaks):
            return peaks
        near = (peaks[k] for k in self._nearest(point, [peak.point for peak in peaks]))
        alike = [peak for peak in near if self._share_a_hill(point, peak.point)]
        if any(peak.log_density > height - 0.5 for peak in alike):
            return peaks
        found = self._with_finer_average(self._with_measured_widths(found))
        return [*(peak for peak in peaks if peak not in alike), found]

    def _with_measured_widths(self, mode: Mode) -> Mode:
        """Where a climb stopped short, widths are the steps at which the log density falls by 1.

        The curvature misleads on a kink, a boundary or the tip of a funnel.
        """
        if mode.is_reached:
            return mode
        widths = np.empty(len(mode.root))
        for k, axis in enumerate(np.pad(mode.root.T, [(0, 0), (0, len(mode.point) - len(widths))])):
            steps = np.outer(np.append(_WIDTHS, -_WIDTHS), axis)
            falls = mode.log_density - self.program.log_density(mode.point + steps)
            within = np.logical_and.accumulate(falls.reshape(2, -1) < 1, axis=1).sum(axis=1)
            widths[k] = _WIDTHS[np.maximum(within - 1, 0)].mean()
        return replace(mode, log_widening=float(np.log(widths).sum()))

    def _with_finer_average(self, mode: Mode) -> Mode:
        """The mode, with less mass if its height is an error of the quadrature.

        A mixture's narrow component can meet one row of each group at one node. That gains without
        limit, and loses little at the other nodes, where another component takes the row.
        """
        if not (count := np.count_nonzero(self.noise)):
            return mode
        nodes, weights = np.polynomial.hermite_e.hermegauss(_FINER_NODES)
        heights = self.exact.log_density(mode.point + np.outer(nodes, self.noise))
        excess = mode.log_density - float(np.average(heights, weights=weights))
        is_error = _EXCESS_EACH * count < excess < np.inf
        return replace(mode, log_widening=mode.log_widening - excess) if is_error else mode

    def _nearest(self, point: Floats, others: Sequence[Floats]) -> list[int]:
        """The few worth a path, nearest first. Paths to all would take quadratic time."""
        steps = (np.reshape(others, (len(others), len(point))) - point) / self.spread
        return list(np.argsort(np.linalg.norm(steps, axis=1))[:_NEIGHBOURS])

    def _share_a_hill(self, first: Floats, second: Floats) -> bool:
        """Whether the straight path between two points crosses no valley."""
        shares = np.concatenate([[0], _PATH, [1]])[:, None]
        heights = self.program.log_density(first + shares * (second - first))
        rims = np.minimum(
            np.maximum.accumulate(heights), np.maximum.accumulate(heights[::-1])[::-1]
        )
        return bool((heights >= rims - _LEAST_DIP).all())

    def _is_rounding_error(self, point: Floats, origin: Mode) -> bool:
        """Whether the density is jagged over 1e-7 SDs, as after catastrophic cancellation."""
        nudge = np.pad(1e-7 * origin.root.sum(axis=1), (0, len(point) - len(origin.root)))
        second_differences = np.diff(
            self.program.log_density(point + np.arange(-3, 4)[:, None] * nudge), 2
        )
        second_differences = np.abs(second_differences[np.isfinite(second_differences)])
        return not len(second_differences) or bool(second_differences.max() > _LEAST_DIP)

    def _is_mirror_image(self, point: Floats, height: float, peaks: Sequence[Mode]) -> bool:
        """Whether it differs from one of them only by a symmetry, or in trailing inputs."""
        has_trailing = bool(peaks) and len(point) > len(peaks[0].root)
        level = [peak for peak in peaks if has_trailing or abs(height - peak.log_density) <= 0.5]
        if not level:
            return False
        values, sds = np.stack([self.spread_at(peak) for peak in level], axis=1)
        apart = np.abs(self.exact.values(point[None]) - values)
        return bool((apart <= sds * (2 if has_trailing else 0.5)).all(axis=1).any())

    def _with_trailing_climbed(self, mode: Mode) -> Mode:
        """The mode, with any trailing inputs at their peak too."""
        if len(mode.point) == len(mode.root):
            return mode
        whitened = _Whitened(self._climbed_tape, mode, self.spread[len(mode.root) :])
        point, height = whitened.ascend(mode.point)
        return replace(mode, point=point, log_density=height)

    def _scattered(self, origin: Mode, rng: np.random.Generator) -> Starts:
        """Starts near and far. Half move every coordinate, and half hold one far from the peak."""
        size = len(origin.root)
        count = np.clip(_CELLS_OF_STARTS // self.exact.cells, _FEWEST_STARTS, _MOST_STARTS)
        reach = np.exp(rng.uniform(np.log(2), np.log(10 * np.sqrt(self.cases + 4)), count))
        points, held = np.tile(origin.point, (count, 1)), np.zeros((count, len(origin.point)), bool)
        steps = rng.standard_normal((count, size))
        pushed = np.arange(1, count, 2)
        ways = np.resize(rng.permutation(2 * size), len(pushed))
        rows = origin.root[ways // 2] * (-1.0) ** ways[:, None]
        steps[pushed] = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        held[pushed, ways // 2] = True
        points[:, :size] += reach[:, None] * steps @ origin.root.T
        # A start whose density is too low to climb from is moved halfway back, repeatedly.
        least, pending = origin.log_density - 1e3 * (self.cases + 100), np.arange(count)
        for _ in range(12):
            if not len(pending := pending[self.program.log_density(points[pending]) < least]):
                break
            points[pending] = (points[pending] + origin.point) / 2
        return Starts(points, held)

    def _climbed(self, origin: Mode, starts: Starts) -> list[tuple[Floats, float]]:
        """Where each start leads, unless it is back to ``origin``, and the height there."""
        whitened = _Whitened(self._climbed_tape, origin, self.spread[len(origin.root) :])
        scales = np.concatenate([1 / np.linalg.norm(whitened.whitener, axis=0), whitened.tail])

        def end(point: Floats, held: Booleans) -> tuple[Floats, float]:
            if held.any():
                point = ascend(self.program, point, scales * ~held, _HELD_STEPS)[0]
            return whitened.ascend(point, unless_origin=True)

        with ThreadPoolExecutor(self.cores) as pool:
            is_costly = self.cores > 1 and self.exact.cells > _CELLS_FOR_THREADS
            # The first is made here, so that any compiling is announced.
            ends = [end(starts.points[0], starts.held[0])]
            rest = starts.points[1:], starts.held[1:]
            for found in pool.map(end, *rest) if is_costly else map(end, *rest):
                raise_if_cancelled()
                ends.append(found)
        return [found for found in ends if found[1] > -np.inf]


class _Whitened:
    """A density in the coordinates that whiten it at one mode, where climbs are quickest."""

    def __init__(self, tape: Tape, origin: Mode, tail: Floats) -> None:
        self._origin, self.tail, self.whitener = origin, tail, np.linalg.inv(origin.root)
        self._program = tape.whitened(origin.point, origin.root, tail).program()
        self._top = self._program.log_density(np.zeros((1, len(origin.point))))[0]

    def ascend(self, point: Floats, *, unless_origin: bool = False) -> tuple[Floats, float]:
        origin, size = self._origin, len(self.whitener)
        away = point - origin.point
        start = np.concatenate([self.whitener @ away[:size], away[size:] / self.tail])
        known = size * unless_origin, self._top + 0.5
        z, height = ascend(self._program, start, np.ones(len(start)), _STEPS, known)
        away = np.concatenate([origin.root @ z[:size], self.tail * z[size:]])
        return origin.point + away, height - self._top + origin.log_density


def _counted(peaks: Sequence[Mode], margin: float) -> list[Mode]:
    """Those that may matter, greatest first. Where a climb stopped short, the mass is rougher."""
    slack = {peak: 0.0 if peak.is_reached else _ROUGHNESS for peak in peaks}
    least = max(peak.log_mass - slack[peak] for peak in peaks) - margin
    counted = (peak for peak in peaks if peak.log_mass + slack[peak] >= least)
    return sorted(counted, key=lambda peak: -peak.log_mass)
