"""Which responses predict which others."""

from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

from bayesformula.errors import SpecificationError, UnsupportedError, listing
from bayesformula.regression.multivariate.rows import Reader


def predicting(readers: Mapping[str, Reader]) -> dict[str, list[str]]:
    """For each response, the others that are among its predictors."""

    def columns(nodes: Any) -> set[str]:
        return {node.value for root in nodes for node in root.walk() if node.kind == "name"}

    parsed = {resp: reader.formula.parsed for resp, reader in readers.items()}
    return {
        resp: [
            other
            for other in parsed
            if other != resp and columns([parsed[other].response]) <= columns(own.sides.values())
        ]
        for resp, own in parsed.items()
    }


def in_causal_order(readers: Mapping[str, Reader]) -> list[str]:
    """The responses, each after those that predict it. It refuses an ``mi(x)`` with no model."""
    modelled = {reader.column for reader in readers.values() if reader.has_gaps}
    for reader in readers.values():
        if reader.has_gaps and reader.column is None:
            problem = "mi() on a computed response is not supported."
            span = reader.formula.parsed.response.span
            raise UnsupportedError(span.pointing(problem, "Compute it as a column beforehand."))
        for name, call in reader.imputed.items():
            if call.children[0].kind != "name":
                raise call.error("mi() takes the name of a column.", "Compute it beforehand.")
            if name not in modelled - {reader.column}:
                raise call.error(
                    f"{call.text} needs another formula, which says how {name} arises.",
                    f'Write bf.Multivariate("y ~ {call.text}", "{call.children[0].text} | mi() ~ '
                    '...").',
                )
    try:
        return list(TopologicalSorter(predicting(readers)).static_order())
    except CycleError as error:
        raise SpecificationError(
            f"The responses {listing(error.args[1][1:])} predict each other, so their formulas "
            "make no joint distribution, and their relation would count twice. Keep one direction, "
            "or leave out both and set rescor=True."
        ) from None
