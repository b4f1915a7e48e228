"""Families by name."""

from dataclasses import dataclass

from bayesformula.distributions.definition import FamilyDefinition
from bayesformula.distributions.links import LINKS, Link

FAMILIES: dict[str, FamilyDefinition] = {}


@dataclass(frozen=True, slots=True, init=False)
class Family:
    """A response distribution and the link of its ``mu``."""

    definition: FamilyDefinition
    link: Link

    def __init__(self, name: str, link: str | None = None) -> None:
        definition = FAMILIES[name.casefold()]
        object.__setattr__(self, "definition", definition)
        object.__setattr__(self, "link", LINKS[link or definition.links[0]])

    @property
    def name(self) -> str:
        return self.definition.name
