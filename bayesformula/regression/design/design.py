"""A whole formula on its data: the rows that it uses and every array that they give."""

from collections.abc import Collection, Iterable, Mapping
from copy import copy
from dataclasses import dataclass, replace
from itertools import filterfalse
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import (
    DataError,
    SpecificationError,
    listing,
    warn,
)
from bayesformula.frames import (
    Factor,
    as_frame,
    complete_rows,
    near_duplicates,
    refuse_totals,
    require_rows,
    with_ids_like,
)
from bayesformula.regression.design.encoding import Encoder, Encoding, has_unknown
from bayesformula.regression.design.grouping import (
    GroupRows,
    GroupTerm,
    check_bars,
    check_varying_products,
    chosen_effects,
    grouping_factor,
    level_index,
    lost_members,
)
from bayesformula.regression.design.outcome import addition_values, offset_values, response_values
from bayesformula.regression.design.plan import Plan
from bayesformula.regression.expressions.evaluator import Evaluator
from bayesformula.regression.expressions.values import check_width
from bayesformula.regression.formula import Formula
from bayesformula.regression.terms.measured import TRUE_VALUES

SHAPING = ("trials", "trunc", "se", "rate", "thres")
"""The additions that shape a row's distribution. The others say how its response counts."""

IN_THE_MEAN = ("trials", "rate", "thres")
"""Those of them that the mean depends on, where nothing is truncated."""


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Rows:
    """The arrays of a formula on the rows of some data that have no missing value.

    Attributes
    ----------
    complete, input_index
        Which of the data's rows these are, and the labels of them all.
    response
        Numbers, logical values, a factor or ``cbind()``'s matrix. None if absent or not asked for.
    additions
        The arguments of ``trials()`` and the like by name, a value for each row.
    matrices, offsets
        By distributional parameter.
    evaluator
        Computes anything else on these rows.
    """

    complete: Booleans
    input_index: pd.Index
    index: pd.Index
    response: NDArray[Any] | Factor | None
    additions: Mapping[str, Mapping[str, Any]]
    matrices: Mapping[str, Floats]
    offsets: Mapping[str, Floats | None]
    groups: tuple[GroupRows, ...]
    evaluator: Evaluator

    def __len__(self) -> int:
        return len(self.index)

    def spread(self, array: NDArray[Any], axis: int) -> Floats:
        """Give ``axis`` a place for every row of the data, with NaN for the incomplete."""
        return spread(array, self.complete, axis)


