"""A quick normal approximation to the posterior, from which the sampler's coordinates are made.

Its errors cost speed and never accuracy. Newton steps for the coefficients and effects alternate
with updates of the group SDs.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.links import IDENTITY
from bayesformula.priors.resolved import Prior
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.events import row_weights
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.pilot.approximation import Approximation, Quadratic
from bayesformula.regression.pilot.derivatives import Curvature, Density, Derivatives, Slopes
from bayesformula.regression.pilot.elimination import (
    LEAST_SD,
    Elimination,
    Matrix,
    solve_with_prior,
)
from bayesformula.regression.pilot.guesses import effects_at, guess, is_spread
from bayesformula.regression.pilot.noise import Noise, spreads
from bayesformula.regression.pilot.normal_priors import Beliefs
from bayesformula.regression.pilot.variances import probes, update_sds
from bayesformula.regression.structure import Free, Structure

_MOST_STEPS = 30
_LONGEST_SCALAR_STEP = 2.0
_SETTLED_GAIN = 0.05
_SETTLED_SD = 0.06
_NEGLIGIBLE_PRIOR = 0.02
_STEADY = 1.15
_EDGE = 0.5


class _State(NamedTuple):
    """Theta on the beliefs' scale, the effects, and the jitter of each predictor in each row."""

    point: Floats
    effects: Floats
    jitter: Floats


class _Step(NamedTuple):
    """A Newton step, the rise that it promises, and the curvature that it came from."""

    point: Floats
    effects: Floats
    gain: float
    root: Floats
    loadings: Floats
    probed: Floats
    information: Matrix
    coupling: Floats


