"""Means over the population of groups, by integrating over the effects of a new level.

In each row and draw, the new levels add a normal deviation to each linear predictor, however many
terms and grouping factors there are. So the integral has one dimension for each such predictor.
"""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
from scipy import special

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import SpecificationError, UnsupportedError
from bayesformula.posterior.model import Values
from bayesformula.priors.parameters import correlation_matrices
from bayesformula.regression.margins.target import Target
from bayesformula.regression.predict import Predictions, Quantity

_MOST_NODES = 4096
_PIECE = 64
# Only a prior gives wider deviations. The nodes stop multiplying at these.
_WIDEST, _WIDEST_EXPONENT = 100.0, 20.0


def without_spread(target: Target, values: Values) -> Values:
    """The draws with the group SDs at zero, so that a new level has no effects."""
    model = target.model
    names = (model.parameters[c.sd].name for c in model.structure.group_columns)
    return {**values, **{name: np.zeros_like(values[name]) for name in names}}


def over_population(target: Target, values: Values, predictions: Predictions) -> Quantity:
    """The target's mean over the new levels' effects, which ``predictions`` has at zero."""
    plain = target.quantity(predictions)
    blocks = [] if target.is_linear else list(_blocks(target, values, predictions))
    first = np.zeros(1, np.int64)
    dpars = [
        dpar
        for dpar in dict.fromkeys(dpar for names, _, _ in blocks for dpar in names)
        # A curve may ignore its parameter in one row, as at time zero, and not in the others.
        if dpar in target.model.structure.nlpars
        or not np.array_equal(_shifted(target, predictions, {dpar: 1.0})(first), plain(first))
    ]
    if not dpars:
        return plain
    _require_finite_mean(target, dpars)

    # Rows by parameters by columns, for each block.
    loadings = [columns[:, None] * np.equal.outer(dpars, names) for names, columns, _ in blocks]

    def covariance(rows: Integers | slice) -> Floats:
        pairs = zip(loadings, blocks, strict=True)
        parts = (
            np.einsum("rai,dij,rbj->rdab", each[rows], matrices, each[rows], optimize=True)
            for each, (_, _, matrices) in pairs
        )
        return reduce(np.add, parts)

    # A slope's two rows must share their nodes, so these suit the widest row.
    pieces = (slice(row, row + _PIECE) for row in range(0, len(loadings[0]), _PIECE))
    widest = np.max([covariance(part).max(axis=(0, 1)).diagonal() for part in pieces], axis=0)
    links = [target.model.structure.predictors[dpar].link.name for dpar in dpars]
    is_exponent = target.model.family.definition.on_log_scale or any(
        link in ("log", "logm1") for link in links
    )
    nodes, weights = _nodes(np.sqrt(widest), is_exponent)

    def mean(rows: Integers) -> Floats:
        # The symmetric root exists for any correlation, and does not jump from row to row.
        variances, axes = np.linalg.eigh(covariance(rows))
        root = np.moveaxis(axes * np.sqrt(variances.clip(0))[..., None, :] @ axes.mT, 2, 0)
        total: Floats = np.zeros(())
        for node, weight in zip(nodes, weights, strict=True):
            shifts = dict(zip(dpars, np.tensordot(root, node, 1), strict=True))
            total = total + weight * _shifted(target, predictions, shifts)(rows)
        return total

    return mean


def _blocks(
    target: Target, values: Values, predictions: Predictions
) -> Iterator[tuple[list[str], Floats, Floats]]:
    """For each block at a new level: its columns' parameters, row values and covariances."""
    model = target.model
    new = {group.position: group for group in predictions.rows.groups if group.new_levels}
    for block in model.structure.groups:
        if not (kept := [k for k, each in enumerate(block.columns) if each.source[0] in new]):
            continue
        if block.df is not None:
            raise UnsupportedError(
                f'The effects of {block.factor} have dist = "student", over which only a linear '
                "mean can be averaged. Leave them out of re_formula, or pass scale='link'."
            )
        columns, loadings = [block.columns[k] for k in kept], []
        for column in columns:
            rows, k = new[column.source[0]], column.source[1]
            own = replace(column, values=rows.matrix[:, k], by_member=rows.by_member.get(k))
            levels, weights = block.on(rows).entries(own)
            loadings.append((weights * (levels >= len(block.levels))).sum(axis=0))
        for column in (each for each in columns if each.is_product):
            raise UnsupportedError(
                f"Averaging over a population's slopes of {column.coef} is not supported on this "
                "scale. Leave that effect out of re_formula, or pass scale='link'."
            )
        sds = np.column_stack([values[model.parameters[each.sd].name] for each in columns])
        correlations = np.eye(len(block.columns))
        if block.correlations:
            correlations = correlation_matrices(predictions.theta[:, block.correlations])
        yield (
            [each.dpar for each in columns],
            np.column_stack(loadings) * (block.related.variance**0.5 if block.related else 1.0),
            correlations[..., kept, :][..., kept] * sds[:, :, None] * sds[:, None, :],
        )


def _shifted(
    target: Target, predictions: Predictions, shifts: dict[str, Floats] | dict[str, float]
) -> Quantity:
    """The target with something added to some linear predictors."""
    moved = copy(predictions)

    def linear(dpar: str, rows: Integers) -> Floats:
        return Predictions.linear(moved, dpar, rows) + shifts.get(dpar, 0.0)

    moved.linear = linear  # type: ignore[method-assign]
    return target.quantity(moved)


def _nodes(spreads: Floats, is_exponent: bool) -> tuple[Floats, Floats]:
    """Points and weights for a standard normal vector, whose axes are stretched by ``spreads``.

    The trapezoidal rule converges geometrically here (Trefethen and Weideman, 2014). Its step
    resolves an inverse link that a spread s makes s times as steep, and its range holds the peak
    that exp(s z) has at z = s. Where that takes too many points, Sobol's sequence stands in.
    """
    axes = []
    for spread in np.fmin(spreads, _WIDEST_EXPONENT if is_exponent else _WIDEST):
        step = 0.8 / np.hypot(1, spread)
        reach = np.ceil((6.5 + spread * is_exponent) / step)
        axes.append(step * np.arange(-reach, reach + 1))
    if np.prod([len(axis) for axis in axes], dtype=float) > _MOST_NODES:
        from scipy.stats import qmc

        nodes = special.ndtri(qmc.Sobol(len(axes), seed=0).random(_MOST_NODES))
        return nodes, np.full(_MOST_NODES, 1 / _MOST_NODES)
    nodes = np.array(list(product(*axes)))
    return nodes, special.softmax(-np.square(nodes).sum(axis=1) / 2)


def _require_finite_mean(target: Target, dpars: list[str]) -> None:
    """1 / x has no mean if x is normal, and nor has exp(exp(x))."""
    model = target.model
    for dpar in dpars:
        link = model.structure.predictors[dpar].link.name
        is_exponent = model.family.definition.on_log_scale and dpar in ("mu", "sigma")
        if link in ("inverse", "1/mu^2") or (
            is_exponent and link == "log" and target.parameter is None
        ):
            raise SpecificationError(
                f"With group effects on {dpar} under the {link} link, {target.name} has no finite "
                "mean over the population of groups. Leave those effects out of re_formula, or "
                "pass scale='link'."
            )
