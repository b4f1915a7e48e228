"""The effects' draws, made a block at a time so that memory holds little beside them."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bayesformula import limits
from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine.cancelling import raise_if_cancelled
from bayesformula.posterior.model import Likelihood, Values

_BLOCK_CELLS, _FEWEST_DRAWS = 400_000, 40


def effects_of(
    likelihood: Likelihood,
    width: int,
    theta: Floats,
    variates: NDArray[Any],
    rng: np.random.Generator,
    cores: int | None,
) -> Values:
    """``Likelihood.effects``, which are about ``width`` values to a draw.

    Past ``limits.ARRAY_BYTES`` they have single precision. They may overwrite the variates.
    """
    step = max(_BLOCK_CELLS // max(width, 1), _FEWEST_DRAWS)
    if step >= len(theta):
        return likelihood.effects(theta, variates, rng)
    firsts = range(0, len(theta), step)

    def block(first: int, rng: np.random.Generator) -> Values:
        rows = slice(first, first + step)
        return likelihood.effects(theta[rows], variates[rows].astype(float), rng)

    def fill(first: int, rng: np.random.Generator, made: Values | None = None) -> None:
        for name, values in (made or block(first, rng)).items():
            effects[name][first : first + step] = values

    leading = block(0, rng)
    sizes = [values[0].size for values in leading.values()]
    kind = np.float32 if 8 * len(theta) * sum(sizes) > limits.ARRAY_BYTES else np.float64
    is_alike = variates.shape[1] == sum(sizes) and variates.dtype == kind
    whole = variates if is_alike else np.empty((len(theta), sum(sizes)), kind)
    parts = zip(leading.items(), np.hsplit(whole, np.cumsum(sizes)), strict=False)
    effects = {name: part.reshape(-1, *values.shape[1:]) for (name, values), part in parts}
    fill(0, rng, leading)
    with ThreadPoolExecutor(cores or available_cores()) as pool:
        for _ in pool.map(fill, firsts[1:], rng.spawn(len(firsts) - 1)):
            raise_if_cancelled()
    return effects