class Pilot:
    """Fits the approximation.

    It moves the free *coefficients* of the predictors, along axes that make their columns
    orthonormal, and the *scalars*: thresholds, and distributional parameters without a formula.
    """

    def __init__(
        self,
        structure: Structure,
        groupings: Groupings,
        priors: Sequence[Prior],
        density: Density,
        start: Floats | None = None,
    ) -> None:
        self._structure, self._groupings = structure, groupings
        predictors = structure.predictors
        unlinked = [
            d.position for d in dict.fromkeys(structure.dpars.values()) if isinstance(d, Free)
        ]
        unlinked += structure.cuts.gaps if structure.cuts else ()
        sds = [k for grouping in groupings.all for k in grouping.sds]
        self._beliefs = beliefs = Beliefs.of(priors, [*unlinked, *sds])
        held = (structure.dpars[d.name] for d in structure.family.definition.dpars if is_spread(d))
        self._spreads = [dpar.position for dpar in held if isinstance(dpar, Free)]
        self._guesses = guess(structure, len(priors))
        self._starts = self._guesses.thetas if start is None else [start]
        self._is_at_peak = start is not None
        thresholds = [k for predictor in predictors.values() for k in predictor.thresholds]
        scalars = [k for k in (*thresholds, *unlinked) if beliefs.is_free[k]]
        self._derivatives = Derivatives(density, beliefs, scalars, self._guesses.units)
        self._places = [positions(predictor) for predictor in predictors.values()]
        self._columns = [centred(predictor) for predictor in predictors.values()]
        self._offsets = [0.0 if p.offset is None else p.offset for p in predictors.values()]
        designs = enumerate(map(groupings.design, predictors) if groupings.size else ())
        self._designs = {k: design for k, design in designs if design.nnz}
        self._transposed = {k: design.T.tocsr() for k, design in self._designs.items()}

        self._probes = probes(groupings)

        bases, self._axes = [], []
        parts = zip(self._places, self._columns, self._guesses.units, strict=True)
        for places, columns, unit in parts:
            free = beliefs.is_free[places]
            pull = np.diag(np.sqrt(beliefs.precision[places[free]]))
            upper = np.linalg.qr(np.vstack([columns[:, free] / unit, pull]), mode="r")
            bases.append(linalg.solve_triangular(upper, np.eye(len(upper))))
            self._axes.append(columns[:, free] @ bases[-1])
        self.coefficients = np.concatenate([p[beliefs.is_free[p]] for p in self._places])
        self._moving = np.array([*self.coefficients, *scalars], np.int64)
        self._basis = linalg.block_diag(*bases, np.eye(len(scalars)))

    @cached_property
    def approximation(self) -> Approximation:
        return self._describe(self._beliefs, *self._solution)

    def widened(self, sds: Integers, multiple: float) -> Approximation:
        """The approximation about the same centre, had some SDs been larger."""
        state, theta = self._solution[0], self.approximation.theta.copy()
        theta[sds] *= multiple
        point = state.point.copy()
        point[sds] = self._beliefs.point(theta)[sds]
        state, _, step = self._step(self._beliefs, state._replace(point=point))
        return self._describe(self._beliefs, state, step, is_settled=True)

    def quadratic(self) -> Quadratic:
        """What is left of the approximation when the priors are divided out."""
        found, places = self.approximation, self._moving
        # Noise enters as a multiplier, and a straight line cannot follow a vague bounded scalar.
        room = np.minimum(found.theta - self._beliefs.lower, self._beliefs.upper - found.theta)
        places = places[found.spread[places] < room[places] / 2]
        places = places[np.isin(places, self.coefficients) | ~np.isin(places, found.noise.places)]
        units, information = found.spread[places], np.zeros((len(found.theta),) * 2)
        inverse = np.linalg.inv(np.linalg.qr(found.root[places].T / units, mode="r"))
        prior = np.diag(found.prior_precision[places] * units**2)
        values, vectors = np.linalg.eigh(inverse @ inverse.T - prior)
        axes = vectors / units[:, None]
        information[np.ix_(places, places)] = axes * np.maximum(values, 1e-12) @ axes.T
        # At the centre the data's slope balances the prior's.
        away = found.theta - self._beliefs.theta(self._beliefs.centre)[0]
        slope = found.prior_precision * away
        return Quadratic(found.theta, slope, information, found.spread, found.noise)

    @cached_property
    def estimates(self) -> Mapping[int, tuple[float, float]]:
        """The coefficients and their errors once their priors are lifted, if that settles."""
        found, places = self.approximation, self.coefficients
        if found.prior_precision[places] @ found.spread[places] ** 2 > _NEGLIGIBLE_PRIOR:
            beliefs = self._beliefs.without(places.tolist())
            state, step, is_settled = self._fit(beliefs, self._solution[0])
            before = self._describe(beliefs, state, step, is_settled)
            found = self._describe(beliefs, state, self._step(beliefs, state)[2], is_settled)
            # Where the data alone sets no limit, the error grows with every step.
            places = places[found.spread[places] < _STEADY * before.spread[places]]
        pairs = zip(found.theta[places], found.spread[places], strict=True)
        return dict(zip(places.tolist(), pairs, strict=True)) if found.is_settled else {}

    @cached_property
    def _solution(self) -> tuple[_State, _Step, bool]:
        effects = np.zeros(self._groupings.size)
        if self._is_at_peak and self._groupings.size:
            effects = effects_at(self._structure, self._starts[0])
        still = np.zeros((len(self._columns), self._structure.rows))
        states = [_State(self._beliefs.point(t), effects, still) for t in self._starts]
        return self._fit(self._beliefs, max(states, key=self._height))

    @np.errstate(all="ignore")
    def _fit(self, beliefs: Beliefs, state: _State) -> tuple[_State, _Step, bool]:
        """The last state, the step that led to it, and whether that step was small."""
        signs = np.random.default_rng(0).choice(np.array([-1.0, 1.0]), state.jitter.shape)
        change = np.inf if self._groupings.size else 0.0
        for count in range(1, _MOST_STEPS + 1):
            state, height, step = self._step(beliefs, state)
            moved = self._search(beliefs, state, height, step)
            is_settled = step.gain < _SETTLED_GAIN * (1 + np.sqrt(self._groupings.size))
            is_over = change < _SETTLED_SD and (is_settled or moved is state)
            state = self._resolvable(moved)
            if is_over or count == _MOST_STEPS:
                break
            point, covariance = state.point, np.zeros((len(signs), *signs.shape))
            if self._groupings.size:
                point, covariance, change = update_sds(
                    self._groupings,
                    beliefs,
                    point,
                    state.effects,
                    step.information,
                    step.loadings,
                    step.probed,
                )
            if self._structure.has_weights:
                roots = np.split(step.root, np.cumsum([axes.shape[1] for axes in self._axes]))
                errors = [axes @ root for axes, root in zip(self._axes, roots, strict=False)]
                covariance += np.einsum("are,bre->abr", errors, errors)
            jitter = self._bounded(self._errors(covariance, signs), point)
            state = _State(point, state.effects, jitter)
        return state, step, bool(is_settled and np.isfinite(height))

    def _errors(self, covariance: Floats, signs: Floats) -> Floats:
        """A typical error of each predictor in each row."""
        return signs * np.sqrt(np.maximum(covariance.diagonal().T, 0))

    def _bounded(self, jitter: Floats, point: Floats) -> Floats:
        """At a given peak, keep mu's jitter within the rows' own spread.

        Under heavy tails a wider one lowers the curvature, which widens it again until the fit
        leaves that peak.
        """
        if self._is_at_peak and self._spreads and self._structure.predictors["mu"].link is IDENTITY:
            most = self._beliefs.theta(point)[0][self._spreads].sum()
            jitter[0] = np.clip(jitter[0], -most, most)
        return jitter

    def _resolvable(self, state: _State) -> _State:
        """Keep the smaller of two spreads, as in an ex-Gaussian, above what the rows can resolve.

        The best fit to a few rows for each effect has a sharp edge, which the posterior has not.
        """
        theta = self._beliefs.theta(state.point)[0]
        unknowns = self._groupings.size + len(self.coefficients)
        share = _EDGE * min(unknowns / row_weights(self._structure.response).sum(), 1.0)
        floor = share * theta[self._spreads].max(initial=0)
        if not (low := [k for k in self._spreads if theta[k] < floor]):
            return state
        theta[low], point = floor, state.point.copy()
        point[low] = self._beliefs.point(theta)[low]
        return state._replace(point=point)

    def _describe(
        self, beliefs: Beliefs, state: _State, step: _Step, is_settled: bool
    ) -> Approximation:
        (theta, stretch), moving = beliefs.theta(state.point), self._moving
        stretch = np.maximum(stretch, LEAST_SD)
        root = np.zeros((len(theta), len(moving)))
        root[moving] = stretch[moving, None] * self._basis @ step.root
        coupling = np.zeros((self._groupings.size, len(theta)))
        coupling[:, moving] = linalg.solve_triangular(self._basis, step.coupling.T, trans="T").T
        coupling /= stretch
        scores = state.effects / self._sds(state) ** 2
        coupling[:, self._noise.places] -= np.outer(scores, self._noise.slopes)
        # A straight line cannot follow a parameter that ranges over orders of magnitude.
        is_vague = np.linalg.norm(root, axis=1) > stretch / 4
        coupling[:, is_vague & (np.isfinite(beliefs.lower) != np.isfinite(beliefs.upper))] = 0.0
        return Approximation(
            theta=theta,
            effects=state.effects,
            root=root,
            loadings=step.loadings,
            information=step.information,
            coupling=coupling,
            noise=self._noise,
            prior_precision=beliefs.precision_at(state.point) / stretch**2,
            is_settled=is_settled,
        )

    @cached_property
    def _noise(self) -> Noise:
        point, effects, jitter = self._solution[0]
        theta, stretch = self._beliefs.theta(point)
        names = list(self._structure.predictors)
        is_of_mu = all(k == 0 or names[k] in self._structure.nlpars for k in self._designs)
        is_log = spreads(self._structure) if is_of_mu else {}
        elasticities = {
            k: self._derivatives.sensitivity(point, k, lambda p: self._predict(p, effects), jitter)
            * (1.0 if is_log[k] else theta[k] / stretch[k])
            for k in is_log
            if self._beliefs.is_free[k]
        }
        return Noise.of_rows(theta, elasticities, is_log)

    def _predict(self, point: Floats, effects: Floats) -> Floats:
        parts = zip(self._columns, self._places, self._offsets, strict=True)
        predictors = np.array([x @ point[places] + offset for x, places, offset in parts])
        for k, design in self._designs.items():
            predictors[k] += design @ effects
        return predictors

    def _sds(self, state: _State) -> Floats:
        return np.maximum(self._beliefs.theta(state.point)[0][self._groupings.sds], LEAST_SD)

    def _height(self, state: _State) -> float:
        predictors = self._predict(state.point, state.effects)
        return self._derivatives.slopes(state.point, predictors, state.jitter).height

    @np.errstate(all="ignore")
    def _step(self, beliefs: Beliefs, state: _State) -> tuple[_State, float, _Step]:
        """The state with the jitter that it allows, its log-likelihood, and a step from it."""
        predictors = self._predict(state.point, state.effects)
        slopes, jitter = self._derivatives.within_range(state.point, predictors, state.jitter)
        curvature = self._derivatives.curvature(state.point, predictors, jitter, slopes)
        try:
            step = self._newton(beliefs, state, slopes, curvature)
        except np.linalg.LinAlgError:
            step = self._newton(beliefs, state, slopes, curvature.cautious())
        return state._replace(jitter=jitter), slopes.height, step

    def _newton(
        self, beliefs: Beliefs, state: _State, slopes: Slopes, curvature: Curvature
    ) -> _Step:
        moving, size = self._moving, self._groupings.size
        own, coupling = [], np.zeros((size, len(moving)))
        for k, axes in enumerate(self._axes):
            parts = [w[:, None] * x for w, x in zip(curvature.rows[k], self._axes, strict=True)]
            weighted = np.hstack([*parts, curvature.mixed[:, k].T])
            own.append(axes.T @ weighted)
            if k in self._designs:
                coupling += self._transposed[k] @ weighted
        top = np.vstack(own)
        matrix = np.vstack([top, np.hstack([top[:, len(top) :].T, curvature.scalars])])
        by_axis = [rows @ axes for rows, axes in zip(slopes.rows, self._axes, strict=True)]
        pull = beliefs.precision_at(state.point)[moving]
        matrix += self._basis.T * pull @ self._basis
        gradient = np.concatenate([*by_axis, slopes.scalars])
        gradient -= (pull * (state.point - beliefs.centre)[moving]) @ self._basis

        information, solved, gain = None, np.zeros((0, len(moving) + 1)), 0.0
        probed = np.zeros(size)
        if size:
            information, sds = self._information(curvature.rows), self._sds(state)
            scores = sum(z @ slopes.rows[k] for k, z in self._transposed.items())
            scores -= state.effects / sds**2
            first, right = self._groupings.all[0], np.column_stack([coupling, scores, self._probes])
            if first.overlaps:
                solved = solve_with_prior(information, sds, right)
            else:
                theta = beliefs.theta(state.point)[0]
                solved = Elimination.of(information, first, theta).solve(sds, right)
            solved, answers = np.hsplit(solved, [len(moving) + 1])
            probed = (self._probes * answers).sum(axis=1)
            matrix -= coupling.T @ solved[:, :-1]
            gradient -= coupling.T @ solved[:, -1]
            gain = float(scores @ solved[:, -1]) / 2
        root = _inverse_root(matrix)
        along, change = root @ (root.T @ gradient), np.zeros(len(state.point))
        change[moving] = self._basis @ along
        return _Step(
            point=change,
            effects=solved[:, -1] - solved[:, :-1] @ along,
            gain=float(gain + gradient @ along / 2),
            root=root,
            loadings=solved[:, :-1] @ root,
            probed=probed,
            information=information,
            coupling=coupling,
        )

    def _information(self, weights: Floats) -> Matrix:
        terms = []
        for k, transposed in self._transposed.items():
            for other, design in self._designs.items():
                values = design.data.reshape(design.shape[0], -1) * weights[k, other, :, None]
                parts = values.ravel(), design.indices, design.indptr
                terms.append(transposed @ sparse.csr_array(parts, design.shape))
        return sum(terms[1:], terms[0]).sorted_indices()

    def _search(self, beliefs: Beliefs, state: _State, height: float, step: _Step) -> _State:
        """The state after as much of a step as raises the posterior."""
        pull, sds = beliefs.precision_at(state.point), self._sds(state)

        def penalty(state: _State) -> float:
            squares = np.sum((state.effects / sds) ** 2)
            return float(pull @ (state.point - beliefs.centre) ** 2 + squares) / 2

        least = height - penalty(state)
        longest = np.abs(step.point[self._derivatives.scalars]).max(initial=0)
        for length in 0.4 ** np.arange(20) / max(1.0, longest / _LONGEST_SCALAR_STEP):
            point, effects = (
                state.point + length * step.point,
                state.effects + length * step.effects,
            )
            if self._height(moved := _State(point, effects, state.jitter)) - penalty(moved) > least:
                return moved
        return state


def _inverse_root(matrix: Floats) -> Floats:
    """A square root of the inverse, with the curvatures' signs dropped so that steps climb."""
    scales = np.sqrt(np.abs(np.diag(matrix))) + 1e-8
    values, vectors = np.linalg.eigh((matrix + matrix.T) / (2 * np.outer(scales, scales)))
    return vectors / np.sqrt(np.maximum(np.abs(values), 1e-10)) / scales[:, None]
