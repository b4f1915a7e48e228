"""A result's draws as a data frame and as ArviZ's groups."""

from collections.abc import Callable, Mapping
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula.errors import check_array_size
from bayesformula.posterior.model import Axes
from bayesformula.posterior.names import cell_name, variable_name
from bayesformula.posterior.result import Draws, Result

ARVIZ_NAMES = {"depth": "tree_depth", "maxdepth_reached": "reached_max_treedepth", "logp": "lp"}
"""The sampler's statistics that ArviZ knows by other names than nutpie does."""

OUR_NAMES = {theirs: ours for ours, theirs in ARVIZ_NAMES.items()}


class Group(NamedTuple):
    """Variables, each with the names of its dimensions, and the labels along those."""

    variables: dict[str, tuple[tuple[str, ...], NDArray[Any]]]
    axes: dict[str, NDArray[Any]]


def draws_frame(
    result: Result, draws: Draws, choose: Callable[[list[str]], list[str]] = list
) -> pd.DataFrame:
    """A row for each draw and a column for each scalar, effects included, or those chosen."""
    axes, columns = result.model.effect_axes(), dict(draws.scalars)
    for name, values in draws.effects.items():
        # Shrunk cross-loadings are effects that the model also reports one by one.
        if all(label in draws.scalars for labels in axes[name].values() for label in labels):
            continue
        names = (cell_name(name, cell) for cell in product(*axes[name].values()))
        columns.update(zip(names, values.reshape(len(draws), -1).T, strict=True))
    chosen = choose(list(columns))
    check_array_size(
        len(chosen) * len(draws), f"The draws of {len(chosen):,} values", "Name fewer."
    )
    return pd.DataFrame(
        np.array([columns[name] for name in chosen], float).T, columns=chosen, copy=False
    )


def groups(result: Result) -> dict[str, Group]:
    """The ``posterior``, ``sample_stats`` and ``prior`` groups, as far as there are draws."""
    axes, found = result.model.effect_axes(), {}
    if result.posterior is not None:
        found["posterior"] = group(result.posterior, result.posterior.values, axes)
        stats = {ARVIZ_NAMES.get(name, name): each for name, each in result.posterior.stats.items()}
        found["sample_stats"] = group(result.posterior, stats, {})
    if result.prior is not None:
        found["prior"] = group(result.prior, result.prior.values, axes)
    return found


def group(draws: Draws, values: Mapping[str, NDArray[Any]], axes: Mapping[str, Axes]) -> Group:
    """Values for each draw, split by chain and labelled."""
    labels = {"chain": np.arange(draws.chains), "draw": np.arange(len(draws) // draws.chains)}
    labels |= {variable_name(d): np.asarray(a) for each in axes.values() for d, a in each.items()}
    variables = {}
    taken = set(labels)
    for name, array in values.items():
        dimensions = ("chain", "draw", *map(variable_name, axes.get(name, ())))
        taken.add(safe := variable_name(name, taken))
        variables[safe] = dimensions, draws.by_chain(array)
    return Group(variables, labels)
