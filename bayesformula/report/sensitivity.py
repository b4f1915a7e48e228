"""The results of a sensitivity analysis, as tables, sentences and plots."""

from abc import abstractmethod
from collections.abc import Iterable, Set
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from bayesformula.documents import Block, Document, Frame, Paragraph, Table, decimals_for, number
from bayesformula.documents.numbers import with_interval
from bayesformula.errors import listing
from bayesformula.inference.other_priors import FITTED, Refits
from bayesformula.inference.sensitivity import (
    CONFLICT,
    INDIRECT,
    STRONG_PRIOR,
    THRESHOLD,
)
from bayesformula.posterior.model import Model
from bayesformula.priors.description import stated
from bayesformula.priors.rows import label
from bayesformula.report.selection import in_reading_order

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_LARGE_SHIFT = 0.5
_FINDINGS = {
    CONFLICT: "The prior and the data pull in different directions for {}.",
    STRONG_PRIOR: "The prior, more than the data, determines {}.",
    INDIRECT: "The priors on other parameters move {}.",
}


class Finding(NamedTuple):
    text: str
    is_worrying: bool


class Sensitivity(Document):
    """An analysis that can go into a prior report: its method, its table and its findings."""

    @abstractmethod
    def finding(self, names: Set[str]) -> Finding | None:
        """What it shows about the priors on some parameters, if anything."""


class PowerScaling(Sensitivity):
    """How far each posterior moves when a prior, or the likelihood, is raised to a power."""

    def __init__(self, frame: pd.DataFrame, model: Model) -> None:
        self._frame = frame.loc[_ordered(frame.index, model)]

    def to_frame(self) -> Frame:
        """A line for each scalar, with the ``row`` and ``prior`` that it takes.

        ``own_prior`` is its sensitivity to that row alone, ``all_priors`` to every row at once
        and ``likelihood`` to the data. ``diagnosis`` is empty where the first two are below 0.05.
        """
        return Frame(self._frame, copy=True)

    def plot(
        self, parameters: str | Iterable[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """The three sensitivities of each scalar, against the threshold."""
        from bayesformula.report.sensitivity_plot import plot_power_scaling

        return plot_power_scaling(self._frame, parameters, ax)

    def blocks(self) -> list[Block]:
        method = (
            "Each row's prior, all priors together, and the likelihood were raised in turn to "
            "powers near 1 by importance sampling (Kallioinen, Paananen, Bürkner and Vehtari, "
            "2024). The figures say how fast each posterior then moves; from "
            f"{THRESHOLD} up they deserve attention."
        )
        header = ["Parameter", "Prior", "Own prior", "All priors", "Likelihood", "Diagnosis"]
        rows = [
            [str(name), prior, *(number(figure, 3) for figure in figures), diagnosis]
            for name, _, prior, *figures, diagnosis in self._frame.itertuples()
        ]
        found = self.finding(set(self._frame.index))
        return [Paragraph(method), Table(header, rows, "ccnnnt"), Paragraph(found.text)]

    def finding(self, names: Set[str]) -> Finding:
        frame, sentences = self._frame[self._frame.index.isin(names)], []
        for diagnosis, sentence in _FINDINGS.items():
            if len(found := frame.index[frame["diagnosis"] == diagnosis]):
                sentences.append(sentence.format(listing(found)))
        calm = "No posterior is" if len(frame) == len(self._frame) else "None of these is"
        return Finding(" ".join(sentences) or f"{calm} sensitive to the priors.", bool(sentences))


class PriorComparison(Sensitivity):
    """One model's estimates under several sets of priors."""

    def __init__(self, refits: Refits, model: Model) -> None:
        self._refits = refits
        self._names = _ordered(refits.estimates["parameter"].unique(), model)

    def to_frame(self) -> Frame:
        """A line for each set of ``priors`` and each ``parameter``; this fit's is ``"fitted"``.

        Beside ``mean``, ``sd``, ``lower``, ``upper`` and ``rhat`` it has ``shift``, the change
        in the mean in this fit's posterior SDs.
        """
        return Frame(self._refits.estimates, copy=True)

    def plot(
        self, parameters: str | Iterable[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Each scalar's mean and interval under each set of priors."""
        from bayesformula.report.sensitivity_plot import plot_refits

        return plot_refits(self._refits, self._names, parameters, ax)

    @property
    def problems(self) -> list[str]:
        """What went wrong in any refit."""
        found = self._refits.problems.items()
        return [f"Under {name!r}: {problem}" for name, problems in found for problem in problems]

    def blocks(self) -> list[Block]:
        refits = self._refits
        changes = [f"{name} ({self._changes(name)})" for name in refits.tables if name != FITTED]
        method = (
            f"The model was refitted under other priors: {'; '.join(changes)}. The table gives "
            f"posterior means and {100 * refits.prob:g}% intervals, and the largest shift of each "
            "mean in posterior SDs."
        )
        names = list(refits.estimates["priors"].unique())
        rows = []
        for parameter in self._names:
            lines = refits.estimates[refits.estimates["parameter"] == parameter]
            decimals = decimals_for(lines["sd"].max())
            cells = {
                name: with_interval(figures, decimals)
                for name, *figures in lines[["priors", "mean", "lower", "upper"]].to_numpy()
            }
            shifts = lines["shift"].to_numpy()
            largest = number(shifts[np.argmax(np.abs(shifts))], 2)
            rows.append([str(parameter), *(cells.get(name, "") for name in names), largest])
        table = Table(["Parameter", *names, "Shift"], rows, "c" + "n" * (len(names) + 1))
        return [Paragraph(method), table, *map(Paragraph, self.problems)]

    def finding(self, names: Set[str]) -> Finding | None:
        estimates = self._refits.estimates.dropna(subset="shift")
        relevant = [key for key in self._refits.tables if names & self._changed(key).keys()]
        if (estimates := estimates[estimates["priors"].isin(relevant)]).empty:
            return None
        most = estimates.iloc[estimates["shift"].abs().argmax()]
        size = abs(most["shift"])
        text = (
            f"The largest shift is {size:.2f} SDs, in {most['parameter']} under {most['priors']}."
        )
        return Finding(text, size > _LARGE_SHIFT)

    def _changes(self, name: str) -> str:
        return listing(dict.fromkeys(self._changed(name).values()), 8) or "the same priors"

    def _changed(self, name: str) -> dict[str, str]:
        """The parameters that have other priors under this name, and those priors."""
        before, after = (self._refits.tables[key].marginals() for key in (FITTED, name))
        return {
            parameter.name: f"{stated(new)} on {label(new.row)}"
            for (parameter, old), (_, new) in zip(before, after, strict=True)
            if stated(old) != stated(new)
        }


def _ordered(names: Iterable[str], model: Model) -> list[str]:
    """Coefficients and paths first, then the rest as the summary has them."""
    places = {name: place for place, name in enumerate(in_reading_order(model))}
    return sorted(names, key=lambda name: places.get(name, len(places)))
