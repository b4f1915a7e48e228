"""The observed and simulated responses that a check compares, split into panels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.errors import DataError, SpecificationError, UnsupportedError
from bayesformula.frames import as_factor, as_frame, column_names, numbers
from bayesformula.inference.noise import Seed
from bayesformula.inference.pit import left_out, loo_pit
from bayesformula.inference.predictions import Chosen
from bayesformula.inference.psis import LEAST_DRAWS
from bayesformula.posterior.model import Model, count_draws
from bayesformula.posterior.responses import Variable
from bayesformula.posterior.result import Result
from bayesformula.report.style import check_panel_count

_DEFAULT_CELLS = 10_000_000
_FEWEST_DRAWS, _FEWEST_WEIGHTED = 10, 100
_GOOD_K = 0.7


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """The arguments of ``pp_check``. ``source`` is the table that the fit was given."""

    kind: str = "dens_overlay"
    ndraws: int | None = None
    group: str | None = None
    x: str | None = None
    stat: str | Callable[[Floats], float] | None = None
    log: bool | None = None
    newdata: Any = None
    options: Mapping[str, Any] = field(default_factory=dict)
    prior: bool
    seed: Seed
    source: Any = None
    ax: Any = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Panel:
    """One variable in some rows. ``observed`` is None if the data has no response."""

    title: str
    variable: str
    response: Variable
    observed: Floats | None
    simulated: Floats
    x: Floats | None = None

    def rows(self, chosen: Any, title: str) -> "Panel":
        return replace(
            self,
            title=title,
            observed=None if self.observed is None else self.observed[chosen],
            simulated=self.simulated[:, chosen],
            x=None if self.x is None else self.x[chosen],
        )


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Comparison:
    """Responses by rows by variables, the simulated ones with the draws first.

    A value that is missing or censored is NaN in both.
    """

    variables: Sequence[Variable]
    observed: Floats | None
    simulated: Floats
    source: str
    ndraws: int
    notes: list[str]

    @classmethod
    def of(cls, result: Result, request: Request, default_draws: int) -> "Comparison":
        model, data = result.model, request.newdata
        responses = model.responses()
        chosen = _chosen(result, request, default_draws, _FEWEST_DRAWS)
        observed, simulated, notes = model.replicated(
            chosen.values, data, chosen.rng, **request.options
        )
        # In sample, a group's estimate leans towards its own errors, which would bin as a trend.
        if request.kind == "error_binned" and _can_leave_out(result, request):
            simulated = left_out(model, chosen.values, simulated, chosen.rng)
            notes.append("Each row is predicted as if left out.")
        if request.kind == "means" and responses.means == "sample":
            notes.append("With no mean structure, the model takes its means from the data.")
        if observed is not None and (missing := np.isnan(observed)).any():
            simulated = np.where(missing, np.nan, simulated)
        return cls(
            variables=responses.variables,
            observed=observed,
            simulated=simulated,
            source=chosen.source,
            ndraws=len(simulated),
            notes=notes,
        )

    @classmethod
    def of_pits(cls, result: Result, request: Request) -> "Comparison":
        """Each response's leave-one-out PIT, which stands as the observed and the simulated."""
        if result.prior_only or request.prior:
            raise SpecificationError("LOO-PIT checks a posterior. For the prior, use another kind.")
        result.require_one_data_set("LOO-PIT")
        if result.model.responses().is_clustered:
            raise UnsupportedError("LOO-PIT is not available for an SEM with cluster= or process=.")
        chosen = _chosen(result, request, len(result.draws), _FEWEST_WEIGHTED)
        if (ndraws := count_draws(chosen.values)) < LEAST_DRAWS:
            raise SpecificationError(f"LOO-PIT needs at least {LEAST_DRAWS} draws, not {ndraws}.")
        pits, shapes = loo_pit(result.model, chosen.values, chosen.rng)
        unreliable = np.count_nonzero(shapes > _GOOD_K)
        note = f"Pareto k is above {_GOOD_K} in {unreliable} of {len(shapes):,} rows."
        return cls(
            variables=result.model.responses().variables,
            observed=pits,
            simulated=pits[None],
            source=chosen.source,
            ndraws=ndraws,
            notes=[f"{note} Their places are unreliable."] if unreliable else [],
        )

    def panels(self, model: Model, request: Request) -> list[Panel]:
        """One for each variable, and each level of the group."""
        x = None if request.x is None else numbers(self._column(request.x, model, request))
        subsets = {"": np.ones(self.simulated.shape[1], dtype=bool)}
        if request.group is not None:
            factor = as_factor(self._column(request.group, model, request))
            check_panel_count(len(factor.used_levels()), "Group by a column with fewer levels.")
            subsets = {
                f"{request.group} = {factor.levels[code]}": factor.codes == code
                for code in np.flatnonzero(factor.counts())
            }
        found = []
        for position, variable in enumerate(self.variables):
            observed = None if self.observed is None else self.observed[:, position]
            simulated = self.simulated[:, :, position]
            whole = Panel(
                title="",
                variable=variable.name,
                response=variable,
                observed=observed,
                simulated=simulated,
                x=x,
            )
            usable = ~np.isnan(simulated).all(axis=0) & (x is None or ~np.isnan(x))
            for title, subset in subsets.items():
                if (rows := subset & usable).any():
                    found.append(whole.rows(slice(None) if rows.all() else rows, title))
        if not found:
            raise DataError("No row has both a response and a prediction to compare.")
        check_panel_count(len(found), "Use a check with fewer panels, such as kind='means'.")
        return found

    def _column(self, name: str, model: Model, request: Request) -> pd.Series:
        """A column of the data, in the rows that were predicted."""
        if not isinstance(name, str):
            raise SpecificationError(f"group and x each name one column, not {name!r}.")
        data = request.newdata
        if data is None:
            data = model.data if name in model.data or request.source is None else request.source
        if (
            request.newdata is None
            and request.source is None
            and name not in column_names(data, [name])
        ):
            raise SpecificationError(
                f"This fit keeps only the columns that it uses ({', '.join(data)}), and {name!r} "
                "is not among them. Pass the data again as newdata=."
            )
        column = as_frame(data, [name])[name]
        rows = model.responses().rows
        return (
            column if rows is None or len(column) == self.simulated.shape[1] else column.iloc[rows]
        )


def _can_leave_out(result: Result, request: Request) -> bool:
    """Whether the check is of the very rows and predictions that gave the posterior."""
    is_changed = request.newdata is not None or request.options.get("re_formula") is not None
    is_other = result.prior_only or request.prior or result.imputations > 1
    responses = result.model.responses()
    return not (is_changed or is_other or responses.is_clustered or responses.given == "others")


def _chosen(result: Result, request: Request, wanted: int, fewest: int) -> Chosen:
    """The draws asked for, or else as many of those wanted as the data's size allows."""
    model, ndraws = result.model, request.ndraws
    if ndraws is None:
        cells = model.data.size if model.responses().is_multivariate else len(model.data)
        ndraws = min(wanted, max(fewest, _DEFAULT_CELLS // max(1, cells)), len(result.draws))
    return Chosen.of(result, ndraws, request.seed, request.prior)
