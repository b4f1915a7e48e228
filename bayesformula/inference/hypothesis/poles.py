"""Noticing equalities whose prior density is infinite, because they join priors that pile up."""

from math import isfinite, log

import numpy as np

from bayesformula.errors import HypothesisError, listing
from bayesformula.inference.hypothesis.polytope import Rows, solve
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.priors.resolved import Prior

_ROUNDING = 1e-3


def require_finite(zero: Rows, joint: JointPrior) -> None:
    """Refuse a plane on which parameters reach their priors' poles together.

    Poles of orders p and q then make one of order p + q, which has no integral from order one.
    """
    positions = np.flatnonzero(zero.columns).tolist()
    poles = [
        (place, end, order)
        for place, k in enumerate(positions)
        if len(positions) > 1 and (prior := joint.independent.get(k))
        for end, sign in ((prior.lower, 1.0), (prior.upper, -1.0))
        if isfinite(end) and (order := _order(prior, end, sign))
    ]
    if not any(order > _ROUNDING for _, _, order in poles):
        return
    solution = solve(zero.over(zero.columns))
    assert solution is not None
    places, ends, orders = map(np.array, zip(*poles, strict=True))
    gaps = Rows(np.eye(len(positions))[places], -ends, ("",) * len(poles))
    gaps = gaps.composed(*solution).normalised()
    vectors = np.column_stack([gaps.matrix, gaps.offset])
    for vector in vectors[gaps.matrix.any(axis=1)]:
        together = np.isclose(vectors, vector, 1e-9, 0).all(axis=1)
        if together.sum() > 1 and orders[together].sum() > 1 - _ROUNDING:
            texts = dict.fromkeys(joint.priors[positions[place]].text for place in places[together])
            raise HypothesisError(
                f"{listing(dict.fromkeys(zero.texts))} cannot be weighed as an exact equality: "
                f"under {listing(texts)} so much mass piles up at a bound that its prior density "
                "is infinite. State a band, as in abs(a - b) < 0.05, or use a prior whose density "
                "is finite."
            )


def _order(prior: Prior, end: float, sign: float) -> float:
    """The power of one over the distance from this bound, as which the density grows near it."""
    step = sign * max(1e-10 * abs(end), 1e-100)
    with np.errstate(all="ignore"):
        near, far = prior.logpdf([end + step, end + 100 * step])
        return float(np.nan_to_num((near - far) / log(100), nan=-1e9, posinf=-1e9, neginf=-1e9))
