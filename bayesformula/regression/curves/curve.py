"""A non-linear expression on some rows."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import DataError, UnsupportedError
from bayesformula.frames import Factor, rows_phrase
from bayesformula.posterior.ops import DRAWS, Array, Ops
from bayesformula.regression.curves.expression import Expression
from bayesformula.regression.curves.functions import TESTS, computed
from bayesformula.regression.expressions.values import (
    Scope,
    finite_numbers,
)
from bayesformula.regression.terms.term import Selection
from bayesformula.syntax.tree import Node

_STEP = 1e-7
_HALVINGS = 24


@dataclass(frozen=True, slots=True, eq=False)
class Curve:
    """``covariates`` holds the values of the expression's, each by rows."""

    expression: Expression
    covariates: tuple[Floats, ...]

    @classmethod
    def of(cls, expression: Expression, scope: Scope) -> Self:
        return cls(expression, tuple(_numbers(node, scope) for node in expression.covariates))

    @property
    def nlpars(self) -> tuple[str, ...]:
        return self.expression.nlpars

    def in_rows(self, rows: Selection) -> Self:
        return replace(self, covariates=tuple(each[rows] for each in self.covariates))

    def value(self, ops: Ops, nlpars: Mapping[str, Array], rows: Selection = slice(None)) -> Array:
        """Its value in some rows, given its parameters' values there."""
        known = (ops.data(each[rows]) for each in self.covariates)
        function = partial(computed, self.expression.steps)
        return ops.map(function, *(nlpars[name] for name in self.nlpars), *known)

    @np.errstate(all="ignore")
    def tangent(self, nlpars: Mapping[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
        """Its value and its slope in each parameter, by differences. All are rows by draws."""
        value, slopes = self.value(DRAWS, nlpars), {}
        for name in self.nlpars:
            size = np.abs(at := nlpars[name]).mean(axis=0)
            # A long step is exact where the expression is linear, and loses no digits.
            share = 1.0 if self.expression.is_linear_in([name]) else _STEP
            step = share * np.where(size > 0, size, 1.0)
            slope = (self.value(DRAWS, {**nlpars, name: at + step}) - value) / step
            slopes[name] = np.where(np.isfinite(slope), slope, 0.0)
        return value, slopes

    @np.errstate(all="ignore")
    def require_continuity(self, nlpars: Mapping[str, Floats]) -> None:
        """Refuse a curve that jumps on the way from one of these draws to another.

        Each halving of the way keeps the half that changes more. Only a jump stays the same size.
        """
        if TESTS.isdisjoint(self.expression.steps):
            return

        def at(share: Floats) -> Floats:
            moved = {n: x + share * (np.roll(x, 1, axis=1) - x) for n, x in nlpars.items()}
            return self.value(DRAWS, moved)

        low, changes = np.zeros(nlpars[self.nlpars[0]].shape), []
        for width in 0.5 ** np.arange(1, _HALVINGS):
            first, second = np.abs(np.diff([at(low + k * width) for k in range(3)], axis=0))
            low += width * (second > first)
            changes.append(np.maximum(first, second))
        is_steady = np.abs(changes[-1] / changes[-5] - 1) < 0.01
        if (is_steady & (changes[-1] > 1e-6 * np.abs(at(low)).mean(axis=0))).any():
            raise UnsupportedError(
                self.expression.node.span.pointing(
                    "This jumps as a parameter passes a threshold, and the sampler needs slopes.",
                    "Smooth the jump over a small width, as with inv_logit((x - c) / 0.1) for "
                    "step(x - c). A bend, such as b * fmax(x - c, 0), is fitted as it is.",
                )
            )

    def require_divisors(self, scope: Scope) -> None:
        """Refuse to divide a parameter by zero, which may leave a value but never a slope."""
        count = len(self.nlpars)
        for operand, operation in pairwise(self.expression.steps):
            if operation == "/" and isinstance(operand, int) and operand >= count:
                node = self.expression.covariates[operand - count]
                if (is_zero := self.covariates[operand - count] == 0).any():
                    raise DataError(
                        node.span.pointing(
                            f"This divisor is zero in {rows_phrase(scope.index, is_zero)}.",
                            "Rearrange the expression: x / (x + k) for 1 / (1 + k / x).",
                        )
                    )


def _numbers(node: Node, scope: Scope) -> Floats:
    value = scope.evaluate(node)
    # As in brms, a factor of two levels is an indicator of the second.
    if isinstance(value, Factor) and len(value.levels) == 2 and not value.ordered:
        return value.codes.astype(np.float64)
    if isinstance(value, Factor) and not value.levels[0].lstrip("-")[:1].isdigit():
        raise DataError(
            node.span.pointing(
                f"An expression needs numbers, and {node.text} has levels.",
                f"Put it in a parameter's formula, as in 'a ~ {node.text}', or compare it: "
                f"({node.text} == {value.levels[0]!r}).",
            )
        )
    return np.broadcast_to(finite_numbers(value, node, scope), len(scope.index))
