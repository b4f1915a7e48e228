"""What the likelihoods that rest on a pilot fit have in common."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property
from typing import Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine import stretches, vectors
from bayesformula.engine.levels import LevelPosterior
from bayesformula.engine.tape import Slots, Tape, evaluate
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.events import row_weights
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.pilot.approximation import Approximation, Quadratic
from bayesformula.regression.pilot.derivatives import Density
from bayesformula.regression.pilot.guesses import TYPICAL_DF
from bayesformula.regression.pilot.pilot import Pilot
from bayesformula.regression.structure import Free, Structure
from bayesformula.regression.transforms import tails
from bayesformula.regression.transforms.conditionals import Conditional, approximate, to_coordinates
from bayesformula.regression.transforms.rescaling import FEW, Axes, GroupRescaling, SigmaRescaling
from bayesformula.regression.transforms.ridge import Ridge

_WIDENING = 3.0

type Given = Callable[[Tape, Slots, Slots], tuple[LevelPosterior, Slots]]
"""From theta and the variates: the first grouping's posterior, and the others' effects."""


class PilotedLikelihood(Likelihood):
    """Takes its starting values, estimates and rescaling from a pilot fit.

    Parameters
    ----------
    n_variates
        How many of the effects are sampled.
    """

    def __init__(self, structure: Structure, priors: Sequence[Prior], *, n_variates: int) -> None:
        self._structure, self._priors, self._groupings = structure, priors, Groupings(structure)
        self._n_variates, self.cases = n_variates, float(row_weights(structure.response).sum())
        self._peak: Floats | None = None
        self._is_alone = True
        sigma = structure.dpars.get("sigma")
        self._sigma = sigma.position if isinstance(sigma, Free) else None
        self.tuning = _tuning(structure, self._groupings, len(priors))

    @abstractmethod
    def _density(self) -> Density:
        """The rows' log-likelihood, for the pilot."""

    @property
    def approximation(self) -> Approximation:
        return self._pilot.approximation

    def start(self) -> Start:
        found = self._pilot.approximation
        spread = found.spread
        for grouping in self._groupings.all:
            precision = grouping.n_levels**-0.5
            spread[grouping.sds] = precision * found.theta[grouping.sds]
            for block in grouping.blocks:
                spread[list(block.correlations)] = precision
                if block.df is not None:
                    spread[block.df] = TYPICAL_DF
        if baseline := self._structure.baseline:
            shares = found.theta[list(baseline.members)]
            spread[list(baseline.members)] = np.minimum(shares / 4, np.sqrt(shares / self.cases))
        return Start(
            theta=found.theta[None],
            spread=spread,
            # At zero, many small errors in the effects' spreads would add up to a false mode.
            variate_noise=np.sign(np.random.default_rng(0).standard_normal(self._n_variates)),
        )

    def around(self, peak: Floats, *, is_alone: bool) -> Self:
        remade = copy(self)
        for name in list(vars(remade)):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(remade, name)
        remade._peak, remade._is_alone = peak, is_alone
        return remade

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        theta = self.arrange_spreads(tape, theta)
        is_short = self.cases - len(self._pilot.coefficients) < FEW
        change = (
            self._sigma_rescaling()
            if is_short and not self._few_levels
            else self.group_rescaling(len(theta), is_short=is_short)
        )
        return theta if change is None else change.apply(tape, theta)

    def arrange_spreads(self, tape: Tape, theta: Slots) -> Slots:
        """The part of ``arrange`` that changes only SDs and shapes."""
        # Which of these run depends on the data, and other data should compile nothing.
        for kernel in (*vectors.KERNELS, *stretches.KERNELS) if self._groupings.all else ():
            _ = kernel.address
        ridge = self._ridge()
        for change in (self._tails(ridge), ridge):
            if change is not None:
                theta = change.apply(tape, theta)
        return theta

    def group_rescaling(self, size: int, *, is_short: bool = False) -> GroupRescaling | None:
        """For the coefficients among the first ``size`` of theta, if a grouping has few levels."""
        # A stretch about one peak would bend any other into a thin ridge.
        if not (self._few_levels and self._is_alone):
            return None
        wide = self._pilot.widened(np.array(self._few_levels), _WIDENING)
        theta = self._pilot.approximation.theta
        return GroupRescaling.of(
            self._axes(wide.root, size), self._groupings, theta, wide, is_short
        )

    def quadratic(self, near: Floats) -> Quadratic:
        return self._pilot.quadratic()

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        """None where the pilot's model leaves out a dependence or fixes the baseline hazard."""
        is_same = all(b.related is None and b.df is None for b in self._structure.groups)
        is_same &= self._structure.baseline is None
        return self._pilot.estimates if is_same and not self._structure.residuals else {}

    def _with_first_drawn(
        self, given: Given, theta: Floats, variates: Floats, rng: np.random.Generator
    ) -> Floats:
        """Every effect, where the first grouping's were integrated out and the others' sampled."""
        first = self._groupings.all[0]

        def stages(tape: Tape, theta: Slots, variates: Slots, noise: Slots) -> Slots:
            posterior, sampled = given(tape, theta, variates)
            return Slots.join([posterior.effects(noise.reshape(-1, first.n_levels)), sampled])

        return evaluate(stages, theta, variates, rng.standard_normal((len(theta), first.size)))

    def _later_variates(self, theta: Floats, effects: Values) -> Floats:
        """Invert ``_with_first_drawn``."""

        def stages(tape: Tape, theta: Slots, sampled: Slots) -> Slots:
            return to_coordinates(tape, self._later, theta, sampled)

        if not self._n_variates:
            return theta[:, :0]
        return evaluate(stages, theta, self._groupings.vectors(effects)[:, -self._n_variates :])

    @property
    def _later(self) -> list[Conditional]:
        return self._conditionals[1:] if self._n_variates else []

    def _ridge(self) -> Ridge | None:
        if self._sigma is None or not self._groupings.all:
            return None
        theta, weights = self._pilot.approximation.theta, row_weights(self._structure.response)
        return Ridge.of(self._priors, theta, self._sigma, self._groupings.all[0], weights)

    def _tails(self, ridge: Ridge | None) -> tails.Tails | None:
        found = list(tails.of_shape(self._priors, self._structure))
        for number, conditional in enumerate(self._conditionals):
            spare = ridge.rest if ridge and not number else 1.0
            found += tails.of_sds(self._priors, self._pilot.approximation.theta, conditional, spare)
        return tails.Tails(found) if found else None

    def _sigma_rescaling(self) -> SigmaRescaling | None:
        if self._sigma is None or len(self._structure.predictors) > 1 or not self._is_alone:
            return None
        found = self._pilot.approximation
        axes = self._axes(found.root, len(found.theta))
        precision = axes.prior_precision(found.root, found.prior_precision)
        return SigmaRescaling.of(axes, precision, self._sigma, found.theta[self._sigma])

    def _axes(self, root: Floats, size: int) -> Axes:
        found = self._pilot.approximation
        thresholds = [predictor.thresholds for predictor in self._structure.predictors.values()]
        # The noise's parameters set the scale. Leaving them out keeps the Jacobian triangular.
        alone = [[k] for k in self._pilot.coefficients if k < size and k not in found.noise.places]
        return Axes.of(self._priors, found.theta, root, [*alone, *thresholds])

    @cached_property
    def _few_levels(self) -> list[int]:
        """The SDs of the groupings that have few levels."""
        return [k for each in self._groupings.all if each.n_levels < FEW for k in each.sds]

    @cached_property
    def _conditionals(self) -> list[Conditional]:
        return approximate(self._groupings, self._pilot.approximation)

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(self._structure, self._groupings, self._priors, self._density(), self._peak)


def _tuning(structure: Structure, groupings: Groupings, n_parameters: int) -> Tuning:
    """Shorter steps where little data leaves the posterior far from normal."""
    rows_each = row_weights(structure.response).sum() / n_parameters
    levels_each = min((f.n_levels / len(f.columns) for f in groupings.all), default=np.inf)
    # A shift with a formula meets a wall at the smallest response, and no bound keeps it off.
    dpars = structure.family.definition.dpars
    has_wall = any(d.upper == "min_Y" and d.name in structure.predictors for d in dpars)
    # The last splines of a baseline hazard rest on the few rows that are still at risk.
    if rows_each < 10 or levels_each < 8 or has_wall or structure.baseline:
        return Tuning(warmup=300, target_accept=0.95)
    # Two parameters of shape and spread trade off along a curve until there is much data.
    if rows_each < (300 if len(dpars) > 1 else 50) or levels_each < 20:
        return Tuning(warmup=300, target_accept=0.9)
    return Tuning()
