"""What a kind of model must supply, so that nothing else asks which kind it is.

Throughout, ``theta`` has one row per draw and one column per parameter, each on the scale
that its prior is stated on. *Effects* are the unknowns with no row in the table, whose
prior depends on ``theta``: group effects, minor factors, shrunk cross-loadings.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.posterior.names import Names
from bayesformula.posterior.responses import Responses
from bayesformula.priors.parameters import CorrelationBlock, OrderedBlock, Parameter
from bayesformula.priors.shrinkage import CLASSES
from bayesformula.priors.table import PriorTable

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape
    from bayesformula.posterior.restriction import Restriction
    from bayesformula.priors.resolved import Prior
    from bayesformula.priors.rows import Row

type Values = Mapping[str, Floats]
"""Draws by name, each with the draws along its first axis."""

type Axes = Mapping[str, Sequence[Any] | pd.Index]
"""Labels along each named dimension."""

type Replicates = tuple[Floats | None, Floats, list[str]]
"""Any observed responses, rows by variables; each draw's simulation of them; and notes."""


def count_draws(values: Values) -> int:
    """The number of draws. No values at all stand for one draw of a model that is all fixed."""
    return len(next(iter(values.values()))) if values else 1


BEFORE_DATA = "before the data"


def before_data(values: Values) -> Values:
    """Mark draws as the prior's, so that no prediction from them leans on the responses."""
    return {**values, BEFORE_DATA: np.ones(count_draws(values))} if values else values


