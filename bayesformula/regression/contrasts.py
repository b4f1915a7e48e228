"""The codings of factors, with R's values and column names."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import SpecificationError, listing, suggestion
from bayesformula.frames import label

_WORDS = {
    "treatment": "treatment",
    "sas": "treatment",
    "sum": "sum-to-zero",
    "helmert": "Helmert",
    "poly": "polynomial",
    "sdif": "successive-difference",
}
# Past this, double precision cannot keep the polynomials orthogonal.
_MOST_POLYNOMIAL_LEVELS = 40


@dataclass(frozen=True, slots=True, eq=False)
class Coding:
    """A factor's columns: those of ``matrix``, or else indicators of the levels ``marked``."""

    suffixes: tuple[str, ...]
    marked: tuple[int, ...] = ()
    matrix: Floats | None = None
    note: str = ""

    @classmethod
    def indicators(cls, levels: tuple[str, ...], without: int = -1, note: str = "") -> Self:
        marked = tuple(position for position in range(len(levels)) if position != without)
        return cls(tuple(levels[position] for position in marked), marked, note=note)

    def column(self, codes: Integers, position: int) -> Floats:
        if self.matrix is None:
            return codes == self.marked[position]
        return self.matrix[codes, position]


@dataclass(frozen=True, slots=True)
class Contrast:
    """A choice of coding: a named kind, or a matrix whose rows and columns may have names."""

    kind: str
    matrix: tuple[tuple[float, ...], ...] = ()
    levels: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()

    @classmethod
    def read(cls, given: Any) -> Self:
        """Take a name, a matrix, a data frame or a ``description()``."""
        if isinstance(given, cls):
            return given
        if isinstance(given, str):
            if (kind := given.lower().removeprefix("contr.")) not in _WORDS:
                hint = suggestion(kind, _WORDS, "codings")
                raise SpecificationError(f"There are no contrasts called {given!r}. {hint}")
            return cls(kind)
        levels = columns = ()
        if isinstance(given, Mapping) and set(given) == {"matrix", "levels", "columns"}:
            given, levels, columns = given["matrix"], given["levels"], given["columns"]
        elif isinstance(given, pd.DataFrame | pd.Series):
            given = pd.DataFrame(given)
            levels, columns = (() if isinstance(a, pd.RangeIndex) else a for a in given.axes)
        try:
            matrix = np.array(given, dtype=np.float64)
        except (TypeError, ValueError):
            matrix = np.array(np.nan)
        if matrix.ndim not in (1, 2) or not matrix.size or not np.isfinite(matrix).all():
            raise SpecificationError(
                f"Contrasts are one of {listing(_WORDS)}, or a matrix of numbers with a row "
                f"for each level, not {given!r}."
            )
        rows = tuple(map(tuple, matrix.reshape(len(matrix), -1).tolist()))
        return cls("matrix", rows, tuple(map(label, levels)), tuple(map(label, columns)))

    def description(self) -> Any:
        if not self.matrix:
            return self.kind
        rows = [list(row) for row in self.matrix]
        return {"matrix": rows, "levels": list(self.levels), "columns": list(self.columns)}

    def coding(self, name: str, levels: tuple[str, ...]) -> Coding:
        """The columns of the factor ``name`` where its mean is already in the model."""
        if self.kind in ("treatment", "sas"):
            base = 0 if self.kind == "treatment" else len(levels) - 1
            note = f"The reference level of {name} is {levels[base]!r}."
            return Coding.indicators(levels, base, note)
        matrix = self._given(name, levels) if self.matrix else self._standard(name, levels)
        suffixes = [str(number + 1) for number in range(matrix.shape[1])]
        if self.kind == "poly":
            suffixes = [".L", ".Q", ".C"][: len(suffixes)] + [f"^{k}" for k in suffixes[3:]]
        elif self.kind == "sdif":
            suffixes = [f"{after}-{before}" for before, after in pairwise(levels)]
        note = f"{name} has {_WORDS.get(self.kind, 'custom')} contrasts over {listing(levels)}."
        return Coding(self.columns or tuple(suffixes), matrix=matrix, note=note)

    def _standard(self, name: str, levels: tuple[str, ...]) -> Floats:
        from formulaic.transforms import contrasts

        if self.kind == "poly" and len(levels) > _MOST_POLYNOMIAL_LEVELS:
            raise SpecificationError(
                f"{name} has {len(levels)} levels, too many for polynomial contrasts. "
                "Use it as a number, or choose another coding with contrasts=."
            )
        coder = {
            "sum": contrasts.SumContrasts,
            "helmert": contrasts.HelmertContrasts,
            "poly": contrasts.PolyContrasts,
            "sdif": contrasts.DiffContrasts,
        }[self.kind]()
        return np.asarray(coder.get_coding_matrix(levels), dtype=np.float64)

    def _given(self, name: str, levels: tuple[str, ...]) -> Floats:
        matrix = np.array(self.matrix)
        if len(matrix) != len(levels) or (self.levels and set(self.levels) != set(levels)):
            raise SpecificationError(
                f"The contrasts for {name} need a row for each of its levels ({listing(levels)}), "
                f"but their rows are: {listing(self.levels) or len(matrix)}."
            )
        if np.linalg.matrix_rank(np.c_[np.ones(len(levels)), matrix]) <= matrix.shape[1]:
            raise SpecificationError(
                f"The contrasts for {name} are collinear with each other or with the intercept. "
                f"Give at most {len(levels) - 1} independent columns."
            )
        return matrix[[self.levels.index(level) for level in levels]] if self.levels else matrix
