"""A predictive check of statistics that the user computes from a whole data set."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.documents import Block, Document, Frame, Heading, Paragraph
from bayesformula.documents.frame import table_of
from bayesformula.errors import DataError, SpecificationError, listing, warn
from bayesformula.frames import as_frame
from bayesformula.posterior.responses import Variable
from bayesformula.posterior.result import Result
from bayesformula.report.checks import kinds
from bayesformula.report.checks.comparison import Comparison, Panel, Request
from bayesformula.report.style import SOURCE_COLOURS, add_legend, check_panel_count, panels
from bayesformula.report.window import Window

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_DRAWS = 1000


class PredictiveCheck(Document):
    """Statistics of the observed data, beside the same of data sets simulated from a fit."""

    def __init__(
        self,
        result: Result,
        request: Request,
        statistic: Callable[[pd.DataFrame], Any],
        prob: float,
    ) -> None:
        if not callable(statistic):
            raise SpecificationError(
                "predictive_check takes a function of a data frame, such as "
                f"lambda data: data['y'].skew(), not {statistic!r:.80}."
            )
        data = _rows(result, request)
        comparison = Comparison.of(result, request, _DRAWS)
        names = [variable.name for variable in comparison.variables]

        def compute(responses: Floats) -> dict[str, float]:
            return _named(statistic(data.assign(**dict(zip(names, responses.T, strict=True)))))

        observed = {} if comparison.observed is None else compute(comparison.observed)
        self._draws = pd.DataFrame(list(map(compute, comparison.simulated)))
        self._observed = pd.Series(observed, dtype=float).reindex(self._draws.columns)
        self._source, self._notes, self._prob = comparison.source, comparison.notes, prob
        if len(self._draws) > 1 and (self._draws == self._observed).all(axis=None):
            warn(
                "The statistic is the same in every simulated data set. Only these columns are "
                f"simulated, with any categories as numbers: {listing(names)}."
            )

    def draws(self) -> pd.DataFrame:
        """A row for each simulated data set, and a column for each statistic."""
        return self._draws.copy()

    def to_frame(self) -> Frame:
        """A row for each statistic.

        It has the ``observed`` value, the simulated ones' ``median``, ``lower`` and ``upper``,
        and ``p``, the share of them at or above the observed. Undefined ones are left out.
        """
        draws, observed, tail = self._draws, self._observed, (1 - self._prob) / 2
        columns = {
            "observed": observed,
            "median": draws.median(),
            "lower": draws.quantile(tail),
            "upper": draws.quantile(1 - tail),
            "p": ((draws >= observed).sum() / draws.count()).where(observed.notna()),
        }
        return Frame(columns).rename_axis("statistic")

    def blocks(self) -> list[Block]:
        notes = [
            f"The interval holds {100 * self._prob:g}% of the simulated values, and p is their "
            "share at or above the observed. A p near 0 or 1 shows misfit.",
            *self._notes,
        ]
        if undefined := self._draws.isna().any(axis=1).sum():
            notes.append(f"A statistic is undefined in {undefined} data sets, and leaves them out.")
        return [
            Heading(f"{self._title}:", 4),
            table_of(self.to_frame()),
            Paragraph(" ".join(notes)),
        ]

    def plot(self, *, ax: "Axes | None" = None) -> "Figure":
        """A histogram of each statistic, with a line at the observed value."""
        check_panel_count(self._draws.shape[1], "Check fewer statistics at a time.")
        figure, axes = panels(self._draws.shape[1], ax=ax)
        for each, name in zip(axes, map(str, self._draws), strict=True):
            simulated, seen = self._draws[[name]].dropna(), self._observed[[name]].dropna()
            panel = Panel(
                title="",
                variable=name,
                response=Variable(name),
                observed=np.asarray(seen, np.float64) if len(seen) else None,
                simulated=simulated.to_numpy(),
            )
            look = kinds.Look(
                window=Window.around(panel.simulated, panel.observed),
                colour=SOURCE_COLOURS[self._source],
                is_discrete=False,
                categories={},
                x=None,
            )
            kinds.statistic(each, panel, look)
        add_legend(axes, self._title, columns=2)
        return figure

    @property
    def _title(self) -> str:
        return f"{self._source.capitalize()} predictive check, {len(self._draws)} draws"


def _rows(result: Result, request: Request) -> pd.DataFrame:
    """The rows that are predicted, with every column that the caller gave."""
    model, rows = result.model, result.model.responses().rows
    if request.newdata is None and rows is None:
        raise DataError("predictive_check() needs rows, and a Covariance has none. Use pp_check().")
    given = next(each for each in (request.newdata, request.source, model.data) if each is not None)
    data = given if isinstance(given, pd.DataFrame) else as_frame(given)
    if rows is None or request.newdata is not None:
        return data
    return data.iloc[rows]


def _named(found: Any) -> dict[str, float]:
    try:
        if isinstance(found, Mapping | pd.Series):
            named = {str(name): float(value) for name, value in found.items()}
        elif np.ndim(found):
            named = {f"statistic[{k}]": float(value) for k, value in enumerate(np.asarray(found))}
        else:
            named = {"statistic": float(found)}
    except (TypeError, ValueError):
        named = {}
    if not named:
        raise SpecificationError(
            "The statistic must give a number, or a dict, Series or list of numbers, not "
            f"{type(found).__name__} {found!r:.60}."
        )
    return named