@dataclass(frozen=True, slots=True)
class Section:
    """One table of the summary: ``rows`` maps a scalar's name to its printed label."""

    title: str
    rows: Mapping[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class Start:
    """Where to look for the posterior.

    Attributes
    ----------
    theta
        One or more guesses, a row each, as ``Likelihood.arrange`` takes them. The mode is sought
        from every one. A guess outside a prior's support is moved inside.
    spread
        Each parameter's posterior SD, to within a factor of a hundred or so.
    variate_noise
        A value for each of the likelihood's own coordinates, which should be about standard
        normal. Peaks are sought with the density averaged over this step to either side.
    moving_variates
        How many of the leading variates are whitened together with theta.
    """

    theta: Floats
    spread: Floats
    variate_noise: Floats = field(default_factory=lambda: np.zeros(0))
    moving_variates: int = 0


@dataclass(frozen=True, slots=True, kw_only=True)
class Tuning:
    """The sampler settings that suit a likelihood, used where the user gives none."""

    warmup: int = 200
    target_accept: float = 0.8
    patience: float = 1.0
    """Multiplies the work that a second, more careful run may take."""


class Likelihood(ABC):
    """The data's density, with the effects integrated out or given coordinates to sample."""

    tuning: Tuning = Tuning()

    folded: frozenset[int] = frozenset()
    """Positions in ``theta`` to sample without bounds, because ``arrange`` folds them inside."""

    cautions: tuple[str, ...] = ()
    """Warnings that are raised before sampling, and stay in the summary."""

    notes: tuple[str, ...] = ()
    """Facts for the summary that call for no warning."""

    keeps_variates: bool = True
    """False to discard the draws of the variates after ``Start.moving_variates``.

    Each must then have one peak given theta, and ``effects`` gets only the leading ones.
    """

    is_searched: bool = True
    """False to sample from the first peak that is found, and seek no other."""

    cases: float = 100.0
    """The number of observations, which sets how far away other peaks are sought."""

    @abstractmethod
    def start(self) -> Start: ...

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        """Values of theta near which other peaks may lie, a row each, given theta at one."""
        return np.zeros((0, len(peak)))

    def hidden_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        """As ``further_starts``, for peaks that only coordinates made ``around`` them may show."""
        return np.zeros((0, len(peak)))

    def around(self, peak: Floats, *, is_alone: bool) -> "Likelihood":
        """The same likelihood, in coordinates that suit a peak at this theta.

        If the peak is not alone they must suit any other too, and ``arrange`` be one-to-one.
        """
        return self

    def unarranged(self, theta: Floats) -> Floats | None:
        """Values that ``arrange`` takes to about ``theta``, or None to have them solved for."""
        return None

    def as_kept(self) -> "Likelihood":
        """The same with any variates that a fit discards integrated out, for use on its draws."""
        return self

    def shortfall(self, values: Values, rng: np.random.Generator) -> Floats:
        """For each draw, an estimate of how far ``as_kept`` falls below the exact log density."""
        return np.zeros(count_draws(values))

    def smoothed(self) -> "Likelihood":
        """A stand-in without kinks, whose mode and curvature serve to whiten this one."""
        return self

    def softened(self, width: float) -> "Likelihood | None":
        """A stand-in whose density falls smoothly beyond any walls, or None if there are none.

        It is this density where ``Model.admissible`` holds. ``width`` is in rough posterior SDs.
        """
        return None

    def arrange(self, tape: "Tape", theta: "Slots", variates: "Slots") -> "Slots":
        """Map values that are easier to sample to ``theta``, adding any log Jacobian."""
        return theta

    @abstractmethod
    def add_to(self, tape: "Tape", theta: "Slots", variates: "Slots") -> None:
        """Add log p(data, variates | theta), with every normalising constant."""

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        """The effects' posterior draws: read off ``variates``, or drawn given the data."""
        return {}

    def variates(self, theta: Floats, effects: Values) -> Floats:
        """The coordinates that ``effects`` came from."""
        return np.zeros((len(theta), 0))

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        """Estimates and standard errors from the data alone, by position, where cheap."""
        return {}


class Model(ABC):
    """A specification and the data that it uses. Frozen, picklable and free of priors."""

    title: ClassVar[str]
    """What a report calls this kind of model."""

    parameters: tuple[Parameter, ...]
    blocks: tuple[CorrelationBlock | OrderedBlock, ...]

    notes: tuple[str, ...]
    """What was done to the data or assumed, for the table and the summary."""

    data: pd.DataFrame
    """The columns that the model reads, with the caller's index, before rows are dropped."""

    def symbols(self) -> Mapping[str, float]:
        """Names that priors and bounds may use for facts about the data, such as ``min_Y``."""
        return {}

    def screen(self, data: Any) -> None:
        """Refuse, or warn of, what is probably a mistake. ``data`` is as the user gave it.

        A saved fit is not screened again, so it still opens when a later release is stricter.
        """
        return

    @abstractmethod
    def description(self) -> dict[str, Any]:
        """The specification as JSON values. With ``data`` it rebuilds the model."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """The ``formula``, ``data`` and ``family`` from which ``fit`` would build this model."""

    @abstractmethod
    def on_rows(self, rows: Integers) -> Self:
        """The model on some rows of its data, with its parameters meaning what they do here."""

    def essence(self) -> dict[str, Any]:
        """The description, in one spelling for all that mean the same."""
        return self.description()

    @abstractmethod
    def with_observed(self, responses: Floats) -> Self:
        """This model with simulated responses, one draw of ``predict``, in place of its own.

        It serves only to be sampled. The parameters, designs and missing values stay as they are.
        """

    @abstractmethod
    def default_rows(self, defaults: str | None) -> Sequence["Row"]:
        """Every row of the prior table, in order, under a set of defaults."""

    def table(self, defaults: str | None) -> PriorTable:
        """The prior table before any override."""
        bare = self.bare()
        return bare.table_of(bare.default_rows(defaults), defaults)

    def under(self, table: PriorTable) -> Self:
        """The model with any further parameters that a table's shrinkage priors bring."""
        return self._listing((*self.bare().parameters, *table.unknowns[len(table.parameters) :]))

    def bare(self) -> Self:
        """Undo ``under``."""
        return self._listing(tuple(p for p in self.parameters if p.address.class_ not in CLASSES))

    def _listing(self, parameters: tuple[Parameter, ...]) -> Self:
        if parameters == self.parameters:
            return self
        model = object.__new__(type(self))
        vars(model).update(vars(self), parameters=parameters)
        return model

    def table_of(self, rows: Sequence["Row"], defaults: str | None) -> PriorTable:
        table = PriorTable(
            parameters=self.parameters,
            given=tuple(rows),
            notes=self.notes,
            symbols=self.symbols(),
            blocks=self.blocks,
        )
        table.resolve()
        return table

    def admissible(self, priors: Sequence["Prior"], theta: Floats) -> Booleans:
        """Which draws meet the constraints that bounds and blocks do not express."""
        return np.ones(len(theta), dtype=bool)

    def add_constraints(self, priors: Sequence["Prior"], tape: "Tape", theta: "Slots") -> None:  # noqa: B027
        """Make the density zero where ``admissible`` is false. The likelihood must do so too."""

    def sparse_correlations(self, priors: Sequence["Prior"]) -> list[list[int | None]] | None:
        """The matrices that ``admissible`` keeps positive definite, or None if it does more.

        Each lists its pairs' positions in theta, with None for a zero.
        """
        return []

    @abstractmethod
    def likelihood(self, priors: Sequence["Prior"]) -> Likelihood:
        """Prepare for sampling, refusing data or priors that give no proper posterior."""

    @property
    def restriction(self) -> "Restriction | None":
        """Any condition on the parameters and effects together, to which the prior is held."""
        return None

    def prior_effects(
        self, priors: Sequence["Prior"], theta: Floats, rng: np.random.Generator
    ) -> Values:
        """Draw the effects given ``theta``, ignoring the response and any ``restriction``."""
        return {}

    @abstractmethod
    def scalars(self, priors: Sequence["Prior"], theta: Floats, effects: Values) -> Values:
        """Every reported scalar under its public name, in the order of the draws' columns."""

    def names(self) -> Names:
        """What else a hypothesis may call them, and what their meanings rest on."""
        return Names()

    def effect_axes(self) -> Mapping[str, Axes]:
        """The labelled dimensions of each effect, after the draws."""
        return {}

    def count_effects(self) -> int:
        """The values that the effects have in one draw."""
        return sum(math.prod(map(len, axes.values())) for axes in self.effect_axes().values())

    @abstractmethod
    def heading(self) -> Mapping[str, str]:
        """The lines that open the summary, such as the family, formula and number of rows."""

    @abstractmethod
    def sections(self) -> Sequence[Section]: ...

    def measures(self, values: Values, rng: np.random.Generator) -> Mapping[str, str]:
        """Further lines for a posterior's heading, such as a measure of fit."""
        return {}

    def scores(
        self, values: Values, rng: np.random.Generator
    ) -> tuple[Axes, Callable[[], Floats]] | None:
        """The labels of any latent values that each row has, and a function that draws them."""
        return None

    def cautions(self, values: Values) -> Sequence[str]:
        """Warnings that this kind of model draws from a posterior."""
        return ()

    @abstractmethod
    def observed(self, data: Any = None) -> tuple[Floats, Axes]:
        """The responses that were fitted, or those in ``data``, with ``obs`` first."""

    @abstractmethod
    def responses(self) -> Responses:
        """What ``observed`` holds, and how to tell whether another model explains the same."""

    def predictors(self) -> pd.DataFrame:
        """The columns that the responses are modelled on, for the rows of ``observed``."""
        return pd.DataFrame()

    def integrated_out(self, count: int, rng: np.random.Generator) -> Values:
        """Posterior draws of what predictions need and a fit does not hold, to add to its own."""
        return {}

    @abstractmethod
    def predict(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> tuple[Floats, Axes]:
        """Simulate responses for each draw, for the fitted rows if ``data`` is None."""

    @abstractmethod
    def replicated(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> Replicates:
        """As ``predict``, beside what was observed. Summaries give rows with their moments."""

    @abstractmethod
    def log_lik(
        self, values: Values, data: Any = None, *, rng: Any = None, **options: Any
    ) -> Iterator[Floats]:
        """Yield the pointwise log-likelihood, draws by rows, a few rows at a time."""

    def loo_log_lik(self, values: Values) -> Iterator[Floats]:
        """As ``log_lik``, for each fitted row given the others: the factor that it alone adds."""
        return self.log_lik(values)

    def loo_predict(self, values: Values, rng: np.random.Generator) -> Floats:
        """Simulate each fitted row from the distribution that ``loo_log_lik`` scores it by."""
        return self.predict(values, None, rng)[0]

    def total_log_lik(self, values: Values) -> Floats:
        """That of all the fitted rows together, in each draw."""
        pieces = (piece.sum(axis=1) for piece in self.log_lik(values))
        return sum(pieces, np.zeros(count_draws(values)))

    def loo_summaries[T](self, values: Values, summary: Callable[[Floats], T]) -> list[T]:
        """A summary of each piece of ``loo_log_lik``. A model may compute them on every core."""
        return list(map(summary, self.loo_log_lik(values)))

    def log_lik_by_value(self, values: Values) -> Floats:
        """Draws by rows by responses: each one's density given those before it in its row."""
        return np.hstack([*self.loo_log_lik(values)])[:, :, None]

    def held_out_log_lik(
        self, values: Values, data: pd.DataFrame, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """As ``log_lik``, for rows left out of the fit, whose groups it may never have seen."""
        return self.log_lik(values, data)

    def fold_log_lik(
        self, training: Self, values: Values, fold: Integers, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Score some of the fitted rows by the draws of ``training``, a fit to the others."""
        rows = self.data.iloc[np.asarray(self.responses().rows)[fold]]
        return training.held_out_log_lik(values, rows, rng)

    def as_reported(
        self, priors: Sequence["Prior"], known: Mapping[int, Any], position: int
    ) -> tuple[Any, float] | None:
        """The factor and power by which a parameter is reported as ``factor * theta ** power``.

        None if the factor depends on a part of theta that is not ``known``.
        """
        return 1.0, 1.0

    @abstractmethod
    def add_to_pymc(
        self, priors: Sequence["Prior"], theta: Sequence[Any], *, observed: bool = True
    ) -> None:
        """Add the effects, and the likelihood if ``observed``, to the PyMC model in context."""
