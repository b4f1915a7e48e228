"""Prior strings such as ``student_t(3, 0, 2.5)`` or ``gamma(1, 0.5)[prec]``, and bounds."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import accumulate

from lark import Lark, Token, Tree, UnexpectedInput

from bayesformula import limits
from bayesformula.errors import LimitError, PriorError, suggestion
from bayesformula.syntax.span import Span

_GRAMMAR = r"""
prior: NAME ["(" arguments ")"] ["[" NAME "]"]
bound: sum
arguments: (sum ("," sum)*)?
?sum: product | product (SIGN product)+ -> chain
?product: signed | signed (TIMES signed)+ -> chain
?signed: power | SIGN power -> sign
?power: atom | atom POWER signed -> chain
?atom: NUMBER -> number | NAME -> symbol | NAME "(" arguments ")" -> call | "(" sum ")"
SIGN: "+" | "-"
TIMES: "*" | "/"
POWER: "^"
NAME: /[^\W\d]\w*/
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?/
%ignore /\s+/
"""
_OPERATORS: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "^": math.pow,
}
_FUNCTIONS: dict[str, Callable[..., float]] = {
    "log": lambda x: math.log(x),
    "log2": math.log2,
    "log10": math.log10,
    "exp": math.exp,
    "sqrt": math.sqrt,
    "logit": lambda p: math.log(p / (1 - p)),
    "inv_logit": lambda x: 1 / (1 + math.exp(-x)),
    "pi": lambda: math.pi,
}
_CONSTANTS = {"pi": math.pi, "inf": math.inf, "Inf": math.inf}


@dataclass(frozen=True, slots=True)
class Quantity:
    """Arithmetic on numbers and on named facts about the data."""

    tree: Tree[Token]
    source: str

    @property
    def span(self) -> Span:
        return Span(self.source, self.tree.meta.start_pos, self.tree.meta.end_pos)

    @property
    def has_symbols(self) -> bool:
        return any(node.children[0] not in _CONSTANTS for node in self.tree.find_data("symbol"))

    def value(self, symbols: Mapping[str, float]) -> float:
        try:
            value = self._evaluate(self.tree, symbols)
        except PriorError:
            raise
        except (ArithmeticError, TypeError, ValueError):
            value = math.nan
        if math.isnan(value):
            raise PriorError(self.span.pointing("This does not work out to a number."))
        return value

    def _evaluate(self, node: Tree[Token], symbols: Mapping[str, float]) -> float:
        tokens = [child for child in node.children if isinstance(child, Token)]
        branches = [child for child in node.children if isinstance(child, Tree)]
        match node.data:
            case "number":
                return float(tokens[0])
            case "symbol":
                known = {**_CONSTANTS, **symbols}
                if tokens[0] not in known:
                    hint = f"Write a number, or one of: {', '.join(['pi', *symbols])}."
                    raise self._unknown(tokens[0], hint)
                return known[tokens[0]]
            case "call":
                if tokens[0] not in _FUNCTIONS:
                    hint = suggestion(tokens[0], _FUNCTIONS, "functions")
                    raise self._unknown(tokens[0], hint)
                inputs = [self._evaluate(part, symbols) for part in _branches(branches[0])]
                return _FUNCTIONS[tokens[0]](*inputs)
        operands = [self._evaluate(branch, symbols) for branch in branches]
        total = 0.0 if node.data == "sign" else operands.pop(0)
        for token, operand in zip(tokens, operands, strict=True):
            total = _OPERATORS[token](total, operand)
        return total

    def _unknown(self, name: Token, hint: str) -> PriorError:
        return PriorError(_place(self.source, name).pointing(f"{name.value!r} is not known.", hint))


@dataclass(frozen=True, slots=True)
class PriorText:
    """A distribution's name, its arguments, and the scale in square brackets, if any."""

    name: Span
    arguments: tuple[Quantity, ...]
    scale: Span | None


def parse_prior(text: str) -> PriorText:
    """Read a prior.

    Examples
    --------
    >>> parsed = parse_prior("gamma(1, 1/2)[prec]")
    >>> parsed.name.text, [argument.value({}) for argument in parsed.arguments], parsed.scale.text
    ('gamma', [1.0, 0.5], 'prec')
    """
    _check_size(text)
    name, arguments, scale = _parse(text, "prior").children
    assert isinstance(name, Token)
    branches = _branches(arguments) if isinstance(arguments, Tree) else []
    return PriorText(
        _place(text, name),
        tuple(Quantity(branch, text) for branch in branches),
        _place(text, scale) if isinstance(scale, Token) else None,
    )


def parse_bound(text: str) -> Quantity:
    """Read an ``lb`` or a ``ub``."""
    _check_size(text)
    return Quantity(_branches(_parse(text, "bound"))[0], text)


def _check_size(text: str) -> None:
    if len(text) > limits.PRIOR_LENGTH:
        raise LimitError(
            f"The prior {text[:30]!r}... has {len(text):,} characters, past the limit of "
            f"{limits.PRIOR_LENGTH:,}. Write one distribution, such as 'normal(0, 1)'."
        )
    depth = max(accumulate((mark == "(") - (mark == ")") for mark in text), default=0)
    # Each power nests what follows it.
    if depth + text.count("^") > limits.NESTING:
        raise LimitError(
            f"The prior {text[:30]!r}... is nested past the limit of {limits.NESTING} levels. "
            "Work its arguments out first."
        )


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr", start=["prior", "bound"], propagate_positions=True)


@lru_cache(maxsize=128)
def _parse(text: str, start: str) -> Tree[Token]:
    try:
        return _parser().parse(text, start=start)
    except UnexpectedInput as error:
        ended = getattr(getattr(error, "token", None), "type", "") == "$END"
        at = len(text) if ended else error.pos_in_stream or 0
        problem = f"The {start} ends too soon." if ended else f"The {start} cannot be read here."
        hint = (
            "Write a distribution with its arguments in order and unnamed, such as "
            "'normal(0, 1)'. Bounds go in lb= and ub=."
            if start == "prior"
            else "Write a number, such as 0."
        )
        raise PriorError(Span(text, at, at + 1).pointing(problem, hint)) from None


def _branches(node: Tree[Token]) -> list[Tree[Token]]:
    return [child for child in node.children if isinstance(child, Tree)]


def _place(text: str, token: Token) -> Span:
    return Span(text, token.start_pos or 0, token.end_pos or 0)
