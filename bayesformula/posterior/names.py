"""What a model's names mean, beyond the parameters that they label."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import Protocol

from bayesformula.arrays import Floats
from bayesformula.syntax.arithmetic import Linear

RESPONSE = "y"
"""The observed variable's name in ArviZ's groups and in a PyMC model."""


class CellMeans(Protocol):
    """The means of the cells that some categorical predictors make, in terms of the draws."""

    names: Sequence[str]
    factors: Collection[str]

    def level_means(self, factor: str) -> list[Linear]: ...

    def meanings(
        self, written: Collection[str], taken: Container[str]
    ) -> tuple[dict[str, Linear], list[str]]:
        """The names that stand for cells, and notes on any that is ``taken`` by a draw too."""


class Names:
    """For reading hypotheses and pooling fits. By default a model has only its draws' names."""

    set_by = "factor levels"
    """What data sets must share to give the same names."""

    def spellings(self, names: Sequence[str]) -> Mapping[str, str]:
        """Other ways to write some of the draws' names."""
        return {}

    def constants(self) -> Mapping[str, float]:
        """Values that have a name but no draws."""
        return {}

    def cells(self) -> CellMeans | None:
        return None

    def standardised(self, name: str, written: str) -> Linear:
        """``std(written)``, in terms of the draws or of ``standardised_values``."""
        return Linear(0.0, {f"std({name})": 1.0})

    def standardised_values(self, values: Mapping[str, Floats]) -> Mapping[str, Floats]:
        return {}

    def codings(self) -> Mapping[str, tuple[tuple[str, ...], str]]:
        """The labels from the data that the meanings rest on, and how to make them agree."""
        return {}


def cell_name(effect: str, labels: Iterable[object]) -> str:
    """One value of an array of effects, by its label along each axis."""
    return f"{effect}[{','.join(map(str, labels))}]"


def variable_name(name: str, taken: Iterable[str] = ()) -> str:
    """A name that xarray, HDF5 and PyMC accept: a slash becomes the division slash, U+2215."""
    safe = name.replace("/", "\N{DIVISION SLASH}")
    while safe in taken or not safe.strip("."):
        safe += "_"
    return safe
