"""``group:`` blocks, each of which states one group's model."""

from collections.abc import Sequence

from bayesformula.syntax.lavaan_tokens import Tokens, is_heading, span_of
from bayesformula.syntax.span import Span


def group_blocks(lines: Sequence[Tokens]) -> list[tuple[Span, list[Tokens]]]:
    """Each block's label and statements. A model without blocks has none."""
    if not any(is_heading(tokens, "group") for tokens in lines):
        return []
    blocks: list[tuple[Span, list[Tokens]]] = []
    for tokens in lines:
        if is_heading(tokens, "group"):
            if len(tokens) == 2 or any(token.kind == "operator" for token in tokens):
                raise span_of(tokens).error("Write group: and its number on a line of their own.")
            blocks.append((span_of(tokens[2:]), []))
        elif blocks:
            blocks[-1][1].append(tokens)
        else:
            raise span_of(tokens).error(
                "This comes before the first group: line.", "Repeat it in each block."
            )
    return blocks
