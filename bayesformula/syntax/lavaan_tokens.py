"""SEM syntax cut into statements of tokens."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from bayesformula import limits
from bayesformula.errors import LimitError
from bayesformula.syntax.arithmetic import NAME
from bayesformula.syntax.reader import NUMBER
from bayesformula.syntax.span import Span, check_length

_QUOTED = r""""[^"\n]*"|'[^'\n]*'"""
_COMMENT = re.compile(rf"({_QUOTED}|`[^`\n]*`)|[#!][^\n]*")
_TOKEN = re.compile(
    rf"(?P<end>[\n;])|(?P<string>{_QUOTED})"
    r"|(?P<operator>=[ \t]*~|~\*~|~RF?~|~[ \t]*~|<~|\|~|:=|==|<=|>=|[~<>|=])"
    rf"|(?P<name>{NAME.pattern})|(?P<number>{NUMBER.pattern})|(?P<symbol>\S)"
)
# Models pasted from papers and word processors carry look-alikes of these characters.
_LOOK_ALIKES = str.maketrans("\u223c\u02dc\u2212\u201c\u201d\r\ufeff", '~~-""\n ')
_JOINING = frozenset("+-*/^,?")


@dataclass(frozen=True, slots=True)
class Token:
    """A ``name``, ``number``, ``string``, ``operator`` or ``symbol``, without its quotes."""

    kind: str
    text: str
    span: Span

    def is_symbol(self, symbols: str) -> bool:
        return self.kind == "symbol" and self.text in symbols

    @property
    def joins(self) -> bool:
        """Whether a line break beside this token continues the statement."""
        return self.kind == "operator" or (self.kind == "symbol" and self.text in _JOINING)


type Tokens = Sequence[Token]


def span_of(tokens: Tokens) -> Span:
    return Span(tokens[0].span.source, tokens[0].span.start, tokens[-1].span.stop)


def is_heading(tokens: Tokens, *words: str) -> bool:
    """Whether a statement opens with one of these words and a colon."""
    return len(tokens) > 1 and tokens[0].text in words and tokens[1].is_symbol(":")


def statements(text: str) -> list[list[Token]]:
    """Drop the comments, and split at semicolons and at line breaks that end a statement."""
    check_length(text, "The model")
    source = _COMMENT.sub(lambda found: found[1] or "", text.translate(_LOOK_ALIKES))
    found: list[list[Token]] = []
    depth, operator, is_closed = 0, "", True
    for is_end, run in groupby(_tokens(source), key=lambda token: token.kind == "end"):
        line = list(run)
        if is_end:
            is_closed |= any(token.text == ";" for token in line)
            continue
        if is_closed or not (depth > 0 or found[-1][-1].joins or _continues(line, operator)):
            found.append([])
            operator, is_closed = "", False
        for token in line:
            depth += token.is_symbol("(") - token.is_symbol(")")
            if depth > limits.NESTING:
                problem = f"Brackets nest more than {limits.NESTING} deep."
                raise LimitError(token.span.pointing(problem))
        found[-1] += line
        operator = operator or _first_operator(line)
    return found


def _continues(line: Tokens, operator: str) -> bool:
    """Whether a line belongs to the statement before it, which so far has ``operator``."""
    if operator and line[0].is_symbol("-"):
        # Only arithmetic subtracts, and a line with an operator of its own is a new constraint.
        return "~" not in operator and not _first_operator(line)
    return line[0].joins


def _first_operator(tokens: Tokens) -> str:
    return next((token.text for token in tokens if token.kind == "operator"), "")


def _tokens(source: str) -> Iterator[Token]:
    for found in _TOKEN.finditer(source):
        kind, text = str(found.lastgroup), found[0]
        if kind == "string" or found["quoted"]:
            text = text[1:-1]
        elif kind == "operator":
            text = "".join(text.split())
        yield Token(kind, text, Span(source, *found.span()))


def check_brackets(tokens: Tokens) -> None:
    opened = []
    for token in tokens:
        if token.is_symbol("("):
            opened.append(token)
        elif token.is_symbol(")"):
            if not opened:
                raise token.span.error("This bracket was never opened.")
            opened.pop()
    if opened:
        raise opened[0].span.error("This bracket is never closed.")


def outside_brackets(tokens: Tokens) -> Iterator[tuple[int, Token]]:
    depth = 0
    for place, token in enumerate(tokens):
        depth += token.is_symbol("(") - token.is_symbol(")")
        if depth == 0:
            yield place, token


def split(tokens: Tokens, symbols: str) -> list[Tokens]:
    """The stretches between the given symbols, none of them empty."""
    cuts = [place for place, token in outside_brackets(tokens) if token.is_symbol(symbols)]
    parts = []
    for before, after in zip([-1, *cuts], [*cuts, len(tokens)], strict=True):
        if after == before + 1:
            stray = tokens[min(after, len(tokens) - 1)]
            raise stray.span.error(f"Something is missing beside this {stray.text!r}.")
        parts.append(tokens[before + 1 : after])
    return parts


def as_call(tokens: Tokens) -> tuple[str, Tokens, Tokens] | None:
    """Read ``name(inside) rest``."""
    if len(tokens) < 3 or tokens[0].kind != "name" or not tokens[1].is_symbol("("):
        return None
    closing = next((place for place, _ in outside_brackets(tokens) if place), None)
    return (tokens[0].text, tokens[2:closing], tokens[closing + 1 :]) if closing else None
