"""``me(x, sdx)``: the true value of a predictor that is measured with a normal error of known SD.

As in brms, the true values of all the predictors that share a ``gr`` are jointly normal. Their
joint density with the measurements is written here the other way round: that of the measurements,
times that of the errors given them, which standard normal effects then set.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from math import log, pi
from typing import Any, NamedTuple, Self

import numpy as np

from bayesformula import limits
from bayesformula.arrays import Floats, Integers
from bayesformula.errors import DataError, LimitError, listing
from bayesformula.frames import rows_phrase
from bayesformula.posterior.ops import Array, Ops
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.regression.expressions.names import coefficient_name
from bayesformula.regression.expressions.values import Call, Scope, as_levels, require_finite
from bayesformula.regression.pairs import pair_parameters
from bayesformula.regression.terms.effect import Effect
from bayesformula.regression.terms.term import Effects, Kind, Selection, Site, Unknown
from bayesformula.syntax.tree import Node

TRUE_VALUES = "true values"
"""Set in an evaluator's memory where the rows hold true values, and not measurements."""

_ARGUMENTS = ("x", "sdx", "gr")


def argument(node: Node, name: str) -> Node | None:
    """One of the arguments of ``me()``. None if it is not given, or this is another node."""
    found = node.arguments(_ARGUMENTS, required=2).get(name) if node.is_call("me") else None
    return None if found is None or found.text == "NULL" else found


def _less_product(total: Any, first: Any, second: Any) -> Any:
    return total - first * second


def _over_root(value: Any, square: Any) -> Any:
    return value / np.sqrt(square)


def _log_normal(score: Any, sd: Any) -> Any:
    return -(score**2 + log(2 * pi)) / 2 - np.log(sd)


class Errors(NamedTuple):
    """True values less measurements, over the errors' SDs, as ``centres + root @ z`` in each unit.

    ``scores`` and ``sds`` are each measurement's, given those before it.
    """

    centres: list[Array]
    root: list[list[Array]]
    scores: list[Array]
    sds: list[Array]

    def given(self, ops: Ops, k: int, z: Sequence[Array]) -> Array:
        """The centre of error ``k`` plus what these leading variates add."""
        parts = (ops.multiply(entry, each) for entry, each in zip(self.root[k], z, strict=False))
        return reduce(ops.add, parts, self.centres[k])


