"""Which parameters a user asked to plot."""

from collections.abc import Iterable, Sequence
from typing import Any

from bayesformula.errors import SpecificationError, suggestion


def requested_names(parameters: Any, known: Sequence[str]) -> list[str]:
    """The names that a user asked to plot, who may leave out ``b_`` and add spaces."""
    is_list = isinstance(parameters, Iterable) and not isinstance(parameters, str)
    wanted = list(map(str, parameters if is_list else [parameters]))
    if not wanted:
        raise SpecificationError("parameters is empty. Leave it out to plot them all.")
    names = []
    for name in wanted:
        bare = "".join(name.split())
        found = next((each for each in (name, bare, f"b_{bare}") if each in known), None)
        if found is None:
            hint = suggestion(name, known, "parameters")
            raise SpecificationError(f"There is no parameter {name!r} to plot. {hint}")
        names.append(found)
    return names
