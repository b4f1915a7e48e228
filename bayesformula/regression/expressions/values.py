"""What an expression can compute, and what a function is handed."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula import limits
from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import DataError, LimitError, check_array_size, listing
from bayesformula.frames import Factor, as_factor, label, not_numbers, rows_phrase
from bayesformula.regression.contrasts import Contrast
from bayesformula.syntax.tree import Node


@dataclass(frozen=True, slots=True, eq=False)
class CodedFactor(Factor):
    """A factor whose contrasts are chosen in the formula."""

    contrast: Contrast | None = None


type Value = NDArray[Any] | Factor | str | tuple[Any, ...]
"""An array has no axis for a constant, one for a column and two for a basis. ``c()`` is a tuple."""


class Scope(Protocol):
    """The rows that expressions are computed on."""

    index: pd.Index
    member: int

    def evaluate(self, node: Node) -> Value: ...

    def spelled(self, node: Node) -> Value:
        """As ``evaluate``, but a column of levels may hold some that were never fitted."""

    def remember[T](self, key: object, learn: Callable[[], T]) -> T:
        """What ``learn`` gave on the fitted rows."""


def as_numbers(value: Value, node: Node, scope: Scope) -> Floats:
    """A number or a column of them. Logical values count as 0 and 1."""
    if isinstance(value, Factor):
        raise not_numbers(node.text, value, scope.index, "It is used as a number here.")
    if not isinstance(value, np.ndarray) or value.ndim > 1:
        raise node.error("Expected a number or a column of numbers here.")
    return value.astype(np.float64, copy=False)


def finite_numbers(value: Value, node: Node, scope: Scope) -> Floats:
    require_finite(numbers := as_numbers(value, node, scope), node, scope)
    return numbers


def as_levels(value: Value, node: Node, scope: Scope) -> Factor:
    """A column as a factor."""
    if isinstance(value, Factor):
        return value
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        raise node.error("Expected a column here.")
    require_finite(value, node, scope)
    return as_factor(value)


def require_finite(values: NDArray[Any], node: Node, scope: Scope, *, inf: bool = False) -> None:
    """Refuse NaN, and infinite values unless ``inf``."""
    bad: Booleans = np.isnan(values) if inf else ~np.isfinite(values)
    if not bad.any():
        return
    first = values[bad].flat[0]
    problem = f"{node.text!r} is {'not a number' if np.isnan(first) else 'infinite'} ({first})"
    if bad.ndim:
        problem += f" in {rows_phrase(scope.index, bad.reshape(len(bad), -1).any(axis=1))}"
    hint = "Correct or leave out those rows"
    hint += "." if node.kind == "name" else ", or use a function that is defined for them."
    raise DataError(node.span.pointing(f"{problem}.", hint))


def recoded(factor: Factor, levels: tuple[str, ...], node: Node, scope: Scope) -> Factor:
    """The same rows among known levels, refusing any other."""
    if factor.levels == levels:
        return factor
    known = factor.with_levels(levels)
    if (unseen := known.codes < 0).any():
        names = [repr(factor.levels[code]) for code in np.unique(factor.codes[unseen])]
        raise DataError(
            f"{node.text!r} has an unknown level in {rows_phrase(scope.index, unseen)}: "
            f"{listing(names)}. The known levels are: {listing(levels, most=30)}."
        )
    return known


def check_width(columns: int, rows: int, node: Node) -> None:
    """Refuse a design, or a part of one, that has too many columns or cells."""
    if columns > limits.PARAMETERS:
        raise LimitError(
            node.span.pointing(
                f"This takes the model past the limit of {limits.PARAMETERS:,} coefficients.",
                "A factor with many levels suits a group term, (1 | g). "
                "The limit is bayesformula.limits.PARAMETERS.",
            )
        )
    what = f"A design of {rows:,} rows by {columns:,} columns"
    check_array_size(rows * columns, what, "Use fewer terms, or group terms for large factors.")


@dataclass(frozen=True, slots=True)
class Call:
    """A call, whose arguments are computed when asked for and as the type asked for."""

    node: Node
    arguments: Mapping[str, Node]
    scope: Scope

    def __contains__(self, name: str) -> bool:
        return name in self.arguments

    @property
    def dots(self) -> list[str]:
        """The names of the arguments that ``...`` took."""
        return [name for name in self.arguments if name.startswith("..")]

    def value(self, name: str) -> Value:
        return self.scope.evaluate(self.arguments[name])

    def is_column(self, name: str) -> bool:
        value = self.value(name)
        return isinstance(value, Factor) or (isinstance(value, np.ndarray) and value.ndim == 1)

    def numbers(self, name: str) -> Floats:
        return as_numbers(self.value(name), self.arguments[name], self.scope)

    def column(self, name: str) -> Floats:
        """A finite number for each row."""
        if not (values := self.numbers(name)).ndim:
            raise self.arguments[name].error("Expected a column here.")
        require_finite(values, self.arguments[name], self.scope)
        return values

    def factor(self, name: str) -> Factor:
        return as_levels(self.value(name), self.arguments[name], self.scope)

    def constants(self, name: str) -> tuple[Any, ...]:
        return as_constants(self.value(name), self.arguments[name])

    def labels(self, name: str) -> tuple[str, ...]:
        return tuple(map(label, self.constants(name)))

    def points(self, name: str) -> Floats:
        """A list of numbers, such as knots."""
        values = self.constants(name)
        if any(isinstance(value, str) or np.isnan(value) for value in values):
            raise self.arguments[name].error(f"{name!r} must be numbers.")
        return np.array(values, dtype=np.float64)

    def flag(self, name: str, default: bool) -> bool:
        if name not in self:
            return default
        if (values := self.constants(name)) not in ((True,), (False,)):
            raise self.arguments[name].error(f"{name!r} must be TRUE or FALSE.")
        return bool(values[0])

    def integer(self, name: str, default: int, least: int = 1) -> int:
        if name not in self:
            return default
        values = self.points(name)
        if len(values) != 1 or not values[0].is_integer() or values[0] < least:
            raise self.arguments[name].error(f"{name!r} must be a whole number, {least} or more.")
        return int(values[0])

    def remember[T](self, learn: Callable[[], T]) -> T:
        return self.scope.remember(self.node.text, learn)

    def data_error(self, problem: str, hint: str = "") -> DataError:
        return DataError(self.node.span.pointing(problem, hint))


def as_constants(value: Value, node: Node) -> tuple[Any, ...]:
    if isinstance(value, tuple):
        return value
    if isinstance(value, str):
        return (value,)
    if isinstance(value, np.ndarray) and not value.ndim:
        return (value.item(),)
    raise node.error("Expected a constant here, not a column.")


@dataclass(frozen=True, slots=True)
class Function:
    """A function that formulas may call.

    As in R, the parameter ``...`` takes every argument that is left without a keyword. They are
    named ``..1``, ``..2`` and so on.
    """

    apply: Callable[[Call], Any]
    parameters: tuple[str, ...] = ("x",)
    required: int = 1

    def arguments(self, call: Node) -> dict[str, Node]:
        names = list(self.parameters)
        if "..." in names:
            place = names.index("...")
            count = call.labels.count("") - len(set(names[:place]).difference(call.labels))
            names[place : place + 1] = (f"..{k + 1}" for k in range(max(count, place == 0)))
        return call.arguments(names, self.required)
