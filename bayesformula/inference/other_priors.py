"""How far a posterior depends on its priors, by refitting under others."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd

from bayesformula.errors import PriorError, SpecificationError
from bayesformula.inference.sensitivity import posterior_of
from bayesformula.posterior.model import Model
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.sampling.refits import Failure, run_all
from bayesformula.posterior.sampling.running import run
from bayesformula.posterior.settings import Settings
from bayesformula.posterior.summaries import summarised
from bayesformula.priors.table import PriorTable

FITTED = "fitted"


@dataclass(frozen=True, kw_only=True, eq=False)
class Refits:
    """One model's estimates under several prior tables, the fit's own first.

    Attributes
    ----------
    problems
        By table, what went wrong in sampling. A table whose fit failed has no estimates.
    """

    tables: Mapping[str, PriorTable]
    estimates: pd.DataFrame
    problems: Mapping[str, list[str]]
    prob: float


def refit(result: Result, alternatives: Any, prob: float, executor: Any, progress: bool) -> Refits:
    """Fit the model again under each alternative, with the same settings and seed."""
    baseline = _estimates(posterior_of(result), prob)
    tables = _tables(result.table, alternatives)
    settings = replace(result.settings, sample_prior="no", cores=1)
    tasks = [partial(_refit, result.model, table, settings, prob) for table in tables.values()]
    frames, problems = {FITTED: baseline}, {}
    outcomes = run_all(tasks, executor=executor, progress=progress)
    for name, outcome in zip(tables, outcomes, strict=True):
        if isinstance(outcome, Failure):
            problems[name] = [f"The fit failed. {outcome.reason}"]
        else:
            frames[name], problems[name] = outcome
    spread = baseline["sd"].where(baseline["sd"] > 0)
    shifted = {
        name: frame.assign(shift=(frame["mean"] - baseline["mean"]) / spread)
        for name, frame in frames.items()
    }
    return Refits(
        tables={FITTED: result.table, **tables},
        estimates=pd.concat(shifted, names=["priors", "parameter"]).reset_index(),
        problems=problems,
        prob=prob,
    )


def _tables(table: PriorTable, alternatives: Any) -> dict[str, PriorTable]:
    if not isinstance(alternatives, Mapping) or not alternatives:
        raise SpecificationError(
            'Name each set of priors to compare, as in sensitivity({"wide": table}). '
            "For power scaling, pass nothing."
        )
    names = [str(name) for name in alternatives]
    if len({FITTED, *names}) <= len(names):
        raise SpecificationError(
            f"Each set of priors needs a name of its own, and {FITTED!r} stands for this fit's."
        )
    tables = {}
    for name, prior in zip(names, alternatives.values(), strict=True):
        try:
            tables[name] = table.overridden(prior)
        except PriorError as error:
            raise PriorError(f"In the priors named {name!r}: {error}") from None
    return tables


def _refit(
    model: Model, table: PriorTable, settings: Settings, prob: float
) -> tuple[pd.DataFrame, list[str]]:
    result = run(model, table, settings)
    return _estimates(result.draws, prob), [*result.cautions, *result.sampling_problems]


def _estimates(draws: Draws, prob: float) -> pd.DataFrame:
    found = summarised(draws.scalars, prob)[["mean", "sd", "lower", "upper"]]
    return found.assign(rhat=draws.diagnostics.rhat)
