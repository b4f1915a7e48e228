"""Central intervals, which users ask for by their mass."""

from numbers import Real

from bayesformula.errors import SpecificationError


def check_probability(prob: object) -> None:
    """Refuse an interval's mass unless it lies strictly between 0 and 1."""
    if not (isinstance(prob, Real) and 0 < float(prob) < 1):
        raise SpecificationError(f"prob must lie between 0 and 1, such as 0.95, not {prob!r}.")


def central_levels(prob: float) -> list[float]:
    """The probabilities below an interval's lower end, the median and its upper end.

    Examples
    --------
    >>> central_levels(0.5)
    [0.25, 0.5, 0.75]
    """
    return [(1 - prob) / 2, 0.5, (1 + prob) / 2]
