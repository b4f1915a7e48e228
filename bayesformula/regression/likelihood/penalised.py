"""Smooths and Gaussian processes, in coordinates in which their weights are nearly standard normal.

In the notation of ``weight_pilot.py``, we sample ``C'x - t``. For a normal response without group
terms that is exactly standard normal, whatever the SDs and length scales, so the weights are
integrated out and drawn afterwards.
"""

from collections.abc import Sequence
from copy import copy
from functools import partial
from math import log, pi
from typing import cast

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine import dense, matrices
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.engine.vectors import inverse_root
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.common import add_standard_normal
from bayesformula.regression.likelihood.nonlinear import NonlinearLikelihood
from bayesformula.regression.likelihood.normal import NormalLikelihood
from bayesformula.regression.likelihood.piloted import PilotedLikelihood
from bayesformula.regression.likelihood.weight_pilot import Build, Inner, WeightPilot
from bayesformula.regression.pilot.curve_fits import first_start
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.term import Expansion
from bayesformula.regression.transforms.pivot import Pivot


class PenalisedLikelihood(Likelihood):
    """Wraps what ``build`` gives when the weights are coefficients at the end of theta."""

    def __init__(self, structure: Structure, priors: Sequence[Prior], build: Build) -> None:
        smooths = structure.with_terms(Expansion)
        self._effects, self._hyper = smooths.effects, smooths.hyperparameters
        self._ends = np.cumsum([0, *(effect.size for effect in self._effects)])
        self._size = int(self._ends[-1])
        self._fit_pilot = partial(WeightPilot, structure, priors, build)
        pilot = self._fit_pilot(first_start(structure, priors))
        self._is_exact, tuned = isinstance(pilot.inner, NormalLikelihood), pilot.tuned()
        if self._is_exact:
            pilot.theta = tuned
        else:
            pilot = self._fit_pilot(tuned)
        self.pilot, self._inner, self.cases = pilot, pilot.inner, pilot.inner.cases
        marginal = pilot.marginal().log_density
        pivots = (Pivot.of(effect, priors, pilot.theta, marginal) for effect in self._effects)
        self._pivots = [pivot for pivot in pivots if pivot]
        self.tuning = Tuning(target_accept=0.95 if self._pivots and not self._is_exact else 0.9)

    def start(self) -> Start:
        inner = self._inner.start()
        spread = inner.spread[: len(self.pilot.theta)].copy()
        spread[self._hyper] = 0.3 * np.abs(self.pilot.theta[self._hyper])
        own = np.random.default_rng(1).choice([-1.0, 1.0], 0 if self._is_exact else self._size)
        noise = np.concatenate([own, inner.variate_noise], dtype=float)
        return Start(theta=self.pilot.theta[None], spread=spread, variate_noise=noise)

    def around(self, peak: Floats, *, is_alone: bool) -> Likelihood:
        remade = copy(self)
        remade.pilot = self._fit_pilot(peak, is_alone=is_alone)
        remade._inner = remade.pilot.inner
        return remade

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        if not isinstance(self._inner, NonlinearLikelihood):
            return peak[None][:0]
        # A start may have the weights at its end, and no values for the smooths' own parameters.
        starts = self._inner.starts[:, : len(peak)].copy()
        starts[:, self._hyper] = peak[self._hyper]
        return starts

    def smoothed(self) -> Likelihood:
        smoothed = copy(self)
        smoothed._inner = cast(Inner, self._inner.smoothed())
        return self if smoothed._inner is self._inner else smoothed

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        inner, pilot, size = self._inner, self.pilot, len(theta)
        if isinstance(inner, PilotedLikelihood):
            theta = inner.arrange_spreads(tape, theta)
        for pivot in self._pivots:
            theta = pivot.apply(tape, theta)
        if count := len(pilot.spreads):
            places = pilot.places[:count]
            centre = pilot.theta[places]
            z = tape.rescale(theta[places], 1 / pilot.spreads, -centre / pilot.spreads)
            tape.add_constant(-np.log(pilot.spreads).sum())
            found = self._substitute(tape, theta, slice(self._size, self._size + count), z)
            theta = theta.replaced(places, tape.rescale(found, 1.0, centre))
        if isinstance(inner, PilotedLikelihood) and (change := inner.group_rescaling(size)):
            theta = change.apply(tape, theta)
        return theta

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        if self._is_exact:
            variates = tape.constant(np.zeros(self._size))
            tape.add_constant(self._size * log(2 * pi) / 2)
        weights = self.weights(tape, theta, variates[: self._size])
        extended = Slots.join([theta, tape.linear(self.pilot.to_inner, weights)])
        self._inner.add_to(tape, extended, variates[self._size :])

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        if self._is_exact:
            variates = rng.standard_normal((len(theta), self._size))
        weights = evaluate(self.weights, theta, variates[:, : self._size])
        extended = np.hstack([theta, weights @ self.pilot.to_inner.T])
        own = zip(self._effects, np.hsplit(weights, self._ends[1:]), strict=False)
        groups = self._inner.effects(extended, variates[:, self._size :], rng)
        return {**groups, **{effect.name: drawn for effect, drawn in own}}

    def variates(self, theta: Floats, effects: Values) -> Floats:
        if self._is_exact:
            return theta[:, :0]
        drawn = np.hstack([effects[effect.name] for effect in self._effects])
        extended = np.hstack([theta, drawn @ self.pilot.to_inner.T])
        own = self.weight_variates(theta, effects)
        return np.hstack([own, self._inner.variates(extended, effects)])

    def weight_variates(self, theta: Floats, effects: Values) -> Floats:
        """Invert ``weights``."""

        def stages(tape: Tape, theta: Slots, standard: Slots) -> Slots:
            found, span = self.pilot.conditional(tape, theta), slice(self._size)
            x = Slots.join([standard, self._deviations(tape, theta)])
            turned = matrices.product(tape, x[None], found.root[:, span])
            return TapeOps(tape).add(turned, tape.rescale(found.centre[span], -1.0))

        drawn = [effects[effect.name] for effect in self._effects]
        pairs = zip(self._effects, drawn, strict=True)
        standard = np.vstack([e.standardised(theta.T, w.T[:, None])[:, 0] for e, w in pairs]).T
        return evaluate(stages, theta, standard)

    def weights(self, tape: Tape, theta: Slots, z: Slots) -> Slots:
        """``w`` at some variates, adding their log density."""
        found, span = self.pilot.conditional(tape, theta), slice(self._size)
        v = self._substitute(tape, theta, span, z)
        add_standard_normal(tape, v)
        if found.correlation_root is not None:
            v = matrices.product(
                tape, v[None], matrices.transposed(found.correlation_root[span, span])
            )
        return TapeOps(tape).multiply(v.reshape(-1), found.sds)

    def _substitute(self, tape: Tape, theta: Slots, span: slice, z: Slots) -> Slots:
        """Solve ``C'x - t = z`` for a span of ``x``, given the later ones, adding the Jacobian."""
        ops, (_, _, root, centre) = TapeOps(tape), self.pilot.conditional(tape, theta)
        right = ops.add(z, centre[span])
        if len(later := self._deviations(tape, theta)[span.stop - self._size :]):
            known = matrices.product(tape, later[None], root[span.stop :, span])
            right = ops.add(right, tape.rescale(known, -1.0))
        inverse_root(tape, Slots(root.places.diagonal()[span]), log_weight=2.0)
        return dense.solve(tape, root, right, first=span.start or 0, transposed=True)

    def _deviations(self, tape: Tape, theta: Slots) -> Slots:
        places = self.pilot.places
        return tape.rescale(theta[places], 1.0, -self.pilot.theta[places])
