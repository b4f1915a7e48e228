"""The row-wise log-likelihood on the engine's tape."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from bayesformula.regression.structure import Structure

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape


def add_rows(
    tape: "Tape", structure: Structure, theta: "Slots", predictors: Mapping[str, "Slots"]
) -> None:
    """Add every row's weighted log-likelihood, with its normalising constant.

    ``predictors`` holds, for each of ``structure.predictors``, the whole linear predictor
    (offset and group effects included, thresholds not), a slot for each row.
    """
    raise NotImplementedError
