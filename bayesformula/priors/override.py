"""A user's change to the prior table, before it is matched to rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan
from numbers import Real
from typing import Any

from bayesformula.errors import PriorError
from bayesformula.priors.foreign import as_text
from bayesformula.priors.parameters import Address
from bayesformula.priors.rows import Row, as_arguments, number_text
from bayesformula.priors.statement import check_prior
from bayesformula.syntax.prior import parse_bound
from bayesformula.syntax.span import Span

type Coefs = str | int | Iterable[str | int]
type Bound = float | str | None


@dataclass(frozen=True, slots=True, repr=False)
class Override:
    """What `prior` returns. Overrides combine with ``+``, or in a list."""

    rows: tuple[Row, ...]

    def __add__(self, other: "Override") -> "Override":
        return Override(self.rows + other.rows) if isinstance(other, Override) else NotImplemented

    def __repr__(self) -> str:
        return " + ".join(map(_as_call, self.rows))


def prior(
    dist: Any = "",
    class_: str = "b",
    *,
    coef: Coefs = "",
    group: str = "",
    resp: str = "",
    dpar: str = "",
    nlpar: str = "",
    lb: Bound = None,
    ub: Bound = None,
    note: str = "",
) -> Override:
    """State a prior for one row of the table, or for several coefficients.

    Parameters
    ----------
    dist : str, bambi.Prior or PreliZ distribution
        A string takes Stan's spelling and parameterisation, as in ``"student_t(3, 0, 2.5)"``,
        ``"lkj(2)"``, ``"constant(1)"`` or ``"flat"``. Leave it out to add only bounds or a note.
    class_, group, resp, dpar, nlpar : str
        The row, as `get_prior` shows it.
    coef : str or list of str
        One or more coefficients; ``*`` stands for any text. By default, the whole class.
    lb, ub : float, optional
        Bounds, on the scale that the prior is stated on. The density is renormalised.
    note : str
        Why this prior was chosen, for `Fit.prior_report`.

    Examples
    --------
    >>> prior("normal(0, 1)", coef="x", lb=0)
    prior('normal(0, 1)', class_='b', coef='x', lb='0')
    """
    text, own_lower, own_upper = as_text(dist)
    fields = {"class_": class_, "group": group, "resp": resp, "dpar": dpar, "nlpar": nlpar}
    for name, value in {**fields, "note": note}.items():
        if not isinstance(value, str):
            raise PriorError(f"{name} must be one string, not {value!r}.")
    lower = _tighter(_bound_text(lb, "lb"), own_lower, sign=1)
    upper = _tighter(_bound_text(ub, "ub"), own_upper, sign=-1)
    if not (text or lower or upper or note):
        raise PriorError("This prior is empty. Give a distribution; for a flat prior, 'flat'.")
    rows = tuple(
        Row(Address(coef=name, **fields), text, lower, upper, "user", note)
        for name in coef_names(coef)
    )
    check_row(rows[0])
    return Override(rows)


def check_row(row: Row) -> None:
    """Check as much of a row as can be checked without a model."""
    if row.prior:
        check_prior(row.prior)
    bounds = [parse_bound(text) for text in (row.lb, row.ub) if text]
    values = [bound.value({}) for bound in bounds if not bound.has_symbols]
    if len(values) == 2 and values[0] >= values[1]:
        call = _as_call(Row(row.address, row.prior, row.lb, row.ub))
        place = Span(call, call.rindex("lb="), len(call) - 1)
        hint = "Swap them, or use 'constant(value)' to fix the parameter."
        raise PriorError(place.pointing(f"lb ({row.lb}) must be below ub ({row.ub}).", hint))


def _as_call(row: Row) -> str:
    extras = {"lb": row.lb, "ub": row.ub, "note": row.note}
    keywords = "".join(f", {name}={text!r}" for name, text in extras.items() if text)
    return f"prior({row.prior!r}, {as_arguments(row.address)}{keywords})"


def coef_names(coef: Any) -> list[str]:
    """One name or several, as a list. A threshold may be named by its number."""
    names = list(coef) if isinstance(coef, Iterable) and not isinstance(coef, str) else [coef]
    if not names:
        raise PriorError("coef is an empty list. Leave it out to set the whole class.")
    for name in names:
        if isinstance(name, bool) or not isinstance(name, str | Real):
            raise PriorError(f"coef must be a name or a list of names, not {name!r}.")
    return [name if isinstance(name, str) else number_text(name) for name in names]


def _bound_text(bound: Any, name: str) -> str:
    if bound is None:
        return ""
    if isinstance(bound, str):
        return bound.strip()
    if isinstance(bound, bool) or not isinstance(bound, Real) or isnan(bound):
        raise PriorError(f"{name} must be a number or None, not {bound!r}.")
    return number_text(float(bound))


def _tighter(text: str, own: float | None, sign: int) -> str:
    """Join a stated bound with the one that a half or truncated distribution brings."""
    if own is None or (text and sign * parse_bound(text).value({}) > sign * own):
        return text
    return number_text(own)
