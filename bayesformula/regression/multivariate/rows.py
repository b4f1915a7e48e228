"""Which rows each response has, and which of its values are unknown."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import DataError
from bayesformula.frames import as_frame, complete_rows, numbers, require_rows, rows_phrase
from bayesformula.regression.design.plan import Plan
from bayesformula.regression.expressions.evaluator import Evaluator, columns_read
from bayesformula.regression.expressions.values import as_numbers
from bayesformula.regression.formula import Formula
from bayesformula.regression.multivariate.specification import ROW_ADDITIONS
from bayesformula.syntax.tree import Node


@dataclass(frozen=True, slots=True)
class Reader:
    """One response's formula, as far as it says which rows count."""

    formula: Formula

    @property
    def has_gaps(self) -> bool:
        return "mi" in self.formula.parsed.additions

    @property
    def imputed(self) -> dict[str, Node]:
        """The columns that it takes through ``mi(x)``, each with that call."""
        calls = (n for side in self.formula.parsed.sides.values() for n in side.walk())
        return {n.children[0].value: n for n in calls if n.is_call("mi") and n.children}

    @property
    def column(self) -> str | None:
        response = self.formula.parsed.response
        return response.value if response.kind == "name" else None

    def ordinary(self) -> Formula:
        """Without the additions that are dealt with here."""
        made, parsed = copy(self.formula), self.formula.parsed
        additions = {n: each for n, each in parsed.additions.items() if n not in ROW_ADDITIONS}
        object.__setattr__(made, "parsed", replace(parsed, additions=additions))
        return made

    def subset(self, data: Any) -> Booleans | None:
        """The rows that ``subset()`` names."""
        if (found := self._argument("subset", "x", data)) is None:
            return None
        values, index = found
        if (bad := ~np.isin(values, (0, 1))).any():
            raise DataError(
                f"subset() of {self.formula.parsed.response.text} must be true or false, and is "
                f"missing or another number in {rows_phrase(index, bad)}."
            )
        return values == 1

    def errors(self, data: Any, needed: Booleans) -> Floats | None:
        """The SDs of measurement in ``mi(sdy)``."""
        if (found := self._argument("mi", "sdy", data)) is None:
            return None
        values, index = found
        if (bad := needed & ~((values > 0) & np.isfinite(values))).any():
            raise DataError(
                f"The SD in mi() must be positive wherever {self.column} has a value, and is not "
                f"in {rows_phrase(index, bad)}. For a value without error, give a tiny SD."
            )
        return values

    def missing(self, data: Any) -> Booleans | None:
        """The rows that lack a response which may be lacking."""
        if not self.has_gaps:
            return None
        return as_frame(data, [str(self.column)]).iloc[:, 0].isna().to_numpy()

    def _argument(self, name: str, argument: str, data: Any) -> tuple[Floats, pd.Index] | None:
        addition = self.formula.parsed.additions.get(name)
        if addition is None or (node := addition.arguments.get(argument)) is None:
            return None
        frame = as_frame(data, columns_read([node], Plan.of(self.formula, data).available))
        complete, values = complete_rows(frame)[0], np.full(len(frame), np.nan)
        evaluator = Evaluator(frame, complete, {})
        values[complete] = as_numbers(evaluator.evaluate(node), node, evaluator)
        return values, frame.index


def usable_rows(
    readers: Mapping[str, Reader], data: Any
) -> tuple[pd.DataFrame, dict[str, Booleans], tuple[str, ...]]:
    """The columns that are read, each response's rows, and a note on those that were dropped.

    As in brms, a row that lacks a value for one of its responses is dropped for all.
    """
    plans = {resp: Plan.of(reader.formula, data) for resp, reader in readers.items()}
    frame = as_frame(data, {n: s for plan in plans.values() for n, s in plan.columns(data).items()})
    lacking: dict[str, Booleans] = {}
    subsets = {}
    for (resp, reader), plan in zip(readers.items(), plans.values(), strict=True):
        has_response = plan.response_problem(frame, data) is None
        subset = reader.subset(frame)
        subsets[resp] = np.ones(len(frame), bool) if subset is None else subset
        named = plan.parsed.additions if has_response else plan.additions_without_response()
        additions = [name for name in named if name not in ROW_ADDITIONS]
        is_needed = has_response and not reader.has_gaps
        for name in plan.required(is_needed, additions, plan.sides, range(len(plan.bars))):
            if name not in reader.imputed or name in _plain_columns(plan):
                gaps = frame[name].isna().to_numpy() & subsets[resp]
                lacking[name] = lacking.get(name, False) | gaps
    marks = pd.DataFrame({n: np.where(g, np.nan, 0) for n, g in lacking.items()}, frame.index)
    complete, notes = complete_rows(marks)
    require_rows(complete, notes)
    for resp, subset in subsets.items():
        if not (subset & complete).any():
            text = readers[resp].formula.parsed.response.text
            raise DataError(f"subset() leaves no complete row of {text}. {' '.join(notes)}")
    return frame, {resp: subset & complete for resp, subset in subsets.items()}, notes


def filled(frame: pd.DataFrame, names: list[str], *, always: bool = False) -> pd.DataFrame:
    """With the means of some columns in their gaps, so that an ordinary design keeps those rows.

    A column with no values at all is left, unless ``always``.
    """
    for name in filter(frame.__contains__, names):
        gaps = frame[name].isna().to_numpy()
        if gaps.any() and (always or not gaps.all()):
            values = np.zeros(len(gaps)) if gaps.all() else numbers(frame[name])
            frame = frame.assign(**{name: np.where(gaps, np.nanmean(values), values)})
    return frame


def _plain_columns(plan: Plan) -> set[str]:
    """The columns that the predictors read outside ``mi()``."""
    nodes = [node for side in plan.parsed.sides.values() for node in side.walk()]
    inside = {child.span for node in nodes if node.is_call("mi") for child in node.children}
    return {node.value for node in nodes if node.kind == "name" and node.span not in inside}
