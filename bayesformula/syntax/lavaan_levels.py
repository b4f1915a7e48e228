"""``level:`` blocks. A name at the second level is a variable of its own, with a suffix."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bayesformula.errors import SpecificationError, UnsupportedError
from bayesformula.syntax.lavaan_tokens import Tokens, is_heading, span_of
from bayesformula.syntax.lavaan_tree import Latent, Relation, Statement
from bayesformula.syntax.span import Span
from bayesformula.syntax.tree import Node, name_node

BETWEEN = ".l2"
_NUMBERS = {"1": 1, "within": 1, "2": 2, "between": 2}


@dataclass(frozen=True, slots=True)
class Level:
    """The line that opens a block."""

    label: str
    span: Span


def level_line(tokens: Tokens) -> Level | None:
    if not is_heading(tokens, "level"):
        return None
    if len(tokens) != 3:
        raise span_of(tokens).error("Write level: 1 or level: 2 on a line of its own.")
    return Level(tokens[2].text, span_of(tokens))


def by_level(found: Sequence[Statement | Level]) -> tuple[list[Statement], frozenset[str]]:
    """The statements with the second level's names suffixed, and those names."""
    lines = [each for each in found if isinstance(each, Level)]
    if not lines:
        return [each for each in found if not isinstance(each, Level)], frozenset()
    numbers, level = _numbers(lines), 0
    names: dict[int, dict[str, Node]] = {1: {}, 2: {}}

    def placed(node: Node) -> Node:
        if not level:
            raise node.span.error("This comes before the first level: line.", "Move it below one.")
        if not node.name:
            return node
        node = name_node(node.name + BETWEEN, node.span) if level == 2 else node
        names[level][node.name] = node
        return node

    statements: list[Statement] = []
    for each in found:
        if isinstance(each, Level):
            level = numbers[each.label]
        elif isinstance(each, Relation):
            statements.append(replace(each, lhs=placed(each.lhs), rhs=placed(each.rhs)))
        elif isinstance(each, Latent):
            statements.append(replace(each, name=placed(each.name)))
        else:
            statements.append(each)
    if empty := [number for number, own in names.items() if not own]:
        raise SpecificationError(
            f"Level {empty[0]} has no variables. To leave it unrestricted, write their variances "
            "and covariances there, as in 'y1 ~~ y1 + y2; y2 ~~ y2'."
        )
    for name in names[1].keys() & names[2].keys():
        raise names[1][name].span.error(f"{name} is also a name at level 2.", "Rename it.")
    return statements, frozenset(names[2])


def _numbers(lines: Sequence[Level]) -> dict[str, int]:
    """As in lavaan, other labels count in the order written."""
    numbers: dict[str, int] = {}
    for line in lines:
        numbers.setdefault(line.label, _NUMBERS.get(line.label, len(numbers) + 1))
        if numbers[line.label] > 2 or (line.label.isdigit() and line.label not in _NUMBERS):
            raise UnsupportedError(line.span.pointing("Only levels 1 and 2 are fitted."))
    return numbers
