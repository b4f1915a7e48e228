"""Residuals that are jointly normal or Student t within a row, over draws.

A row counts through the responses that it has, so missing ones are integrated out.
"""

from collections.abc import Iterator, Sequence
from functools import cache, partial

import numpy as np
from scipy.special import gammaln

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.priors.parameters import correlation_matrices
from bayesformula.regression.pairs import pairs_of
from bayesformula.regression.predict import Predictions

# Prior draws of a correlation may round to one.
_NUDGE = 1e-12


def patterns(seen: Booleans) -> Iterator[tuple[tuple[int, ...], Integers]]:
    """Each set of responses that some rows have, and those rows."""
    kinds, codes = (seen[:1], np.zeros(len(seen))) if seen.all() else _kinds(seen)
    for code, kind in enumerate(kinds):
        yield tuple(np.flatnonzero(kind).tolist()), np.flatnonzero(codes == code)


def pairs_among(pairs: Sequence[int], columns: Sequence[int]) -> list[int]:
    """Those of a matrix's correlations that lie between some of its columns."""
    return [pairs[b * (b - 1) // 2 + a] for a, b in pairs_of(columns)]


def moments(found: Sequence[Predictions]) -> Iterator[tuple[Floats, Floats]]:
    """The responses' locations and scales in a few rows at a time, draws by rows by responses."""
    locations = zip(*(each.pieces(partial(each.parameter, "mu")) for each in found), strict=True)
    scales = zip(*(each.pieces(partial(_scale, each)) for each in found), strict=True)
    for mu, sigma in zip(locations, scales, strict=True):
        yield np.stack(mu, axis=2), np.stack(sigma, axis=2)


def moments_in(found: Sequence[Predictions], rows: Integers) -> tuple[Floats, Floats]:
    """As ``moments``, in some of the fitted rows."""
    with np.errstate(all="ignore"):
        mu = [each.parameter("mu", rows).T for each in found]
        sigma = np.broadcast_arrays(*(_scale(each, rows).T for each in found))
    return np.stack(mu, axis=2), np.stack(sigma, axis=2)


def _scale(found: Predictions, rows: Integers) -> Floats:
    sigma, se = found.parameter("sigma", rows), found.response.se
    return sigma if se is None else np.hypot(sigma, se[rows, None])


class Residuals:
    """Under some draws of the correlations and of any ``nu``.

    The methods take residuals over their scales, draws by rows by responses.
    """

    def __init__(self, pairs: Floats, nu: Floats | None) -> None:
        self._matrices, self._nu = correlation_matrices(pairs), None if nu is None else nu[:, None]
        self._root = cache(self._factor)
        self._whitener = cache(lambda columns: np.linalg.inv(self._root(columns)).mT)

    def log_density(self, z: Floats, seen: Booleans) -> Floats:
        total, nu = np.zeros(z.shape[:2]), self._nu
        for columns, rows in patterns(seen):
            if not (size := len(columns)):
                continue
            squares = (self._white(z, rows, columns) ** 2).sum(axis=2)
            if nu is None:
                kernel = -(size * np.log(2 * np.pi) + squares) / 2
            else:
                kernel = gammaln((nu + size) / 2) - gammaln(nu / 2) - size * np.log(np.pi * nu) / 2
                kernel = kernel - (nu + size) / 2 * np.log1p(squares / nu)
            diagonal = np.einsum("dkk->dk", self._root(columns))
            total[:, rows] = kernel - np.log(diagonal).sum(axis=1, keepdims=True)
        return total

    def completed(self, z: Floats, seen: Booleans, rng: np.random.Generator) -> Floats:
        """With each residual that is not ``seen`` drawn given the rest of its row."""
        whole, nu = z.copy(), self._nu
        for columns, rows in patterns(seen):
            if not (others := tuple(k for k in range(z.shape[2]) if k not in columns)):
                continue
            white = self._white(z, rows, columns) if columns else z[:, rows, :0]
            fresh = rng.standard_normal((len(z), len(rows), len(others)))
            if nu is not None:
                chi2 = rng.chisquare(nu + len(columns), fresh.shape[:2])
                fresh *= np.sqrt((nu + (white**2).sum(axis=2)) / chi2)[:, :, None]
            lower = self._root(columns + others)[:, len(columns) :]
            whole[:, rows[:, None], others] = np.concatenate([white, fresh], axis=2) @ lower.mT
        return whole

    def _white(self, z: Floats, rows: Integers, columns: tuple[int, ...]) -> Floats:
        return z[:, rows[:, None], columns] @ self._whitener(columns)

    def _factor(self, columns: tuple[int, ...]) -> Floats:
        block = self._matrices[:, *np.ix_(columns, columns)]
        return np.linalg.cholesky(block + _NUDGE * np.eye(len(columns)))


def _kinds(seen: Booleans) -> tuple[Booleans, Integers]:
    packed = np.packbits(seen, axis=1)
    keys = np.ascontiguousarray(packed).view(f"V{packed.shape[1]}").ravel()
    _, first, codes = np.unique(keys, return_index=True, return_inverse=True)
    return seen[first], codes
