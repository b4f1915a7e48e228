"""What censoring and truncation say about each row, as intervals ``lower < Y <= upper``."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.definition import FamilyDefinition
from bayesformula.errors import check_array_size
from bayesformula.regression.structure import EXACT, INTERVAL, LEFT, Response

type Interval = tuple[Floats, Floats]


@dataclass(frozen=True, slots=True, eq=False)
class Term:
    """Rows that each add ``weights`` times one kind of log probability to the likelihood.

    ``points`` are what it is evaluated at: two for ``"between"``, and otherwise one.
    """

    part: Literal["density", "cdf", "sf", "between"]
    rows: Integers
    points: tuple[Floats, ...]
    weights: Floats


def window(response: Response, family: FamilyDefinition) -> Interval:
    """Where truncation lets each row fall. An end that rules nothing out is infinite."""
    everywhere = np.full(len(response.y), np.inf)
    lower = -everywhere if response.lower is None else response.lower
    upper = everywhere if response.upper is None else response.upper
    if family.kind == "count":
        return _opened(np.ceil(lower) - 1, np.floor(upper), response, family)
    return _opened(np.nextafter(lower, -np.inf), upper, response, family)


def censored_interval(response: Response, family: FamilyDefinition) -> Interval:
    """Where each row is known to lie if it is censored, within its window."""
    codes, (least, most) = response.censoring, window(response, family)
    lower = np.where(codes == LEFT, -np.inf, response.y)
    upper = np.where(codes == LEFT, response.y, np.inf)
    if response.y_upper is not None:
        upper = np.where(codes == INTERVAL, response.y_upper, upper)
    return _opened(np.maximum(lower, least), np.minimum(upper, most), response, family)


def terms(response: Response, family: FamilyDefinition) -> Iterator[Term]:
    """Sort the rows by the formula that each needs, so that no formula has to branch."""
    weights = row_weights(response)
    exact = weights if response.censoring is None else weights * (response.censoring == EXACT)
    if len(rows := np.flatnonzero(exact)):
        yield Term("density", rows, (response.y[rows],), weights[rows])
    if response.censoring is not None:
        yield from interval_terms(censored_interval(response, family), weights - exact)
    if response.is_truncated:
        yield from interval_terms(window(response, family), -weights)


def interval_terms(interval: Interval, weights: Floats) -> Iterator[Term]:
    lower, upper = interval
    has_lower, has_upper = np.isfinite(lower) & (weights != 0), np.isfinite(upper) & (weights != 0)
    if len(rows := np.flatnonzero(has_upper & ~has_lower)):
        yield Term("cdf", rows, (upper[rows],), weights[rows])
    if len(rows := np.flatnonzero(has_lower & ~has_upper)):
        yield Term("sf", rows, (lower[rows],), weights[rows])
    if len(rows := np.flatnonzero(has_lower & has_upper)):
        yield Term("between", rows, (lower[rows], upper[rows]), weights[rows])


def row_weights(response: Response) -> Floats:
    return np.ones(len(response.y)) if response.weights is None else response.weights


def is_summed(term: Term, family: FamilyDefinition) -> bool:
    """Whether a term's probability has no formula, and is a sum over the counts in it."""
    return term.part != "density" and family.kind == "count" and family.log_cdf is None


def counts_in(term: Term, response: Response) -> tuple[Integers, Floats, bool]:
    """Each count to sum over, its place in the term, and whether the sum is of the complement.

    An upper tail is summed itself only where it ends, and is the shorter side.
    """
    ends = term.points
    if term.part == "sf" and response.trials is not None:
        trials = response.trials[term.rows]
        ends = (*ends, trials) if trials.sum() <= 2 * ends[0].sum() else ends
    first = ends[0] + 1 if len(ends) == 2 else np.zeros(len(term.rows))
    places, steps = ragged((ends[-1] - first + 1).astype(np.int64))
    return places, first[places] + steps, term.part == "sf" and len(ends) == 1


def ragged(lengths: Integers) -> tuple[Integers, Integers]:
    """For runs of these lengths laid end to end: each element's run, and its place in that run.

    Examples
    --------
    >>> ragged(np.array([2, 0, 3]))
    (array([0, 0, 2, 2, 2]), array([0, 1, 0, 1, 2]))
    """
    check_array_size(8 * int(lengths.sum()), "The terms of this likelihood", "Use fewer rows.")
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - (np.cumsum(lengths) - lengths)[runs]


def _opened(lower: Floats, upper: Floats, response: Response, family: FamilyDefinition) -> Interval:
    is_below_all = lower < family.lower if family.includes_lower else lower <= family.lower
    is_above_all = upper >= (family.upper if response.trials is None else response.trials)
    return np.where(is_below_all, -np.inf, lower), np.where(is_above_all, np.inf, upper)