@dataclass(frozen=True, kw_only=True, eq=False)
class Measurements:
    """The predictors that are measured on the same *units*: the rows, or the levels of ``group``.

    Attributes
    ----------
    means, sds, correlations
        Positions in theta. The correlations are in the order of a ``CorrelationBlock``.
    parameters
        Those at ``positions``.
    x, noise
        The measurements and their errors' SDs, units by predictors.
    levels, index
        The units' labels if there is a group, and each row's unit.
    """

    nodes: tuple[Node, ...]
    group: str
    means: tuple[int, ...]
    sds: tuple[int, ...]
    correlations: tuple[int, ...]
    parameters: tuple[Parameter, ...]
    x: Floats
    noise: Floats
    levels: tuple[str, ...]
    index: Integers
    scope: Scope

    @classmethod
    def declared(
        cls, nodes: Sequence[Node], scope: Scope, add: Callable[[Parameter], int], *, mecor: bool
    ) -> Iterator[Self]:
        """A model's, from its distinct calls."""
        sets: dict[tuple[str, str], list[Node]] = {}
        names: dict[str, Node] = {}
        for node in nodes:
            if (first := names.setdefault(_label(node), node)) != node:
                raise node.error(
                    f"This measures the same column as {first.text}.", "Write the two calls alike."
                )
            units = argument(node, "gr")
            if units and units.kind != "name":
                raise units.error("'gr' is the name of a column.")
            key = units.value if units else "", "" if mecor else node.text
            sets.setdefault(key, []).append(node)
        for (group, _), own in sets.items():
            if len(own) > limits.MEASURED:
                raise LimitError(
                    f"There are {len(own)} correlated me() terms, and the limit is "
                    f"{limits.MEASURED}. Pass Formula(..., mecor=False), or use an SEM."
                )
            x, noise, labels = _read(own, scope)
            levels, index = tuple[str, ...](), np.arange(len(x))
            if group:
                levels, index = labels.used_levels(), labels.codes_in(labels.used_levels())
                x, noise = (_by_level(own, each, index, levels) for each in (x, noise))
            coefs, stem = list(map(_label, own)), "_".join(filter(None, ("corme", group)))
            means = (Parameter(name=f"meanme_{c}", address=Address("meanme", c)) for c in coefs)
            sds = (Parameter(name=f"sdme_{c}", address=Address("sdme", c), lower=0) for c in coefs)
            pairs = pair_parameters(stem, Address("corme", group=group), coefs)
            parameters = (*means, *sds, *pairs)
            positions, size = tuple(map(add, parameters)), len(own)
            yield cls(
                nodes=tuple(own),
                group=group,
                means=positions[:size],
                sds=positions[size : 2 * size],
                correlations=positions[2 * size :],
                parameters=parameters,
                x=x,
                noise=noise,
                levels=levels,
                index=index,
                scope=scope,
            )

    def on(self, scope: Scope) -> Self:
        """With further units for other rows. A fitted level that is measured as before is kept."""
        if scope is self.scope:
            return self
        x, noise, labels = _read(self.nodes, scope)
        index = len(self.x) + np.arange(len(x))
        if self.group:
            codes = labels.codes_in(self.levels)
            is_kept = (codes >= 0) & ((self.x[codes] == x) & (self.noise[codes] == noise)).all(1)
            keys = np.column_stack([labels.codes, x, noise])
            _, first, units = np.unique(keys, axis=0, return_index=True, return_inverse=True)
            x, noise, index = x[first], noise[first], np.where(is_kept, codes, len(self.x) + units)
        x, noise = np.vstack([self.x, x]), np.vstack([self.noise, noise])
        return replace(self, x=x, noise=noise, index=index, scope=scope)

    @property
    def names(self) -> list[str]:
        return list(map(_name, self.nodes))

    @property
    def positions(self) -> list[int]:
        return [*self.means, *self.sds, *self.correlations]

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        def ones(ops: Ops, theta: Array) -> Array:
            return ops.known(np.ones(len(self.x)), theta)

        return tuple(Effect(f"zme_{_label(node)}", len(self.x), ones) for node in self.nodes)

    def errors(self, ops: Ops, theta: Array, units: Integers | None = None) -> Errors:
        """From the Cholesky factor of the covariance of the measurements and then the errors."""
        if units is None:
            return ops.once(self, theta, lambda: self.errors(ops, theta, np.arange(len(self.x))))
        x, noise, size, ones = (
            self.x[units],
            self.noise[units],
            len(self.nodes),
            np.ones(len(units)),
        )

        def covariance(i: int, j: int) -> Array:
            # A last row, of the measurements' deviations, is solved along with the others.
            if i == 2 * size:
                return ops.linear(-ones[:, None], theta[[self.means[j]]], x[:, j])
            if i >= size:
                return ops.known(-noise[:, j] if i == j + size else ones * (i == j), theta)
            value = ops.multiply(theta[[self.sds[i]]], theta[[self.sds[j]]])
            if i != j:
                value = ops.multiply(value, theta[[self.correlations[i * (i - 1) // 2 + j]]])
            return ops.linear(ones[:, None], value, noise[:, j] ** 2 * (i == j))

        lower: list[list[Array]] = [[] for _ in range(2 * size + 1)]
        for j in range(2 * size):
            column = [covariance(i, j) for i in range(j, 2 * size + (j < size))]
            for i, entry in enumerate(column, j):
                for k in range(j):
                    entry = ops.map(_less_product, entry, lower[i][k], lower[j][k])
                column[i - j] = entry
                lower[i].append(ops.map(_over_root, entry, column[0]))
        *rows, scores = lower
        return Errors(
            centres=[reduce(ops.add, map(ops.multiply, row, scores)) for row in rows[size:]],
            root=[row[size:] for row in rows[size:]],
            scores=scores,
            sds=[row[-1] for row in rows[:size]],
        )

    def log_density(self, ops: Ops, theta: Array) -> Array:
        """Of each unit's measurements. It belongs in the model's density beside the rows'."""
        found = self.errors(ops, theta)
        pairs = zip(found.scores, found.sds, strict=True)
        return reduce(ops.add, (ops.map(_log_normal, *pair) for pair in pairs))

    @cached_property
    def guess(self) -> Floats:
        """Rough values of theta at ``positions``, from each predictor's likelihood on a grid."""
        widest = np.hypot(self.x.std(axis=0), np.median(self.noise, axis=0)) + 1e-100
        sds, means, heights = np.linspace(1e-6, 2, 60)[:, None] * widest, [], []
        for sd in sds:
            precision = 1 / (self.noise**2 + sd**2)
            means.append(mean := np.average(self.x, axis=0, weights=precision))
            heights.append((np.log(precision) - precision * (self.x - mean) ** 2).sum(axis=0) / 2)
        weights = np.exp(heights - np.max(heights, axis=0))
        mean, sd = (np.average(each, axis=0, weights=weights) for each in (np.array(means), sds))
        scores = (self.x - mean) / np.hypot(self.noise, sd)
        pairs = (scores.T @ scores)[np.tril_indices(len(sd), -1)] / (len(scores) + len(sd))
        return np.concatenate([mean, sd, pairs / np.max([1, *(scores**2).mean(axis=0)])])


@dataclass(frozen=True, eq=False)
class Measured(Unknown):
    """Predictor ``k`` of some measurements."""

    measurements: Measurements
    k: int

    @property
    def effects(self) -> Sequence[Effect]:
        return self.measurements.effects

    def is_of(self, measurements: Measurements, k: int) -> bool:
        return self.measurements is measurements and self.k == k

    def value(self, ops: Ops, theta: Array, effects: Effects, rows: Selection) -> Array:
        own, k = self.measurements, self.k
        is_whole = isinstance(rows, slice) and rows == slice(None)
        units = slice(None) if is_whole else own.index[rows]
        z = [effects[each.name][units] for each in own.effects[: k + 1]]
        error = own.errors(ops, theta, None if is_whole else own.index[rows]).given(ops, k, z)
        x = own.x[units, k]
        true = ops.plus_indexed(ops.known(x, theta), error, np.arange(len(x)), own.noise[units, k])
        return true[own.index] if is_whole else true

    def typical(self) -> Floats:
        """Each measurement drawn towards the mean, as in regression calibration."""
        own, k = self.measurements, self.k
        mean, sd = own.guess[[k, len(own.nodes) + k]]
        return (mean + (own.x[:, k] - mean) / (1 + (own.noise[:, k] / sd) ** 2))[own.index]


@dataclass(frozen=True, eq=False)
class _Exact(Unknown):
    """A value that a question sets, and so has no error."""

    x: Floats

    def value(self, ops: Ops, theta: Array, effects: Effects, rows: Selection) -> Array:
        return ops.known(self.x[rows], theta)

    def typical(self) -> Floats:
        return self.x


def _build(call: Call, site: Site) -> Unknown:
    if call.scope.remember(TRUE_VALUES, bool):
        return _Exact(call.column("x"))
    own: Measurements = site.measurements[call.node]
    for parameter, position in zip(own.parameters, own.positions, strict=True):
        class_, label = parameter.address.class_, parameter.address.coef
        label = label or ",".join(parameter.name.split("__")[-2:])
        site.include(parameter.name, f"{class_}({label})", position)
        site.priors[Address(class_)] = "lkj(1)" if class_ == "corme" else ""
    return Measured(own.on(call.scope), own.nodes.index(call.node))


def _name(node: Node) -> str:
    return node.arguments(_ARGUMENTS, required=2)["x"].text


def _label(node: Node) -> str:
    return coefficient_name(f"me{_name(node)}")


def _read(nodes: Sequence[Node], scope: Scope) -> tuple[Floats, Floats, Any]:
    """The measurements and their SDs, rows by predictors, and any grouping factor."""
    x, noise, labels = [], [], None
    for node in nodes:
        call = Call(node, node.arguments(_ARGUMENTS), scope)
        x.append(call.column("x"))
        require_finite(sd := call.numbers("sdx"), call.arguments["sdx"], scope)
        noise.append(sd := np.broadcast_to(sd, len(scope.index)))
        if (sd < 0).any():
            raise call.data_error(
                f"The SD of the error is negative in {rows_phrase(scope.index, sd < 0)}."
            )
        if group := argument(node, "gr"):
            labels = as_levels(scope.spelled(group), group, scope)
    return np.column_stack(x), np.column_stack(noise), labels


def _by_level(
    nodes: Sequence[Node], values: Floats, index: Integers, levels: Sequence[str]
) -> Floats:
    found = np.empty((len(levels), len(nodes)))
    found[index] = values
    for node, differs in zip(nodes, (found[index] != values).T, strict=True):
        if differs.any():
            raise DataError(
                node.span.pointing(
                    "With 'gr', each level has one measurement and one SD, but they differ within "
                    f"{listing(repr(levels[k]) for k in np.unique(index[differs]))}.",
                    "Average repeated measurements first, or leave out 'gr'.",
                )
            )
    return found


MEASURED = Kind(_build, _ARGUMENTS, "True Values of Measured Predictors")
