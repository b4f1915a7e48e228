"""Which rows of clean columns can be fitted."""

from collections.abc import Container, Sequence
from math import isclose

import numpy as np
import pandas as pd

from bayesformula.arrays import Booleans
from bayesformula.errors import DataError, listing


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
