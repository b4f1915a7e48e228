"""Any table to clean columns.

A clean column holds numbers (a NumPy integer type, or floats with NaN), logical values
(``bool``, or ``boolean`` if some are missing), text (``str``) or a category of text.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from math import isclose
from os import PathLike
from string import digits
from typing import Any
from unicodedata import normalize

import narwhals as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.collation import english_key
from bayesformula.errors import DataError, SpecificationError, listing, suggestion
from bayesformula.syntax.span import Span

_NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_LABELLED = {"mixed", "mixed-integer", "date", "datetime", "datetime64"}
_PLAIN_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
# Padded, or with a decimal comma, grouped digits, a currency, a per cent sign or a real minus.
_WRITTEN_NUMBER = re.compile(
    r"['(\s]*[-+\u2212\u2013]?\s*[$€£¥]?\s*[-\u2212]?[.,]?\d[\d.,'\u2019_\s]*"
    r"([eE][-+]?\d+)?\s*[-%$€£¥)]?\s*"
)
_DATE = re.compile(r"\s*(\d{4}([-/.])\d\d?\2\d\d?|\d\d?([-/.])\d\d?\3(\d\d){1,2})([ T].*)?")
_NO_VALUE = re.compile(r"(?i)\s*(n[/.]?a\.?|n\.?d\.?|nan|null|missing|#.*|[-.?*\u2013\u2014]+)\s*")
# Spaces, quotes, control characters, colour codes and marks of no width.
_UNSEEN = re.compile(r"""\x1b\[[\d;]*m|[\s"\x00-\x1f\x7f\xad\u200b-\u200f\u2060\ufeff]""")
_FEW_LEVELS = 10
_SLIP = 0.8


@dataclass(frozen=True, slots=True, eq=False)
class Factor:
    """Rows that each take one of some named levels.

    Attributes
    ----------
    codes
        Each row's position in ``levels``, or -1 where it is missing.
    declared
        Whether the user chose the levels and their order. If so, some may be unused.
    """

    codes: Integers
    levels: tuple[str, ...]
    ordered: bool = False
    declared: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def counts(self) -> Integers:
        """The number of rows at each level."""
        return np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:]

    def used_levels(self) -> tuple[str, ...]:
        return tuple(self.levels[position] for position in np.flatnonzero(self.counts()))

    def codes_in(self, levels: Sequence[str]) -> Integers:
        """Each row's position among other levels, or -1 where it is not among them."""
        positions = {level: position for position, level in enumerate(levels)}
        return np.array([*(positions.get(level, -1) for level in self.levels), -1])[self.codes]

    def with_levels(self, levels: Sequence[str]) -> "Factor":
        return Factor(self.codes_in(levels), tuple(levels), self.ordered, self.declared)


def column_names(data: Any) -> list[str]:
    """The names of a table's columns, read without touching their values."""
    if isinstance(data, pd.DataFrame | Mapping):
        return [str(name) for name in data]
    return _foreign(data).collect_schema().names()


def as_frame(data: Any, names: Iterable[str] | None = None) -> pd.DataFrame:
    """Take clean columns from a table, keeping a pandas index. Other columns are not read.

    Parameters
    ----------
    data
        A pandas, Polars or Arrow table, or a dict of columns.
    names
        The columns to take, all by default. Where this maps names to their spans, an error
        points into the user's text.
    """
    available = column_names(data)
    wanted = list(dict.fromkeys(available if names is None else names))
    counts = Counter(available)
    for name in wanted:
        if name not in counts:
            raise unknown_column(name, data, names[name] if isinstance(names, Mapping) else None)
        if counts[name] > 1:
            raise DataError(
                f"The data has {counts[name]} columns named {name!r}. "
                "Drop or rename the duplicates."
            )
    source = data if isinstance(data, pd.DataFrame) else _to_pandas(data, wanted or available[:1])
    keys = {str(key): key for key in source}
    columns = {name: _clean(source[keys[name]], name) for name in wanted}
    return pd.DataFrame(columns, index=source.index, copy=False)


