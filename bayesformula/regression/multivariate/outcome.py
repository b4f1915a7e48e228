"""One response of several: an ordinary regression, some of whose responses may be unknown."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.distributions.families import Family
from bayesformula.distributions.mixture import Mixture
from bayesformula.errors import BayesFormulaWarning, UnsupportedError
from bayesformula.frames import as_frame, column_names
from bayesformula.posterior.model import Axes, Model, Replicates, Values, count_draws
from bayesformula.priors.parameters import Parameter
from bayesformula.priors.rows import Row
from bayesformula.priors.table import PriorTable
from bayesformula.regression.design import Design
from bayesformula.regression.events import row_weights
from bayesformula.regression.model import Labelled, RegressionModel
from bayesformula.regression.multivariate.rows import Reader
from bayesformula.regression.predict import Predictions, Quantity
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.imputed import Gaps, gaps_key

NEW = "new "
"""Among the values, the true responses of new rows. Before a ``gaps_key``, those of a predictor."""


class Outcome(RegressionModel):
    """Its design has a mean in place of each missing value, and ``data`` has the gaps.

    Attributes
    ----------
    missing, errors
        Which of the fitted rows lack the response, and the SDs in ``mi(sdy)``.
    sources
        For each ``mi(x)``, each fitted row's place among the unknown values of x, or -1.
    is_source, is_correlated
        Whether another response takes this one through ``mi()``, and whether under ``rescor``.
    """

    def __init__(
        self,
        reader: Reader,
        design: Design,
        family: Family,
        data: pd.DataFrame,
        categories: tuple[str, ...] = (),
    ) -> None:
        if family.definition.parts or isinstance(family, Mixture):
            raise UnsupportedError(
                f"The family {family.name} does not go with several responses, mi() or subset()."
            )
        self._set_up(design, family, categories)
        self.reader, self.data, rows = reader, data, design.fitted.complete
        self.sources: Mapping[str, Integers] = {}
        self.is_source = self.is_correlated = False
        self.missing, self.errors = np.zeros(self.structure.rows, bool), None
        if node := design.plan.residuals or next(iter(design.plan.measured), None):
            problem = f"{node.value}() is not supported with several responses, mi() or subset()."
            raise UnsupportedError(node.span.pointing(problem))
        if reader.has_gaps:
            _check_gaps(reader, self.structure)
        if not self.structure.response.is_absent and (gaps := reader.missing(data)) is not None:
            errors = reader.errors(data, rows & ~gaps)
            self.missing, self.errors = gaps[rows], None if errors is None else errors[rows]

    def __getstate__(self) -> Any:
        names = ("reader", "data", "sources", "is_source", "is_correlated", "missing", "errors")
        return super().__getstate__(), {name: getattr(self, name) for name in names}

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state[0])
        vars(self).update(state[1])

    @property
    def unknown(self) -> Integers:
        """The fitted rows whose true response is not known."""
        return np.flatnonzero(self.missing | (self.errors is not None))

    @property
    def unknown_name(self) -> str:
        """brms's name for the draws of those responses."""
        return "Ymi" if self.errors is None else "Yl"

    def weighted(self, factors: Floats | Booleans) -> Structure:
        """The structure with each row's weight multiplied."""
        response = self.structure.response
        if (factors == 1).all():
            return self.structure
        weights = row_weights(response) * factors
        return replace(self.structure, response=replace(response, weights=weights))

    def with_structure(
        self, structure: Structure, parameters: Sequence[Parameter] = ()
    ) -> RegressionModel:
        """An ordinary regression, whose messages name any other ``parameters`` given."""
        model = object.__new__(RegressionModel)
        vars(model).update(
            vars(self), structure=structure, parameters=parameters or self.parameters
        )
        return model

    def under(self, table: PriorTable) -> Self:
        """The parameters of a shrinkage prior belong to the whole model."""
        return self

    def default_rows(self, defaults: str | None) -> Sequence[Row]:
        if not self.missing.any():
            return super().default_rows(defaults)
        if defaults == "brms":
            # Once a value is missing, brms no longer places its priors by the response.
            response = self.structure.response
            y = np.r_[response.y[0], np.full(len(response.y) - 1, np.nan)]
            blank = replace(self.structure, response=replace(response, y=y))
            return self.with_structure(blank).default_rows(defaults)
        seen = self.design.fitted.complete.copy()
        seen[seen] = ~self.missing
        with warnings.catch_warnings(action="ignore", category=BayesFormulaWarning):
            plain = self.with_structure(self.structure)
            rows = plain.on_data(self.design.data[seen]).default_rows(defaults)
        observed = {row.address: row for row in rows}
        return [observed.get(row.address, row) for row in super().default_rows(defaults)]

    def unknown_axes(self, rows: Booleans) -> Mapping[str, Axes]:
        """As in brms, a value is labelled by its place, from 1, among all the fitted ``rows``."""
        labels = np.cumsum(rows)[self.design.fitted.complete][self.unknown].tolist()
        return {self.unknown_name: {f"{self.unknown_name}__index": labels}} if labels else {}

    def observed(self, data: Any = None) -> Labelled:
        y, axes = super().observed(self.inside(data))
        if data is None:
            return np.where(self.missing, np.nan, y), axes
        subset = self.reader.subset(data)
        return (y if subset is None else np.where(subset, y, np.nan)), axes

    def inside(self, data: Any) -> Any:
        """New data in which a row of the subset stands in for each other, whatever that held."""
        subset = None if data is None else self.reader.subset(data)
        if subset is None or subset.all() or not subset.any():
            return data
        frame = as_frame(data, self.data.columns.intersection(column_names(data)))
        rows = np.where(subset, np.arange(len(subset)), subset.argmax())
        return frame.iloc[rows].set_axis(frame.index)

    def predictions(
        self, values: Values, data: Any, rng: np.random.Generator, **options: Any
    ) -> Predictions:
        """The option ``share`` may replace the effects that were drawn for new levels."""
        share = options.pop("share", None)
        found = super().predictions(values, data, rng, **options)
        for name, places in self.sources.items():
            key = gaps_key(name)
            if (drawn := values.get(key if data is None else NEW + key)) is not None:
                own = places if data is None else np.flatnonzero(found.complete)
                found.effects = {**found.effects, key: Gaps(own, drawn.T)}
        if share:
            share(found)
        return found

    def replicated(
        self, values: Values, data: Any, rng: np.random.Generator, **groups: Any
    ) -> Replicates:
        observed, simulated, notes = super().replicated(values, data, rng, **groups)
        if (errors := self.errors_in(data)) is not None:
            simulated = simulated + errors[:, None] * rng.standard_normal(simulated.shape)
        return observed, simulated, notes

    def log_lik(
        self, values: Values, data: Any = None, *, rng: Any = None, **groups: Any
    ) -> Iterator[Floats]:
        """A response that is missing, or is outside the subset, has the probability one."""
        excused, done, rng = self.excused(data), 0, np.random.default_rng(rng)
        if excused.all():
            yield np.zeros((count_draws(values), len(excused)))
            return
        found = self.predictions(values, self.inside(data), rng, response=True, **groups)
        for piece in found.pieces(self._density(found, values, data)):
            yield np.where(excused[done : (done := done + piece.shape[1])], 0.0, piece)

    def loo_log_lik(self, values: Values) -> Iterator[Floats]:
        if self.is_correlated:
            raise UnsupportedError(
                "Leaving out one response is not supported with correlated residuals, under which "
                "a row's responses count together. Leave out resp=."
            )
        return self.log_lik(values)

    def require_known_predictors(self) -> None:
        for name in (name for name, places in self.sources.items() if (places >= 0).any()):
            raise UnsupportedError(
                f"Averaging over the fitted rows is not supported where mi({name}) is unknown in "
                "some. Give the rows to average over as newdata=, or use marginal_means()."
            )

    def loo_summaries[T](self, values: Values, summary: Callable[[Floats], T]) -> list[T]:
        return Model.loo_summaries(self, values, summary)

    def excused(self, data: Any) -> Booleans:
        """The rows that need no response."""
        if data is None:
            return self.missing
        if (subset := self.reader.subset(data)) is not None and not subset.any():
            return ~subset
        excused = np.isnan(self.observed(data)[0]) & self.reader.has_gaps
        return excused if subset is None else excused | ~subset

    def errors_in(self, data: Any) -> Floats | None:
        if data is None or self.errors is None:
            return self.errors
        return self.reader.errors(self.inside(data), ~self.excused(data))

    def _density(self, found: Predictions, values: Values, data: Any) -> Quantity:
        """That of a measurement is given its true value, unless that can be integrated out."""
        if (errors := self.errors_in(data)) is None:
            return found.log_lik
        y, errors = found.response.y[:, None], errors[found.complete, None]
        is_normal = self.family.name == "gaussian" and found.response.se is None
        true = values["Yl"] if data is None else values.get(NEW)

        def density(rows: Integers) -> Floats:
            spread = errors[rows]
            if is_normal and not self.is_source:
                centre = found.parameter("mu", rows)
                spread = np.hypot(found.parameter("sigma", rows), spread)
            elif true is None:
                centre = found.draw(rows)
            else:
                centre = true[:, np.flatnonzero(found.complete)[rows]].T
            return -(np.log(2 * np.pi * spread**2) + ((y[rows] - centre) / spread) ** 2) / 2

        return density


def _check_gaps(reader: Reader, structure: Structure) -> None:
    additions, family = reader.formula.parsed.additions, structure.family
    call, definition = additions["mi"].call, family.definition
    has_atom = definition.includes_lower and definition.dpars
    if definition.kind != "continuous" or has_atom or definition.has_baseline:
        raise call.error(
            f"mi() needs a continuous response, and the family {family.name} does not give one.",
            "Impute it beforehand, and pool the fits with fit_many.",
        )
    for name in sorted(additions.keys() - {"mi", "subset", "se"}):
        raise UnsupportedError(call.span.pointing(f"mi() together with {name}() is not supported."))
