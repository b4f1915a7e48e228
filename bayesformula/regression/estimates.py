"""A regression's coefficients, rows and explained variance, as brms reports them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.errors import SpecificationError
from bayesformula.intervals import central_levels
from bayesformula.posterior.model import Values, count_draws
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.naming import coefficient_names, prefixed
from bayesformula.robust import quantiles, scaled_mad

_BLOCK_CELLS = 1_000_000


class Estimates(NamedTuple):
    """Draws of some quantities, a row each."""

    labels: pd.Index
    draws: Floats

    def summary(self, prob: float, *, robust: bool) -> pd.DataFrame:
        """A block at a time, since sorting the draws of many groups would take several copies."""
        levels, parts = central_levels(prob), []
        for block in np.array_split(self.draws, 1 + self.draws.size // _BLOCK_CELLS):
            draws = np.asarray(block, float)
            lower, median, upper = quantiles(draws.T, levels)
            if robust:
                centre, error = median, scaled_mad(draws, median)
            else:
                centre, error = draws.mean(axis=1), draws.std(axis=1, ddof=1)
            parts.append(np.column_stack([centre, error, lower, upper]))
        return pd.DataFrame(np.vstack(parts), self.labels, ["estimate", "error", "lower", "upper"])

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.draws.T, columns=self.labels)


def population(model: RegressionModel, values: Values) -> Estimates:
    names = coefficient_names(model.structure, model.parameters)
    labels = pd.Index([name.partition("_")[2] for name in names], name="coef")
    return Estimates(labels, np.array([values[n] for n in names]).reshape(-1, count_draws(values)))


def by_level(model: RegressionModel, values: Values, *, total: bool) -> dict[str, Estimates]:
    """Each grouping factor's effects, added to the population's coefficients if ``total``."""
    if not model.structure.groups:
        raise SpecificationError("This model has no group terms, such as (1 | Subject).")
    overall = population(model, values)
    found = {}
    for factor, levels in {
        block.factor: block.all_levels for block in model.structure.groups
    }.items():
        columns = {
            prefixed(column.dpar, column.coef): values[column.effect][:, :, column.place].T
            for block in model.structure.groups
            if block.factor == factor
            for column in block.columns
        }
        if total:
            columns = _added(dict(zip(*overall, strict=True)), columns, model)
        shape = (len(levels), count_draws(values))
        draws = np.stack([np.broadcast_to(column, shape) for column in columns.values()], axis=1)
        labels = pd.MultiIndex.from_product([levels, list(columns)], names=["level", "coef"])
        found[factor] = Estimates(labels, draws.reshape(len(labels), -1))
    return found


def r_squared(model: RegressionModel, values: Values, re_formula: object) -> Floats:
    """var(fit) / (var(fit) + var(y - fit)) in each draw (Gelman and others, 2019)."""
    if model.categories:
        raise SpecificationError(
            f"R-squared needs a numerical response, and the family {model.family.name} gives "
            "categories. Compare such models with loo()."
        )
    y = model.observed()[0]
    predictions = model.predictions(values, None, np.random.default_rng(0), re_formula=re_formula)
    # Sums of squares about the response's mean lose no digits to a large location.
    seen = ~np.isnan(y)
    centre = y[seen].mean()
    sums, squares, products = np.zeros((3, count_draws(values)))
    y, done = np.where(seen, y - centre, 0.0), 0
    for piece in predictions.pieces(predictions.mean):
        fitted = (piece - centre) * seen[done : done + piece.shape[1]]
        sums += fitted.sum(axis=1)
        squares += np.einsum("dr,dr->d", fitted, fitted)
        products += fitted @ y[done : done + fitted.shape[1]]
        done += fitted.shape[1]
    explained = np.maximum(squares - sums**2 / seen.sum(), 0)
    residual = y @ y - 2 * products + explained
    return explained / (explained + residual)


def _added(
    overall: dict[str, Floats], varying: dict[str, Floats], model: RegressionModel
) -> dict[str, Floats]:
    # A saved fit's group term may spell an interaction in another order than the population's.
    spellings = {
        p.name.removeprefix("b_").removesuffix(p.address.coef) + alias: p.name.removeprefix("b_")
        for p in model.parameters
        for alias in p.aliases
    }
    varying = {spellings.get(name, name): draws for name, draws in varying.items()}
    if cuts := model.structure.cuts:
        # A level's intercept is subtracted from every threshold, or under cs() from its own.
        shared = [varying.pop("Intercept")] if "Intercept" in varying else []
        for name in cuts.names:
            if shifts := shared + ([varying[name]] if name in varying else []):
                varying[name] = -np.sum(shifts, axis=0)
    return overall | {name: overall.get(name, 0.0) + draws for name, draws in varying.items()}