def unknown_column(name: str, data: Any, span: Span | None = None) -> SpecificationError:
    """The error for a name that is not a column, with the likeliest cause."""
    columns = column_names(data)
    if isinstance(data, pd.DataFrame) and name in data.index.names:
        hint = "It is in the index: pass data.reset_index()."
    elif len(columns) == 1 and (separator := re.search(r"[;\t|,]", columns[0])):
        hint = f"Its only column is {columns[0]!r}: read the file with sep={separator[0]!r}."
    elif any(column.startswith("Unnamed: 1") for column in columns):
        hint = f"{suggestion(name, columns, 'columns')} Is the header on the file's first line?"
    else:
        hint = suggestion(name, columns, "columns")
    problem = f"The data has no column {name!r}."
    return SpecificationError(span.pointing(problem, hint) if span else f"{problem} {hint}")


def is_slip(name: str, column: str) -> bool:
    """Whether a name looks like a column misspelt, rather than a relative of it."""
    shorter, longer = sorted((name.casefold(), column.casefold()), key=len)
    has_affix = shorter in longer and len(longer) > len(shorter) + 1
    is_renumbered = shorter != longer and shorter.rstrip(digits) == longer.rstrip(digits)
    is_close = SequenceMatcher(None, shorter, longer).ratio() >= _SLIP
    return is_close and not (has_affix or is_renumbered)


def complete_rows(
    frame: pd.DataFrame, names: Container[str] | None = None
) -> tuple[Booleans, tuple[str, ...]]:
    """Mark the rows that have every value (of ``names``), noting the missing by column."""
    complete = np.ones(len(frame), dtype=bool)
    counts = []
    for name, column in frame.items():
        if names is not None and name not in names:
            continue
        missing = np.asarray(pd.isna(column.array))
        if count := np.count_nonzero(missing):
            complete &= ~missing
            counts.append(f"{name}: {count}")
    if not counts:
        return complete, ()
    dropped = len(frame) - np.count_nonzero(complete)
    return complete, (
        f"Dropped {dropped} of {len(frame)} rows with missing values ({listing(counts)}).",
    )


def require_rows(complete: Booleans, notes: Sequence[str] = ()) -> None:
    """Refuse data that has no rows, or none left after ``complete_rows``."""
    if len(complete) == 0:
        raise DataError("The data has no rows.")
    if not complete.any():
        raise DataError(f"No rows are left. {' '.join(notes)} Leave out or fill in those columns.")


def refuse_totals(frame: pd.DataFrame, kept: Booleans) -> None:
    """Refuse a spreadsheet's closing row of totals, if it would be fitted as an observation."""
    if not kept[-1]:
        return
    columns = (column.to_numpy() for _, column in frame.items() if column.dtype.kind in "iuf")
    convincing = False
    for values in columns:
        last, others = float(values[-1]), values[:-1]
        if np.isnan(last):
            continue
        if not isclose(last, np.nansum(others, dtype=float), rel_tol=1e-3):
            return
        # A few small counts can add up to the last one by chance.
        convincing |= bool(
            np.count_nonzero(others) >= 10 and abs(last) > 2 * np.nanmax(abs(others))
        )
    if convincing:
        raise DataError(
            f"The last row ({frame.index[-1]}) holds the sums of the rows above it. Drop it with "
            "data.iloc[:-1]; if it is an observation after all, move it to another place."
        )


def rows_phrase(index: pd.Index, marked: Booleans) -> str:
    """Count the marked rows and name the first of them.

    Examples
    --------
    >>> rows_phrase(pd.Index(["a", "b", "c"]), np.array([True, False, True]))
    '2 rows (a, c)'
    """
    count = np.count_nonzero(marked)
    first = ", ".join(map(str, index[np.flatnonzero(marked)[:5]]))
    return f"{count} row{'s' * int(count != 1)} ({first}{', ...' * int(count > 5)})"


