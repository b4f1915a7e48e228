"""What a prior string states: a known distribution, valid arguments and perhaps a scale."""

import re
from collections.abc import Mapping
from itertools import cycle
from math import inf, isfinite
from typing import NamedTuple, get_args

from bayesformula.distributions.priors import (
    CONSTANT,
    DIRICHLET,
    DISTRIBUTIONS,
    FLAT,
    JOINT,
    Distribution,
    Domain,
)
from bayesformula.errors import PriorError, SpecificationError, UnsupportedError, suggestion
from bayesformula.priors.parameters import Scale
from bayesformula.syntax.prior import PriorText, Quantity, parse_prior
from bayesformula.syntax.span import Span
from bayesformula.syntax.tree import LOGICAL, call_node

_SCALES = tuple(filter(None, get_args(Scale.__value__)))
# Past these, squares overflow and SciPy's special functions lose their accuracy.
_WIDEST_SCALE, _WIDEST_SHAPE = 1e150, 1e12
_SYNONYMS = {"lkj_corr": "lkj", "lkj_corr_cholesky": "lkj"}
_RECORDS = DISTRIBUTIONS | JOINT
# brms's arguments in its order, with their defaults. Zero stands for a value not given.
_DEFAULTS: dict[str, dict[str, float]] = {
    "horseshoe": {"df": 1, "scale_global": 1, "df_global": 1, "scale_slab": 0, "df_slab": 4}
    | {"par_ratio": 0, "autoscale": True, "main": False},
    "R2D2": {"mean_R2": 0.5, "prec_R2": 2, "cons_D2": 0.5, "autoscale": True, "main": False},
}
_SHRINKAGE = "To shrink coefficients, use horseshoe(), R2D2() or double_exponential(0, s)."
_LOGICAL = LOGICAL | {"T": True, "F": False}
_MATRIX = "Put a prior on each SD, and lkj(eta) on the correlations."
_JOINT = "Give each parameter a prior of its own."
_UNFITTED = {
    **dict.fromkeys(["lasso", "hs", "hs_plus"], _SHRINKAGE),
    **dict.fromkeys(
        ["wishart", "inv_wishart", "wishart_cholesky", "inv_wishart_cholesky"], _MATRIX
    ),
    **dict.fromkeys(["logistic_normal", "multi_normal", "multi_student_t"], _JOINT),
    **dict.fromkeys(["multi_normal_cholesky", "multi_normal_prec", "wiener"], _JOINT),
}
_OTHER_TOOLS = {
    "halfnormal": "normal(0, sigma) with lb=0",
    "halfcauchy": "cauchy(0, sigma) with lb=0",
    "halfstudentt": "student_t(nu, 0, sigma) with lb=0",
    "halft": "student_t(nu, 0, sigma) with lb=0",
    "truncatednormal": "normal(mu, sigma) with lb= and ub=",
    "laplace": "double_exponential(mu, sigma)",
    "t": "student_t(nu, mu, sigma)",
    "n": "normal(mu, sigma), where sigma is the SD",
    "gaussian": "normal(mu, sigma)",
    "dnorm": "normal(mu, sigma), where sigma is the SD and not a precision",
    "exp": "exponential(rate)",
    "r2d2": "R2D2(mean_R2, prec_R2, cons_D2)",
}
_DOMAINS: dict[Domain, tuple[float, float, str]] = {
    "real": (-inf, inf, "be finite"),
    "positive": (0.0, inf, "be positive and finite"),
    "proportion": (0.0, 1.0, "lie between 0 and 1"),
}


class Statement(NamedTuple):
    """A prior as written, before it meets a parameter. An empty scale is the default one."""

    distribution: Distribution
    arguments: tuple[float, ...]
    scale: str


def read_prior(text: str, symbols: Mapping[str, float]) -> Statement:
    """Read and check a prior string. An empty one is flat.

    Examples
    --------
    >>> read_prior("gamma(1, 0.5)[prec]", {})
    Statement(distribution=gamma(alpha, beta), arguments=(1.0, 0.5), scale='prec')
    """
    parsed = _parsed(text or "flat")
    record = _record(parsed)
    if record.name in _DEFAULTS:
        return Statement(record, _by_keyword(parsed, record, symbols), "")
    arguments = tuple(
        value
        for quantity, name in zip(parsed.arguments, cycle(record.parameters))
        for value in _values(quantity, record, name, symbols)
    )
    if record in (CONSTANT, DIRICHLET):
        return Statement(record, arguments, parsed.scale.text if parsed.scale else "")
    lower, upper = record.support(*arguments)
    if lower >= upper:
        hint = "The lower end comes first, and must be below the upper end."
        raise PriorError(parsed.arguments[-1].span.pointing("This prior holds no values.", hint))
    if record is not FLAT and not _is_computable(record, arguments):
        hint = "Use less extreme arguments, or constant(value) to fix a parameter."
        raise PriorError(parsed.name.pointing("This prior is too extreme to compute with.", hint))
    return Statement(record, arguments, parsed.scale.text if parsed.scale else "")


