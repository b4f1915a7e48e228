"""How each answer depends on one factor, and how much it tells about it (Samejima 1969).

Given the factor, an item's response is normal, with any other factors and covariates averaged out.
"""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr

from bayesformula.arrays import Floats
from bayesformula.errors import SpecificationError, suggestion
from bayesformula.intervals import central_levels
from bayesformula.posterior.model import Values
from bayesformula.sem.implied.moments import Moments, thinned
from bayesformula.sem.linear_algebra import diagonal, standardise
from bayesformula.sem.results.reliability import scales_of
from bayesformula.sem.structure.structure import Structure

_DRAWS = 1000
_SCORES = np.linspace(-4, 4, 81)
_ROUNDING = 1e-8

type _Curve = tuple[str, str, str, Floats]
"""A kind, an item and a category, with the curve as draws by scores."""


def item_curves(
    structure: Structure,
    values: Values,
    items: Sequence[str] | None,
    factor: str | None,
    prob: float,
) -> pd.DataFrame:
    """As ``ItemCurves.to_frame``."""
    table, values = structure.partable, thinned(values, _DRAWS)
    scales = {
        table.variables[scale.factor]: own
        for scale in scales_of(table, 0)
        if table.categories.keys() & (own := [table.variables[k] for k in scale.items])
    }
    if not scales:
        raise SpecificationError("item_curves() needs a factor with ordinal indicators.")
    if factor is not None:
        _require([factor], list(scales), "factors with ordinal items")
        scales = {factor: scales[factor]}
    known = [name for own in scales.values() for name in own]
    _require(shown := items or known, known, "items")
    moments, frames = structure.of_groups(values), []
    for name, own in scales.items():
        for group in moments if set(own).intersection(shown) else ():
            for kind, item, category, draws in _curves(group, moments[0], name, own):
                if item in shown or not item:
                    lower, estimate, upper = np.quantile(draws, central_levels(prob), axis=0)
                    place = {"kind": kind, "factor": name, "group": table.groups[group.group]}
                    point = {"item": item, "category": category, "score": _SCORES}
                    band = {"estimate": estimate, "lower": lower, "upper": upper}
                    frames.append(pd.DataFrame(place | point | band))
    return pd.concat(frames, ignore_index=True)


def _require(names: Sequence[str], known: Sequence[str], what: str) -> None:
    for name in names:
        if name not in known:
            hint = suggestion(str(name), list(dict.fromkeys(known)), what)
            raise SpecificationError(f"{name!r} is not among the {what}. {hint}")


def _curves(moments: Moments, first: Moments, factor: str, items: list[str]) -> Iterator[_Curve]:
    """A score counts the ``first`` group's SDs from its mean."""
    table, covariance = moments.table, moments.covariance
    own, places = table.index[factor], [table.index[name] for name in items]
    unit, links = np.sqrt(first.covariance[:, own, own, None]), covariance[:, places, own]
    distances = (first.means - moments.means)[:, own, None] + unit * _SCORES
    slopes = links / covariance[:, own, own, None]
    rest = covariance[:, places][:, :, places] - slopes[:, :, None] * links[:, None]
    total = np.zeros_like(distances)
    for k, name in enumerate(items):
        sd = np.sqrt(diagonal(rest)[:, k, None])
        information = (slopes[:, k, None] * unit / sd) ** 2 + np.zeros_like(total)
        if name in table.categories:
            means = moments.means[:, places[k], None] + slopes[:, k, None] * distances
            cuts = (moments.thresholds(name).T[:, :, None] - means) / sd
            edges = np.pad(cuts, [(1, 1), (0, 0), (0, 0)], constant_values=(-np.inf, np.inf))
            lower, upper = edges[:-1], edges[1:]
            # The difference is taken in the lower tail, where it keeps its precision.
            chances = ndtr(np.minimum(upper, -lower)) - ndtr(np.minimum(lower, -upper))
            changes = np.diff(np.exp(-(edges**2) / 2), axis=0) / np.sqrt(2 * np.pi)
            information *= (changes**2 / np.maximum(chances, 1e-300)).sum(axis=0)
            for category, draws in zip(table.categories[name].values(), chances, strict=True):
                yield "probability", name, category, draws
        total += information
        yield "information", name, "", information
    # Information adds up only over answers that are independent given the factor.
    if np.abs(np.tril(standardise(rest)[0], -1)).max() < _ROUNDING:
        yield "information", "", "", total
