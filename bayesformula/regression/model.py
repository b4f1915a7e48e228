"""A formula, a family and data, as a ``Model``."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.distributions.families import Family
from bayesformula.distributions.mixture import from_description
from bayesformula.errors import DataError, SpecificationError, UnsupportedError, warn
from bayesformula.posterior.model import (
    BEFORE_DATA,
    Axes,
    Likelihood,
    Model,
    Replicates,
    Section,
    Values,
    count_draws,
)
from bayesformula.posterior.ops import DRAWS
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import Row
from bayesformula.priors.shrinkage import coefficient_sds
from bayesformula.priors.table import PriorTable
from bayesformula.regression import naming
from bayesformula.regression.categories import category_values
from bayesformula.regression.checks.ordinal_scale import check_scale, find_anchor
from bayesformula.regression.comparing import RegressionResponses
from bayesformula.regression.compositions import part_labels
from bayesformula.regression.correlated import (
    Alone,
    Correlated,
    Placed,
    Purpose,
    has_columns,
    place,
)
from bayesformula.regression.defaults import default_rows, response_size
from bayesformula.regression.design import IN_THE_MEAN, SHAPING, Design, Rows
from bayesformula.regression.design.plan import ABOUT_THE_RESPONSE
from bayesformula.regression.design.screening import data_cautions, refuse_misread
from bayesformula.regression.formula import Formula
from bayesformula.regression.layout import lay_out, smallest_response
from bayesformula.regression.names import RegressionNames
from bayesformula.regression.predict import Predictions, Quantity
from bayesformula.regression.response import (
    check_additions,
    fitted_response,
    new_response,
    response_values,
)
from bayesformula.regression.structure import Response
from bayesformula.syntax.formula_reader import parse

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape

type Labelled = tuple[Floats, Axes]
"""Draws by rows, or by rows and categories, and the labels after the draws."""

type _State = tuple[Design, Family, tuple[str, ...], Floats]
"""The response is kept too, since a simulated one is not the design's."""

_NEGLIGIBLE_SHIFT = 1e-6


