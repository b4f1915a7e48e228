"""A latent or path model with its data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesformula import frames
from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import (
    BayesFormulaError,
    DataError,
    SpecificationError,
    listing,
    warn,
)
from bayesformula.posterior.model import Axes, Likelihood, Model, Replicates, Section, Values
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import Row
from bayesformula.priors.table import PriorTable
from bayesformula.sem.comparing import LatentResponses
from bayesformula.sem.data import categories, prepare
from bayesformula.sem.data.kinship import with_labelled_kinship
from bayesformula.sem.data.levels import with_level_moments
from bayesformula.sem.data.sample import GroupSample, Sample
from bayesformula.sem.data.summaries import summaries_of, summary_sample
from bayesformula.sem.implied import constraints
from bayesformula.sem.implied.entries import EntryValues, as_reported
from bayesformula.sem.implied.moments import CROSS, MEAN_SCORES, MINOR, named_values
from bayesformula.sem.minor.base import MinorFactors, minor_axes
from bayesformula.sem.minor.methods import METHODS
from bayesformula.sem.names import LatentNames
from bayesformula.sem.observation.base import Observation
from bayesformula.sem.observation.kinds import observation_of
from bayesformula.sem.observation.scored import ScoredRows
from bayesformula.sem.priors.cross import cross_axes
from bayesformula.sem.priors.defaults import default_rows, scale_cautions
from bayesformula.sem.priors.effects import PositiveDefinite, prior_effects
from bayesformula.sem.priors.written import with_written, written_rows
from bayesformula.sem.pymc_model import add_to_pymc
from bayesformula.sem.results import reporting, standardize
from bayesformula.sem.results.replicates import replicated_summaries
from bayesformula.sem.specification.blocks import with_blocks
from bayesformula.sem.specification.matrices import Covariance
from bayesformula.sem.specification.roles import roles_of, with_modelled_predictors, with_products
from bayesformula.sem.specification.sem import SEM
from bayesformula.sem.structure import scales
from bayesformula.sem.structure.building import build
from bayesformula.sem.structure.new_data import aligned, axes_of, new_sample
from bayesformula.sem.structure.parameters import parameters_of
from bayesformula.sem.structure.structure import Structure
from bayesformula.syntax.lavaan_tree import PriorCommand

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape


class LatentModel(Model):
    """An `SEM` and its rows or summaries.

    Attributes
    ----------
    partable
        Every loading, path, covariance and intercept.
    data
        For summary data, the groups' covariance matrices one below the other.
    """

    title = "structural equation model"

    def __init__(self, sem: SEM, data: Any) -> None:
        self.sem, self.roles = sem, roles_of(sem.parsed)
        if not sem.fixed_x:
            self.roles = with_modelled_predictors(self.roles)
        self.roles = with_products(self.roles, factors_only=sem.fixed_products)
        self._summaries = summaries_of(data, self.roles.observed)
        data_notes: tuple[str, ...] = ()
        self._no_responses: BayesFormulaError | None = None
        if self._summaries is None:
            self.data, self._no_responses = prepare.read_columns(sem, self.roles, data)
            sem = categories.with_ordered(sem, self.roles, data, self.data)
            self.sem = sem = with_labelled_kinship(sem, self.data)
            self.roles = prepare.with_categories(sem, self.roles, self.data)
            if sem.parsed.blocks:
                labels = prepare.group_labels(self.data[sem.group])
                self.roles = with_blocks(sem, self.roles, labels)
            self.sample, data_notes = prepare.row_sample(sem, self.roles, self.data)
            data_notes += tuple(categories.notes(sem, self.roles, self.data, self.sample))
        else:
            categories.ordinal_names(sem, self.roles, None)
            if sem.parsed.blocks:
                self.roles = with_blocks(sem, self.roles, list(self._summaries))
            self.sample = summary_sample(sem, self.roles, self._summaries)
            names = list(self.roles.observed)
            matrices = [each.matrix.loc[names, names] for each in self._summaries.values()]
            self.data = pd.concat(matrices, ignore_index=True)
        self.has_means = all(each.means is not None for each in (self._summaries or {}).values())
        table, intervals = build(
            sem, self.roles, self._minor, self.sample, has_means=self.has_means
        )
        self.partable, self.parameters = table, parameters_of(table, intervals, sem.cluster)
        self.scales = scales.variable_scales(table, self.sample)
        self.blocks = (*self.structure.blocks, *self.structure.ordered_blocks)
        self._written, prior_notes = written_rows(self.structure, sem.parsed.all(PriorCommand))
        self.notes = (*data_notes, *reporting.notes(table), *prior_notes)
        columns = self.roles.columns if self.sample.has_rows else ()
        used = (self.data[name].iloc[self.sample.kept] for name in columns)
        self._data_cautions = tuple(c for column in used for c in frames.stray_codes(column))
        self.notes += self._data_cautions

    def screen(self, data: Any) -> None:
        for name in {self.sem.group, self.sem.cluster}.intersection(self.data):
            frames.refuse_rounded(self.data[name])
        for caution in self._data_cautions:
            warn(caution)

    @property
    def has_responses(self) -> bool:
        """False for data that can give only prior draws."""
        return self._no_responses is None

    @property
    def _minor(self) -> MinorFactors:
        return METHODS[self.sem.minor_factors]

    @property
    def structure(self) -> Structure:
        table, parameters = self.partable, self.parameters
        return Structure(self.roles, table, self._minor, parameters, self.sample, self.scales)

    @property
    def observation(self) -> Observation:
        return observation_of(self.structure)

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = {"kind": "latent", "sem": self.sem.description()}
        if self._summaries is not None:
            names = list(self.roles.observed)
            described["summaries"] = [
                [label, each.nobs, None if each.means is None else each.means[names].tolist()]
                for label, each in self._summaries.items()
            ]
        return described

    @classmethod
    def from_description(cls, description: Mapping[str, Any], data: pd.DataFrame) -> Self:
        sem, width = SEM.from_description(description["sem"]), data.shape[1]
        summaries = {
            label: Covariance(data[k * width : (k + 1) * width].reset_index(drop=True), *rest)
            for k, (label, *rest) in enumerate(description.get("summaries", ()))
        }
        return cls(sem, summaries or categories.as_described(sem, roles_of(sem.parsed), data))

    def arguments(self) -> dict[str, Any]:
        return {"formula": self.sem, "data": self._summaries or self.data, "family": None}

    def on_rows(self, rows: Integers) -> Self:
        # Built afresh, its groups could come in another order, and its intercepts could go.
        model = copy(self)
        model.data = self.data.iloc[rows]
        sample = prepare.row_sample(self.sem, self.roles, model.data)[0]
        groups = {group.label: group for group in sample.groups}
        if lost := [label for label in self.partable.groups if label not in groups]:
            raise DataError(f"No rows are left in these groups: {listing(lost)}.")
        model.sample = replace(sample, groups=tuple(map(groups.__getitem__, self.partable.groups)))
        return model

    def with_observed(self, responses: Floats) -> Self:
        model, names = copy(self), list(self.partable.responses)
        values = np.where(np.isnan(self.observed()[0]) & self.has_responses, np.nan, responses)
        model._no_responses = None
        numbers = {n: categories.numbers(self.data[n], k) for n, k in self.roles.categories.items()}
        floats = dict.fromkeys(self.data.columns.intersection(names), float)
        model.data = self.data.assign(**numbers).astype(floats)
        for name, column in zip(names, values.T, strict=True):
            model.data.iloc[self.sample.kept, list(self.data).index(name)] = column
        parts = values[:, self.partable.summing.argmax(axis=0)]
        rows = np.hstack([parts, self.sample.rows[:, self.partable.width :]])
        index = self.partable.index
        for name in set(self.partable.exogenous).intersection(self.partable.products):
            rows[:, index[name]] = rows[:, [index[p] for p in self.roles.parts(name)]].prod(axis=1)
        groups = (
            GroupSample.of(g.label, rows[g.places], g.places).without(g.unused)
            for g in self.sample.groups
        )
        model.sample = replace(self.sample, groups=tuple(groups))
        if self.roles.between:
            model.sample = with_level_moments(model.sample, self.roles)
        return model

    def default_rows(self, defaults: str | None) -> Sequence[Row]:
        return with_written(self.parameters, default_rows(self.structure, defaults), self._written)

    def table(self, defaults: str | None) -> PriorTable:
        table, cautions = super().table(defaults), scale_cautions(self.structure, defaults)
        for caution in cautions:
            warn(caution)
        return replace(table, notes=(*table.notes, *cautions)) if cautions else table

    def admissible(self, priors: Sequence[Prior], theta: Floats) -> Booleans:
        return constraints.admissible(self.partable, priors, theta)

    def add_constraints(self, priors: Sequence[Prior], tape: "Tape", theta: "Slots") -> None:
        from bayesformula.engine.traced import Traced

        values = EntryValues(self.partable, priors, list(Traced(tape, theta)))
        constraints.impose(self.partable, tape, values)

    def sparse_correlations(self, priors: Sequence[Prior]) -> list[list[int | None]] | None:
        return constraints.sparse_matrices(self.partable, priors)

    def likelihood(self, priors: Sequence[Prior]) -> Likelihood:
        from bayesformula.sem.likelihood import LatentLikelihood
        from bayesformula.sem.scored_likelihood import ScoredLikelihood

        self._require_responses()
        if isinstance(observation := self.observation, ScoredRows):
            return ScoredLikelihood(observation, priors)
        return LatentLikelihood(observation, priors)

    @property
    def restriction(self) -> PositiveDefinite | None:
        return PositiveDefinite(self.structure) if self._minor.may_be_indefinite else None

    def prior_effects(
        self, priors: Sequence[Prior], theta: Floats, rng: np.random.Generator
    ) -> Values:
        constraints.check_markers(self.partable, priors)
        return prior_effects(self.structure, priors, theta, rng)

    def scalars(self, priors: Sequence[Prior], theta: Floats, effects: Values) -> Values:
        values = named_values(self.partable, priors, theta, effects)
        return (
            values
            | standardize.labelled(self.partable, values)
            | standardize.r_squared(self.structure, values)
        )

    def names(self) -> LatentNames:
        return LatentNames(self.structure)

    def effect_axes(self) -> Mapping[str, Axes]:
        minor = {MINOR: minor_axes(self.partable)} if self._minor.is_stored else {}
        if isinstance(observation := self.observation, ScoredRows):
            return observation.effect_axes()
        return minor | ({CROSS: cross_axes(self.partable)} if self.partable.cross else {})

    def heading(self) -> Mapping[str, str]:
        return reporting.heading(self.structure, self.sem)

    def sections(self) -> Sequence[Section]:
        return reporting.sections(self.partable)

    def measures(self, values: Values, rng: np.random.Generator) -> Mapping[str, str]:
        return reporting.measures(self.observation, values, rng)

    def scores(
        self, values: Values, rng: np.random.Generator
    ) -> tuple[Axes, Callable[[], Floats]] | None:
        if not self.partable.latent:
            return None
        axes: Axes = {"obs": self.sample.index, "factor": self.partable.factors}
        return axes, partial(self.observation.score_draws, values, self.sample, rng)

    def cautions(self, values: Values) -> Sequence[str]:
        found, process = reporting.cautions(self.partable, values), self.sample.process
        return [*found, *(process.cautions(values[process.parameter]) if process else ())]

    def sample_for(self, data: Any, *, needs_responses: bool = True) -> Sample:
        """The fitted rows, or new ones."""
        if data is None and self.sample.has_rows:
            return self.sample
        if data is None or summaries_of(data):
            raise DataError(
                "This needs rows of data, and a Covariance has none. Fit to the rows, or pass them "
                "as newdata where the method takes it."
            )
        if not self.has_means:
            raise DataError(
                "New rows are placed by the fitted means, and this fit's Covariance had none. "
                "Fit to Covariance(matrix, nobs, means)."
            )
        return new_sample(self.sem, self.structure, self.data, data, needs_responses)

    def observed(self, data: Any = None) -> tuple[Floats, Axes]:
        sample = self.sample_for(data)
        return sample.rows[:, self.partable.response_places], axes_of(self.partable, sample)

    def responses(self) -> LatentResponses:
        return LatentResponses(self.structure, self.has_means)

    def predictors(self) -> pd.DataFrame:
        given = self.sample.rows[:, self.partable.width :]
        frame = pd.DataFrame(given, columns=list(self.partable.exogenous))
        return frame[list(self.partable.given)].rename(columns=self.partable.column)

    def integrated_out(self, count: int, rng: np.random.Generator) -> Values:
        if (table := self.partable).meanstructure:
            return {}
        shape = count, len(table.groups), table.width
        return {MEAN_SCORES: rng.standard_normal(shape)}

    def predict(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> tuple[Floats, Axes]:
        _refuse_options(options)
        sample = self.sample_for(data, needs_responses=False)
        return self.observation.simulate(values, sample, rng), axes_of(self.partable, sample)

    def replicated(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> Replicates:
        if data is None and not self.sample.has_rows:
            return *replicated_summaries(self.structure, values, rng), []
        simulated = self.predict(values, data, rng, **options)[0]
        return self.observed(data)[0] if self.has_responses else None, simulated, []

    def epred(self, values: Values, data: Any, dpar: str | None) -> tuple[Floats, Axes]:
        """The endogenous variables' means in each draw, given each row's exogenous values."""
        _refuse_options({} if dpar is None else {"dpar": dpar})
        sample = self.sample_for(data, needs_responses=False)
        return self.observation.expected(values, sample), axes_of(self.partable, sample)

    def log_lik(
        self, values: Values, data: Any = None, *, rng: Any = None, **options: Any
    ) -> Iterator[Floats]:
        _refuse_options(options)
        # As in lavaan, it is at the sample's means.
        values = {name: draws for name, draws in values.items() if name != MEAN_SCORES}
        if data is None:
            return self._fitted_rows().log_lik(values)
        sample = self.sample_for(data)
        return aligned(self.observation.log_lik(values, sample), sample)

    def loo_log_lik(self, values: Values) -> Iterator[Floats]:
        return self._fitted_rows().log_lik(values, left_out=True)

    def log_lik_by_value(self, values: Values) -> Floats:
        return self.observation.log_lik_by_value(values)

    def held_out_log_lik(
        self, values: Values, data: pd.DataFrame, rng: np.random.Generator
    ) -> Iterator[Floats]:
        sample = self.sample_for(data)
        if fitted := self.sample.clusters:
            # One set of labels covers the fitted rows and these.
            name = fitted.column
            column = pd.concat([self.data[name].iloc[self.sample.kept], data[name]])
            both = prepare.clusters_of(self.sem, column, np.ones(len(column), dtype=bool))
            sample = replace(sample, clusters=replace(both, codes=both.codes[self.sample.nobs :]))
        return aligned(self.observation.log_lik(values, sample, left_out=True), sample)

    def as_reported(
        self, priors: Sequence[Prior], known: Mapping[int, Any], position: int
    ) -> tuple[Any, float] | None:
        return as_reported(self.partable, priors, known, position)

    def add_to_pymc(
        self, priors: Sequence[Prior], theta: Sequence[Any], *, observed: bool = True
    ) -> None:
        add_to_pymc(self.observation, priors, theta, observed=observed and self.has_responses)

    def _fitted_rows(self) -> Observation:
        self._require_responses()
        if not self.sample.has_rows:
            raise DataError(
                "A log-likelihood for each row needs rows, but the data is a Covariance."
            )
        return self.observation

    def _require_responses(self) -> None:
        if self._no_responses is not None:
            raise copy(self._no_responses)


def _refuse_options(options: Mapping[str, Any]) -> None:
    if options:
        raise SpecificationError(f"{listing(options)} applies to regressions, not to an SEM.")
