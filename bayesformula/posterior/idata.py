"""A result as ArviZ's DataTree."""

from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from bayesformula.arrays import Floats
from bayesformula.errors import BayesFormulaError, check_array_size
from bayesformula.posterior.export import groups, variable_name
from bayesformula.posterior.result import Draws, Result

RESPONSE = "y"


def to_datatree(result: Result) -> xr.DataTree:
    """The draws, and the groups with a value for each row, which are computed when first read."""
    datasets = {
        name: xr.Dataset({key: (dims, a.copy()) for key, (dims, a) in variables.items()}, axes)
        for name, (variables, axes) in groups(result).items()
    }
    # Summary data, or a response left out of a prior-only fit, has no rows to offer.
    with suppress(BayesFormulaError):
        datasets |= _row_groups(result)
    return xr.DataTree.from_dict(datasets)


def _row_groups(result: Result) -> dict[str, xr.Dataset]:
    model = result.model
    observed, axes = model.observed()
    labels = {variable_name(name): np.asarray(values) for name, values in axes.items()}
    datasets = {"observed_data": xr.Dataset({RESPONSE: (tuple(labels), observed.copy())}, labels)}

    def deferred(draws: Draws, n_dimensions: int, compute: Callable[[], Floats]) -> xr.Dataset:
        chains = {"chain": np.arange(draws.chains), "draw": np.arange(len(draws) // draws.chains)}
        coordinates = chains | dict(list(labels.items())[:n_dimensions])
        array = _Deferred(tuple(map(len, coordinates.values())), compute)
        variable = xr.Variable(tuple(coordinates), indexing.LazilyIndexedArray(array))
        return xr.Dataset({RESPONSE: variable}, coordinates)

    def predictive(draws: Draws) -> xr.Dataset:
        rng = np.random.default_rng(result.settings.seed)
        return deferred(draws, len(labels), lambda: model.predict(draws.values, None, rng)[0])

    if result.prior is not None:
        datasets["prior_predictive"] = predictive(result.prior)
    if (posterior := result.posterior) is not None:
        datasets["posterior_predictive"] = predictive(posterior)
        datasets["log_likelihood"] = deferred(
            posterior, 1, lambda: np.hstack(list(model.log_lik(posterior.values)))
        )
    return datasets


class _Deferred(BackendArray):  # type: ignore[no-untyped-call]
    def __init__(self, shape: tuple[int, ...], compute: Callable[[], Floats]) -> None:
        self.shape, self.dtype = shape, np.dtype(float)
        self._compute = cache(compute)

    def __getitem__(self, key: Any) -> Any:
        check_array_size(self.size, "A value for every draw and row", "Use Fit's own methods.")
        values = np.asarray(self._compute(), float).reshape(self.shape)
        support = indexing.IndexingSupport.BASIC
        return indexing.explicit_indexing_adapter(key, self.shape, support, values.__getitem__)
