"""Columns read as named levels."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesformula.arrays import Integers
from bayesformula.collation import english_key
from bayesformula.errors import listing

# Spaces, quotes, control characters, colour codes and marks of no width.
_UNSEEN = re.compile(r"""\x1b\[[\d;]*m|[\s"\x00-\x1f\x7f\xad\u200b-\u200f\u2060\ufeff]""")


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