class RegressionModel(Model):
    """A regression on the complete rows of some data.

    The prediction methods take the draws by name, new data or None for the fitted rows, a
    generator for the effects of new levels, and ``re_formula`` and ``allow_new_levels``.
    """

    _saved_definition: list[str] | None = None

    title = "regression"

    def __init__(self, formula: Formula, family: Family, data: Any) -> None:
        self._set_up(Design(formula, data), family)

    def _set_up(self, design: Design, family: Family, categories: tuple[str, ...] = ()) -> None:
        self.design, self.formula, self.family = design, design.formula, family
        self.data, name = design.data, self.formula.parsed.response.text
        categories = part_labels(self.formula.parsed.response, family.definition) or categories
        check_additions(self.formula, family.definition)
        column = self.data.get(name.strip("`"))
        response, notes = fitted_response(
            name, design.fitted, family.definition, column, categories
        )
        layout = lay_out(design, family, response)
        self.parameters, self.blocks = layout.parameters, layout.blocks
        self.anchor = find_anchor(layout.structure, layout.parameters)
        self.structure, self.notes = layout.structure, (*design.notes, *notes)
        self._data_cautions = data_cautions(design)
        if residuals := self.structure.residuals:
            self.notes += tuple(residuals.notes)
            self._data_cautions += tuple(residuals.cautions)
        self.notes += self._data_cautions

    def screen(self, data: Any) -> None:
        refuse_misread(self.design, data)
        for caution in self._data_cautions:
            warn(caution)

    # The structure holds views of the design's matrices, which a pickle would copy.
    def __getstate__(self) -> _State:
        return self.design, self.family, self.categories, self.structure.response.values

    def __setstate__(self, state: _State) -> None:
        design, family, categories, y = state
        self._set_up(design, family, categories)
        self._observe(y)

    def _observe(self, y: Floats) -> None:
        self.structure = replace(self.structure, response=self.structure.response.with_values(y))

    @classmethod
    def from_description(cls, description: Mapping[str, Any], data: Any) -> Self:
        family = from_description(description)
        model = cls(Formula.from_description(description["formula"]), family, data)
        model._saved_definition = description.get("definition")
        return model

    def description(self) -> dict[str, Any]:
        described: dict[str, Any] = {
            "kind": "regression",
            "formula": self.formula.description(),
            "family": self.family.name,
            "link": self.family.link.name,
            **self.family.description(),
        }
        if not self.family.is_built_in:
            described["definition"] = self._saved_definition or self.family.fingerprint()
        return described

    def essence(self) -> dict[str, Any]:
        texts = [parse(text).text for text in (self.formula.main, *self.formula.others)]
        written = self.formula.description()
        kept = [written[key] for key in ("contrasts", "data2", "mecor") if key in written]
        return self.description() | {"formula": [texts, *kept]}

    def arguments(self) -> dict[str, Any]:
        return {"formula": self.formula, "data": self.data, "family": self.family}

    def on_rows(self, rows: Integers) -> Self:
        if (residuals := self.structure.residuals) and residuals.placing.time is None:
            # The order of the rows is their time, so the others must leave gaps.
            is_kept = np.isin(np.arange(len(self.data)), rows)
            blanked = {name: self.data[name].where(is_kept) for name in self._response_columns}
            return self.on_data(self.data.assign(**blanked))
        return self.on_data(self.data.iloc[rows])

    @property
    def _response_columns(self) -> list[str]:
        return list(self.design.plan.read(True, (), (), ()))

    def on_data(self, data: pd.DataFrame) -> Self:
        """The model on other data, with the centres, scalings and bases that it learnt here."""
        model = object.__new__(type(self))
        model._set_up(Design(self.formula, data, like=self.design), self.family, self.categories)
        return model

    def with_observed(self, responses: Floats) -> Self:
        for name in self.formula.parsed.additions.keys() & ABOUT_THE_RESPONSE:
            raise UnsupportedError(
                f"{name}() does not say how responses arise, so none can be simulated."
            )
        if self.structure.baseline:
            raise UnsupportedError(
                "The family cox says nothing of times past its last knot, so it cannot simulate a "
                "whole study."
            )
        if self.structure.measurements:
            raise UnsupportedError("The measurements in me() cannot be simulated with responses.")
        if not np.isfinite(responses).all():
            raise DataError("Simulated responses overflowed. Narrow the priors.")
        y = responses
        if self.categories and y.ndim == 1:
            y = (responses[:, None] == self.category_values).argmax(axis=1).astype(float)
        # Not ``copy``, which would rebuild the structure as unpickling does.
        model = object.__new__(type(self))
        vars(model).update(vars(self))
        model._observe(y)
        return model

    @property
    def categories(self) -> tuple[str, ...]:
        """The labels of an ordinal or categorical response, and otherwise none."""
        return self.structure.response.categories if self.family.definition.has_categories else ()

    @property
    def category_values(self) -> Floats:
        """The number that stands for each category in ``observed`` and in predictions."""
        return category_values(self.categories, self.family.definition)

    @property
    def is_discrete(self) -> bool:
        return self.family.definition.is_discrete

    def symbols(self) -> Mapping[str, float]:
        response = self.structure.response
        return {} if response.is_absent else {"min_Y": smallest_response(response)}

    def default_rows(self, defaults: str | None) -> Sequence[Row]:
        if defaults not in (None, "brms", "bambi"):
            raise SpecificationError(
                f'A regression has no defaults {defaults!r}. Use None, "brms" or "bambi".'
            )
        rows = default_rows(
            self.structure, self.parameters, self.anchor, as_brms=defaults == "brms"
        )
        if defaults != "bambi":
            return rows
        if self.formula.nl:
            raise UnsupportedError("bambi has no non-linear formulas, and so no defaults for them.")
        if self.structure.shares:
            raise UnsupportedError("bambi has no mixtures, and so no defaults for them.")
        from bayesformula.regression.bambi.defaults import bambi_rows

        self.design.require_response()
        return bambi_rows(self.design, self.structure, self.parameters, rows)

    def table_of(self, rows: Sequence[Row], defaults: str | None) -> PriorTable:
        sizes = {"": response_size(self.structure, self.structure.rows, defaults)}
        return replace(super().table_of(rows, defaults), anchor=self.anchor, sizes=sizes)

    def admissible(self, priors: Sequence[Prior], theta: Floats) -> Booleans:
        residuals = self.structure.residuals
        return residuals.admissible(theta.T) if residuals else super().admissible(priors, theta)

    def add_constraints(self, priors: Sequence[Prior], tape: "Tape", theta: "Slots") -> None:
        if residuals := self.structure.residuals:
            residuals.add_constraints(tape, theta)

    def sparse_correlations(self, priors: Sequence[Prior]) -> list[list[int | None]] | None:
        residuals = self.structure.residuals
        return None if residuals and residuals.margins(np.zeros(len(priors))) else []

    def likelihood(self, priors: Sequence[Prior]) -> Likelihood:
        if self.structure.response.is_absent:
            self.design.require_response()
        from bayesformula.regression.likelihood import build

        cautions = check_scale(self.anchor, priors)
        likelihood = build(self.structure, self.parameters, priors)
        likelihood.cautions += cautions
        return likelihood

    def prior_effects(
        self, priors: Sequence[Prior], theta: Floats, rng: np.random.Generator
    ) -> Values:
        counts = self.structure.effect_counts()
        return self.structure.named_effects([e.draw(theta.T, rng, count).T for e, count in counts])

    def scalars(self, priors: Sequence[Prior], theta: Floats, effects: Values) -> Values:
        sds = coefficient_sds(self.parameters, priors, theta)
        return naming.scalars(self.structure, self.parameters, theta) | sds

    def names(self) -> RegressionNames:
        return RegressionNames(self.design, self.structure)

    def effect_axes(self) -> Mapping[str, Axes]:
        return naming.effect_axes(self.structure, self.parameters)

    def heading(self) -> Mapping[str, str]:
        return {
            "Family": self.family.name,
            "Links": naming.links(self.structure),
            "Formula": "\n".join(
                " ".join(f.split()) for f in (self.formula.main, *self.formula.others)
            ),
            "Data": f"{self.structure.rows} observations",
        }

    def sections(self) -> Sequence[Section]:
        return list(naming.sections(self.structure, self.parameters))

    def cautions(self, values: Values) -> Sequence[str]:
        least, residuals = smallest_response(self.structure.response), self.structure.residuals
        return (residuals.doubts(self._theta(values).T) if residuals else []) + [
            f"In some draws {dpar.name} is almost zero, where the data cannot tell one value of "
            f"its logarithm from another. Give it a proper prior: class_='Intercept', "
            f"dpar={dpar.name!r}."
            for dpar in self.family.definition.dpars
            if dpar.upper == "min_Y"
            and (intercept := values.get(f"Intercept_{dpar.name}")) is not None
            and self.family.link_of(dpar).name == "log"
            and np.exp(intercept.min()) < _NEGLIGIBLE_SHIFT * least
        ]

    def add_to_pymc(
        self, priors: Sequence[Prior], theta: Sequence[Any], *, observed: bool = True
    ) -> None:
        from bayesformula.regression.pymc_model import add_to_pymc

        rows = {"obs": self.design.fitted.index} if observed else None
        add_to_pymc(self.structure, theta, self.effect_axes(), rows)

    def observed(self, data: Any = None) -> Labelled:
        rows = self.design.rows(data, response=True, additions=(), dpars=())
        fitted = self.structure.response
        y = response_values(fitted.name, rows, self.family.definition, fitted.categories)
        axes = self._axes(data, rows)
        if self.family.definition.parts:
            axes["category"] = list(self.categories)
        elif self.categories:
            y = self.category_values[y.astype(np.int64)]
        return (y if data is None else rows.spread(y, 0)), axes

    def responses(self) -> RegressionResponses:
        return RegressionResponses(self.design, self.structure, self.categories)

    def predictors(self) -> pd.DataFrame:
        return self.design.predictors()

    def predictions(
        self,
        values: Values,
        data: Any,
        rng: np.random.Generator,
        *,
        response: bool = False,
        mean_only: bool = False,
        dpar: str | None = None,
        incl_autocor: bool = True,
        purpose: Purpose | None = None,
        **groups: Any,
    ) -> Predictions:
        """The draws applied to some rows, for working through in pieces.

        The rows need a response if ``response`` is set, and only one formula's columns if
        ``dpar`` is. For ``mean_only`` they need no ``se()``, unless truncation makes it count.
        Without ``incl_autocor`` they are in no series. Their ``purpose`` there follows from the
        other arguments, unless it is given.
        """

        def plain(data: Any, **wanted: Any) -> Predictions:
            return self._independent(values, data, rng, **wanted, **groups)

        if (residuals := self.structure.residuals) is None or dpar not in (None, "mu"):
            return plain(data, response=response, mean_only=mean_only, dpar=dpar)
        if not incl_autocor or not (data is None or has_columns(data, residuals.placing.columns)):
            return Alone(plain(data, response=response, dpar=dpar), residuals)
        found, y = plain(data, response=response), self.structure.response.y
        is_blind = BEFORE_DATA in values and not response
        if data is None:
            placed = Placed(residuals.series, np.arange(0), np.arange(len(y)), y)
        else:
            is_known = not is_blind and has_columns(data, self._response_columns)
            new = self.observed(data)[0] if is_known else np.full(len(found.complete), np.nan)
            placed = place(residuals, y, data, found.complete, new)
            if not len(placed.present):
                return Alone(found, residuals)
        if is_blind:
            placed = replace(placed, y=np.full(len(placed.y), np.nan))
        default = residuals.given if response else "mean" if mean_only or dpar else "draw"
        fitted = plain(None) if len(placed.past) else None
        return Correlated(found, fitted, placed, purpose or default)

    def _independent(
        self,
        values: Values,
        data: Any,
        rng: np.random.Generator,
        *,
        response: bool = False,
        mean_only: bool = False,
        dpar: str | None = None,
        **groups: Any,
    ) -> Predictions:
        additions: tuple[str, ...] = (*SHAPING, *(ABOUT_THE_RESPONSE if response else ()))
        formulas = None
        if mean_only and not self.structure.response.is_truncated:
            additions = IN_THE_MEAN
        if dpar is not None:
            self.structure.require_parameter(dpar)
            additions, formulas = (), self.structure.formulas_of(dpar)
        rows = self.design.rows(
            data, response=response, additions=additions, dpars=formulas, **groups
        )
        theta = self._theta(values)
        complete = np.ones(len(rows), dtype=bool) if data is None else rows.complete
        return Predictions(
            self.structure, theta, values, rows, self._response(data, rows), complete, rng
        )

    def _theta(self, values: Values) -> Floats:
        return np.stack([values[parameter.name] for parameter in self.parameters]).T

    def linpred(
        self,
        values: Values,
        data: Any,
        rng: np.random.Generator,
        *,
        dpar: str | None = None,
        **groups: Any,
    ) -> Labelled:
        """A parameter on the scale of its link. A categorical ``mu`` has a category axis."""
        dpar = "mu" if dpar is None else dpar
        found = self.predictions(values, data, rng, dpar=dpar, **groups)
        return self._labelled(found, data, partial(found.linear, dpar))

    def epred(
        self,
        values: Values,
        data: Any,
        rng: np.random.Generator,
        *,
        dpar: str | None = None,
        **groups: Any,
    ) -> Labelled:
        """The response's mean or its categories' probabilities, or ``dpar`` on its own scale."""
        found = self.predictions(values, data, rng, mean_only=True, dpar=dpar, **groups)
        quantity: Quantity = found.mean if dpar is None else partial(found.parameter, dpar)
        return self._labelled(found, data, quantity)

    def predict(
        self, values: Values, data: Any, rng: np.random.Generator, **groups: Any
    ) -> Labelled:
        found = self.predictions(values, data, rng, **groups)
        return self._labelled(found, data, found.draw)

    def signed_times(
        self, values: Values, data: Any, rng: np.random.Generator, **groups: Any
    ) -> Labelled:
        found = self.predictions(values, data, rng, **groups)
        return self._labelled(found, data, found.signed_draw)

    def replicated(
        self, values: Values, data: Any, rng: np.random.Generator, **groups: Any
    ) -> Replicates:
        simulated = np.atleast_3d(self.predict(values, data, rng, **groups)[0])
        if self.structure.response.is_absent:
            return None, simulated, []
        observed, notes = self.responses().comparable(self.observed(data)[0], data)
        return observed, simulated, notes

    def log_lik(
        self, values: Values, data: Any = None, *, rng: Any = None, **groups: Any
    ) -> Iterator[Floats]:
        found = self.predictions(values, data, np.random.default_rng(rng), response=True, **groups)
        return found.pieces(found.log_lik)

    def loo_predict(self, values: Values, rng: np.random.Generator) -> Floats:
        found = self.predictions(values, None, rng, response=True)
        return found.gathered(found.draw)

    def total_log_lik(self, values: Values) -> Floats:
        pieces = (piece.sum(axis=1) for piece in self.log_lik(values, purpose="earlier"))
        theta = self._theta(values).T
        measured = (m.log_density(DRAWS, theta).sum(axis=0) for m in self.structure.measurements)
        return sum((*pieces, *measured), np.zeros(count_draws(values)))

    def loo_summaries[T](self, values: Values, summary: Callable[[Floats], T]) -> list[T]:
        found = self.predictions(values, None, np.random.default_rng(0), response=True)
        return found.summarised(found.log_lik, summary)

    def held_out_log_lik(
        self, values: Values, data: Any, rng: np.random.Generator
    ) -> Iterator[Floats]:
        return self.log_lik(values, data, rng=rng, allow_new_levels=True)

    def fold_log_lik(
        self, training: Self, values: Values, fold: Integers, rng: np.random.Generator
    ) -> Iterator[Floats]:
        """Rows are scored as by ``log_lik``, but a series that is left out whole as a forecast."""
        if (residuals := self.structure.residuals) is None:
            return super().fold_log_lik(training, values, fold, rng)
        rows, terms = np.flatnonzero(residuals.used), np.empty((count_draws(values), len(fold)))
        is_whole = residuals.series.whole(fold)
        for purpose, chosen in (("earlier", is_whole), (residuals.given, ~is_whole)):
            if chosen.any():
                options = {"rng": rng, "allow_new_levels": True, "purpose": purpose}
                pieces = training.log_lik(values, self.data, **options)
                terms[:, chosen] = np.hstack([*pieces])[:, rows[fold[chosen]]]
        return iter([terms])

    def _response(self, data: Any, rows: Rows) -> Response:
        fitted = self.structure.response
        return fitted if data is None else new_response(rows, self.family.definition, fitted)

    def _axes(self, data: Any, rows: Rows) -> dict[str, Any]:
        return {"obs": self.design.fitted.index if data is None else rows.input_index}

    def _labelled(self, found: Predictions, data: Any, quantity: Quantity) -> Labelled:
        values, axes = found.gathered(quantity), self._axes(data, found.rows)
        if values.ndim == 3:
            axes["category"] = list(self.categories[-values.shape[2] :])
        return values, axes
