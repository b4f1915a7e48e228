"""A normal approximation to the posterior of smooths' weights, at any SDs and length scales.

Given the weights ``w`` the model is a regression with more columns, whose pilot gives the data's
information ``H`` about ``w`` and the coefficients ``b``. Write ``w = S R v``, with the prior's SDs
``S``, its correlations ``R R'`` and a standard normal ``v``. Then ``x = (v, b)`` has about the
posterior precision ``C C' = M'H M + prior``, where ``M`` is ``S R`` beside an identity, and
``C'x`` has about the mean ``t``. Here ``b`` is measured from the pilot's estimate.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesformula.arrays import Floats
from bayesformula.distributions.priors import DISTRIBUTIONS
from bayesformula.engine import dense
from bayesformula.engine.program import Program
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot, inverse_root
from bayesformula.posterior.ops import DRAWS
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.parameters import Address
from bayesformula.priors.resolved import Prior
from bayesformula.regression.columns import positions
from bayesformula.regression.likelihood.normal import NormalLikelihood
from bayesformula.regression.likelihood.piloted import PilotedLikelihood
from bayesformula.regression.pilot.normal_priors import Beliefs
from bayesformula.regression.products import Products
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.effect import Effect
from bayesformula.regression.terms.term import Expansion
from bayesformula.regression.transforms.rescaling import is_unbounded

type Inner = NormalLikelihood | PilotedLikelihood
type Build = Callable[[Structure, Sequence[Prior]], Inner]

STANDARD_NORMAL = Prior(
    distribution=DISTRIBUTIONS["normal"], arguments=(0, 1), row=Address(""), text=""
)
# In the pilot, no direction's prior SD is below this share of the greatest.
_LEAST_SD = 1e-3
# Keeps the factor defined where columns are nearly collinear.
_RIDGE = 1e-12
_FARTHEST_TUNING = 12.0


class Conditional(NamedTuple):
    """``S``, ``R`` (None for an identity), ``C`` and ``t`` on a tape."""

    sds: Slots
    correlation_root: Slots | None
    root: Slots
    centre: Slots


class WeightPilot:
    """A pilot fit from some theta, at whose SDs and length scales ``H`` is read off.

    Attributes
    ----------
    inner, to_inner
        The likelihood in which the weights are coefficients at the end of theta, and the matrix
        from ``w`` to those.
    theta
        The pilot's estimates, with the SDs and length scales that it was given.
    places, spreads
        The positions of ``b`` in theta, and posterior SDs for the first of them, which are free
        to be stretched.
    """

    def __init__(
        self,
        structure: Structure,
        priors: Sequence[Prior],
        build: Build,
        theta: Floats,
        *,
        is_alone: bool = True,
    ) -> None:
        smooths = structure.with_terms(Expansion)
        self._effects, self._hyper = smooths.effects, smooths.hyperparameters
        self._priors, size = priors, sum(effect.size for effect in self._effects)
        roots = {effect: _rough_root(effect, theta) for effect in self._effects}
        structure = _as_columns(structure, roots, len(theta))
        priors = [*priors, *[STANDARD_NORMAL] * size]
        start = np.append(theta, np.zeros(size))
        self.inner = build(structure, priors).around(start, is_alone=is_alone)
        data = self.inner.quadratic(start)
        centre, self._noise = data.centre, data.noise
        self.theta = centre[: len(theta)].copy()
        self.theta[self._hyper] = theta[self._hyper]

        # Those that are not stretched come last, so that the others are drawn given them.
        beliefs, columns = Beliefs.of(priors), list(map(positions, structure.predictors.values()))
        free = np.flatnonzero(data.information.diagonal()[: len(theta)])
        movable = np.setdiff1d(np.intersect1d(free, np.concatenate(columns)), self._noise.places)
        stretched = [k for k in movable if is_unbounded(priors[k])]
        self.places = np.array([*stretched, *(k for k in free if k not in stretched)], np.int64)
        self.spreads = data.spread[stretched]
        places = np.append(np.arange(len(theta), len(start)), self.places)
        of_mu = np.concatenate([columns[0], *map(positions, structure.nlpars.values())])
        self._is_of_mu, is_weight = np.isin(places, of_mu), places >= len(theta)

        information = data.information[np.ix_(places, places)]
        score = data.slope[places] + information @ (is_weight * centre[places])
        change = linalg.block_diag(*map(np.linalg.inv, roots.values()), np.eye(len(free)))
        self.to_inner = sparse.csr_array(change[:size, :size])
        self._information, self._score = change.T @ information @ change, change.T @ score
        pull = np.where(is_weight, 0.0, beliefs.precision_at(centre)[places])
        self._prior = np.where(is_weight, 1.0, pull + _RIDGE * information.diagonal())
        self._pull = pull * (beliefs.centre - centre)[places]

    def conditional(self, tape: Tape, theta: Slots) -> Conditional:
        read = theta[[*self._hyper, *self._noise.places]]
        return tape.once(self, read, partial(self._factorise, tape, theta))

    def marginal(self) -> Program:
        """Up to a constant, the log-likelihood of the SDs and length scales under ``H``."""
        tape = Tape(len(self.theta))
        _, _, root, centre = self._factorise(tape, tape.inputs)
        add_dot(tape, 0.5, centre, centre)
        inverse_root(tape, Slots(root.places.diagonal()), log_weight=2.0)
        return tape.program()

    def tuned(self) -> Floats:
        """Theta with the SDs and length scales that are most probable under the pilot's ``H``."""
        from scipy.optimize import minimize

        program, beliefs = self.marginal(), Beliefs.of(self._priors, self._hyper)
        point = beliefs.point(self.theta)
        free = [k for k in self._hyper if beliefs.is_free[k]]

        def loss(values: Floats) -> tuple[float, Floats]:
            point[free] = values
            theta, stretch = beliefs.theta(point)
            (height,), (gradient,) = program.gradient(theta[None])
            away = (point - beliefs.centre)[free]
            pull = beliefs.precision_at(point)[free] * away
            return pull @ away / 2 - height, pull / 2 - (gradient * stretch)[free]

        if free:
            bounds = point[free, None] + [-_FARTHEST_TUNING, _FARTHEST_TUNING]
            point[free] = minimize(loss, point[free], jac=True, bounds=bounds, tol=1e-4).x
        return beliefs.theta(point)[0]

    def _factorise(self, tape: Tape, theta: Slots) -> Conditional:
        ops, size, levels = TapeOps(tape), len(self._information), tape.constant([0.0, 1.0])
        sds = Slots.join(effect.sds(ops, theta) for effect in self._effects)
        # What the data says about mu's columns grows as its noise falls.
        clarity = Slots.join([levels[1], inverse_root(tape, self._noise.variance(tape, theta))])
        clarity = clarity[self._is_of_mu.astype(np.int64)]
        scales = ops.multiply(Slots.join([sds, levels[[1] * len(self.places)]]), clarity)
        score = ops.multiply(scales, tape.rescale(clarity, self._score))
        blocks, whole = [effect.root(ops, theta) for effect in self._effects], None
        if all(block is None for block in blocks):
            precision = dense.scaled(tape, self._information, scales, self._prior)
        else:
            whole = levels[np.eye(size, dtype=np.int64)]
            ends = np.cumsum([0, *(effect.size for effect in self._effects)])
            for block, first, last in zip(blocks, ends, ends[1:], strict=False):
                if block is not None:
                    whole = whole.replaced(np.s_[first:last, first:last], block)
            turned = dense.congruence(tape, self._information, ops.multiply(whole, scales[:, None]))
            precision = tape.rescale(turned, 1.0, np.diag(self._prior).ravel())
            score = ops.product(score[None], whole)
        root = dense.cholesky(tape, precision)
        centre = dense.solve(tape, root, tape.rescale(score, 1.0, self._pull))
        return Conditional(sds, whole, root, centre)


def _rough_root(effect: Effect, theta: Floats) -> Floats:
    """A well-conditioned square root of about the effect's covariance."""
    sds, axes = effect.sds(DRAWS, theta[:, None])[:, 0], np.eye(effect.size)
    if effect.correlations is not None:
        correlations = effect.correlations(DRAWS, theta[:, None])[:, :, 0]
        variances, axes = np.linalg.eigh(correlations * np.outer(sds, sds))
        sds = np.sqrt(np.abs(variances))
    return axes * np.maximum(sds, _LEAST_SD * (sds.max() or _LEAST_SD))


def _as_columns(structure: Structure, roots: dict[Effect, Floats], first: int) -> Structure:
    """The model with each weight as a coefficient, whose prior is about standard normal."""
    predictors, others = {}, structure.with_terms(Products).predictors
    for name, predictor in structure.with_terms(Expansion).predictors.items():
        predictors[name] = replace(predictor.unpenalised(), terms=others[name].terms)
        for term in predictor.terms.values():
            assert isinstance(term, Expansion)
            for effect, design in term.designs.items():
                places = range(first, first := first + effect.size)
                predictors[name] = predictors[name].with_columns(design @ roots[effect], places)
    return replace(structure.with_predictors(predictors), has_weights=True)
