"""A quick normal approximation to the posterior, from which the sampler's coordinates are made.

Its errors cost speed and never accuracy. Newton steps for the coefficients and effects alternate
with updates of the group SDs. Each row's derivatives are averaged over two points, an effect's
posterior SD either side, so that effects with little data do not soak up the residual spread.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from bayesformula.arrays import Floats
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.beliefs import Beliefs
from bayesformula.regression.likelihood.columns import centred, positions
from bayesformula.regression.likelihood.elimination import (
    LEAST_SD,
    Elimination,
    Matrix,
    level_blocks,
)
from bayesformula.regression.likelihood.elimination import positive_part as level_covariances
from bayesformula.regression.likelihood.factors import Factors
from bayesformula.regression.likelihood.guesses import guess
from bayesformula.regression.likelihood.noise import Noise
from bayesformula.regression.structure import Free, Predictor, Structure

type Density = Callable[[Floats, Floats], tuple[float, Floats, Floats]]
"""From theta and the predictors, a row each, to the log-likelihood and its two gradients."""

_PROBE = 1e-5
_NUDGE = 0.05
_MOST_STEPS = 30
_LONGEST_SCALAR_STEP = 2.0
_SETTLED_GAIN = 0.05
_SETTLED_SD = 0.06


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Approximation:
    """A normal distribution for the coefficients and effects, at fixed group SDs.

    Attributes
    ----------
    theta, effects
        Its centre. The correlations are zero.
    root
        The error of ``theta`` is ``root @ e``, for a standard normal ``e``.
    loadings
        The effects' covariance with ``-e``.
    information, coupling
        The likelihood's curvature among the effects, and between them and ``theta``.
    noise
        How the curvature changes with ``theta``. ``coupling`` leaves out that change's effect.
    prior_precision
        The curvature that the prior gave each entry of ``theta``.
    """

    theta: Floats
    effects: Floats
    root: Floats
    loadings: Floats
    information: Matrix
    coupling: Floats
    prior_precision: Floats
    noise: Noise
    is_settled: bool

    @property
    def spread(self) -> Floats:
        return np.linalg.norm(self.root, axis=1)


class _Slopes(NamedTuple):
    height: float
    scalars: Floats
    rows: Floats


class _Curvature(NamedTuple):
    """Minus the second derivatives: within each row, of rows by scalars, and among scalars."""

    rows: Floats
    mixed: Floats
    scalars: Floats

    def cautious(self) -> "_Curvature":
        """A version that is sure to be positive."""
        rows = np.abs(self.rows) * np.eye(len(self.rows))[:, :, None]
        return _Curvature(rows, 0 * self.mixed, np.diag(np.abs(np.diag(self.scalars))))


class _Step(NamedTuple):
    point: Floats
    effects: Floats
    gain: float
    root: Floats
    loadings: Floats
    information: Matrix
    coupling: Floats


class Pilot:
    """Fits the approximation.

    It moves the free *coefficients* of the predictors, along axes that make their columns
    orthonormal, and the *scalars*: thresholds, and distributional parameters without a formula.
    """

    def __init__(
        self, structure: Structure, factors: Factors, priors: Sequence[Prior], density: Density
    ) -> None:
        self._factors, self._density = factors, density
        predictors = structure.predictors
        unlinked = [dpar.position for dpar in structure.dpars.values() if isinstance(dpar, Free)]
        sds = [k for factor in factors.all for k in factor.sds]
        self._beliefs = beliefs = Beliefs.of(priors, [*unlinked, *sds])
        self._guesses = guess(structure, len(priors))
        thresholds = [k for predictor in predictors.values() for k in predictor.thresholds]
        self._scalars = [k for k in (*thresholds, *unlinked) if beliefs.is_free[k]]
        self._spreads = _spreads(structure, beliefs)
        self._places = [positions(predictor) for predictor in predictors.values()]
        self._columns = [centred(predictor) for predictor in predictors.values()]
        self._offsets = [0.0 if p.offset is None else p.offset for p in predictors.values()]
        self._designs = {
            k: design for k, name in enumerate(predictors) if (design := factors.design(name)).nnz
        }
        self._transposed = {k: design.T.tocsr() for k, design in self._designs.items()}
        shape = (len(predictors), structure.rows)
        self._signs = np.random.default_rng(0).choice([-1.0, 1.0], shape)

        bases, self._axes = [], []
        for places, columns, unit in zip(
            self._places, self._columns, self._guesses.units, strict=True
        ):
            free = beliefs.is_free[places]
            pull = np.diag(np.sqrt(beliefs.precision[places[free]]))
            upper = np.linalg.qr(np.vstack([columns[:, free] / unit, pull]), mode="r")
            bases.append(linalg.solve_triangular(upper, np.eye(len(upper))))
            self._axes.append(columns[:, free] @ bases[-1])
        self.coefficients = np.concatenate([p[beliefs.is_free[p]] for p in self._places])
        self._moving = np.array([*self.coefficients, *self._scalars], np.int64)
        self._basis = linalg.block_diag(*bases, np.eye(len(self._scalars)))

    @cached_property
    def approximation(self) -> Approximation:
        effects, still = np.zeros(self._factors.size), np.zeros_like(self._signs)
        points = [self._beliefs.point(theta) for theta in self._guesses.thetas]
        heights = [self._slopes(p, self._predict(p, effects), still).height for p in points]
        return self._fit(self._beliefs, points[int(np.argmax(heights))], effects)

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        """The coefficients and their errors once their priors are lifted, if that settles."""
        start, places = self.approximation, self.coefficients
        if start.prior_precision[places] @ start.spread[places] ** 2 < 0.02:
            found = start
        else:
            point = self._beliefs.point(start.theta)
            found = self._fit(self._beliefs.without(places.tolist()), point, start.effects)
        pairs = zip(found.theta[places], found.spread[places], strict=True)
        return dict(zip(places.tolist(), pairs, strict=True)) if found.is_settled else {}

    def _fit(self, beliefs: Beliefs, point: Floats, effects: Floats) -> Approximation:
        noise, change = np.zeros_like(self._signs), np.inf if self._factors.size else 0.0
        with np.errstate(all="ignore"):
            for count in range(1, _MOST_STEPS + 1):
                predictors = self._predict(point, effects)
                slopes = self._slopes(point, predictors, noise)
                while not np.isfinite(slopes.height) and noise.any():
                    noise = np.where(np.abs(noise) > _PROBE * np.abs(predictors), noise / 4, 0.0)
                    slopes = self._slopes(point, predictors, noise)
                curvature = self._curvature(point, predictors, noise, slopes)
                try:
                    step = self._newton(beliefs, point, effects, slopes, curvature)
                except np.linalg.LinAlgError:
                    step = self._newton(beliefs, point, effects, slopes, curvature.cautious())
                length = self._search(beliefs, point, effects, noise, slopes.height, step)
                point, effects = point + length * step.point, effects + length * step.effects
                is_settled = step.gain < _SETTLED_GAIN * (1 + np.sqrt(len(effects)))
                if (change < _SETTLED_SD and (is_settled or not length)) or count == _MOST_STEPS:
                    break
                if self._factors.size:
                    point, noise, change = self._update_sds(beliefs, point, effects, step)
        theta, stretch = beliefs.theta(point)
        moving = self._moving
        root = np.zeros((len(theta), len(moving)))
        root[moving] = stretch[moving, None] * self._basis @ step.root
        coupling = np.zeros((len(effects), len(theta)))
        coupling[:, moving] = linalg.solve_triangular(self._basis, step.coupling.T, trans="T").T
        coupling /= stretch
        growth = self._noise(point, effects, noise)
        scores = effects / np.maximum(theta[self._factors.sds], LEAST_SD) ** 2
        coupling[:, growth.places] -= np.outer(scores, growth.slopes)
        # A straight line cannot follow a parameter that ranges over orders of magnitude.
        is_vague = np.linalg.norm(root, axis=1) > stretch / 4
        coupling[:, is_vague & (np.isfinite(beliefs.lower) != np.isfinite(beliefs.upper))] = 0.0
        return Approximation(
            theta=theta,
            effects=effects,
            root=root,
            loadings=step.loadings,
            information=step.information,
            coupling=coupling,
            prior_precision=beliefs.precision_at(point) / stretch**2,
            noise=growth,
            is_settled=bool(is_settled and np.isfinite(slopes.height)),
        )

    def _noise(self, point: Floats, effects: Floats, jitter: Floats) -> Noise:
        """See how the information about mu answers to each parameter that sets a spread."""
        probe = _PROBE * self._guesses.units[:, None] * np.eye(len(jitter), 1)

        def information(point: Floats) -> float:
            predictors = self._predict(point, effects)
            lower, upper = (self._slopes(point, predictors + p, jitter) for p in (0, probe))
            return (lower.rows - upper.rows)[0].sum()

        theta, stretch = self._beliefs.theta(point)
        slopes = {}
        for k, is_log in self._spreads.items() if list(self._designs) == [0] else ():
            nudge = _NUDGE * (np.arange(len(point)) == k)
            with np.errstate(all="ignore"):
                slope = np.log(information(point + nudge) / information(point - nudge)) / _NUDGE / 2
                slope *= 1.0 if is_log else theta[k] / stretch[k]
            slopes[k] = slope if np.isfinite(slope) else 0.0
        return Noise.of_rows(theta, slopes, {k for k, is_log in self._spreads.items() if is_log})

    def _predict(self, point: Floats, effects: Floats) -> Floats:
        parts = zip(self._columns, self._places, self._offsets, strict=True)
        predictors = np.array(
            [columns @ point[places] + offset for columns, places, offset in parts]
        )
        for k, design in self._designs.items():
            predictors[k] += design @ effects
        return predictors

    def _slopes(self, point: Floats, predictors: Floats, noise: Floats) -> _Slopes:
        theta, stretch = self._beliefs.theta(point)
        height, by_theta, by_row = self._density(theta, predictors + noise)
        if noise.any():
            mirrored = self._density(theta, predictors - noise)
            height, by_theta = (height + mirrored[0]) / 2, (by_theta + mirrored[1]) / 2
            by_row = (by_row + mirrored[2]) / 2
        return _Slopes(height, (by_theta * stretch)[self._scalars], by_row)

    def _curvature(
        self, point: Floats, predictors: Floats, noise: Floats, slopes: _Slopes
    ) -> _Curvature:
        """Rows are independent, so one probe of a predictor serves them all."""
        units, size = self._guesses.units, len(self._scalars)
        probes = np.diag(_PROBE * units)[:, :, None]
        by_row = [self._slopes(point, predictors + probe, noise) for probe in probes]
        points = np.tile(point, (size, 1))
        points[np.arange(size), self._scalars] -= _PROBE
        by_scalar = [self._slopes(moved, predictors, noise) for moved in points]
        mixed, scalars = np.zeros((size, *predictors.shape)), np.eye(size)
        if not all(np.isfinite(each.height) for each in (slopes, *by_row, *by_scalar)):
            rows = np.diag(units**-2.0)[:, :, None] * np.ones(predictors.shape[1])
            return _Curvature(rows, mixed, scalars)
        rows = np.array([slopes.rows - each.rows for each in by_row]) / (
            _PROBE * units[:, None, None]
        )
        for k, each in enumerate(by_scalar):
            mixed[k] = (each.rows - slopes.rows) / _PROBE
            scalars[k] = (each.scalars - slopes.scalars) / _PROBE
        return _Curvature((rows + rows.transpose(1, 0, 2)) / 2, mixed, (scalars + scalars.T) / 2)

    def _newton(
        self,
        beliefs: Beliefs,
        point: Floats,
        effects: Floats,
        slopes: _Slopes,
        curvature: _Curvature,
    ) -> _Step:
        moving, first = self._moving, len(self.coefficients)
        own, coupling = [], np.zeros((len(effects), len(moving)))
        for k, axes in enumerate(self._axes):
            parts = [
                w[:, None] * other for w, other in zip(curvature.rows[k], self._axes, strict=True)
            ]
            weighted = np.hstack([*parts, curvature.mixed[:, k].T])
            own.append(axes.T @ weighted)
            if k in self._designs:
                coupling += self._transposed[k] @ weighted
        top = np.vstack(own)
        matrix = np.vstack([top, np.hstack([top[:, first:].T, curvature.scalars])])
        by_axis = [rows @ axes for rows, axes in zip(slopes.rows, self._axes, strict=True)]
        pull = beliefs.precision_at(point)[moving]
        matrix += self._basis.T * pull @ self._basis
        gradient = np.concatenate([*by_axis, slopes.scalars])
        gradient -= (pull * (point - beliefs.centre)[moving]) @ self._basis

        information, solved, gain = None, np.zeros((0, len(moving) + 1)), 0.0
        if len(effects):
            theta = beliefs.theta(point)[0]
            sds = np.maximum(theta[self._factors.sds], LEAST_SD)
            information = self._information(curvature.rows)
            by_effect = (
                sum(z @ slopes.rows[k] for k, z in self._transposed.items()) - effects / sds**2
            )
            elimination = Elimination.of(information, self._factors.all[0], theta)
            solved = elimination.solve(sds, np.column_stack([coupling, by_effect]))
            matrix -= coupling.T @ solved[:, :-1]
            gradient -= coupling.T @ solved[:, -1]
            gain = by_effect @ solved[:, -1] / 2
        root = _inverse_root(matrix)
        along = root @ (root.T @ gradient)
        change = np.zeros(len(point))
        change[moving] = self._basis @ along
        return _Step(
            point=change,
            effects=solved[:, -1] - solved[:, :-1] @ along,
            gain=float(gain + gradient @ along / 2),
            root=root,
            loadings=solved[:, :-1] @ root,
            information=information,
            coupling=coupling,
        )

    def _information(self, weights: Floats) -> Matrix:
        terms = []
        for k, transposed in self._transposed.items():
            for other, design in self._designs.items():
                values = (
                    design.data.reshape(design.shape[0], -1) * weights[k, other, :, None]
                ).ravel()
                weighted = sparse.csr_array((values, design.indices, design.indptr), design.shape)
                terms.append(transposed @ weighted)
        total = sum(terms[1:], terms[0])
        total.sort_indices()
        return total

    def _search(
        self,
        beliefs: Beliefs,
        point: Floats,
        effects: Floats,
        noise: Floats,
        height: float,
        step: _Step,
    ) -> float:
        """How much of a step raises the posterior."""
        pull = beliefs.precision_at(point)
        sds = np.maximum(beliefs.theta(point)[0][self._factors.sds], LEAST_SD)

        def penalty(point: Floats, effects: Floats) -> float:
            return (pull @ (point - beliefs.centre) ** 2 + np.sum((effects / sds) ** 2)) / 2

        least = height - penalty(point, effects)
        length = 1 / max(
            1.0, np.abs(step.point[self._scalars]).max(initial=0) / _LONGEST_SCALAR_STEP
        )
        for _ in range(20):
            moved = point + length * step.point, effects + length * step.effects
            if (
                self._slopes(moved[0], self._predict(*moved), noise).height - penalty(*moved)
                > least
            ):
                return length
            length /= 2.5
        return 0.0

    def _update_sds(
        self, beliefs: Beliefs, point: Floats, effects: Floats, step: _Step
    ) -> tuple[Floats, Floats, float]:
        """New SDs, the predictors' posterior SDs with random signs, and the largest change."""
        theta, pull = beliefs.theta(point)[0], beliefs.precision_at(point)
        target, weight = theta.copy(), np.zeros(len(theta))
        names = list(self._factors.predictors)
        noise = np.zeros_like(self._signs)
        for factor in self._factors.all:
            sds, shape = theta[factor.sds], (len(factor.columns), factor.n_levels)
            blocks = level_blocks(step.information, factor, factor.start)
            covariance = level_covariances(blocks, sds)[1]
            for a, first in enumerate(factor.columns):
                for b, second in enumerate(factor.columns):
                    if first.dpar == second.dpar:
                        spread = covariance[:, a, b][factor.index] * first.values * second.values
                        noise[names.index(first.dpar)] += spread
            shared = (step.loadings[factor.span] ** 2).sum(axis=1).reshape(shape)
            unexplained = np.minimum(
                (np.einsum("jaa->aj", covariance) + shared).mean(axis=1) / sds**2, 1
            )
            determined = factor.n_levels * (1 - unexplained)
            squares = (effects[factor.span].reshape(shape) ** 2).sum(axis=1)
            # MacKay's update, with one imagined level more so that an SD stays clear of zero.
            target[factor.sds] = np.sqrt(
                (squares + 2 * unexplained * sds**2) / (determined + unexplained)
            )
            weight[factor.sds] = 2 * determined**2 / factor.n_levels + 0.5
        moves = (weight > 0) & beliefs.is_free
        blend = (weight * beliefs.point(target) + pull * beliefs.centre) / (weight + pull)
        change = np.where(moves & np.isfinite(blend), blend - point, 0.0)
        felt = np.abs(change) * np.minimum(1, np.sqrt(weight + pull) / 4)
        return point + change, self._signs * np.sqrt(np.maximum(noise, 0)), float(felt.max())


def _spreads(structure: Structure, beliefs: Beliefs) -> dict[int, bool]:
    """The positions of parameters such as sigma and shape, and whether each is a logarithm."""
    found = {}
    for dpar in structure.family.definition.dpars:
        match structure.dpars[dpar.name] if dpar.lower >= 0 and dpar.upper == np.inf else None:
            case Free(position):
                found[position] = False
            case Predictor(intercept=int(position)):
                found[position] = True
    return {k: is_log for k, is_log in found.items() if beliefs.is_free[k]}


def _inverse_root(matrix: Floats) -> Floats:
    """A square root of the inverse, with the curvatures' signs dropped so that steps climb."""
    scales = np.sqrt(np.abs(np.diag(matrix))) + 1e-8
    values, vectors = np.linalg.eigh((matrix + matrix.T) / (2 * np.outer(scales, scales)))
    return vectors / np.sqrt(np.maximum(np.abs(values), 1e-10)) / scales[:, None]
