"""The prior that one parameter ends up with: normalised, truncated and on a known scale."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf, isfinite, log
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from bayesformula.arrays import Floats
from bayesformula.distributions.priors import (
    CONSTANT,
    DISTRIBUTIONS,
    FLAT,
    LKJ,
    Distribution,
    Standardised,
)
from bayesformula.errors import PriorError, listing
from bayesformula.priors.parameters import Address, CorrelationBlock, Parameter, Scale
from bayesformula.priors.rows import as_arguments

if TYPE_CHECKING:
    from bayesformula.distributions.truncated import Truncated


@dataclass(frozen=True, kw_only=True)
class Prior:
    """The distribution of ``shift + stretch * variate``, held between two bounds.

    Attributes
    ----------
    lower, upper
        Its support: what the model, the table's bounds and the distribution all allow.
    scale
        The scale that it is stated on, one of the parameter's ``scales``.
    row
        The row that supplied it.
    text
        As the table has it, or ``"flat"``.
    """

    distribution: Distribution
    arguments: tuple[float, ...]
    lower: float = -inf
    upper: float = inf
    scale: Scale = ""
    shift: float = 0.0
    stretch: float = 1.0
    row: Address
    text: str

    @property
    def is_constant(self) -> bool:
        return self.distribution is CONSTANT

    @property
    def is_lkj(self) -> bool:
        return self.distribution is LKJ

    @property
    def is_flat(self) -> bool:
        return self.distribution is FLAT

    @property
    def is_proper(self) -> bool:
        return not self.is_flat or isfinite(self.upper - self.lower)

    @property
    def is_truncated(self) -> bool:
        """Whether the bounds cut off part of the distribution."""
        least, most = self.distribution.support(*self.arguments)
        return (
            self.lower > self.shift + self.stretch * least
            or self.upper < self.shift + self.stretch * most
        )

    @cached_property
    def log_mass(self) -> float:
        """The log of the mass between the bounds: the width if flat, and zero if improper."""
        if self.is_flat:
            return log(self.upper - self.lower) if self.is_proper else 0.0
        return self._variate.log_mass if self.is_truncated else 0.0

    def logpdf(self, x: ArrayLike) -> Floats:
        """The log density. That of an improper prior, or a constant, is zero on its support."""
        x = np.asarray(x, dtype=float)
        inside = (x >= self.lower) & (x <= self.upper)
        if self.is_flat or self.is_constant:
            return np.where(inside, -self.log_mass, -inf)
        density = self._variate.logpdf(self._standardise(x)) - log(self._form.scale)
        return np.where(inside, density, -inf)

    def cdf(self, x: ArrayLike) -> Floats:
        x = np.asarray(x, dtype=float)
        if self.is_constant:
            return np.asarray(x >= self.lower, dtype=float)
        return self._variate.cdf(self._standardise(x))

    def ppf(self, q: ArrayLike) -> Floats:
        q = np.asarray(q, dtype=float)
        if self.is_constant:
            return np.full(q.shape, self.lower)
        return np.clip(self._restore(self._variate.ppf(q)), self.lower, self.upper)

    def draw(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> Floats:
        shape = size if isinstance(size, tuple) else (size,)
        if self.is_constant:
            return np.full(shape, self.lower)
        values = self._restore(self._variate.draw(rng, shape))
        # A prior such as gamma(0.001, 0.001) gives draws that round to its very bound.
        return np.clip(values, np.nextafter(self.lower, inf), np.nextafter(self.upper, -inf))

    def marginal(self, size: int) -> "Prior":
        """An LKJ's distribution for one correlation of a ``size`` by ``size`` matrix, or itself."""
        if not self.is_lkj:
            return self
        shape = self.arguments[0] + (size - 2) / 2
        return replace(self, distribution=DISTRIBUTIONS["beta"], arguments=(shape, shape))

    @cached_property
    def _form(self) -> Standardised:
        if not self.is_proper:
            raise PriorError(
                f"The row {as_arguments(self.row)} is flat, so it has no quantiles or draws. "
                "Set a proper prior on it."
            )
        if self.is_flat:
            return DISTRIBUTIONS["uniform"].standardised(self.lower, self.upper)
        form = self.distribution.standardised(*self.arguments)
        return form._replace(
            loc=self.shift + self.stretch * form.loc, scale=self.stretch * form.scale
        )

    @cached_property
    def _variate(self) -> "Truncated":
        from bayesformula.distributions.truncated import Truncated

        lower, upper = self._standardise(np.array([self.lower, self.upper]))
        variate = Truncated(
            name=self._form.name,
            shapes=self._form.shapes,
            lower=lower,
            upper=upper,
            has_quantile=self.distribution.has_quantile,
        )
        if not isfinite(variate.log_mass):
            raise PriorError(
                f"{self.text} on the row {as_arguments(self.row)} puts no measurable mass between "
                f"{self.lower:g} and {self.upper:g}. Move the prior or widen the bounds."
            )
        return variate

    def _standardise(self, x: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return (x - self._form.loc) / self._form.scale

    def _restore(self, z: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return self._form.loc + self._form.scale * z


def density_key(prior: Prior) -> object:
    """Equal for two priors that say the same, whichever rows they came from."""
    support = prior.lower, prior.upper, prior.stretch, prior.scale
    return prior.distribution.name, prior.arguments, *support


def alike(priors: Mapping[int, Prior]) -> list[tuple[Prior, list[int]]]:
    """Each distinct prior, with all the positions that share it."""
    groups: dict[object, tuple[Prior, list[int]]] = {}
    for k, prior in priors.items():
        groups.setdefault(density_key(prior), (prior, []))[1].append(k)
    return list(groups.values())


def marginals(priors: Sequence[Prior], blocks: Iterable[object]) -> list[Prior]:
    """The priors as they are stated, but an LKJ as that of one of its correlations."""
    sizes = {k: b.size for b in blocks if isinstance(b, CorrelationBlock) for k in b.members}
    return [prior.marginal(sizes.get(k, 2)) for k, prior in enumerate(priors)]


def held_at(prior: Prior, value: float) -> Prior:
    """A constant in the prior's place, so that the other parameters can be drawn without it."""
    fixed = replace(prior, distribution=CONSTANT, arguments=(value,), lower=value, upper=value)
    return replace(fixed, shift=0.0, stretch=1.0)


def require_proper(parameters: Sequence[Parameter], priors: Sequence[Prior], purpose: str) -> None:
    """Refuse flat priors, listing them all with the lines that fix them.

    ``purpose`` opens the message, as in ``"Drawing from the prior"``.
    """
    names: dict[Address, list[str]] = {}
    for parameter, prior in zip(parameters, priors, strict=True):
        if not prior.is_proper:
            names.setdefault(prior.row, []).append(parameter.name)
    if not names:
        return
    flat = [name for group in names.values() for name in group]
    raise PriorError(
        f"{purpose[:1].upper()}{purpose[1:]} needs proper priors, but these are flat: "
        f"{listing(flat, most=200)}.\n{advice_on_flat(names)}"
    )


def advice_on_flat(rows: Iterable[Address]) -> str:
    """The lines that would give these rows proper priors."""
    fixes = "".join(f"\n  bf.prior('normal(0, 1)', {as_arguments(row)})," for row in rows)
    return f"Add to prior=, with widths that suit your units:{fixes}"
