"""An SEM's endogenous variables, as checks and comparisons see them."""

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import HypothesisError, listing
from bayesformula.posterior.responses import Responses, Variable
from bayesformula.sem.data.sample import patterns_of
from bayesformula.sem.structure.structure import Structure


class LatentResponses(Responses):
    is_multivariate = True

    def __init__(self, structure: Structure, has_means: bool) -> None:
        self._structure, table, sample = structure, structure.partable, structure.sample
        self.variables = [
            Variable(name, name in table.categories, table.categories.get(name, {}))
            for name in table.responses
        ]
        self.rows = sample.kept if sample.has_rows else None
        self.is_clustered = sample.clusters is not None
        self.has_value_terms = not (self.is_clustered or table.categories)
        if sample.process:
            self.no_folds = "An SEM with process= is not refitted without some rows. Use loo()."
        self.means = "modelled" if table.meanstructure else "sample" if has_means else "unknown"

    def difference(self, other: Responses) -> str:
        if not isinstance(other, LatentResponses):
            return "one is a regression and the other an SEM. Write both in the same syntax."
        ours, theirs = self._structure.partable, other._structure.partable
        if odd := sorted(set(ours.responses) ^ set(theirs.responses)):
            return (
                f"only one of them models {listing(odd)}. Both need the same outcomes and "
                "indicators."
            )
        if odd := sorted(ours.categories.keys() ^ theirs.categories.keys()):
            return (
                f"only one of them takes {listing(odd)} as ordinal, and a probability cannot be "
                "compared with a density."
            )
        if shared := sorted(_by_cluster(self._structure) ^ _by_cluster(other._structure)):
            return (
                f"they count {shared[0][0]} differently: named only at level 2, it has one value "
                "for each cluster. Give it the same levels and clusters in both."
            )
        if ours.meanstructure != theirs.meanstructure:
            return "only one of them models the means. Give both meanstructure=True."
        if not ours.meanstructure and ours.groups != theirs.groups:
            return (
                "their groups differ and their means are not modelled. Give both "
                "meanstructure=True."
            )
        totals, others = _totals(self._structure), _totals(other._structure)
        is_same = np.allclose(totals, others, rtol=1e-8, atol=1e-12 * np.abs(totals).max())
        return "" if is_same else "they were fitted to different data."

    def sample_sizes(self) -> Floats:
        """For each parameter, its group's size times the number of groups."""
        if self._structure.partable.wiggles:
            raise HypothesisError('prior="bain" ignores the priors of wiggle=. Use prior="fit".')
        if self._structure.partable.between or self._structure.sample.process:
            raise HypothesisError(
                'prior="bain" has no sample size for two levels or process=. Use prior="fit".'
            )
        groups: dict[int, int] = {}
        for entry in self._structure.partable.entries:
            if (
                entry.kind == "free"
                and groups.setdefault(entry.position, entry.group) != entry.group
            ):
                raise HypothesisError(
                    f'prior="bain" gives each group its own share of the data, but {entry.name} is '
                    'equal across groups. Use prior="fit".'
                )
        sizes = np.array([group.nobs for group in self._structure.sample.groups], float)
        return len(sizes) * sizes[[groups[k] for k in range(len(self._structure.parameters))]]


def _by_cluster(structure: Structure) -> set[tuple[str, int]]:
    """The responses that are named only at level 2, each with the number of clusters."""
    table, clusters = structure.partable, structure.sample.clusters
    count = len(clusters.labels) if clusters else 0
    return {(name, count) for name in table.responses if name not in table.observed}


def _totals(structure: Structure) -> Floats:
    """The modelled variables' counts, sums and sums of products, in the order of their names."""
    table, sample = structure.partable, structure.sample
    names, patterns = table.responses, [each for group in sample.groups for each in group.patterns]
    if table.between:
        patterns = list(patterns_of(sample.rows[:, table.response_places]))
    totals = np.zeros((3, len(names), len(names)))
    for pattern in patterns:
        present = pattern.among(len(names))
        means, cells = pattern.means[: len(present)], np.ix_(present, present)
        products = pattern.covariance[: len(present), : len(present)] + np.outer(means, means)
        for total, part in zip(totals, np.broadcast_arrays(1.0, means, products), strict=True):
            total[cells] += pattern.nobs * part
    order = np.argsort(names)
    return totals[:, order][:, :, order]
