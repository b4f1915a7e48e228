"""The model syntax of lavaan, blavaan, semopy and semba."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from bayesformula import limits
from bayesformula.errors import LimitError, SpecificationError, UnsupportedError
from bayesformula.syntax import arithmetic
from bayesformula.syntax import lavaan_terms as terms
from bayesformula.syntax.lavaan_commands import command
from bayesformula.syntax.lavaan_groups import group_blocks
from bayesformula.syntax.lavaan_levels import Level, by_level, level_line
from bayesformula.syntax.lavaan_tokens import (
    Token,
    Tokens,
    as_call,
    check_brackets,
    is_heading,
    outside_brackets,
    span_of,
    split,
    statements,
)
from bayesformula.syntax.lavaan_tree import (
    Definition,
    Latent,
    Modifier,
    Operator,
    Relation,
    Setting,
    Statement,
    Syntax,
)
from bayesformula.syntax.tree import Node, name_node

_RELATIONS: dict[str, Operator] = {
    "=~": "=~",
    "~": "~",
    "~~": "~~",
    "~RF~": "~RF~",
    "~R~": "~RF~",
    "|": "|",
}
_UNFITTED = {
    "~*~": "Scaling factors (~*~) are not fitted. Set a residual variance, as in u ~~ u.",
    "<~": "Composites (the operator <~) are not fitted.",
    "|~": "Instruments (the operator |~) are not fitted.",
}
_BLOCKS = {
    "block": "Blocks (block:) are not fitted.",
    "class": "Mixtures (class:) are not fitted.",
}
# Fixed rows count here but not against the limit on parameters.
_RELATIONS_PER_PARAMETER = 4


def looks_like_sem(text: str) -> bool:
    """Whether text holds ``=~``, ``~~``, ``:=`` or several statements.

    Examples
    --------
    >>> looks_like_sem("y ~ m + x; m ~ x"), looks_like_sem("y ~ x +\\n  (1 | g)")
    (True, False)
    """
    found = statements(text)
    operators = {token.text for tokens in found for token in tokens if token.kind == "operator"}
    whole = [tokens for tokens in found if _operators(tokens) or _is_command(tokens)]
    return len(whole) > 1 or not operators.isdisjoint(("=~", "~~", ":="))


def _is_command(tokens: Tokens) -> bool:
    return as_call(tokens) is not None and tokens[0].text.isupper()


def _operators(tokens: Tokens) -> list[int]:
    return [place for place, token in outside_brackets(tokens) if token.kind == "operator"]


@lru_cache(maxsize=8)
def parse(text: str) -> Syntax:
    """Read a model.

    Examples
    --------
    >>> [(each.lhs.name, each.op, each.rhs.name) for each in parse("a, b ~ 0.5*x").statements]
    [('a', '~', 'x'), ('b', '~', 'x')]
    """
    lines = statements(text)
    if not (blocks := group_blocks(lines)):
        return _syntax(lines)
    whole = _syntax([tokens for _, own in blocks for tokens in own])
    for label, own in blocks:
        if not own:
            raise label.error("This block is empty.", "Write the group's whole model in it.")
    return replace(whole, blocks=tuple((label, _syntax(own, whole)) for label, own in blocks))


def _syntax(lines: Sequence[Tokens], whole: Syntax | None = None) -> Syntax:
    """A block spells its products as the ``whole`` model does."""
    if whole and whole.between:
        raise UnsupportedError("group: blocks and level: blocks are not fitted together.")
    found: list[Statement | Level] = []
    for tokens in lines:
        found += [line] if (line := level_line(tokens)) else _statement(tokens)
        _check_count(len(found))
    earlier = whole.statements if whole else ()
    placed, between = by_level(_in_first_order([*earlier, *found])[len(earlier) :])
    syntax = Syntax(_without_repeats(placed), between)
    if not syntax.all(Relation):
        raise SpecificationError(
            "The model has no loading, path or covariance. Write lines such as 'f =~ x1 + x2 + x3'."
        )
    return syntax


def _in_first_order(found: list[Statement | Level]) -> list[Statement | Level]:
    """Give a product of columns the order of its first mention, so that w:x is x:w."""
    first: dict[tuple[str, ...], Node] = {}

    def respelled(variable: Node) -> Node:
        columns = tuple(sorted(terms.columns(variable.span.text)))
        return first.setdefault(columns, variable) if len(columns) > 1 else variable

    return [
        replace(each, lhs=respelled(each.lhs), rhs=respelled(each.rhs))
        if isinstance(each, Relation)
        else each
        for each in found
    ]


def _without_repeats(found: list[Statement]) -> tuple[Statement, ...]:
    """As in lavaan, a repeat is the same term, with the modifiers of both: NA*x1 + a*x1."""
    merged: dict[object, Statement] = {}
    for place, statement in enumerate(found):
        if not isinstance(statement, Relation):
            merged[place] = statement
            continue
        earlier = merged.setdefault(statement.key, statement)
        if earlier is not statement and isinstance(earlier, Relation):
            if earlier.op != statement.op:
                raise _given_twice(statement, earlier)
            modifiers = earlier.modifiers + statement.modifiers
            merged[statement.key] = replace(earlier, modifiers=modifiers)
    return tuple(merged.values())


def _check_count(count: int) -> None:
    if count > (most := _RELATIONS_PER_PARAMETER * limits.PARAMETERS):
        raise LimitError(f"The model expands to more terms than the limit of {most:,}.")


def _given_twice(relation: Relation, earlier: Relation) -> SpecificationError:
    line = earlier.rhs.span.source.count("\n", 0, earlier.rhs.span.start) + 1
    return relation.rhs.span.error(
        f"{earlier.lhs.name} {earlier.op} {earlier.rhs.name}".rstrip()
        + f" is given twice, first on line {line}.",
        "A loading is a path from the factor. Remove one.",
    )


def _statement(tokens: Tokens) -> list[Statement]:
    first = tokens[0]
    if is_heading(tokens, *_BLOCKS):
        raise UnsupportedError(first.span.pointing(_BLOCKS[first.text]))
    check_brackets(tokens)
    places = _operators(tokens)
    if not places:
        return command(tokens)
    operator = tokens[places[0]]
    if operator.text in _UNFITTED:
        raise UnsupportedError(operator.span.pointing(_UNFITTED[operator.text]))
    if len(places) > 1:
        raise tokens[places[1]].span.error(
            "A statement takes one operator, and this is a second.",
            "Separate statements by a new line or ;, and end none of them with +.",
        )
    if operator.text in terms.COMPARISONS:
        return [terms.comparison(tokens, places[0])]
    left, right = terms.sides(tokens, places[0])
    if operator.text == ":=":
        return [Definition(terms.variable(left), arithmetic.parse(span_of(right)))]
    if operator.text not in _RELATIONS:
        raise operator.span.error("= is not an operator.", "Did you mean =~, := or ==?")
    return _relations(left, operator, right)


def _relations(left: Tokens, operator: Token, right: Tokens) -> list[Statement]:
    outcomes = list(dict.fromkeys(terms.variable(part) for part in split(left, "+,")))
    parts = [terms.term(part) for part in split(right, "+")]
    _check_count(len(outcomes) * len(parts))
    op = _RELATIONS[operator.text]
    if op == "=~" and span_of(right).text == "0":
        return [Latent(name, paths_are_loadings=False) for name in outcomes]
    return [_relation(lhs, op, *part) for lhs in outcomes for part in parts]


def _relation(lhs: Node, op: Operator, modifiers: tuple[Modifier, ...], target: Tokens) -> Relation:
    span = span_of(target)
    if op == "~" and span.text in ("0", "1"):
        if span.text == "0":
            modifiers += (Modifier((Setting("fixed", span),), span),)
        return Relation(lhs, "~1", name_node("", span), modifiers)
    rhs = terms.variable(target)
    if op == "|" and not re.fullmatch("t[1-9][0-9]*", rhs.name):
        raise span.error("Thresholds are named t1, t2 and so on.", f"Write {lhs.name} | t1 + t2.")
    if op in ("=~", "~") and rhs == lhs:
        raise span.error(f"{lhs.name} cannot act on itself.")
    return Relation(lhs, op, rhs, modifiers)
