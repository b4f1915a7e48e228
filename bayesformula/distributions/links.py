"""Link functions, each for NumPy arrays and for PyTensor variables."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, pi, sqrt
from typing import Any

import numpy as np
from scipy import special

from bayesformula.arrays import Floats
from bayesformula.distributions.deferred import Tensor, pt

type Numeric = Callable[[Floats], Floats]
type Symbolic = Callable[[Tensor], Tensor]

_FAR_TAIL = -30.0


@dataclass(frozen=True, slots=True, kw_only=True, repr=False)
class Link:
    """A map from a parameter's range to its linear predictor.

    Attributes
    ----------
    forward, inverse
        The link and its inverse, on arrays.
    symbolic_inverse
        The inverse on a PyTensor variable.
    lower, upper
        The range of the inverse.
    log_inverse, log_complement
        The logarithms of the inverse and of one minus it, where the obvious ones lose accuracy.
    is_symmetric
        Whether ``inverse(-x)`` is ``1 - inverse(x)``.
    """

    name: str
    forward: Numeric
    inverse: Numeric
    symbolic_inverse: Symbolic
    lower: float = -inf
    upper: float = inf
    log_inverse: Symbolic | None = None
    log_complement: Symbolic | None = None
    is_symmetric: bool = False

    def __repr__(self) -> str:
        return f"Link({self.name!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return _named, (self.name,)


@dataclass(frozen=True, slots=True)
class Linked:
    """A distributional parameter in a PyTensor graph, held on the scale of its link."""

    link: Link
    eta: Tensor

    @property
    def value(self) -> Tensor:
        return self.link.symbolic_inverse(self.eta)

    @property
    def log(self) -> Tensor:
        """The logarithm of ``value``."""
        stable = self.link.log_inverse
        return stable(self.eta) if stable else pt.log(self.value)

    @property
    def log_complement(self) -> Tensor:
        """The logarithm of one minus ``value``."""
        if self.link.is_symmetric:
            return Linked(self.link, -self.eta).log
        stable = self.link.log_complement
        return stable(self.eta) if stable else pt.log1p(-self.value)


def log_normal_cdf(z: Tensor) -> Tensor:
    """By ``erfc``, and by its asymptotic series where that underflows. PyMC's takes longer."""
    is_near = z > _FAR_TAIL
    near, far = pt.switch(is_near, z, _FAR_TAIL), pt.switch(is_near, _FAR_TAIL, z)
    step = 1 / far**2
    series = 1 - step * (1 - 3 * step * (1 - 5 * step * (1 - 7 * step)))
    scaled = pt.switch(is_near, pt.erfc(-near / sqrt(2)) / 2, -series / (far * sqrt(2 * pi)))
    return pt.log(scaled) - pt.switch(is_near, 0.0, far**2 / 2)


def _named(name: str) -> Link:
    return LINKS[name]


IDENTITY = Link(
    name="identity", forward=np.asarray, inverse=np.asarray, symbolic_inverse=lambda eta: eta
)
LOG = Link(
    name="log",
    forward=np.log,
    inverse=np.exp,
    symbolic_inverse=lambda eta: pt.exp(eta),
    lower=0,
    log_inverse=lambda eta: eta,
)
LOGM1 = Link(
    name="logm1",
    forward=lambda value: np.log(value - 1),
    inverse=lambda eta: 1 + np.exp(eta),
    symbolic_inverse=lambda eta: 1 + pt.exp(eta),
    lower=1,
)
INVERSE = Link(
    name="inverse",
    forward=lambda value: 1 / value,
    inverse=lambda eta: 1 / eta,
    symbolic_inverse=lambda eta: 1 / eta,
)
SQRT = Link(
    name="sqrt", forward=np.sqrt, inverse=np.square, symbolic_inverse=lambda eta: eta**2, lower=0
)
SOFTPLUS = Link(
    name="softplus",
    forward=lambda value: value + np.log(-np.expm1(-value)),
    inverse=lambda eta: np.logaddexp(0, eta),
    symbolic_inverse=lambda eta: pt.softplus(eta),
    lower=0,
)
SQUAREPLUS = Link(
    name="squareplus",
    forward=lambda value: value - 1 / value,
    inverse=lambda eta: (eta + np.sqrt(eta**2 + 4)) / 2,
    symbolic_inverse=lambda eta: (eta + pt.sqrt(eta**2 + 4)) / 2,
    lower=0,
)
LOGIT = Link(
    name="logit",
    forward=special.logit,
    inverse=special.expit,
    symbolic_inverse=lambda eta: pt.sigmoid(eta),
    lower=0,
    upper=1,
    log_inverse=lambda eta: -pt.softplus(-eta),
    is_symmetric=True,
)
PROBIT = Link(
    name="probit",
    forward=special.ndtri,
    inverse=special.ndtr,
    symbolic_inverse=lambda eta: pt.erfc(-eta / sqrt(2)) / 2,
    lower=0,
    upper=1,
    log_inverse=log_normal_cdf,
    is_symmetric=True,
)
CLOGLOG = Link(
    name="cloglog",
    forward=lambda value: np.log(-np.log1p(-value)),
    inverse=lambda eta: -np.expm1(-np.exp(eta)),
    symbolic_inverse=lambda eta: -pt.expm1(-pt.exp(eta)),
    lower=0,
    upper=1,
    log_complement=lambda eta: -pt.exp(eta),
)
CAUCHIT = Link(
    name="cauchit",
    forward=lambda value: np.tan(pi * (value - 0.5)),
    inverse=lambda eta: 0.5 + np.arctan(eta) / pi,
    symbolic_inverse=lambda eta: 0.5 + pt.arctan(eta) / pi,
    lower=0,
    upper=1,
    is_symmetric=True,
)

UNIT_LINKS = ("logit", "probit", "cloglog", "cauchit")
LINKS = {
    link.name: link
    for link in (
        *(IDENTITY, LOG, LOGM1, INVERSE, SQRT, SOFTPLUS, SQUAREPLUS),
        *(LOGIT, PROBIT, CLOGLOG, CAUCHIT),
    )
}
