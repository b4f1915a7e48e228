"""The implied moments of one group, for NumPy, a tape and PyTensor alike.

With paths A, residual covariances S and inputs G, the variables have covariance T S T' and
mean T G z, where T = (I - A)^-1 and z holds the regressors: 1 if there is a mean structure, then
the exogenous variables. Adding each path's source to its target, in causal order, multiplies by T
at a cost of one row for each path.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from bayesformula.sem.implied.algebra import Algebra, Cells, Matrix
from bayesformula.sem.implied.entries import Value
from bayesformula.sem.table.partable import Entry, ParameterTable


class Implied(NamedTuple):
    """The endogenous variables' moments, given the exogenous ones.

    Attributes
    ----------
    coefficients
        Of the means, by variable and regressor.
    cluster
        The covariance of the cluster effects. It is empty without clusters.
    thresholds
        A column, by ``threshold_rows``. If there are any, the moments cover all the variables.
    """

    covariance: Matrix
    coefficients: Matrix
    cluster: Matrix
    thresholds: Matrix = None


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Network:
    """The nodes are the table's variables, then one more for each variable in a feedback loop.

    Attributes
    ----------
    paths
        By target and source, in causal order.
    covariances
        Of the residuals, given the exogenous variables. Both halves are listed.
    inputs
        By node and regressor.
    cluster
        The covariances of the cluster effects, by variable.
    inlets
        The node at which each variable's residual enters.
    """

    table: ParameterTable
    size: int
    paths: Cells
    covariances: Cells
    inputs: Cells
    cluster: Cells
    thresholds: Cells
    inlets: tuple[int, ...]

    def implied(self, algebra: Algebra) -> Implied:
        width = None if self.table.categories else self.table.width
        covariance, coefficients = (
            self.covariance(algebra, width),
            self.coefficients(algebra, width),
        )
        count = sum(len(own) - 1 for own in self.table.categories.values())
        thresholds = algebra.matrix(self.thresholds, count, 1)
        return Implied(
            covariance, coefficients, self.cluster_covariance(algebra, width), thresholds
        )

    def covariance(self, algebra: Algebra, count: int | None = None) -> Matrix:
        """T S T', for the first ``count`` variables or for all."""
        residual = algebra.matrix(self.covariances, self.size, self.size)
        return self._times_totals(algebra, self._times_totals(algebra, residual, count).mT, count)

    def coefficients(self, algebra: Algebra, count: int | None = None) -> Matrix:
        """T G, likewise."""
        inputs = algebra.matrix(self.inputs, self.size, self.table.n_regressors)
        return self._times_totals(algebra, inputs, count)

    def total_effects(self, algebra: Algebra) -> Matrix:
        """T, by outcome and predictor."""
        identity = {(node, place): 1.0 for place, node in enumerate(self.inlets)}
        return self._times_totals(algebra, algebra.matrix(identity, self.size, len(self.inlets)))

    def cluster_reach(self, algebra: Algebra) -> Matrix:
        """What each cluster effect adds to each variable. Only a factor's passes along paths."""
        observed, size = len(self.table.observed), len(self.inlets)
        entering = {(self.inlets[k], k): 1.0 for k in range(observed, size)}
        carried = self._times_totals(algebra, algebra.matrix(entering, self.size, size))
        return carried + np.diag(1.0 * (np.arange(size) < observed))

    def cluster_covariance(self, algebra: Algebra, count: int | None = None) -> Matrix:
        """Of all that the cluster effects add, for the first ``count`` variables or for all."""
        if not self.table.has_clusters:
            return algebra.matrix({}, 0, 0)
        size, reach = len(self.inlets), self.cluster_reach(algebra)[..., :count, :]
        return reach @ algebra.matrix(self.cluster, size, size) @ reach.mT

    def _times_totals(self, algebra: Algebra, matrix: Matrix, count: int | None = None) -> Matrix:
        return algebra.propagate(self.paths, matrix)[..., : count or len(self.inlets), :]


