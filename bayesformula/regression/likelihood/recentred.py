"""A likelihood worked out with the predictors of far slopes centred, and carried over exactly."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.posterior.model import Likelihood, Start, Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.structure import Structure
from bayesformula.regression.transforms.far_slopes import FarSlope

_TRIALS = 100


class RecentredLikelihood(Likelihood):
    """Wraps what ``build`` gives for the centred structure. Theta stays the model's own."""

    def __init__(
        self,
        structure: Structure,
        slopes: Sequence[FarSlope],
        priors: Sequence[Prior],
        build: Callable[[Structure], Likelihood],
    ) -> None:
        centred = {
            far.slope: replace(far.slope, values=far.slope.values - far.mean) for far in slopes
        }
        self._slopes = slopes
        self._inner = build(structure.with_group_columns(lambda c: centred.get(c, c)))
        self.tuning, guess = self._inner.tuning, self._inner.start().theta[0]
        self.cautions = tuple(text for far in slopes for text in far.cautions(priors, guess))
        self.cases = self._inner.cases

    def start(self) -> Start:
        start = self._inner.start()
        guesses = [self._without_slopes(start, far) for far in self._slopes]
        if len(guesses) > 1:
            # Each lowers one SD, and all the slopes may be held down at once.
            guesses.append(np.min(guesses, axis=0))
        return replace(start, theta=np.vstack([start.theta, *guesses]))

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return self._inner.further_starts(peak, rng)

    def hidden_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        found = self._inner.hidden_starts(evaluate(self._centred, peak[None])[0], rng)
        return evaluate(self._uncentred, found)

    def smoothed(self) -> Likelihood:
        smoothed = copy(self)
        smoothed._inner = self._inner.smoothed()
        return self if smoothed._inner is self._inner else smoothed

    def around(self, peak: Floats, *, is_alone: bool) -> Likelihood:
        remade = copy(self)
        remade._inner = self._inner.around(
            evaluate(self._centred, peak[None])[0], is_alone=is_alone
        )
        return remade

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        return self._uncentred(tape, self._inner.arrange(tape, theta, variates))

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        self._inner.add_to(tape, self._centred(tape, theta), variates)

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        effects = self._inner.effects(evaluate(self._centred, theta), variates, rng)
        for far in self._slopes:
            effects = far.moved(effects, -1.0)
        return effects

    def variates(self, theta: Floats, effects: Values) -> Floats:
        for far in self._slopes:
            effects = far.moved(effects, 1.0)
        return self._inner.variates(evaluate(self._centred, theta), effects)

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        return self._inner.estimates()

    def _without_slopes(self, start: Start, far: FarSlope) -> Floats:
        """A guess at the second peak that the prior can make, where the slopes hardly vary.

        A guess is read before ``arrange``, which squeezes small SDs, so a range of them is tried.
        """
        guess, place = start.theta[0], far.slope.sd
        target = guess[far.intercept.sd] / abs(far.mean)
        trials = np.tile(guess, (_TRIALS, 1))
        trials[:, place] = np.geomspace(guess[place], target, _TRIALS)
        arranged = evaluate(self._inner.arrange, trials, np.zeros((_TRIALS, 0)))[:, place]
        return trials[np.count_nonzero(arranged[1:] > target)]

    def _centred(self, tape: Tape, theta: Slots) -> Slots:
        for far in self._slopes:
            theta = far.centred(tape, theta)
        return theta

    def _uncentred(self, tape: Tape, theta: Slots) -> Slots:
        for far in self._slopes:
            theta = far.uncentred(tape, theta)
        return theta
