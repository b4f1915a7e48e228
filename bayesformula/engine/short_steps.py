"""Sampling a nearly normal posterior with a few gradients for each draw, or declining to.

NUTS takes 7 to 30 gradients to find that a whitened posterior is simple. Here warm-up chooses one
trajectory for all transitions. Any sign that the posterior is not simple ends the attempt.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from math import ceil
from typing import NamedTuple, Self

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
# The transitions of the first rounds of warm-up. The warp is fitted to the last two.
_ROUNDS = (5, 10, 25, 40)
_FITTED_TOGETHER = 256
# A quarter turn gives an independent draw. More makes means more precise, and variances less.
_LEAST_ANGLE, _MOST_ANGLE = 1.65, 2.15
_FEWEST_STEPS, _STEPS_OF_NUTS = 2, 6
# What warm-up aims at. The energy's error grows as a power of the step, between these two.
_ACCEPTANCE, _WORST_ERROR = 0.78, 4.0
_GENTLE_POWER, _STEEP_POWER = 2.5, 4.0
# Signs of a funnel, a wall or a long tail: an error in the energy, rejections in a row, and the
# autocorrelation of an input or of its distance from the centre.
_MOST_ERROR, _MOST_REJECTIONS, _MOST_CORRELATION = 25.0, 15, 0.7
_ATTEMPTS, _DIVERGENCE = 2, 1000.0
# The cells of the gradients, and the values, that a chain takes between two looks at the others.
_BLOCK_CELLS, _BLOCK_VALUES, _LEAST_BLOCK = 2e8, 250_000, 10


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
    rngs = np.random.default_rng(seed).spawn(chains)
    bar = ProgressBar(chains * (warmup + draws * thin), shown=progress)
    with bar, ThreadPoolExecutor(cores) as pool:
        team = _Team(program, [Walker(program, start(rng), rng) for rng in rngs], pool, bar)
        path = team.warm_up(warmup, most)
        # Where a stop finds each chain is a matter of timing, so each attempt starts afresh.
        warm = team.walkers
        for _ in range(_ATTEMPTS):
            if path is None or path.steps > most:
                break
            bar.note(chains * warmup)
            team.walkers = [walker.branch() for walker in warm]
            run = _Run(team, path, draws, thin, apart)
            if not all(team.each(run.draw)):
                path = _Path.with_steps_of(path.length / 1.5)
            elif run.mixes():
                return run.chains()
            else:
                break
        bar.withdraw()
    return None


class _Path(NamedTuple):
    """A trajectory's number of steps, and the angle that they turn through."""

    steps: int
    angle: float

    @classmethod
    def with_steps_of(cls, length: float) -> Self:
        """The fewest steps, of at most this length, that go far enough."""
        steps = max(ceil(_LEAST_ANGLE / length), _FEWEST_STEPS)
        return cls(steps, min(steps * length, _MOST_ANGLE))

    @property
    def length(self) -> float:
        return self.angle / self.steps

    def tuned(self, errors: Floats, *, is_settled: bool) -> Self:
        """The path that should meet the aims, given this one's errors in the energy.

        Normal errors with the SD s are accepted at the rate 2 Phi(-s / 2). Until the chains have
        settled, their worst error says nothing of the posterior.
        """
        rate = np.clip(np.exp(-np.maximum(errors, 0)).mean(), 0.01, 0.999)
        room = ndtri(_ACCEPTANCE / 2) / ndtri(rate / 2)
        factor = room ** (1 / (_STEEP_POWER if room > 1 else _GENTLE_POWER))
        if is_settled:
            factor = min(factor, (_WORST_ERROR / errors.max(initial=0.01)) ** (1 / _STEEP_POWER))
        return self.with_steps_of(self.length * float(np.clip(factor, 0.4, 2)))


