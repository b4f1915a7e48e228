"""Summaries of draws that heavy tails cannot upset."""

from typing import Any

import numpy as np

from bayesformula.arrays import Floats

_HUGE = 1e300
_MAD_TO_SD = 1.4826


def scaled_mad(values: Floats, median: Any) -> Any:
    """The median absolute deviation along the last axis, scaled to equal a normal's SD."""
    deviations = np.abs(values - np.asarray(median)[..., None])
    return _MAD_TO_SD * np.median(deviations, axis=-1, overwrite_input=True)


def quantiles(draws: Floats, probabilities: Any) -> Floats:
    """Quantiles along the first axis, of draws that may have overflowed or be undefined."""
    ordered = np.sort(np.moveaxis(np.asarray(draws, float), 0, -1))
    last = np.full(ordered.shape[:-1], len(draws) - 1)
    if np.isnan(ordered[..., -1]).any():
        last = np.maximum(last - np.count_nonzero(np.isnan(ordered), axis=-1), 0)
    places = last[..., None] * np.asarray(probabilities)
    below, above = (
        np.take_along_axis(ordered, to_whole(places).astype(np.int64), axis=-1).clip(-_HUGE, _HUGE)
        for to_whole in (np.floor, np.ceil)
    )
    values = below + (above - below) * (places % 1)
    return np.moveaxis(
        np.where(np.abs(values) >= _HUGE, np.copysign(np.inf, values), values), -1, 0
    )
