"""An SEM as its table and its sample: all that a likelihood or a prediction needs to know."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.posterior.model import Values
from bayesformula.priors.parameters import CorrelationBlock, OrderedBlock, Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.sem.data.sample import Sample
from bayesformula.sem.implied.entries import from_variance
from bayesformula.sem.implied.moments import MINOR, Moments, pieces, thinned
from bayesformula.sem.minor.base import MinorFactors
from bayesformula.sem.specification.roles import Roles
from bayesformula.sem.structure.parameters import correlation_blocks
from bayesformula.sem.structure.scales import intercept_reach
from bayesformula.sem.table.partable import Entry, ParameterTable
from bayesformula.sem.table.thresholds import rising

_MOST_INVERSES = 100_000


@dataclass(frozen=True, eq=False)
class Structure:
    """``scales`` has a rough SD of each of the table's variables, in each group."""

    roles: Roles
    partable: ParameterTable
    minor: MinorFactors
    parameters: tuple[Parameter, ...]
    sample: Sample
    scales: Floats

    @cached_property
    def intercept_reach(self) -> Floats:
        return intercept_reach(self.partable, self.sample, self.scales)

    @cached_property
    def blocks(self) -> tuple[CorrelationBlock, ...]:
        return tuple(correlation_blocks(self.partable))

    @cached_property
    def ordered_blocks(self) -> tuple[OrderedBlock, ...]:
        return tuple(OrderedBlock(k) for k in rising(self.partable.entries).values() if len(k) > 1)

    def unit(self, entry: Entry) -> float:
        """An entry's value when its standardised value is 1."""
        scales, index = self.scales[entry.group], self.partable.index
        if entry.op == "wiggle":
            near = self.partable.wiggles[entry.name]
            return 1.0 if near.is_variance else self.unit(near)
        if entry.is_directed:
            return scales[index[entry.outcome]] / scales[index[entry.predictor]]
        if entry.op in ("~1", "|"):
            return scales[index[entry.lhs]]
        weight = self.sample.own_kinship if entry.op == "~RF~" else 1.0
        return scales[index[entry.lhs]] * scales[index[entry.rhs]] / weight

    def cases(self, entry: Entry) -> int:
        """The rows of its group, or at the second level the clusters."""
        if entry.level == 2 and self.sample.clusters:
            return len(self.sample.clusters.labels)
        return self.sample.groups[entry.group].nobs

    def units(self, priors: Sequence[Prior]) -> Floats:
        """The same for each parameter, on the scale of its prior."""
        units = np.ones(len(priors))
        for position, entry in enumerate(self.partable.owners):
            unit, scale = self.unit(entry), priors[position].scale
            if scale != "cor":
                units[position] = from_variance(unit, scale) if entry.is_variance else unit
        return units

    def moments(self, values: Values, group: int = 0) -> Moments:
        return Moments(self.partable, self.sample, values, group)

    def of_groups(self, values: Values) -> list[Moments]:
        """Each group's moments."""
        return [self.moments(values, group) for group in range(len(self.partable.groups))]

    def in_pieces(self, values: Values, group: int = 0, cells: int = 0) -> Iterator[Moments]:
        """One group's moments a few draws at a time, leaving room for ``cells`` with each."""
        return (self.moments(piece, group) for piece in pieces(self.partable, values, cells))

    def by_group(self, values: Values, compute: Callable[[Moments], Floats]) -> Floats:
        """A result with the draws first, and the groups' results joined along its second axis."""
        groups = range(len(self.partable.groups))
        return np.vstack(
            [
                np.hstack([compute(self.moments(piece, group)) for group in groups])
                for piece in pieces(self.partable, values)
            ]
        )

    def with_new_population(self, values: Values, rng: np.random.Generator) -> Values:
        """Add any minor factors that a fit does not hold, drawn from their prior."""
        if self.minor.is_stored or not self.minor.is_integrated_out:
            return values
        return {**values, MINOR: self.by_group(values, partial(self.minor.draw, rng=rng))}

    def affordable(self, values: Values) -> Values:
        """Fewer draws where there are many patterns of missing values, as each costs an inverse."""
        patterns = max(len(group.patterns) for group in self.sample.groups)
        return values if patterns == 1 else thinned(values, _MOST_INVERSES // patterns)


def with_constants(priors: Sequence[Prior], theta: Floats) -> Floats:
    """Draws of theta in which each constant has its value."""
    constant = [k for k, prior in enumerate(priors) if prior.is_constant]
    theta = theta.copy()
    theta[..., constant] = [priors[k].arguments[0] for k in constant]
    return theta