def numbers(column: pd.Series) -> Floats:
    """A clean column as floats, NaN where missing. Text and infinite values are refused."""
    if column.dtype.kind not in "biuf":
        raise not_numbers(str(column.name), as_factor(column), column.index)
    values = column.to_numpy(dtype=np.float64, na_value=np.nan)
    if (infinite := np.isinf(values)).any():
        raise DataError(
            f"{column.name!r} is infinite in {rows_phrase(column.index, infinite)}. "
            "Correct those values, or set them to NaN to mark them as missing."
        )
    return values


def parse_numbers(name: str, text: Factor, index: pd.Index) -> Floats:
    """Levels that spell numbers, as those numbers."""
    used = text.with_levels(text.used_levels())
    if not all(_PLAIN_NUMBER.fullmatch(level.strip()) for level in used.levels):
        raise not_numbers(name, text, index)
    return np.array([*map(float, used.levels), np.nan])[used.codes]


def as_factor(column: pd.Series | NDArray[Any]) -> Factor:
    """Read clean values as levels: as declared, or else in numerical or English order."""
    if isinstance(column, pd.Series) and isinstance(values := column.array, pd.Categorical):
        levels = tuple(values.categories.tolist())
        return Factor(values.codes.astype(np.int64), levels, bool(values.ordered), declared=True)
    is_text = column.dtype.kind not in "biuf"
    codes, distinct = pd.factorize(column, sort=not is_text)
    labels = tuple(distinct.tolist() if is_text else map(label, np.asarray(distinct)))
    order = sorted(labels, key=english_key) if is_text else list(dict.fromkeys(labels))
    return Factor(codes, labels).with_levels(order)


def label(value: object) -> str:
    """Name a value as a level, whatever type it is stored in.

    Examples
    --------
    >>> [label(value) for value in (True, 2.0, 0.1 + 0.2, "a")]
    ['TRUE', '2', '0.3', 'a']
    """
    if isinstance(value, bool | np.bool_):
        return "TRUE" if value else "FALSE"
    if isinstance(value, float | np.floating):
        # Through its shortest text, a 32-bit 0.1 is 0.1.
        number = float(str(value))
        return str(int(number)) if number.is_integer() and abs(number) < 1e18 else f"{number:.15g}"
    if isinstance(value, pd.Timestamp):
        return str(value).removesuffix(" 00:00:00")
    return str(value)


def is_misread(text: Factor) -> bool:
    """Whether text holds dates, or numbers that were not meant as levels."""
    levels = text.used_levels()
    if 2 * sum(bool(_DATE.fullmatch(level)) for level in levels) > len(levels):
        return True
    written = [level for level in levels if _WRITTEN_NUMBER.fullmatch(level)]
    gaps = sum(bool(_NO_VALUE.fullmatch(level)) for level in levels)
    if not written or 2 * len(written) < len(levels) - gaps:
        return False
    is_untidy = gaps > 0 or not all(_PLAIN_NUMBER.fullmatch(level) for level in written)
    return is_untidy or len(written) > min(_FEW_LEVELS, len(text) / 2)


def not_numbers(name: str, text: Factor, index: pd.Index, otherwise: str = "") -> DataError:
    """The error for levels where numbers belong, naming the first value to blame."""
    is_bad = np.array([*(not _PLAIN_NUMBER.fullmatch(level) for level in text.levels), False])
    if not (bad := is_bad[text.codes]).any():
        problem = f"{name!r} holds numbers stored as text or categories ({listing(text.levels, 3)})"
        remedy = "Convert it with pd.to_numeric, which also shows any text in a dropped row"
    elif _DATE.fullmatch(first := text.levels[text.codes[bad.argmax()]]):
        problem = f"{name!r} holds dates, such as {first!r}"
        remedy = "Convert them to numbers, such as days since the start"
    else:
        problem = (
            f"{name!r} holds text that is not a number in {rows_phrase(index, bad)}, "
            f"first {first!r}"
        )
        remedy = "Correct it, or read the file with decimal=, thousands= or na_values="
    return DataError(f"{problem}. {remedy}. {otherwise}".rstrip())


