"""The record that says everything about a response distribution."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any, Literal

from bayesformula.arrays import Floats
from bayesformula.distributions.deferred import Tensor

type Kind = Literal["continuous", "count", "binary", "ordinal", "categorical"]


@dataclass(frozen=True, slots=True)
class Dpar:
    """A distributional parameter other than ``mu``.

    Attributes
    ----------
    link
        Its link when it has a formula.
    lower, upper
        Its range. An upper bound of ``"min_Y"`` is the smallest response.
    prior
        Its default prior without a formula. ``{scale}`` stands for the response's spread.
    intercept_prior
        The default prior of its formula's intercept, on the scale of the link.
    typical
        A value to start from, in the middle of what data usually give.
    is_fixed
        Whether it stays at ``typical`` unless it has a formula.
    """

    name: str
    link: str = "log"
    lower: float = 0.0
    upper: float | Literal["min_Y"] = inf
    prior: str = ""
    intercept_prior: str = "student_t(3, 0, 2.5)"
    typical: float = 1.0
    is_fixed: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class FamilyDefinition:
    """A response distribution, for ``register_family``.

    Attributes
    ----------
    links
        The links that ``mu`` may have, the default first.
    dpars
        The parameters after ``mu``.
    lower, upper, includes_lower
        The range of the response.
    on_log_scale
        Whether ``mu`` is a location of log y.
    additions
        Which of ``trials``, ``se``, ``cens`` and ``trunc`` apply. ``weights`` always does.
    """

    name: str
    links: tuple[str, ...]
    dpars: tuple[Dpar, ...] = ()
    kind: Kind = "continuous"
    lower: float = -inf
    upper: float = inf
    includes_lower: bool = False
    on_log_scale: bool = False
    additions: frozenset[str] = frozenset({"cens", "trunc"})
    likelihood: Callable[..., Tensor]
    predictive: Callable[..., Any]
    mean: Callable[..., Floats] | None = None
