"""Sampling each variable's mean in place of its intercept.

An intercept is a mean less products of paths and other means. Far from zero those products would
bend the posterior. Each intercept is shifted by values that come before it in causal order, so
the Jacobian is 1.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bayesformula.priors.resolved import Prior
from bayesformula.sem.implied.entries import EntryValues, Value
from bayesformula.sem.implied.network import network
from bayesformula.sem.structure.structure import Structure


@dataclass(frozen=True, slots=True)
class Means:
    """A step of the arrangement. Equated intercepts stand for the first of their means."""

    structure: Structure
    priors: Sequence[Prior]
    positions: frozenset[int]
    unbounded: Sequence[int] = ()

    @classmethod
    def of(cls, structure: Structure, priors: Sequence[Prior], taken: set[int]) -> Self:
        """For the unbounded parameters that are intercepts and nothing else."""
        entries = structure.partable.entries
        others = taken | structure.partable.in_terms
        others |= {entry.position for entry in entries if entry.op != "~1"}
        unbounded = {k for k, p in enumerate(priors) if (p.lower, p.upper) == (-np.inf, np.inf)}
        return cls(structure, priors, frozenset(unbounded - others))

    def forward(self, theta: list[Value]) -> Value:
        self._means(theta, are_given=True)

    def inverse(self, theta: list[Value]) -> None:
        for position, mean in self._means(theta, are_given=False).items():
            theta[position] = mean

    def _means(self, theta: list[Value], *, are_given: bool) -> dict[int, Value]:
        """The means by position. If theta holds them, it is left holding the intercepts."""
        table, found = self.structure.partable, dict[int, Value]()
        values, width = EntryValues(table, self.priors, theta), table.width
        index, split = table.index, self.structure.roles.split
        for group, sample in enumerate(self.structure.sample.groups):
            net = network(table, group, lambda entry: values[entry] if entry.is_directed else 0.0)
            intercepts = {
                net.inlets[table.index[entry.lhs]]: entry
                for entry in table.entries
                if entry.op == "~1" and entry.group == group and not entry.is_zero
            }
            sources = defaultdict(list)
            for (target, source), weight in net.paths.items():
                sources[target].append((source, weight))
            means: dict[int, Value] = dict(enumerate(sample.means[width:], width))
            roots = [node for node in range(net.size) if node not in sources and node not in means]
            # A part at level 2 is sampled as the whole variable's mean, so level 1 goes first.
            second = {k for name in table.between for k in (index[name], net.inlets[index[name]])}
            within = {net.inlets[index[part]]: index[name] for name, part in split.items()}
            for node in sorted((*roots, *sources), key=second.__contains__):
                offset = [means[within[node]]] if within.get(node) in means else []
                carried = [weight * means[k] for k, weight in sources.get(node, ()) if k in means]
                entry = intercepts.get(node)
                is_sampled = entry and entry.position in self.positions.difference(found)
                if entry and is_sampled and are_given:
                    means[node] = sum((-part for part in offset), theta[entry.position])
                    theta[entry.position] = means[node] - sum(carried)
                elif entry or carried:
                    means[node] = sum(carried, values[entry] if entry else 0.0)
                if entry and is_sampled:
                    found[entry.position] = sum(offset, means[node])
        return found
