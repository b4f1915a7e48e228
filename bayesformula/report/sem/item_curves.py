"""Item characteristic and information curves, as a table and as plots."""

from typing import TYPE_CHECKING

import pandas as pd

from bayesformula.documents import Block, Document, Frame, Paragraph
from bayesformula.errors import SpecificationError, listing

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class ItemCurves(Document):
    """Each category's probability, and each item's information, at each score of a factor."""

    def __init__(self, frame: pd.DataFrame, source: str, prob: float) -> None:
        self._frame = frame
        self._legend = f"{source.capitalize()} median and {100 * prob:g}% interval"

    def to_frame(self) -> Frame:
        """A row for each point of each curve.

        The columns are ``kind`` ("probability" or "information"), ``factor``, ``group``, ``item``
        (empty for the factor's total), ``category``, ``score`` (in the first group's SDs from its
        mean), and the median ``estimate`` with ``lower`` and ``upper``.
        """
        return Frame(self._frame, copy=True)

    def blocks(self) -> list[Block]:
        items = listing(name for name in self._frame["item"].unique() if name)
        return [Paragraph(f'Curves of {items}. See .plot(), .plot("information") and .to_frame().')]

    def plot(self, kind: str = "probability", *, ax: "Axes | None" = None) -> "Figure":
        """A panel of ``"probability"`` for each item, or of ``"information"`` for each factor."""
        from bayesformula.report import style

        if kind not in ("probability", "information"):
            raise SpecificationError(f'kind must be "probability" or "information", not {kind!r}.')
        frame, is_by_item = self._frame[self._frame["kind"] == kind], kind == "probability"
        if frame.empty:
            raise SpecificationError('These items are continuous. Use .plot("information").')
        keys, series = ["factor", "item"][: 1 + is_by_item], "category" if is_by_item else "item"
        groups = frame["group"].unique()
        panels = frame.groupby([*keys, "group"], sort=False)
        # An item's groups stand side by side.
        order = [(*own, g) for own in frame[keys].drop_duplicates().to_numpy() for g in groups]
        style.check_panel_count(len(order), "Name fewer items.")
        columns = len(groups) * max(1, 4 // len(groups)) if len(groups) > 1 else None
        size = (5.6, 4.0) if len(order) == 1 else (3.5, 2.5) if is_by_item else (4.2, 3.2)
        figure, axes = style.panels(len(order), columns=columns, size=size, ax=ax, sharey=True)
        notes = [f"{self._legend}."]
        for each, key in zip(axes, order, strict=True):
            curves = dict(list(panels.get_group(key).groupby(series, sort=False)))
            count = len(curves.keys() - {""})
            colours = [*style.palette(count, ordered=is_by_item), style.OBSERVED]
            for (name, curve), colour in zip(curves.items(), colours, strict=False):
                x, lower, middle, upper = curve[["score", "lower", "estimate", "upper"]].T.values
                each.fill_between(x, lower, upper, color=colour, alpha=0.18, lw=0)
                each.plot(x, middle, color=colour, lw=1.6, label=style.plain(name or "Total", 18))
            each.set_title(
                style.plain(", ".join(filter(None, key[is_by_item:])), 34), size="medium"
            )
            each.set_xlabel(style.plain(f"{key[0]}, in SDs", 34))
            each.set_ylabel(kind.capitalize())
            each.margins(x=0)
            each.legend(
                loc="center left",
                bbox_to_anchor=(1, 0.5),
                frameon=False,
                fontsize="small",
                handlelength=1,
            )
            if not is_by_item and "" not in curves:
                notes[1:] = ["A factor has no total if its items share more than that factor."]
        axes[0].set_ylim(0, 1 if is_by_item else None)
        style.add_note(axes, " ".join(notes))
        return figure
