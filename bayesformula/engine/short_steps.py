"""Sampling a nearly normal posterior with a few gradients for each draw, or declining to.

NUTS takes 7 to 30 gradients to find out that a whitened posterior is simple. Here warm-up chooses one
number of steps for all transitions. Any sign that the posterior is not simple ends the attempt.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from math import ceil

import numpy as np
from scipy.special import ndtri

from bayesformula import limits
from bayesformula.arrays import Floats
from bayesformula.engine.cancelling import as_they_end
from bayesformula.engine.chains import Chains
from bayesformula.engine.program import Program
from bayesformula.engine.progress import ProgressBar
from bayesformula.engine.trajectories import Transitions, Walker, Warp

LEAST_WARMUP = 100
# The transitions of each round of warm-up. The warp is fitted to the third and fourth.
_ROUNDS, _FITTED = (5, 10, 25, 40), slice(2, 4)
_FITTED_TOGETHER = 256
_FEWEST_STEPS, _FIRST_STEPS, _STEPS_OF_NUTS = 2, 3, 6
_ACCEPTANCE = 0.82
# The energy's typical error falls about as this power of the number of steps, and its worst faster.
_ORDER, _ORDER_OF_WORST, _WORST_IN_WARMUP = 2.5, 4.0, 5.0
# Signs of a funnel, a wall or a long tail: an error in the energy, rejections in a row, and the
# autocorrelation of an input, or of its distance from the centre, that leaves a quarter of the draws.
_MOST_ERROR, _MOST_REJECTIONS, _MOST_CORRELATION = 25.0, 15, 0.6
# The cells of the gradients and the values that a chain takes between two looks at the others.
_BLOCK_CELLS, _BLOCK_VALUES = 2e8, 250_000


def sample(
    program: Program,
    start: Callable[[np.random.Generator], Floats],
    *,
    chains: int,
    draws: int,
    warmup: int,
    seed: int,
    cores: int,
    thin: int = 1,
    apart: int = 0,
    progress: bool = False,
) -> Chains | None:
    """Chains with the last ``apart`` kept values as their variates, or None if NUTS is needed."""
    # The steps that a smooth density needs grow as the fourth root of its dimension.
    most = max(_STEPS_OF_NUTS, ceil(1.5 * program.n_inputs**0.25))
    walkers = [Walker(program, start(rng), rng) for rng in np.random.default_rng(seed).spawn(chains)]
    bar = ProgressBar(chains * (warmup + draws * thin), shown=progress)
    with bar, _Team(program, walkers, bar).running(cores) as team:
        steps = team.warm_up(warmup, most)
        while steps <= most:
            bar.note(chains * warmup)
            run = _Run(program, chains, draws, thin, apart)
            team.each(partial(run.draw, team, steps))
            if not team.is_stopped.is_set():
                if run.mixes():
                    return run.chains(steps)
                break
            steps = ceil(1.5 * steps) + 1
        bar.withdraw()
    return None


@dataclass
class _Team:
    """The chains, which share their coordinates and their number of steps."""

    program: Program
    walkers: list[Walker]
    bar: ProgressBar
    is_stopped: threading.Event = field(default_factory=threading.Event)

    @contextmanager
    def running(self, cores: int) -> Iterator["_Team"]:
        with ThreadPoolExecutor(cores) as self._pool:
            try:
                yield self
            finally:
                self.is_stopped.set()

    def each[T](self, task: Callable[[int], T]) -> list[T]:
        self.is_stopped.clear()
        futures = [self._pool.submit(task, chain) for chain in range(len(self.walkers))]
        for future in as_they_end(futures, self.bar.show):
            future.result()
        return [future.result() for future in futures]

    def blocks(self, chain: int, count: int, steps: int, unit: int = 1) -> Iterator[Transitions]:
        """So many transitions, in multiples of ``unit``, unless all the chains are stopped."""
        most = min(_BLOCK_CELLS / (steps * self.program.cells), _BLOCK_VALUES / self.program.n_inputs)
        size = unit * ceil(max(most, 10) / unit)
        for first in range(0, count, size):
            if self.is_stopped.is_set():
                return
            yield (block := self.walkers[chain].advance(min(size, count - first), steps))
            self.bar.advance(len(block.errors))

    @np.errstate(all="ignore")
    def warm_up(self, length: int, most: int) -> int:
        """Fit the warp and choose the steps, which are over ``most`` if they will not do."""
        steps, rounds = _FIRST_STEPS, []
        for count in _ROUNDS:
            rounds.append(self.each(lambda k, n=count, s=steps: self.walkers[k].advance(n, s)))
            self.bar.advance(count * len(self.walkers))
            errors = np.concatenate([chain.errors for chain in rounds[-1]])
            if (steps := _steps_for(errors, steps)) > 2 * most:
                return steps
        fitted = [chain for each in rounds[_FITTED] for chain in each]
        self.warp = warp = _warp_of(fitted)
        if not np.isfinite(warp).all():
            return most + 1
        for walker, chain in zip(self.walkers, rounds[-1], strict=True):
            walker.adopt(warp, chain.points[-1])
        left = length - sum(_ROUNDS)
        for count in (left // 5, left // 5, left - left // 5 * 2):
            errors = np.concatenate(self.each(partial(self._errors, count, steps)))
            for_worst = steps * (errors.max(initial=0) / _WORST_IN_WARMUP) ** (1 / _ORDER_OF_WORST)
            steps = max(_steps_for(errors, steps), ceil(min(for_worst, 2 * steps)))
            if steps > 2 * most:
                break
        return steps

    def _errors(self, count: int, steps: int, chain: int) -> Floats:
        return np.concatenate([[], *(block.errors for block in self.blocks(chain, count, steps))])


def _warp_of(runs: list[Transitions]) -> Warp:
    """Fitted to some inputs at a time, which bounds the memory."""
    parts = []
    for first in range(0, runs[0].points.shape[1], _FITTED_TOGETHER):
        own = np.s_[:, first : first + _FITTED_TOGETHER]
        points = np.vstack([run.points[own] for run in runs])
        parts.append(Warp.fitted(points, np.vstack([run.gradients[own] for run in runs])))
    return Warp(*np.hstack(parts))


def _steps_for(errors: Floats, steps: int) -> int:
    """The steps that should reach the acceptance rate, given the errors at some other number.

    Normal errors with the SD s are accepted at the rate 2 Phi(-s / 2).
    """
    rate = np.clip(np.exp(-np.maximum(errors, 0)).mean(), 0.01, 1)
    wanted = steps * (ndtri(rate / 2) / ndtri(_ACCEPTANCE / 2)) ** (1 / _ORDER)
    return max(ceil(abs(wanted)), _FEWEST_STEPS, steps // 2)


class _Run:
    """The draws after warm-up, of which each chain's thread fills its own rows."""

    def __init__(self, program: Program, chains: int, draws: int, thin: int, apart: int) -> None:
        self._program, self._draws, self._thin = program, draws, thin
        is_huge = 8 * chains * draws * apart > limits.ARRAY_BYTES
        self._kept = np.empty((chains * draws, program.n_kept - apart))
        self._variates = np.empty((chains * draws, apart), np.float32 if is_huge else float)
        self._stats = {name: np.empty(chains * draws) for name in ("step_size", "energy", "logp")}
        # For each input and its distance from the centre: the sum, the sum of squares, and that of its moves.
        self._sums = np.zeros((chains, 2, 3, program.n_inputs))

    def draw(self, team: _Team, steps: int, chain: int) -> None:
        row, rejections = chain * self._draws, 0
        kept = slice(self._thin - 1, None, self._thin)
        for block in team.blocks(chain, self._draws * self._thin, steps, self._thin):
            moves = np.flatnonzero(np.append(block.accepted, True))
            waits = np.diff(moves, prepend=-1 - rejections) - 1
            if block.errors.max() > _MOST_ERROR or waits.max() > _MOST_REJECTIONS:
                team.is_stopped.set()
                return
            values, rejections = self._program.values(block.points[kept]), waits[-1]
            rows = slice(row, row := row + len(values))
            self._kept[rows], self._variates[rows] = np.hsplit(values, [self._kept.shape[1]])
            for name, column in self._stats.items():
                column[rows] = getattr(block, name)[kept]
            away = block.points - team.warp.centre
            for sums, x in zip(self._sums[chain], (away, np.abs(away)), strict=True):
                squares = np.einsum("ij,ij->j", x, x)
                lagged = np.einsum("ij,ij->j", x[1:], x[:-1])
                moved = 2 * (squares - lagged) - x[0] ** 2 - x[-1] ** 2
                sums += x.sum(axis=0), squares, moved * len(x) / max(len(x) - 1, 1)

    def mixes(self) -> bool:
        """Whether no input, nor its distance, is correlated too closely with its last value."""
        means, squares, moves = self._sums.sum(axis=0).swapaxes(0, 1) / len(self._kept) / self._thin
        return bool((moves / 2 > (1 - _MOST_CORRELATION) * (squares - means**2)).all())

    def chains(self, steps: int) -> Chains:
        count = len(self._kept)
        never = {name: np.zeros(count, bool) for name in ("diverging", "maxdepth_reached")}
        sizes = {"depth": np.zeros(count, np.uint64), "n_steps": np.full(count, steps * self._thin)}
        return Chains(self._kept, never | sizes | self._stats, self._variates)
