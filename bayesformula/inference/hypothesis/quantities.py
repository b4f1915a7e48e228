"""The names in some hypotheses, as functions of the parameters."""

from collections.abc import Iterable, Mapping
from functools import cached_property

import numpy as np

from bayesformula.arrays import Booleans, Floats
from bayesformula.inference.hypothesis import probing
from bayesformula.inference.hypothesis.vocabulary import Vocabulary
from bayesformula.inference.polytope import Rows
from bayesformula.posterior.model import Values
from bayesformula.posterior.result import Result
from bayesformula.syntax import arithmetic
from bayesformula.syntax.arithmetic import Linear
from bayesformula.syntax.tree import Node


class Quantities:
    """Evaluates expressions in the written names, and knows which are affine in theta."""

    def __init__(
        self, result: Result, vocabulary: Vocabulary, meanings: Mapping[str, Linear]
    ) -> None:
        self.meanings, self._vocabulary = meanings, vocabulary
        self._draws = result.draws
        self.joint = result.joint
        self._theta = probing.tamed(self.joint, result.draws.theta)
        self.names = list(dict.fromkeys(name for m in meanings.values() for name in m.weights))
        self.size = len(result.priors)

    @cached_property
    def support(self) -> Rows:
        """The bounds and orders that the prior imposes on the parameters that are read."""
        joint, parameters = self.joint, self.joint.model.parameters
        read = np.any([np.zeros(self.size, bool), *self._reads.values()], axis=0)
        rows = Rows.none(self.size)
        for block in (each for each in joint.coupled if each.rises and read[each.members].any()):
            read[block.members] = True
            for lesser, greater in block.rises:
                text = f"{parameters[lesser].name} < {parameters[greater].name} (ordered)"
                step = np.eye(1, self.size, greater) - np.eye(1, self.size, lesser)
                rows += Rows(step, np.zeros(1), (text,))
        for k in np.flatnonzero(read & self._is_free):
            prior = joint.priors[k]
            name = self.scaled_name(int(k))
            for sign, symbol, bound in ((1, ">", prior.lower), (-1, "<", prior.upper)):
                if np.isfinite(bound):
                    text = f"{name} {symbol} {bound:g} (its bound)"
                    rows += Rows(sign * np.eye(1, self.size, k), np.array([-sign * bound]), (text,))
        return self._with_constants(rows)

    def scaled_name(self, position: int) -> str:
        """A parameter's name, with the scale that its prior is stated on."""
        name = self.joint.model.parameters[position].name
        return f"{name}[{self.joint.priors[position].scale}]".removesuffix("[]")

    def evaluate(self, nodes: list[Node], theta: Floats, effects: Values | None = None) -> Floats:
        """A column for each expression. Effects may be left out if the expressions read none."""
        if not nodes:
            return theta[:, :0]
        return self.combine(nodes, self._values(theta, effects), len(theta))

    def combine(self, nodes: list[Node], values: Values, size: int) -> Floats:
        """A column for each expression, from ``size`` values of each quantity."""
        written = {
            name: meaning.constant + sum(w * values[each] for each, w in meaning.weights.items())
            for name, meaning in self.meanings.items()
        }
        columns = [arithmetic.evaluate(node, written) for node in nodes]
        return np.column_stack([np.broadcast_to(column, size) for column in columns])

    def reads(self, *nodes: Node) -> Booleans:
        """The parameters on which the expressions' prior depends directly."""
        return np.any(
            [np.zeros(self.size, bool), *(self._reads[n] for n in self._used(nodes))], axis=0
        )

    def reads_effects(self, *nodes: Node) -> bool:
        return not self._of_effects.isdisjoint(self._used(nodes))

    def affine(self, form: Linear, rows: Mapping[str, Rows] | None = None) -> Rows | None:
        """A linear function of quantities as one of theta, by their own ``rows`` if given."""
        parts = [(self.rows if rows is None else rows).get(name) for name in form.weights]
        if any(part is None for part in parts):
            return None
        stacked = Rows.stack(filter(None, parts), self.size)
        outer = Rows(np.array([list(form.weights.values())]), np.array([form.constant]), ("",))
        return outer.composed(stacked.offset, stacked.matrix)

    def plane(self, node: Node, *, is_equality: bool) -> Rows | None:
        """An affine function of theta with the expression's sign, such as a variance's SD."""
        if self.reads_effects(node):
            return None
        if not (columns := self.reads(node)).any():
            value = np.nan_to_num(self.evaluate([node], self._theta[:1])[0], nan=-1.0)
            return Rows(np.zeros((1, self.size)), np.sign(value), ("",))
        return probing.plane(
            lambda theta: self.evaluate([node], theta)[:, 0],
            self._probes,
            columns,
            self.support,
            is_equality=is_equality,
        )

    def is_product(self, node: Node) -> bool:
        """Whether either of two parameters makes it zero, where their priors have density."""
        columns, factors = np.flatnonzero(self.reads(node)).tolist(), self.joint.factors
        zeroed = (
            np.where(np.arange(self.size) == k, 0.0, self._theta[:2])
            for k in columns
            if self._is_free[k] and k in factors and factors[k].logpdf(0.0) > -np.inf
        )
        return sum(not self.evaluate([node], theta).any() for theta in zeroed) > 1

    def linearised(self, centre: Floats, spread: Floats) -> dict[str, Rows]:
        """Each quantity's tangent at a point."""
        steps = np.diag(1e-3 * spread)
        values = self._matrix(np.vstack([centre, centre + steps, centre - steps]))
        ahead, behind = np.split(values[1:], 2)
        slopes = ((ahead - behind) / (2e-3 * np.where(spread > 0, spread, 1.0))[:, None]).T
        slopes *= [self._reads[name] for name in self.names]
        tangents = Rows(slopes, values[0] - slopes @ centre, tuple(self.names))
        return {name: tangents[[k]] for k, name in enumerate(self.names)} | self.rows

    @cached_property
    def _is_free(self) -> Booleans:
        return np.array([not prior.is_constant for prior in self.joint.priors], bool)

    @cached_property
    def _probes(self) -> Floats:
        read = np.any(list(self._reads.values()), axis=0)
        points = probing.scattered(self.joint, self._theta, read, 400 + 3 * int(read.sum()))
        return np.vstack([points[self.joint.holds(points)], self._theta[:100]])

    @cached_property
    def _own_columns(self) -> dict[str, int]:
        """The quantities that are simply a parameter."""
        theta = self._theta[:: max(1, len(self._draws) // 8)]
        values, found = self._values(theta, None), {}
        for name in self.names:
            if (same := (theta == values[name][:, None]).all(axis=0) & self._is_free).any():
                found[name] = int(same.argmax())
        return found

    @cached_property
    def _of_effects(self) -> set[str]:
        if not (effects := self._draws.effects):
            return set()
        ends = {name: array[[0, -1]] for name, array in effects.items()}
        values = self._values(self._theta[[0, 0]], ends)
        return {name for name, (first, last) in values.items() if first != last}

    @cached_property
    def _reads(self) -> dict[str, Booleans]:
        own = {name: np.arange(self.size) == k for name, k in self._own_columns.items()}
        if len(own) == len(self.names):
            return own
        function = self._with_prior_effects if self._of_effects else self._matrix
        return dict(zip(self.names, probing.reads(function, self._theta), strict=True)) | own

    @cached_property
    def rows(self) -> dict[str, Rows]:
        """The quantities that are affine in theta."""
        rows = {
            name: Rows(np.eye(1, self.size, k), np.zeros(1), ("",))
            for name, k in self._own_columns.items()
        }
        if others := [name for name in self.names if name not in {*rows, *self._of_effects}]:
            values = self._values(self._probes, None)
            for name in others:
                if row := probing.affine(self._probes, values[name], self._reads[name]):
                    rows[name] = row
        return rows

    def _with_constants(self, rows: Rows) -> Rows:
        constants = np.where(self._is_free, 0.0, self._theta[0])
        return Rows(rows.matrix * self._is_free, rows(constants), rows.texts)

    def _used(self, nodes: Iterable[Node]) -> set[str]:
        uses = (use for node in nodes for use in arithmetic.names(node))
        return {name for use in uses for name in self.meanings[use.name].weights}

    def _values(self, theta: Floats, effects: Values | None) -> Values:
        if effects is None:
            effects = {
                name: np.broadcast_to(array[0], (len(theta), *array.shape[1:]))
                for name, array in self._draws.effects.items()
            }
        return self._vocabulary.values(self.names, theta, effects)

    def _matrix(self, theta: Floats, effects: Values | None = None) -> Floats:
        return np.column_stack(list(self._values(theta, effects).values()))

    def _with_prior_effects(self, theta: Floats) -> Floats:
        """The quantities when every row's effects are drawn with the same random numbers."""
        model, priors = self.joint.model, self.joint.priors
        rows = [
            self._matrix(row, model.prior_effects(priors, row, np.random.default_rng(0)))
            for row in theta[:, None]
        ]
        return np.vstack(rows)