class _Team:
    """The chains, which share their warp and their path."""

    def __init__(
        self, program: Program, walkers: list[Walker], pool: Executor, bar: ProgressBar
    ) -> None:
        self.program, self.walkers, self._pool, self._bar = program, walkers, pool, bar
        self.warp, self.is_stopped = Warp.none(program.n_inputs), threading.Event()

    def each[T](self, task: Callable[[int], T]) -> list[T]:
        """Do a task for each chain. An interruption stops them all."""
        self.is_stopped.clear()
        try:
            futures = [self._pool.submit(task, chain) for chain in range(len(self.walkers))]
            for future in as_they_end(futures, self._bar.show):
                future.result()
        finally:
            self.is_stopped.set()
        return [future.result() for future in futures]

    def blocks(self, count: int, path: _Path, chain: int, unit: int = 1) -> Iterator[Transitions]:
        """So many transitions, in multiples of ``unit``, unless the chains are stopped."""
        cells, size = path.steps * self.program.cells, self.program.n_inputs
        step = unit * ceil(
            max(min(_BLOCK_CELLS / cells, _BLOCK_VALUES / size), _LEAST_BLOCK) / unit
        )
        for first in range(0, count, step):
            if self.is_stopped.is_set():
                return
            yield (block := self.walkers[chain].advance(min(step, count - first), *path))
            self._bar.advance(len(block.errors))

    def warm_up(self, length: int, most: int) -> _Path | None:
        """Fit the warp and choose the path, unless that would take far over ``most`` steps."""
        path, rounds = _Path(_FEWEST_STEPS + 1, _LEAST_ANGLE), list[list[list[Transitions]]]()
        for count in _ROUNDS:
            rounds.append(self.each(partial(self._transitions, count, path)))
            errors = np.concatenate([block.errors for chain in rounds[-1] for block in chain])
            if (path := path.tuned(errors, is_settled=False)).steps > 2 * most:
                return None
        self.warp = _warp_of([block for each in rounds[-2:] for chain in each for block in chain])
        if not np.isfinite(self.warp).all():
            return None
        for walker, chain in zip(self.walkers, rounds[-1], strict=True):
            walker.adopt(self.warp, chain[-1].points[-1])
        left = length - sum(_ROUNDS)
        for count in (left // 4, left - left // 4):
            errors = np.concatenate(self.each(partial(self._errors, count, path)))
            path = path.tuned(errors, is_settled=True)
            if path.steps > 2 * most or errors.max() > _DIVERGENCE:
                return None
        return path

    def _transitions(self, count: int, path: _Path, chain: int) -> list[Transitions]:
        return list(self.blocks(count, path, chain))

    def _errors(self, count: int, path: _Path, chain: int) -> Floats:
        return np.concatenate([[], *(block.errors for block in self.blocks(count, path, chain))])


@np.errstate(all="ignore")
def _warp_of(blocks: list[Transitions]) -> Warp:
    """Fitted to some inputs at a time, which bounds the memory."""
    parts = []
    for first in range(0, blocks[0].points.shape[1], _FITTED_TOGETHER):
        own = np.s_[:, first : first + _FITTED_TOGETHER]
        points = np.vstack([block.points[own] for block in blocks])
        parts.append(Warp.fitted(points, np.vstack([block.gradients[own] for block in blocks])))
    return Warp(*np.hstack(parts))


class _Run:
    """The draws after warm-up, of which each chain's thread fills its own rows."""

    def __init__(self, team: _Team, path: _Path, draws: int, thin: int, apart: int) -> None:
        self._team, self._path, self._draws, self._thin = team, path, draws, thin
        rows = len(team.walkers) * draws
        kind = np.float32 if 8 * rows * apart > limits.ARRAY_BYTES else np.float64
        self._kept = np.empty((rows, team.program.n_kept - apart))
        self._variates = np.empty((rows, apart), kind)
        self._stats = {name: np.empty(rows) for name in ("step_size", "energy", "logp")}
        # For each input and its distance from the centre: the sum, that of squares, and of moves.
        self._sums = np.zeros((len(team.walkers), 2, 3, team.program.n_inputs))

    def draw(self, chain: int) -> bool:
        """False, and a stop to the other chains, if the steps prove too long."""
        team, row, rejections = self._team, chain * self._draws, 0
        kept = slice(self._thin - 1, None, self._thin)
        for block in team.blocks(self._draws * self._thin, self._path, chain, self._thin):
            moves = np.flatnonzero(np.append(block.accepted, True))
            waits = np.diff(moves, prepend=-1 - rejections) - 1
            if block.errors.max() > _MOST_ERROR or waits.max() > _MOST_REJECTIONS:
                team.is_stopped.set()
                return False
            values, rejections = team.program.values(block.points[kept]), waits[-1]
            rows = slice(row, row := row + len(values))
            self._kept[rows], self._variates[rows] = np.hsplit(values, [self._kept.shape[1]])
            for name, column in self._stats.items():
                column[rows] = getattr(block, name)[kept]
            away = block.points - team.warp.centre
            for sums, x in zip(self._sums[chain], (away, np.abs(away)), strict=True):
                squares, lagged = np.einsum("ij,ij->j", x, x), np.einsum("ij,ij->j", x[1:], x[:-1])
                moved = 2 * (squares - lagged) - x[0] ** 2 - x[-1] ** 2
                sums += x.sum(axis=0), squares, moved * len(x) / max(len(x) - 1, 1)
        return True

    def mixes(self) -> bool:
        """Whether no input, nor its distance, is correlated too closely with its last value."""
        count = len(self._kept) * self._thin
        means, squares, moves = self._sums.sum(axis=0).swapaxes(0, 1) / count
        return bool((moves / 2 > (1 - _MOST_CORRELATION) * (squares - means**2)).all())

    def chains(self) -> Chains:
        count, steps = len(self._kept), self._path.steps * self._thin
        never = {name: np.zeros(count, bool) for name in ("diverging", "maxdepth_reached")}
        sizes = {"depth": np.zeros(count, np.uint64), "n_steps": np.full(count, steps, np.uint64)}
        return Chains(self._kept, never | sizes | self._stats, self._variates)