def check_prior(text: str) -> None:
    """Check as much of a prior string as can be checked without the data."""
    parsed = _parsed(text)
    _record(parsed)
    if not any(argument.has_symbols for argument in parsed.arguments):
        read_prior(text, {})


def _is_computable(record: Distribution, arguments: tuple[float, ...]) -> bool:
    try:
        _, shapes, location, scale = record.standardised(*arguments)
    except ArithmeticError:
        return False
    is_skew = record.name == "skew_normal"
    return (
        all(
            abs(shape) <= _WIDEST_SHAPE and (is_skew or shape >= 1 / _WIDEST_SHAPE)
            for shape in shapes
        )
        and 1 / _WIDEST_SCALE <= scale <= _WIDEST_SCALE
        and abs(location) <= _WIDEST_SCALE
    )


def _parsed(text: str) -> PriorText:
    # These are named before parsing, because their arguments need not follow our grammar.
    name = re.match(r"\s*(\w+)", text)
    if name and (hint := _UNFITTED.get(name[1].casefold())):
        problem = f"The {name[1]} prior is not supported."
        raise UnsupportedError(Span(text, *name.span(1)).pointing(problem, hint))
    return parse_prior(text)


def _record(parsed: PriorText) -> Distribution:
    name = parsed.name.text
    record = _RECORDS.get(_SYNONYMS.get(name, name))
    if record is None:
        raise _unknown_distribution(parsed.name)
    given, wanted = len(parsed.arguments), len(record.parameters)
    if given != wanted and not (record is DIRICHLET and given) and name not in _DEFAULTS:
        problem = f"{name} takes {wanted} argument{'s' * (wanted != 1)}, not {given}."
        whole = Span(parsed.name.source, parsed.name.start, len(parsed.name.source))
        raise PriorError(whole.pointing(problem, f"Write {record!r}."))
    if parsed.scale and parsed.scale.text not in _SCALES:
        hint = suggestion(parsed.scale.text, _SCALES, "scales")
        raise PriorError(parsed.scale.pointing(f"There is no scale {parsed.scale.text!r}.", hint))
    return record


def _unknown_distribution(name: Span) -> PriorError:
    if spelling := _OTHER_TOOLS.get(name.text.casefold().replace("_", "")):
        hint = f"Priors take Stan's names: write {spelling}."
    else:
        hint = suggestion(name.text, _RECORDS, "distributions")
    return PriorError(name.pointing(f"There is no distribution {name.text!r}.", hint))


def _by_keyword(
    parsed: PriorText, record: Distribution, symbols: Mapping[str, float]
) -> tuple[float, ...]:
    """The arguments in the record's order, matched as R matches them."""
    defaults = _DEFAULTS[record.name]
    call = call_node(record.name, [(q.keyword, q.node) for q in parsed.arguments], parsed.name)
    try:
        given = call.arguments(list(defaults))
    except SpecificationError as error:
        raise PriorError(str(error)) from None
    found = {name: (float(value),) for name, value in defaults.items()}
    for name, node in given.items():
        if isinstance(defaults[name], bool):
            if (flag := _LOGICAL.get(node.span.text)) is None:
                raise PriorError(node.span.pointing(f"{name} must be TRUE or FALSE."))
            found[name] = (float(flag),)
        elif not (name == "par_ratio" and node.text in ("NULL", "None")):
            found[name] = _values(Quantity(node), record, name, symbols)  # type: ignore[assignment]
            if len(found[name]) > 1 and name != "cons_D2":
                raise PriorError(node.span.pointing(f"{name} must be one number."))
    return tuple(value for name in record.parameters for value in found[name])


def _values(
    quantity: Quantity, record: Distribution, name: str, symbols: Mapping[str, float]
) -> tuple[float, ...]:
    values = quantity.values(symbols)
    lower, upper, requirement = _DOMAINS[record.parameters[name]]
    for value in (value for value in values if not lower < value < upper):
        called = f"{record.name}()" if record.name in _DEFAULTS else repr(record)
        problem = f"In {called}, {name} must {requirement}, but it is {value:g}."
        hint = "" if isfinite(value) else "For a prior without limits, write 'flat'."
        raise PriorError(quantity.span.pointing(problem, hint))
    return values