class Design:
    """A formula's encoding, learnt from the complete rows of the data.

    Given ``like``, a design of other rows, it keeps that one's centres, scalings, bases and levels.
    Given ``within``, it uses only those rows, and leaves it to the caller to note the others.

    Attributes
    ----------
    data
        The columns that the formula reads, with all their rows.
    encodings
        The population-level terms of ``"mu"`` and of each other parameter with a formula.
    products
        Likewise the terms that hold an unknown such as ``mo(x)``, where there are any.
    factors
        The predictors that have levels.
    fitted
        The arrays of the complete rows.
    centres
        The means of each matrix's columns, where its intercept is taken.
    """

    def __init__(
        self,
        formula: Formula,
        data: Any,
        like: "Design | None" = None,
        within: Booleans | None = None,
    ) -> None:
        self.formula = formula
        self.plan = plan = Plan.of(formula, data)
        self._memory: dict[object, Any] = {} if like is None else dict(like._memory)
        frame = as_frame(data, plan.columns(data))
        self._no_response = plan.response_problem(frame, data)
        has_response = self._no_response is None
        additions = formula.parsed.additions if has_response else plan.additions_without_response()
        self.data = frame
        required = plan.required(has_response, additions, plan.sides, range(len(plan.bars)))
        complete, notes = complete_rows(frame, required | plan.series_columns)
        if within is not None:
            complete, notes = complete & within, ()
        require_rows(complete, notes)
        refuse_totals(frame, complete)
        evaluator = Evaluator(frame, complete, self._memory)

        encoder = Encoder(evaluator, plan.available, formula.contrasts)
        self.encodings: Mapping[str, Encoding] = {
            dpar: encoder.learn(list(filterfalse(has_unknown, side.terms)), side.intercept)
            for dpar, side in plan.sides.items()
        }
        # With an intercept, a factor's coding follows from the other products alone.
        self.products: Mapping[str, Encoding] = {
            dpar: encoder.learn(terms, intercept=True)
            for dpar, side in plan.sides.items()
            if (terms := list(filter(has_unknown, side.terms)))
        }
        groupings = {
            group: grouping_factor(evaluator, [n.value for n in bar.factors], bar.is_multiple)
            for group, bar in {bar.group: bar for _, bar in plan.bars}.items()
        }
        self.groups = tuple(
            GroupTerm.of(
                dpar,
                bar,
                encoder.learn(sorted(bar.effects.terms, key=has_unknown), bar.effects.intercept),
                groupings[bar.group],
                evaluator,
            )
            for dpar, bar in plan.bars
        )
        self._check(encoder)
        self.factors = tuple(each for each in encoder.variables.values() if each.levels)
        groups = tuple(
            GroupRows.of(term, position, evaluator, groupings[term.group].codes)
            for position, term in enumerate(self.groups)
        )
        self.fitted = self._rows(
            frame, complete, evaluator, has_response, additions, plan.sides, groups
        )
        means = {dpar: matrix.mean(axis=0) for dpar, matrix in self.fitted.matrices.items()}
        self.centres: Mapping[str, Floats] = means if like is None else like.centres

        cautions = [*plan.cautions, *encoder.cautions, *lost_members(self.groups, frame)]
        for group, factor in groupings.items():
            cautions += near_duplicates(group, factor.levels)
        if isinstance(response := self.fitted.response, Factor):
            cautions += near_duplicates(formula.parsed.response.text, response.used_levels())
        for caution in dict.fromkeys(cautions):
            warn(caution)
        if not has_response:
            notes += (f"The data has no values of {formula.parsed.response.text}.",)
        self.notes = tuple(dict.fromkeys([*notes, *encoder.notes, *cautions]))

    def predictors(self) -> pd.DataFrame:
        """The columns that the right-hand sides read, in the complete rows."""
        plan = self.plan
        names = plan.read(False, (), plan.sides, range(len(plan.bars)))
        return self.data.loc[self.fitted.complete, list(names)]

    def require_response(self) -> None:
        """Refuse to go on if the response is absent, or missing in every row."""
        if self._no_response is not None:
            raise copy(self._no_response)

    def evaluator(self, frame: pd.DataFrame) -> Evaluator:
        """Computes terms on made-up rows, with the fitted scalings, bases and levels."""
        return Evaluator(as_frame(frame), np.ones(len(frame), dtype=bool), dict(self._memory))

    def rows(
        self,
        data: Any = None,
        *,
        response: bool = False,
        additions: Collection[str] = SHAPING,
        dpars: Collection[str] | None = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        true_values: bool = False,
    ) -> Rows:
        """Encode new data as the fitted data was, reading only the columns that are needed.

        Parameters
        ----------
        data
            None stands for the fitted rows.
        response, additions, dpars
            What is wanted: the response, which of the formula's additions, and which
            parameters' predictors (all by default).
        re_formula
            The group effects to keep: None for all, ``"NA"`` for none, or ``"~ (1 | g)"``.
            A term that is left out is not among the result's; a column that is, is zero.
        true_values
            Whether new data holds the true values of any ``me()``, and so needs no SDs.
        """
        if response:
            self.require_response()
        added, wanted, chosen = self._parts(additions, dpars, re_formula)
        if data is None:
            rows = replace(self.fitted, groups=tuple(self.fitted.groups[k] for k in chosen))
        else:
            parts = response, added, wanted, chosen, true_values
            frame = as_frame(data, self.plan.read(*parts))
            frame = with_ids_like(frame, self.data, self.plan.level_columns())
            complete, _ = complete_rows(frame, self.plan.required(*parts))
            if not len(complete):
                raise DataError("The new data has no rows.")
            evaluator = Evaluator(frame, complete, self._memory | {TRUE_VALUES: true_values})
            groups = tuple(
                GroupRows.of(
                    term,
                    position,
                    evaluator,
                    *level_index(term, evaluator, allow_new_levels),
                )
                for position, term in enumerate(self.groups)
                if position in chosen
            )
            rows = self._rows(frame, complete, evaluator, response, added, wanted, groups)
        return replace(rows, groups=tuple(_keep(g, chosen[g.position]) for g in rows.groups))

    def columns(
        self, dpars: Collection[str], re_formula: Any, additions: Collection[str] = SHAPING
    ) -> list[str]:
        """The columns that ``rows`` needs for predictions at true values."""
        return list(
            self.plan.read(False, *self._parts(additions, dpars, re_formula), true_values=True)
        )

    def _parts(
        self, additions: Collection[str], dpars: Collection[str] | None, re_formula: Any
    ) -> tuple[list[str], list[str], dict[int, Booleans]]:
        wanted = [dpar for dpar in self.encodings if dpars is None or dpar in dpars]
        chosen = {
            position: columns
            for position, columns in enumerate(chosen_effects(self.groups, re_formula))
            if columns.any() and self.groups[position].dpar in wanted
        }
        return [name for name in self.formula.parsed.additions if name in additions], wanted, chosen

    def _rows(
        self,
        frame: pd.DataFrame,
        complete: Booleans,
        evaluator: Evaluator,
        response: bool,
        additions: Iterable[str],
        dpars: Collection[str],
        groups: tuple[GroupRows, ...],
    ) -> Rows:
        parsed = self.formula.parsed
        return Rows(
            complete=complete,
            input_index=frame.index,
            index=evaluator.index,
            response=response_values(parsed.response, evaluator) if response else None,
            additions={n: addition_values(n, parsed.additions[n], evaluator) for n in additions},
            matrices={dpar: self.encodings[dpar].matrix(evaluator) for dpar in dpars},
            offsets={d: offset_values(self.plan.sides[d].offsets, evaluator) for d in dpars},
            groups=groups,
            evaluator=evaluator,
        )

    def _check(self, encoder: Encoder) -> None:
        check_bars(self.plan.bars, self.groups)
        check_varying_products(self.groups, self.products)
        count = sum(len(encoding.names) for encoding in self.encodings.values())
        for term in self.groups:
            size = len(term.names)
            count += size * (size + 1) // 2 if term.correlated else size
        check_width(count, 0, self.formula.parsed.sides["mu"])
        if encoder.unused_contrasts:
            factors = [text for text, variable in encoder.variables.items() if variable.levels]
            raise SpecificationError(
                f"contrasts= names {listing(map(repr, sorted(encoder.unused_contrasts)))}, but "
                f"the factors that it can code are: {listing(factors) or 'none'}. "
                "To treat numbers as levels, write factor(x) in the formula."
            )


def spread(array: Floats, rows: Booleans, axis: int, fill: float = np.nan) -> Floats:
    """The values of the true ``rows``, with a place along ``axis`` for the others too."""
    if rows.all():
        return array
    whole = np.full((*array.shape[:axis], len(rows), *array.shape[axis + 1 :]), fill)
    np.moveaxis(whole, axis, 0)[rows] = np.moveaxis(array, axis, 0)
    return whole


def _keep(group: GroupRows, columns: Booleans) -> GroupRows:
    return group if columns.all() else replace(group, matrix=group.matrix * columns)
