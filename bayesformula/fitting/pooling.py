"""Fits to several imputed data sets as one result, whose model is the first one's."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bayesformula.errors import DataError, SamplingError, UnsupportedError, listing
from bayesformula.posterior.ops import DRAWS
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.sampling.refits import Failure, run_all
from bayesformula.posterior.sampling.running import run
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel
from bayesformula.regression.naming import intercept_names, uncentred_intercepts

_CHECKED_DRAWS = 2


def pooled(results: Sequence[Result], *, executor: Any, progress: bool) -> Result:
    """All the chains together. The results must have the same parameters."""
    first = results[0]
    if isinstance(first.model, MultivariateModel):
        raise UnsupportedError(
            "Fits with several responses, mi() or subset() cannot be pooled. Join their draws() "
            "with pd.concat, or let the model impute with mi()."
        )
    if isinstance(first.model, RegressionModel):
        results = _in_one_basis(first.model, results, executor, progress)
        first = replace(first, other_data=tuple(each.model.data for each in results[1:]))
    axes = first.model.effect_axes()
    for result in results:
        if odd := [name for name, own in result.model.effect_axes().items() if own != axes[name]]:
            raise DataError(
                f"The fits cannot be pooled: they differ in the levels of {listing(odd)}. Give "
                "every data set the same groups."
            )
    note = (
        f"The draws are pooled over {len(results)} imputed data sets. Rhat is the worst within any "
        "one, and results for each row are for the first."
    )

    def gathered(name: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(line for each in results for line in getattr(each, name)))

    return replace(
        first,
        settings=replace(first.settings, chains=first.settings.chains * len(results)),
        posterior=_joined([each.posterior for each in results]),
        prior=_joined([each.prior for each in results]),
        cautions=gathered("cautions"),
        notes=(note, *gathered("notes")),
        doubts=gathered("doubts"),
    )


def _in_one_basis(
    model: RegressionModel, results: Sequence[Result], executor: Any, progress: bool
) -> list[Result]:
    """The results with parameters that mean what they do in ``model``.

    Each data set has its own centre, which the intercepts can make up for. If it has its own
    scaling or basis too, as for ``scale(x)`` or ``s(x)`` of an imputed x, it is fitted again.
    """
    moved = {k: _recentred(result, model) for k, result in enumerate(results)}
    refits: dict[int, Callable[[], Result]] = {
        k: partial(run, _on_data(model, result.model.data), result.table, result.requested)
        for k, result in enumerate(results)
        if not _predicts_alike(result, moved[k], model)
    }
    outcomes = run_all([*refits.values()], executor=executor, progress=progress and bool(refits))
    for k, outcome in zip(refits, outcomes, strict=True):
        if isinstance(outcome, Failure):
            raise SamplingError(f"A refit with the first data set's terms failed. {outcome.reason}")
        moved[k] = outcome
    return list(moved.values())


def _on_data(model: RegressionModel, data: Any) -> RegressionModel:
    other = model.on_data(data)
    pairs = zip(model.structure.effects, other.structure.effects, strict=True)
    if any(first.size != second.size for first, second in pairs):
        raise DataError(
            "The fits cannot be pooled: an exact gp() has an effect for each distinct point, and "
            "the data sets have different points. Approximate it, as with k = 20."
        )
    return other


def _recentred(result: Result, model: RegressionModel) -> Result:
    """With the intercepts at the means of ``model``'s predictors. Those at zero do not move."""
    assert isinstance(result.model, RegressionModel)
    structures = result.model.structure, model.structure

    def moved(draws: Draws | None) -> Draws | None:
        if draws is None:
            return None
        theta, scalars = draws.theta.copy(), dict(draws.scalars)
        before, after = (uncentred_intercepts(DRAWS, each, draws.theta.T) for each in structures)
        for dpar, predictor in model.structure.predictors.items():
            level = () if predictor.intercept is None else (predictor.intercept,)
            for position in predictor.thresholds or level:
                name = model.parameters[position].name
                at_zero = f"b_{name}" if predictor.cuts else intercept_names(dpar, predictor)[0]
                # Prior draws lack the slopes that are flat.
                theta[:, position] += np.nan_to_num(before[at_zero] - after[at_zero])
                if name in scalars:
                    scalars[name] = theta[:, position]
        return replace(draws, theta=theta, scalars=scalars)

    return replace(result, posterior=moved(result.posterior), prior=moved(result.prior))


def _predicts_alike(result: Result, moved: Result, model: RegressionModel) -> bool:
    """Whether ``model`` makes of the moved draws what the result's own model makes of its own."""
    own = result.model
    assert isinstance(own, RegressionModel)
    if own.effect_axes() != model.effect_axes():
        return False
    rng = np.random.default_rng(0)
    before, after = (
        {name: draws[:_CHECKED_DRAWS] for name, draws in each.draws.values.items()}
        for each in (result, moved)
    )
    for dpar in model.structure.predictors:
        expected = own.linpred(before, None, rng, dpar=dpar)[0]
        found = model.linpred(after, own.data[own.design.fitted.complete], rng, dpar=dpar)[0]
        if np.abs(found - expected).max() > 1e-8 * np.abs(expected).max():
            return False
    return True


def _joined(given: Sequence[Draws | None]) -> Draws | None:
    if not (parts := [each for each in given if each is not None]):
        return None
    return Draws(
        chains=sum(each.chains for each in parts),
        imputations=len(parts),
        theta=np.concatenate([each.theta for each in parts]),
        scalars=_stacked([each.scalars for each in parts]),
        effects=_stacked([each.effects for each in parts]),
        stats=_stacked([each.stats for each in parts]),
    )


def _stacked(parts: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """The arrays that every part has, one below the other."""
    shared = (name for name in parts[0] if all(name in part for part in parts))
    return {name: np.concatenate([part[name] for part in parts]) for name in shared}
