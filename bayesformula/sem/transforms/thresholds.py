"""Sampling thresholds in SDs of their latent response from its mean.

The shares of the categories fix those well, while the thresholds themselves grow with the loadings.
"""

from collections.abc import Sequence

import numpy as np

from bayesformula.engine.traced import Traced
from bayesformula.priors.resolved import Prior
from bayesformula.sem.implied.algebra import Algebra, InNumpy, Matrix, OnTape
from bayesformula.sem.implied.entries import EntryValues, Value
from bayesformula.sem.implied.network import network
from bayesformula.sem.structure.structure import Structure
from bayesformula.sem.table.thresholds import rising
from bayesformula.sem.transforms.steps import gather, scatter


class Thresholds:
    """The last step of the arrangement, for unbounded parameters that are only thresholds."""

    unbounded: Sequence[int] = ()

    def __init__(self, structure: Structure, priors: Sequence[Prior], taken: set[int]) -> None:
        self._structure, self._priors, table = structure, priors, structure.partable
        others = taken | table.in_terms
        others |= {entry.position for entry in table.entries if not entry.is_threshold}
        self._is_gap = np.array([prior.scale == "gap" for prior in priors], bool)
        least = np.where(self._is_gap, 0, -np.inf)
        others |= {k for k, p in enumerate(priors) if (p.lower, p.upper) != (least[k], np.inf)}
        self._variables: dict[int, dict[int, int]] = {}
        for (group, name), positions in rising(table.entries).items():
            if others.isdisjoint(positions):
                own = self._variables.setdefault(group, {})
                own |= dict.fromkeys(positions, table.index[name])

    def forward(self, theta: list[Value]) -> Value:
        tape = theta[0].tape
        for group, own in self._variables.items():
            means, sds = self._moments(theta, group, OnTape(tape))
            scatter(theta, own, means + sds * gather(theta, own))
            Traced.add_to_density(np.log(sds))

    def inverse(self, theta: list[Value]) -> None:
        for group, own in self._variables.items():
            means, sds = self._moments(theta, group, InNumpy(len(theta[0])))
            scatter(theta, own, (np.array([theta[k] for k in own]) - means.T) / sds.T)

    def _moments(self, theta: list[Value], group: int, algebra: Algebra) -> tuple[Matrix, Matrix]:
        table, places = self._structure.partable, list(self._variables[group].values())
        net = network(table, group, EntryValues(table, self._priors, theta).__getitem__)
        centre = np.append(1.0, self._structure.sample.groups[group].means[table.width :])
        means = net.coefficients(algebra) @ centre[:, None]
        means = means[..., places, 0] * (1.0 - self._is_gap[list(self._variables[group])])
        return means, net.covariance(algebra)[..., places, places] ** 0.5
