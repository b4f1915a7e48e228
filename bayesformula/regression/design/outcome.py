"""The values of the response, its additions and the offsets."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesformula.arrays import Floats
from bayesformula.frames import Factor
from bayesformula.regression.expressions.evaluator import Evaluator
from bayesformula.regression.expressions.values import (
    Call,
    as_numbers,
    finite_numbers,
    recoded,
    require_finite,
)
from bayesformula.syntax.formula import Addition
from bayesformula.syntax.tree import Node


def response_values(node: Node, evaluator: Evaluator) -> NDArray[Any] | Factor:
    """Finite numbers, logical values or a factor with the fitted levels."""
    if node.is_call("cbind") and node.children:
        return np.column_stack([_summed([child], evaluator) for child in node.children])
    value = evaluator.evaluate(node)
    if isinstance(value, Factor):
        return recoded(value, evaluator.remember("response", lambda: value.levels), node, evaluator)
    if not isinstance(value, np.ndarray) or value.ndim != 1:
        raise node.error("The response must be a single column.")
    require_finite(value, node, evaluator)
    return value if value.dtype == bool else as_numbers(value, node, evaluator)


def addition_values(name: str, addition: Addition, evaluator: Evaluator) -> dict[str, Any]:
    """Each argument by name: a switch, or else a value for each row."""
    call = Call(addition.call, addition.arguments, evaluator)
    rows = len(evaluator.index)
    values: dict[str, Any] = {}
    for argument, node in addition.arguments.items():
        if argument in ("scale", "sigma"):
            values[argument] = call.flag(argument, False)
        elif argument == "df":
            values[argument] = call.integer(argument, 0)
        elif (name, argument) in (("cens", "x"), ("dec", "x"), ("thres", "gr")):
            values[argument] = _codes(node, evaluator)
        else:
            numbers = call.numbers(argument)
            if argument != "y2":
                require_finite(numbers, node, evaluator, inf=name == "trunc")
            values[argument] = np.broadcast_to(numbers, rows).copy()
    if switch := {"weights": "scale", "se": "sigma"}.get(name):
        values.setdefault(switch, False)
    return values


def offset_values(nodes: Sequence[Node], evaluator: Evaluator) -> Floats | None:
    return _summed(nodes, evaluator) if nodes else None


def _summed(nodes: Sequence[Node], evaluator: Evaluator) -> Floats:
    total = np.zeros(len(evaluator.index))
    for node in nodes:
        total += finite_numbers(evaluator.evaluate(node), node, evaluator)
    return total


def _codes(node: Node, evaluator: Evaluator) -> NDArray[Any] | Factor:
    # New data may hold kinds of censoring that the fitted data did not.
    if node.kind == "name" and evaluator.has_levels(node.value):
        return evaluator.levels(node.value)
    value, rows = evaluator.evaluate(node), len(evaluator.index)
    if isinstance(value, Factor):
        return value
    if isinstance(value, str):
        return Factor(np.zeros(rows, dtype=np.int64), (value,))
    return np.broadcast_to(finite_numbers(value, node, evaluator), rows).copy()
