"""The correlations among some labelled things, in the order of a ``CorrelationBlock``."""

from collections.abc import Sequence

from bayesformula.priors.parameters import Address, Parameter


def pairs_of[T](items: Sequence[T]) -> list[tuple[T, T]]:
    """The earlier item of each pair comes first."""
    return [(earlier, later) for k, later in enumerate(items) for earlier in items[:k]]


def pair_parameters(head: str, address: Address, labels: Sequence[str]) -> list[Parameter]:
    """Under brms's names, such as ``rescor__y1__y2``."""
    return [
        Parameter(name=f"{head}__{a}__{b}", address=address, lower=-1, upper=1, scales=("cor",))
        for a, b in pairs_of(labels)
    ]


def pair_labels(head: str, labels: Sequence[str]) -> list[str]:
    """As the summary has them, such as ``rescor(y1,y2)``."""
    return [f"{head}({a},{b})" for a, b in pairs_of(labels)]
