"""Normal and lognormal regressions, whose data reduce to one triangular matrix."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from math import log, pi, sqrt
from typing import Self

import numpy as np
from scipy.linalg import solve_triangular

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot, inverse_root, product
from bayesformula.posterior.model import Likelihood, Start, Tuning
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.columns import LeastSquares, positions, triangle
from bayesformula.regression.events import row_weights
from bayesformula.regression.pilot.approximation import Quadratic
from bayesformula.regression.pilot.noise import Noise
from bayesformula.regression.pilot.normal_priors import Beliefs
from bayesformula.regression.structure import Fixed, Free, Predictor, Structure
from bayesformula.regression.transforms.rescaling import FEW, Axes, SigmaRescaling


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class NormalResponse:
    """A log-likelihood of ``constant - count log(s) - sum(weights (y - mu)**2) / (2 s**2)``.

    Attributes
    ----------
    y
        The response, or its logarithm, less any offset.
    sigma
        The position of ``s`` in theta. If None it is 1, and the weights hold the known errors.
    """

    predictor: Predictor
    y: Floats
    weights: Floats
    count: float
    constant: float
    sigma: int | None

    @classmethod
    def of(cls, structure: Structure) -> Self | None:
        """The response in this form, if it has one."""
        response, definition = structure.response, structure.family.definition
        if (
            not definition.is_normal
            or structure.family.link.name != "identity"
            or response.is_truncated
            or structure.residuals
            or (response.censoring is not None and response.censoring.any())
        ):
            return None
        predictor, sigma = structure.predictors["mu"], structure.dpars["sigma"]
        counts = row_weights(response)
        y = np.log(response.y) if definition.on_log_scale else response.y
        count = float(counts.sum())
        constant = -count * log(2 * pi) / 2 - (counts @ y if definition.on_log_scale else 0.0)
        if isinstance(sigma, Free) and response.se is None:
            weights, position = counts, sigma.position
        elif isinstance(sigma, Fixed):
            variances = np.full(len(y), sigma.value**2)
            variances += 0.0 if response.se is None else response.se**2
            weights, position = counts / variances, None
            constant -= counts @ np.log(variances) / 2
        else:
            return None
        return cls(
            predictor=predictor,
            y=y if predictor.offset is None else y - predictor.offset,
            weights=weights,
            count=count,
            constant=float(constant),
            sigma=position,
        )

    @property
    def y_with_offset(self) -> Floats:
        """What the whole linear predictor is fitted to."""
        return self.y if self.predictor.offset is None else self.y + self.predictor.offset

    @property
    def size(self) -> float:
        """The weighted norm of ``y``."""
        return sqrt(self.weights @ self.y**2)

    def add_normaliser(self, tape: Tape, theta: Slots) -> Slots:
        """Add all but the sum of squares, and return the precision that multiplies it."""
        tape.add_constant(self.constant)
        if self.sigma is None:
            return tape.constant(1.0)
        sigma = theta[self.sigma]
        reciprocal = inverse_root(tape, product(tape, sigma, sigma), log_weight=self.count)
        return product(tape, reciprocal, reciprocal)


class NormalLikelihood(Likelihood):
    """No group effects: the R factor of ``[X y]`` is sufficient."""

    def __init__(
        self, response: NormalResponse, priors: Sequence[Prior], propriety: Propriety | None
    ) -> None:
        self._response, self._priors = response, priors
        self._places = places = positions(response.predictor)
        self._factor = triangle(response.predictor, response.weights, response.y)
        if propriety:
            propriety.require_independent(response.predictor, self._factor, response.weights)
        self._beliefs = beliefs = Beliefs.of(priors)

        free = beliefs.is_free[places]
        self._free = places[free]
        known = self._factor[:, :-1][:, ~free] @ beliefs.constants[places[~free]]
        self._system = np.column_stack([self._factor[:, :-1][:, free], self._factor[:, -1] - known])
        self._fit = fit = LeastSquares.of(self._system)
        self._freedom = response.count - fit.rank
        self._sigma = 1.0
        if response.sigma is not None:
            is_exact = fit.is_exact(response.size)
            if propriety:
                propriety.require_residuals(
                    response.sigma, places, rows=response.count, rank=fit.rank, is_exact=is_exact
                )
            self._sigma = self._first_sigma(response.sigma, is_exact)
        self._theta, self._root = self._given(self._sigma)
        self.cases, self._is_stretched = response.count, self._freedom < FEW
        if self._freedom < FEW:
            self.tuning = Tuning(warmup=300, target_accept=0.95 if self._freedom < 10 else 0.9)

    def start(self) -> Start:
        spread = np.linalg.norm(self._root, axis=1)
        if (sigma := self._response.sigma) is not None:
            spread[sigma] = self._sigma / sqrt(2 * max(self._freedom, 1))
        return Start(theta=self._theta[None], spread=spread)

    def around(self, peak: Floats, *, is_alone: bool) -> Self:
        # The stretch is about the least-squares fit, and would bend any other peak.
        plain = copy(self)
        plain._is_stretched = False
        return plain

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        if (sigma := self._response.sigma) is None or not self._is_stretched:
            return theta
        axes = Axes.of(self._priors, self._theta, self._root, [[k] for k in self._free])
        precision = axes.prior_precision(self._root, self._beliefs.precision)
        return SigmaRescaling.of(axes, precision, sigma, self._sigma).apply(tape, theta)

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        precision = self._response.add_normaliser(tape, theta)
        residuals = tape.linear(self._factor[:, :-1], theta[self._places], -self._factor[:, -1])
        add_dot(tape, -0.5, residuals, product(tape, residuals, precision))

    def quadratic(self, near: Floats) -> Quadratic:
        """It is exact at any sigma. That of ``near`` is taken if the residuals give none."""
        position = self._response.sigma
        sigma, slopes = (1.0, {}) if position is None else (self._sigma, {position: -2.0})
        if position is not None and self._freedom < 5:
            sigma = near[position]
        theta, root = self._given(sigma)
        columns = np.zeros((len(self._system), len(theta)))
        columns[:, self._free] = self._system[:, :-1] / sigma
        slope = (self._system[:, -1] / sigma - columns @ theta) @ columns
        noise = Noise.of_rows(theta, slopes, dict.fromkeys(slopes, False))
        return Quadratic(theta, slope, columns.T @ columns, np.linalg.norm(root, axis=1), noise)

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        sigma, fit = self._response.sigma, self._fit
        if sigma is not None and self._freedom < 3:
            return {}
        scale = 1.0 if sigma is None else fit.residual / sqrt(self._freedom)
        triples = zip(self._free.tolist(), fit.coefficients, fit.errors, strict=True)
        found = {k: (value, scale * error) for k, value, error in triples if np.isfinite(error)}
        if sigma is not None:
            found[sigma] = scale, scale / sqrt(2 * self._freedom)
        return found

    def _first_sigma(self, position: int, is_exact: bool) -> float:
        if self._priors[position].is_constant:
            return self._priors[position].lower
        if is_exact:
            return float(np.std(self._response.y)) or 1.0
        return self._fit.residual / sqrt(max(self._freedom, self._response.count / 100))

    def _given(self, sigma: float) -> tuple[Floats, Floats]:
        """Theta's rough posterior mean at one sigma, and a square root of its covariance."""
        beliefs, free = self._beliefs, self._free
        pull = np.sqrt(beliefs.precision[free])
        prior_rows = np.column_stack([np.diag(pull), pull * beliefs.centre[free]])
        upper = np.linalg.qr(np.vstack([self._system / sigma, prior_rows]), mode="r")
        theta, root = np.nan_to_num(beliefs.constants), np.zeros((len(self._priors), len(free)))
        root[free] = solve_triangular(upper[:-1, :-1], np.eye(len(free)))
        theta[free] = root[free] @ upper[:-1, -1]
        if self._response.sigma is not None:
            theta[self._response.sigma] = sigma
        return theta, root
