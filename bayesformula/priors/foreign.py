"""Priors given as objects, in Stan's words."""

from typing import Any

from bayesformula.errors import PriorError


def as_text(dist: Any) -> tuple[str, float | None, float | None]:
    """A prior's string, and any bounds that it brings."""
    if isinstance(dist, str):
        return dist.strip(), None, None
    raise PriorError(f"A prior must be a string such as 'normal(0, 1)', not {dist!r}.")
