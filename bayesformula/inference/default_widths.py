"""How a Bayes factor between two fits rests on the default priors of what only one of them has.

Narrowing those priors towards their centres multiplies a marginal likelihood by the posterior
mean of the new prior density over the old, so it needs no refit.
"""

from math import log
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from bayesformula.inference.sample import effective_size
from bayesformula.posterior.result import Result

_WIDTHS = (0.5, 0.25)
_LEAST_EFFECTIVE_DRAWS = 30


class DefaultWidths(NamedTuple):
    """Each fit's own parameters under default priors, and by width the log Bayes factor's shift."""

    names: tuple[list[str], list[str]]
    shifts: dict[float, float]


def default_widths(first: Result, second: Result) -> DefaultWidths:
    ours, theirs = _own_defaults(first, second), _own_defaults(second, first)
    shifts = {
        width: _log_gain(first, [*ours.values()], width)
        - _log_gain(second, [*theirs.values()], width)
        for width in (_WIDTHS if ours or theirs else ())
    }
    return DefaultWidths((list(ours), list(theirs)), shifts)


def _own_defaults(result: Result, other: Result) -> dict[str, int]:
    """The positions of the parameters that are free in this fit alone, under default priors."""
    theirs, rows = _free(other), result.table.resolver.rows
    return {
        name: position
        for name, position in _free(result).items()
        if name not in theirs and rows[result.priors[position].row].source == "default"
    }


def _free(result: Result) -> dict[str, int]:
    parameters = enumerate(result.model.parameters)
    return {each.name: k for k, each in parameters if not result.priors[k].is_constant}


@np.errstate(all="ignore")
def _log_gain(result: Result, positions: list[int], width: float) -> float:
    """What the log marginal likelihood gains if these priors are ``width`` times as wide.

    It is NaN if too few posterior draws lie where the narrower priors do.
    """
    joint, theta = result.joint, result.draws.theta
    stretched = theta.copy()
    for position in positions:
        prior = result.priors[position]
        centre = 0.0 if prior.lower == 0 else prior.marginal(2).ppf(0.5)
        stretched[:, position] = centre + (theta[:, position] - centre) / width
    new, old = (sum(joint.log_factors(each).values()) for each in (stretched, theta))
    ratios = np.where(joint.holds(stretched), new - old, -np.inf)
    if not effective_size(ratios) >= _LEAST_EFFECTIVE_DRAWS:
        return np.nan
    return float(logsumexp(ratios) - log(len(theta)) - len(positions) * log(width))
