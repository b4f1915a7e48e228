"""The prior table as text and as HTML."""

from html import escape
from typing import TYPE_CHECKING

from tabulate import tabulate

from bayesformula.priors.rows import COLUMNS, Row

if TYPE_CHECKING:
    from bayesformula.priors.table import PriorTable

_DATA_NOTE = "Defaults marked * depend on the data."


def as_text(table: "PriorTable") -> str:
    headers, lines, notes = _layout(table)
    alignment = ["left" if header == "note" else "right" for header in headers]
    grid = tabulate(
        lines,
        headers,
        tablefmt="plain",
        disable_numparse=True,
        colalign=alignment if lines else None,
    )
    return "\n".join([grid, *notes])


def as_html(table: "PriorTable") -> str:
    headers, lines, notes = _layout(table)
    grid = tabulate(lines, headers, tablefmt="html", disable_numparse=True)
    return "\n".join([grid, *(f"<p>{escape(note)}</p>" for note in notes)])


def _layout(table: "PriorTable") -> tuple[list[str], list[list[str]], list[str]]:
    width = len(COLUMNS) - (not any(row.note for row in table.rows))
    lines = [_shown(row, table)[:width] for row in table.rows]
    notes = [_DATA_NOTE] * any(row.depends_on_data for row in table.rows) + list(table.notes)
    return list(COLUMNS[:width]), lines, notes


def _shown(row: Row, table: "PriorTable") -> list[str]:
    """A row with what it inherits filled in."""
    resolver = table.resolver
    prior = resolver.text(row.address)
    source = row.source + "*" * row.depends_on_data
    is_heir = resolver.supplier(row.address) is not None or any(row.address[1:3])
    if not row.prior and row.source == "default" and is_heir:
        source = "(vectorized)"
    if not prior:
        beneath = table.beneath.get(row.address, ())
        is_unused = all(resolver.text(parameter.address) for parameter in beneath)
        prior = "(per row)" if is_unused else "(flat)"
    bounds = [resolver.text(row.address, column) for column in ("lb", "ub")]
    return ["(flat)" if prior == "flat" else prior, *row.address, *bounds, source, row.note]
