"""A latent or path model with its data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import DataError, listing, warn
from bayesformula.latent import (
    casewise,
    constraints,
    moments,
    predict,
    prepare,
    reporting,
    scales,
    standardize,
)
from bayesformula.latent.building import build
from bayesformula.latent.defaults import default_rows, scale_cautions
from bayesformula.latent.effects import named_values, prior_effects
from bayesformula.latent.matrices import Covariance
from bayesformula.latent.parameters import correlation_blocks, parameters_of
from bayesformula.latent.roles import roles_of
from bayesformula.latent.scores import score_draws
from bayesformula.latent.sem import SEM
from bayesformula.latent.written_priors import with_written, written_rows
from bayesformula.posterior.model import Axes, Likelihood, Model, Section, Values
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import Row
from bayesformula.priors.table import PriorTable

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape


class LatentModel(Model):
    """An `SEM` and its rows or summaries.

    Attributes
    ----------
    partable
        Every loading, path, covariance and intercept.
    scales
        A rough SD of each of the table's variables, in each group.
    data
        For summary data, the groups' covariance matrices one below the other.
    """

    def __init__(self, sem: SEM, data: Any) -> None:
        self.sem, self.roles = sem, roles_of(sem.parsed)
        self._summaries = prepare.summaries_of(data)
        data_notes: tuple[str, ...] = ()
        if self._summaries is None:
            self.data = prepare.read_columns(sem, self.roles, data)
            self.sample, data_notes = prepare.row_sample(sem, self.roles, self.data)
        else:
            self.sample = prepare.summary_sample(sem, self.roles, self._summaries)
            names = list(self.roles.observed)
            matrices = [each.matrix.loc[names, names] for each in self._summaries.values()]
            self.data = pd.concat(matrices, ignore_index=True)
        self.has_means = all(each.means is not None for each in (self._summaries or {}).values())
        built = build(sem, self.roles, self.sample, has_means=self.has_means)
        self.partable = built.table
        self.parameters = parameters_of(built.table, built.intervals, sem.cluster)
        self.blocks = tuple(correlation_blocks(built.table))
        self.scales = scales.variable_scales(built.table, self.sample)
        self._written, prior_notes = written_rows(self, built.priors)
        self.notes = (*data_notes, *reporting.notes(built.table), *prior_notes)

    @cached_property
    def intercept_reach(self) -> Floats:
        return scales.intercept_reach(self.partable, self.sample, self.scales)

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
        return cls(sem, summaries or data)

    def arguments(self) -> dict[str, Any]:
        return {"formula": self.sem, "data": self._summaries or self.data, "family": None}

    def with_data(self, data: Any) -> Self:
        return type(self)(self.sem, data)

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
        model, names = copy(self), list(self.partable.endogenous)
        values = np.where(np.isnan(self.observed()[0]), np.nan, responses)
        model.data = self.data.astype(dict.fromkeys(self.data.columns.intersection(names), float))
        for name, column in zip(names, values.T, strict=True):
            model.data.iloc[self.sample.kept, list(self.data).index(name)] = column
        rows, codes = predict.rows_of(self.sample)
        rows[:, : len(names)] = values
        groups = prepare.split_groups(rows, self.partable.groups, codes)
        model.sample = replace(self.sample, groups=groups)
        return model

    def default_rows(self, defaults: str | None) -> Sequence[Row]:
        return with_written(self, default_rows(self, defaults), self._written)

    def table(self, defaults: str | None) -> PriorTable:
        table, cautions = super().table(defaults), scale_cautions(self, defaults)
        for caution in cautions:
            warn(caution)
        return replace(table, notes=(*table.notes, *cautions)) if cautions else table

    def admissible(self, priors: Sequence[Prior], theta: Floats) -> Booleans:
        return constraints.admissible(self.partable, priors, theta)

    def add_constraints(self, priors: Sequence[Prior], tape: "Tape", theta: "Slots") -> None:
        constraints.add_constraints(self.partable, priors, tape, theta)

    def likelihood(self, priors: Sequence[Prior]) -> Likelihood:
        from bayesformula.latent import likelihood

        return likelihood.build(self, priors)

    def prior_effects(
        self, priors: Sequence[Prior], theta: Floats, rng: np.random.Generator
    ) -> Values:
        constraints.check_markers(self.partable, priors)
        return prior_effects(self, priors, theta, rng)

    def scalars(self, priors: Sequence[Prior], theta: Floats, effects: Values) -> Values:
        values = dict(named_values(self.partable, priors, theta, effects))
        return (
            values
            | standardize.labelled(self.partable, values)
            | standardize.r_squared(self, values)
        )

    def effect_axes(self) -> Mapping[str, Axes]:
        return moments.effect_axes(self.partable)

    def heading(self) -> Mapping[str, str]:
        return reporting.heading(self)

    def sections(self) -> Sequence[Section]:
        return reporting.sections(self.partable)

    def measures(self, values: Values) -> Mapping[str, str]:
        return reporting.measures(self, values)

    def scores(
        self, values: Values, rng: np.random.Generator
    ) -> tuple[Axes, Callable[[], Floats]] | None:
        if not self.partable.latent:
            return None
        axes: Axes = {"obs": self.sample.index, "factor": self.partable.latent}
        return axes, partial(score_draws, self, values, self.sample, rng)

    def cautions(self, values: Values) -> Sequence[str]:
        return reporting.cautions(self.partable, values)

    def observed(self, data: Any = None) -> tuple[Floats, Axes]:
        sample = predict.sample_for(self, data)
        responses = predict.rows_of(sample)[0][:, : len(self.partable.endogenous)]
        return responses, predict.axes_of(self, sample)

    def predict(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> tuple[Floats, Axes]:
        predict.refuse_options(options)
        sample = predict.sample_for(self, data, needs_responses=False)
        return predict.simulate_rows(self, values, sample, rng), predict.axes_of(self, sample)

    def epred(self, values: Values, data: Any, dpar: str | None) -> tuple[Floats, Axes]:
        """The endogenous variables' means in each draw, given each row's exogenous values."""
        predict.refuse_options({} if dpar is None else {"dpar": dpar})
        sample = predict.sample_for(self, data, needs_responses=False)
        return predict.expected_rows(self, values, sample), predict.axes_of(self, sample)

    def log_lik(self, values: Values, data: Any = None, **options: Any) -> Iterator[Floats]:
        predict.refuse_options(options)
        if data is None:
            return casewise.log_lik(self, values)
        sample = predict.sample_for(self, data)
        return predict.aligned(casewise.log_lik(self, values, sample), sample)

    def add_to_pymc(self, priors: Sequence[Prior], theta: Sequence[Any]) -> None:
        from bayesformula.latent.pymc_model import add_to_pymc

        add_to_pymc(self, priors, theta)