def near_duplicates(name: str, levels: Iterable[str]) -> tuple[str, ...]:
    """A caution about levels that read alike, and so may be one level mistyped."""
    alike = defaultdict(list)
    for level in levels:
        alike[_UNSEEN.sub("", normalize("NFKC", level).casefold()).rstrip(".,;:")].append(level)
    sets = [" and ".join(map(repr, group)) for group in alike.values() if len(group) > 1]
    if not sets:
        return ()
    return (
        f"{name!r} has levels that differ only in case, spacing or stray marks: "
        f"{listing(sets, 5)}. They are kept apart; if they mean the same, correct the data.",
    )


def _foreign(data: Any) -> nw.DataFrame[Any] | nw.LazyFrame[Any]:
    try:
        table = nw.from_native(data, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise DataError(f"The data has duplicate column names. {error}") from None
    if not isinstance(table, nw.DataFrame | nw.LazyFrame):
        hint = " Read the file first, with pd.read_csv." if isinstance(data, str | PathLike) else ""
        raise DataError(
            "The data must be a pandas, Polars or Arrow table, or a dict of columns, "
            f"not {type(data).__name__}.{hint}"
        )
    return table


def _to_pandas(data: Any, names: list[str]) -> pd.DataFrame:
    if isinstance(data, Mapping):
        columns = {key: values for key, values in data.items() if str(key) in names}
        is_one_row = all(map(np.isscalar, columns.values()))
        try:
            return pd.DataFrame([columns] if columns and is_one_row else columns)
        except (ValueError, TypeError) as error:
            raise DataError(f"The columns {listing(names)} do not make a table: {error}.") from None
    table = _foreign(data).select(names)
    if table.implementation.is_polars():
        # Polars declares an order only in an Enum. A Categorical's is the order of the rows.
        undeclared = [n for n, dtype in table.collect_schema().items() if dtype == nw.Categorical]
        frame = table.lazy().collect().to_pandas()
        for name in undeclared:
            used = sorted(frame[name].dropna().unique(), key=english_key)
            frame[name] = frame[name].cat.set_categories(used)
        return frame
    return table.lazy().collect().to_pandas()


def _clean(column: pd.Series, name: str) -> pd.Series:
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf" and dtype.isnative and dtype != "f2":
        return column
    if isinstance(dtype, pd.ArrowDtype):
        values = column.array.__arrow_array__().to_pandas()
        return _clean(values.set_axis(column.index), name)
    if isinstance(dtype, pd.CategoricalDtype):
        return _clean_categories(column, name)
    if isinstance(dtype, pd.SparseDtype):
        return _clean(column.astype(dtype.subtype), name)
    if dtype == "str":
        return _without_blanks(column)
    missing = column.isna()
    content = pd.api.types.infer_dtype(column[~missing]) if not missing.all() else "empty"
    if content == "boolean":
        return column.astype("boolean" if missing.any() else bool)
    if content in _NUMERIC:
        if content == "integer" and not missing.any() and column.abs().max() < 2**63:
            return column.astype(np.int64)
        return column.astype(object).mask(missing, np.nan).astype(np.float64)
    if content in _LABELLED and all(map(pd.api.types.is_scalar, column)):
        column = column.map(label, na_action="ignore")
    elif content != "string":
        raise DataError(
            f"{name!r} holds values such as {column[~missing].iloc[0]!r} ({dtype}), which are "
            "neither numbers nor levels. Convert it; for a duration, use .dt.total_seconds()."
        )
    return _without_blanks(column.astype("str"))


def _without_blanks(text: pd.Series) -> pd.Series:
    blanks = [each for each in text.unique().tolist() if isinstance(each, str) and not each.strip()]
    return text.mask(text.isin(blanks)) if blanks else text


def _clean_categories(column: pd.Series, name: str) -> pd.Series:
    labels = [label(category) for category in column.cat.categories.to_numpy(dtype=object)]
    if len(set(labels)) < len(labels):
        raise DataError(f"{name!r} has categories that read the same: {listing(labels)}.")
    return column.cat.rename_categories(labels)
