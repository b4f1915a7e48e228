"""Predictions as a long table, beside the rows that they are for."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesformula.errors import check_array_size
from bayesformula.posterior.margins import unused_name

if TYPE_CHECKING:
    import xarray as xr


def beside(rows: pd.DataFrame, ours: Mapping[Any, Any], repeats: int) -> pd.DataFrame:
    """Each row ``repeats`` times, its place, and our columns, marked where a name is taken."""
    places = np.repeat(np.arange(len(rows)), repeats)
    table = rows.take(places).reset_index(drop=True)
    for name, values in {"row": places, **ours}.items():
        table[unused_name(name, rows)] = values
    return table


def draws_beside(rows: pd.DataFrame, draws: "xr.DataArray", name: str) -> pd.DataFrame:
    """A line for each row, category or variable if there are any, and draw."""
    what = f"A long table of {draws.size:,} lines"
    check_array_size(draws.size * (rows.shape[1] + draws.ndim), what, "Lower ndraws.")
    count = draws.sizes["chain"] * draws.sizes["draw"]
    ours: dict[Any, Any] = {}
    for inner, places in zip(draws.dims[3:], np.indices(draws.shape[3:]), strict=True):
        labels, codes = draws[inner].values, np.tile(np.repeat(places, count), len(rows))
        ours[inner] = pd.Categorical.from_codes(codes, pd.Index(labels))
    numbers = draws.sizes["draw"] * draws["chain"] + draws["draw"]
    ours["draw"] = np.tile(numbers.values.ravel(), draws.size // count)
    ours[name] = draws.transpose(..., "chain", "draw").values.ravel()
    return beside(rows, ours, draws.size // len(rows))
