"""A SciPy distribution held to an interval, accurate however far in a tail that lies."""

from dataclasses import dataclass
from functools import cached_property
from math import log, prod
from typing import Any

import numpy as np
from scipy import stats

from bayesformula.arrays import Floats

_LEAST_LOG_TAIL = -700.0
_LEAST_LOG_MASS_TO_REJECT = log(0.2)
_FARTHEST = 1e8


@dataclass(frozen=True, kw_only=True)
class Truncated:
    """``scipy.stats.<name>(*shapes)`` between two ends.

    It calls SciPy's shared instance, because freezing one costs more than thousands of draws.
    """

    name: str
    shapes: tuple[float, ...]
    lower: float
    upper: float
    has_quantile: bool

    @cached_property
    def log_mass(self) -> float:
        near, far = max(self._end_tails), min(self._end_tails)
        with np.errstate(all="ignore"):
            return float(near + np.log(-np.expm1(far - near)))

    def logpdf(self, z: Floats) -> Floats:
        return self._call("logpdf", z) - self.log_mass

    def cdf(self, z: Floats) -> Floats:
        tails = self._log_tail(np.clip(z, self.lower, self.upper))
        start = np.exp(self._end_tails[0] - self.log_mass)
        return np.minimum(np.abs(np.exp(tails - self.log_mass) - start), 1.0)

    def ppf(self, q: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            from_lower, from_upper = np.log1p(-q), np.log(q)
        tails = np.atleast_1d(
            np.logaddexp(self._end_tails[0] + from_lower, self._end_tails[1] + from_upper)
        )
        z = np.empty_like(tails)
        direct = ((tails > _LEAST_LOG_TAIL) & self.has_quantile) | np.isneginf(tails)
        inverse = "isf" if self._in_upper_tail else "ppf"
        z[direct] = self._call(inverse, np.exp(np.minimum(tails[direct], 0.0)))
        if not direct.all():
            z[~direct] = self._bisect(tails[~direct])
        z = np.clip(z.reshape(np.shape(q)), self.lower, self.upper)
        return np.where(q == 1, self.upper, z)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
        if self.log_mass < _LEAST_LOG_MASS_TO_REJECT:
            return self.ppf(rng.random(shape))
        wanted, kept = prod(shape), np.empty(0)
        while len(kept) < wanted:
            tries = int(1.1 * (wanted - len(kept)) / np.exp(self.log_mass)) + 10
            with np.errstate(all="ignore"):
                z = getattr(stats, self.name).rvs(*self.shapes, size=tries, random_state=rng)
            kept = np.concatenate([kept, z[(z >= self.lower) & (z <= self.upper)]])
        return kept[:wanted].reshape(shape)

    def _call(self, method: str, values: Any) -> Floats:
        with np.errstate(all="ignore"):
            return getattr(getattr(stats, self.name), method)(values, *self.shapes)

    @cached_property
    def _in_upper_tail(self) -> bool:
        return bool(self._call("cdf", self.lower) > 0.5)

    def _log_tail(self, z: Any) -> Floats:
        """The log probability of the tail in which digits are not lost."""
        z, tail = np.asarray(z, dtype=float), "sf" if self._in_upper_tail else "cdf"
        with np.errstate(divide="ignore"):
            logs = np.array(np.log(self._call(tail, z)))
        # Most of SciPy's log tails seek the median for each element. The normal's is its own.
        if self.name == "norm" and (underflowed := logs < _LEAST_LOG_TAIL).any():
            logs[underflowed] = self._call(f"log{tail}", z[underflowed])
        return logs

    @cached_property
    def _end_tails(self) -> Floats:
        return self._log_tail([self.lower, self.upper])

    def _bisect(self, tails: Floats) -> Floats:
        ends = np.arcsinh(np.clip([self.lower, self.upper], -_FARTHEST, _FARTHEST))
        low, high = np.full_like(tails, ends[0]), np.full_like(tails, ends[1])
        for _ in range(56):
            middle = (low + high) / 2
            found = self._log_tail(np.sinh(middle))
            too_low = found > tails if self._in_upper_tail else ~(found >= tails)
            low, high = np.where(too_low, middle, low), np.where(too_low, high, middle)
        return np.sinh((low + high) / 2)
