"""A model, its priors and its draws: all that a fit knows."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import ConvergenceWarning, SpecificationError, warn
from bayesformula.posterior.diagnostics import Diagnostics, diagnose, problems
from bayesformula.posterior.effect_checks import Unsettled, effect_problem, unsettled
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Model, Values, before_data
from bayesformula.posterior.settings import Settings
from bayesformula.priors.resolved import Prior, require_proper
from bayesformula.priors.table import PriorTable

_LEAST_SHARE, _FEWEST_DRAWS = 0.01, 5


@dataclass(frozen=True, kw_only=True, eq=False)
class Draws:
    """Draws from a prior or a posterior, chain after chain along the first axis.

    Attributes
    ----------
    theta
        A column per parameter, on the scale that its prior is stated on.
    scalars, effects
        The same draws under their public names.
    stats
        The sampler's statistics for each draw. Independent draws have none.
    imputations
        How many data sets' draws follow one another. Only chains of the same one need agree.
    """

    chains: int
    theta: Floats
    scalars: Values
    effects: Values
    stats: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    imputations: int = 1

    @classmethod
    def of(cls, joint: JointPrior, chains: int, theta: Floats, effects: Values) -> Self:
        scalars = joint.model.scalars(joint.priors, theta, effects)
        return cls(chains=chains, theta=theta, scalars=scalars, effects=effects)

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def values(self) -> Values:
        return {**self.scalars, **self.effects}

    @cached_property
    def diagnostics(self) -> Diagnostics:
        parts = [diagnose(*part) for part in self._by_imputation(self.scalars)]
        rhat, bulk, tail = zip(*((p.rhat, p.ess_bulk, p.ess_tail) for p in parts), strict=True)
        return Diagnostics(parts[0].names, np.max(rhat, 0), np.sum(bulk, 0), np.sum(tail, 0))

    @cached_property
    def unsettled(self) -> list[Unsettled]:
        parts = self._by_imputation(self.effects)
        return sorted((each for part in parts for each in unsettled(*part)), reverse=True)

    def _by_imputation(self, values: Values) -> Iterator[tuple[Values, int]]:
        """Each data set's values, and the number of its chains."""
        size = len(self) // self.imputations
        for first in range(0, len(self), size):
            part = {name: draws[first : first + size] for name, draws in values.items()}
            yield part, self.chains // self.imputations

    @property
    def peaks(self) -> Integers:
        """The peak that each draw lies on, numbered from the greatest."""
        return self.stats.get("peak", np.zeros(len(self), np.int64))

    @property
    def peak_shares(self) -> dict[int, float]:
        """The share of the draws on each peak that holds enough to be worth naming."""
        counts = np.bincount(self.peaks)
        named = np.flatnonzero(counts >= max(_LEAST_SHARE * len(self), _FEWEST_DRAWS))
        return {peak: counts[peak] / len(self) for peak in named.tolist()}

    def by_chain[T: np.generic](self, array: NDArray[T]) -> NDArray[T]:
        """Split an array's first axis into chain and draw."""
        return array.reshape(self.chains, len(array) // self.chains, *array.shape[1:])


@dataclass(frozen=True, kw_only=True, eq=False)
class Result:
    """What sampling gave.

    Attributes
    ----------
    settings
        As they were used: the seed, warm-up and any target acceptance are filled in.
    requested, defaults
        The settings and the set of default priors as the user gave them.
    posterior, prior
        Either may be absent, as ``settings.sample_prior`` says. Prior draws lack whatever
        depends on a flat prior.
    cautions
        Warnings about the model or its priors, which stay in the summary.
    notes
        Facts about the posterior, for the summary, that call for no warning.
    doubts
        Reasons to distrust the draws that the draws themselves do not show.
    plug_in
        Whether predictions use estimates in place of `Model.integrated_out`, as old fits' do.
    other_data
        For a pooled regression, the imputed data sets after the model's own.
    versions
        The software that made the draws.
    """

    model: Model
    table: PriorTable
    settings: Settings
    requested: Settings
    defaults: str | None = None
    posterior: Draws | None
    prior: Draws | None
    cautions: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    plug_in: bool = False
    other_data: tuple[pd.DataFrame, ...] = ()
    versions: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        vars(self)["model"] = self.model.under(self.table)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # A model is unpickled without its priors' parameters.
        vars(self).update({key: value for key, value in state.items() if key != "joint"})
        self.__post_init__()

    @cached_property
    def priors(self) -> tuple[Prior, ...]:
        """One resolved prior for each of the model's parameters."""
        return self.table.resolve()

    @cached_property
    def joint(self) -> JointPrior:
        return JointPrior.of(self.model, self.priors)

    @property
    def prior_only(self) -> bool:
        return self.posterior is None

    @property
    def draws(self) -> Draws:
        """The posterior, or the prior of a prior-only fit."""
        draws = self.prior if self.posterior is None else self.posterior
        assert draws is not None
        return draws

    @property
    def imputations(self) -> int:
        """How many data sets the draws come from. The model holds only the first."""
        return self.draws.imputations

    def require_one_data_set(self, what: str) -> None:
        """Refuse what would take pooled draws for the posterior of the model's own data."""
        if self.imputations > 1:
            raise SpecificationError(
                f"{what} needs a fit to one data set, and this one is pooled over "
                f"{self.imputations}. Use each of fit_many's fits in turn."
            )

    def requested_draws(self, prior: bool) -> Draws:
        """The prior's draws if they are asked for, and otherwise the fit's own."""
        draws = self.prior if prior else self.draws
        if draws is None:
            if self.settings.sample_prior == "yes":
                require_proper(self.model.parameters, self.priors, "Drawing from this prior")
            raise SpecificationError('This fit has no prior draws. Refit with sample_prior="yes".')
        return draws

    def predictive_values(self, draws: Draws) -> Values:
        """The values to predict from. Each draw's are the same in every call, so calls pair up."""
        if draws is not self.posterior:
            return before_data(draws.values)
        if self.plug_in:
            return draws.values
        # Fits to different data may share a seed.
        entropy = np.frombuffer(draws.theta[-1].tobytes(), np.uint32).tolist()
        rng = np.random.default_rng([self.settings.seed or 0, *entropy])
        return {**draws.values, **self.model.integrated_out(len(draws), rng)}

    @cached_property
    def measures(self) -> Mapping[str, str]:
        if self.posterior is None or self.imputations > 1:
            return {}
        return self.model.measures(self.posterior.values, np.random.default_rng(self.settings.seed))

    @property
    def sampling_problems(self) -> list[str]:
        """Reasons to distrust the posterior draws, each with its remedy."""
        if self.posterior is None:
            return []
        draws = self.posterior
        found = [*self.doubts, *problems(draws.diagnostics, draws.stats, self.settings)]
        if draws.unsettled:
            found.append(effect_problem(draws.unsettled, self.model.effect_axes()))
        return found

    def warn(self, told: Container[str] = ()) -> None:
        """Raise the cautions, but for those ``told`` already, and the sampling problems."""
        for caution in self.cautions:
            if caution not in told:
                warn(caution)
        for problem in self.sampling_problems:
            warn(problem, ConvergenceWarning)