def network(table: ParameterTable, group: int, value_of: Callable[[Entry], Value]) -> Network:
    """Sort a group's entries into matrices."""
    index = table.index
    regressors = {name: place for place, name in enumerate(table.exogenous, table.meanstructure)}
    paths: Cells = {}
    covariances: Cells = {}
    cluster: Cells = {}
    thresholds: Cells = {}
    inputs: Cells = {(index[name], column): 1.0 for name, column in regressors.items()}
    for entry in table.entries:
        if entry.group != group or entry.kind == "exogenous":
            continue
        value = value_of(entry)
        if entry.is_zero and isinstance(value, float):
            continue
        if entry.op == "~1":
            inputs[index[entry.lhs], 0] = value
        elif entry.is_threshold:
            thresholds[table.threshold_rows[entry.lhs] + entry.threshold_number - 1, 0] = value
        elif entry.is_directed:
            # `f =~ x` and `x ~ f` may both be written.
            cell = index[entry.outcome], index[entry.predictor]
            paths[cell] = paths[cell] + value if cell in paths else value
        else:
            cells = covariances if entry.op == "~~" else cluster
            cells[index[entry.lhs], index[entry.rhs]] = value
            cells[index[entry.rhs], index[entry.lhs]] = value
    inlets, ordered = _without_loops(paths, len(index))
    return Network(
        table=table,
        size=max(len(index), max(inlets) + 1),
        paths=ordered,
        covariances={(inlets[i], inlets[j]): value for (i, j), value in covariances.items()},
        inputs={(inlets[i], column): value for (i, column), value in inputs.items()},
        cluster=cluster,
        thresholds=thresholds,
        inlets=tuple(inlets),
    )


def connected_sets(links: Iterable[tuple[int, int]], size: int, *, loops: bool) -> list[list[int]]:
    """Sets of several nodes that are joined at all, or with ``loops`` in both directions."""
    ends = np.array(list(links), dtype=int).reshape(-1, 2).T
    graph = sparse.coo_array((np.ones(ends.shape[1]), tuple(ends)), shape=(size, size))
    _, labels = connected_components(graph, directed=loops, connection="strong")
    shared = np.flatnonzero(np.bincount(labels) > 1)
    return [np.flatnonzero(labels == label).tolist() for label in shared]


def _without_loops(paths: Cells, size: int) -> tuple[list[int], Cells]:
    """Replace each feedback loop by paths from new nodes that collect what enters it."""
    inlets = list(range(size))
    try:
        return inlets, _in_causal_order(paths)
    except CycleError:
        loops = connected_sets(paths, size, loops=True)
    outside = dict(paths)
    solved: Cells = {}
    for loop in loops:
        for member in loop:
            inlets[member], size = size, size + 1
        system = [[float(i == j) - outside.pop((i, j), 0.0) for j in loop] for i in loop]
        for i, row in zip(loop, inverse(system), strict=True):
            solved |= {(i, inlets[j]): value for j, value in zip(loop, row, strict=True)}
    entering = {(inlets[i], j): value for (i, j), value in outside.items()}
    return inlets, _in_causal_order(entering | solved)


def _in_causal_order(paths: Mapping[tuple[int, int], Value]) -> Cells:
    sources = defaultdict(list)
    for target, source in paths:
        sources[target].append(source)
    order = TopologicalSorter(sources).static_order()
    return {(i, j): paths[i, j] for i in order for j in sources.get(i, ())}


def inverse(matrix: Sequence[Sequence[Value]]) -> list[list[Value]]:
    """Gauss-Jordan elimination, in arithmetic alone."""
    rows = [list(row) for row in matrix]
    for k in range(len(rows)):
        reciprocal, rows[k][k] = 1 / rows[k][k], 1.0
        rows[k] = [value * reciprocal for value in rows[k]]
        for i, row in enumerate(rows):
            if i != k:
                weight, row[k] = row[k], 0.0
                rows[i] = [own - weight * other for own, other in zip(row, rows[k], strict=True)]
    return rows
