"""Polynomials and splines, with R's values. Each learns its basis from the fitted rows."""

from typing import Any

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.regression.expressions.values import Call, Function, check_width

_HIGHEST_DEGREE = 40


def _poly(call: Call) -> Floats:
    x, degree = call.column("x"), _degree(call, 1)
    check_width(degree, len(x), call.node)
    if call.flag("raw", False):
        return x[:, None] ** np.arange(1, degree + 1)
    from formulaic.transforms import poly

    def learn() -> dict[str, Any]:
        if (distinct := len(np.unique(x))) <= degree:
            raise call.data_error(f"Degree {degree} needs more than {distinct} distinct values.")
        state: dict[str, Any] = {}
        poly(x, degree, _state=state)
        return state

    return np.asarray(poly(x, degree, _state=call.remember(learn)))


def _bs(call: Call) -> Floats:
    from formulaic.transforms import basis_spline

    x, degree = call.column("x"), _degree(call, 3)
    intercept = call.flag("intercept", False)
    knots = call.remember(lambda: _knots(call, x, degree + intercept))
    check_width(len(knots) - 2 + degree + intercept, len(x), call.node)
    columns = basis_spline(
        x,
        knots=knots[1:-1],
        degree=degree,
        include_intercept=intercept,
        lower_bound=knots[0],
        upper_bound=knots[-1],
        extrapolation="extend",
        _state={},
    )
    return np.column_stack(list(columns.values()))


def _ns(call: Call) -> Floats:
    """Cubic B-splines with no curvature at the boundary knots, continued as lines beyond them."""
    from scipy.interpolate import BSpline

    x, intercept = call.column("x"), call.flag("intercept", False)
    knots = call.remember(lambda: _knots(call, x, 1 + intercept))
    check_width(len(knots) - 1 + intercept, len(x), call.node)
    padded, splines = np.pad(knots, 3, mode="edge"), np.eye(len(knots) + 2)[:, 1 - intercept :]
    curvature = BSpline(padded, splines, 3)(knots[[0, -1]], 2)
    natural = BSpline(padded, splines @ np.linalg.qr(curvature.T, mode="complete").Q[:, 2:], 3)
    inside = np.clip(x, knots[0], knots[-1])
    return natural(inside) + (x - inside)[:, None] * natural(inside, 1)


def _degree(call: Call, default: int) -> int:
    if (degree := call.whole("degree", default)) > _HIGHEST_DEGREE:
        raise call.node.error(f"The degree can be at most {_HIGHEST_DEGREE}.")
    return degree


def _knots(call: Call, x: Floats, least_df: int) -> Floats:
    """The inner knots between the two boundary knots. With no inner ones, df is ``least_df``."""
    if "df" in call and "knots" in call:
        raise call.node.error("Give either 'df' or 'knots', not both.")
    ends = np.sort(
        call.points("Boundary.knots") if "Boundary.knots" in call else [x.min(), x.max()]
    )
    inside = x[(x >= ends.min(initial=np.inf)) & (x <= ends.max(initial=-np.inf))]
    if len(ends) != 2 or not 0 < ends[1] - ends[0] < np.inf or not len(inside):
        raise call.data_error("A spline needs values between two different boundary knots.")
    df = call.whole("df", least_df, least=least_df)
    check_width(df, len(x), call.node)
    if "knots" in call:
        inner = np.sort(call.points("knots"))
    else:
        inner = np.quantile(inside, np.linspace(0, 1, df - least_df + 2)[1:-1])
    if ((inner <= ends[0]) | (inner >= ends[1])).any():
        raise call.data_error(
            f"The knots must lie strictly between {ends[0]:g} and {ends[1]:g}.",
            "With many tied values, lower 'df' or give 'knots'.",
        )
    return np.r_[ends[0], inner, ends[1]]


BASES = {
    "poly": Function(_poly, ("x", "degree", "raw")),
    "bs": Function(_bs, ("x", "df", "knots", "degree", "intercept", "Boundary.knots")),
    "ns": Function(_ns, ("x", "df", "knots", "intercept", "Boundary.knots")),
}
