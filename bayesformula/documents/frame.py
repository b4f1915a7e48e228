"""A data frame of results that can go into a paper."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from bayesformula.documents import html, latex, markdown
from bayesformula.documents.blocks import Table
from bayesformula.documents.numbers import number, shared_decimals
from bayesformula.errors import SpecificationError

_IN_THE_ESTIMATES_UNITS = {"estimate", "error", "mean", "sd", "median", "mad", "lower", "upper"}
_SHARES_OF_DRAWS = {"pd", "ppp"}


class Frame(pd.DataFrame):
    """A ``pandas.DataFrame`` that writes itself as a rounded table, in which text stays text.

    Selections from it do so too. ``digits`` fixes the decimals, which by default follow the width
    of each row's interval, and ``index=False`` leaves the rows' labels out. Given any other of
    pandas' arguments, the three methods are pandas' own, with escaping switched on.
    """

    @property
    def _constructor(self) -> type["Frame"]:
        return Frame

    def to_markdown(
        self, *args: Any, digits: int | None = None, index: bool = True, **options: Any
    ) -> Any:
        """The table as Markdown."""
        if args or options:
            safe = self.map(_markdown_cell).rename(index=_markdown_cell, columns=_markdown_cell)
            return pd.DataFrame(safe).to_markdown(*args, index=index, **options)
        return markdown.to_markdown([table_of(self, digits, index)])

    def to_latex(
        self, *args: Any, digits: int | None = None, index: bool = True, **options: Any
    ) -> Any:
        """The table as LaTeX. It needs the packages ``array``, ``booktabs`` and ``longtable``."""
        if args or options:
            options.setdefault("escape", True)
            return super().to_latex(*args, index=index, **options)
        return latex.to_latex([table_of(self, digits, index)], standalone=False)

    def to_html(
        self, *args: Any, digits: int | None = None, index: bool = True, **options: Any
    ) -> Any:
        """The table as HTML, to open in a browser or paste into a word processor."""
        if args or options:
            return super().to_html(*args, index=index, **options)
        return html.to_html([table_of(self, digits, index)])


def table_of(frame: pd.DataFrame, digits: int | None = None, index: bool = True) -> Table:
    """A frame's cells as text. An index that only counts the rows is left out."""
    if digits is not None and not (isinstance(digits, int | np.integer) and digits >= 0):
        raise SpecificationError(f"digits must be a whole number from 0 up, not {digits!r}.")
    header, columns, kinds = [], [], ""
    if index and not frame.index.identical(pd.RangeIndex(len(frame))):
        for level, name in enumerate(frame.index.names):
            header.append(_heading(name))
            columns.append(_texts(frame.index.get_level_values(level)))
            kinds += "t"
    by_row = _row_decimals(frame)
    for name, column in frame.items():
        header.append(_heading(name))
        kinds += "n" if pd.api.types.is_numeric_dtype(column) else "t"
        if not pd.api.types.is_float_dtype(column):
            columns.append(_texts(column))
            continue
        values = column.to_numpy(float, na_value=np.nan)
        if digits is not None:
            columns.append([number(value, digits) for value in values])
        elif by_row and name in _IN_THE_ESTIMATES_UNITS:
            columns.append(list(map(number, values, by_row)))
        elif name in _SHARES_OF_DRAWS:
            columns.append([number(value, 3) for value in values])
        else:
            columns.append(_numbers(values))
    return Table(header, list(zip(*columns, strict=True)), kinds)


def _row_decimals(frame: pd.DataFrame) -> list[int]:
    """The decimals that each row's interval calls for, if there are intervals."""
    ends = (
        frame.select_dtypes(float).filter(["lower", "upper"]) if frame.columns.is_unique else None
    )
    if ends is None or ends.shape[1] < 2:
        return []
    # A 95% interval is about four SDs wide.
    return shared_decimals((ends["upper"] - ends["lower"]).astype(float) / 4)


def _numbers(values: Any) -> list[str]:
    """Up to three decimals, fewer for large or round numbers. No number is rounded to zero."""
    sizes = np.abs(values[np.isfinite(values)])
    most = int(np.clip(3 - np.log10(max(sizes.min(initial=1e3), 1)) // 1, 0, 3))
    decimals = next((d for d in range(most) if (sizes.round(d) == sizes).all()), most)
    return [f"{v:.1e}" if 0 < abs(v) < 5e-4 else number(v, decimals) for v in values]


def _heading(name: Any) -> str:
    return " ".join(_texts(name if isinstance(name, tuple) else [name]))


def _texts(values: Iterable[Any]) -> list[str]:
    return ["" if pd.isna(value) is True else str(value) for value in values]


def _markdown_cell(value: Any) -> Any:
    return markdown.markdown_text(value) if isinstance(value, str) else value
