"""Groupings, each with all the effects that share its levels.

One vector holds every effect: grouping after grouping, the one with most levels first, and within a
grouping column after column.
"""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats, Integers
from bayesformula.engine import correlation
from bayesformula.engine.levels import Root
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import product
from bayesformula.posterior.model import Values
from bayesformula.regression.structure import GroupBlock, GroupColumn, Structure


@dataclass(frozen=True, eq=False)
class Grouping:
    """The blocks of one grouping, whose effects begin at ``start`` in the vector."""

    blocks: tuple[GroupBlock, ...]
    start: int

    @cached_property
    def columns(self) -> tuple[GroupColumn, ...]:
        return tuple(column for block in self.blocks for column in block.columns)

    @cached_property
    def sds(self) -> Integers:
        return np.array([column.sd for column in self.columns], np.int64)

    @property
    def index(self) -> Integers:
        return self.blocks[0].index

    @property
    def overlaps(self) -> bool:
        """Whether a row may belong to several levels."""
        return len(self.blocks[0].members) > 1

    @property
    def is_related(self) -> bool:
        return self.blocks[0].related is not None

    def basis(self, information: Floats) -> Floats:
        """Levels by combinations of them, which are independent both a priori and under the data.

        ``information`` is that among the levels of one column.
        """
        root = related.root if (related := self.blocks[0].related) else np.eye(self.n_levels)
        return root @ np.linalg.eigh(root.T @ information @ root)[1]

    @property
    def n_levels(self) -> int:
        return len(self.blocks[0].levels)

    @property
    def size(self) -> int:
        return self.n_levels * len(self.columns)

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    def root(self, tape: Tape, theta: Slots) -> Root:
        """The Cholesky factor of a level's covariance."""
        width, zero = len(self.columns), tape.constant(0.0)
        entries = zero[np.zeros((width, width), np.int64)]
        spans: list[range] = []
        for block in self.blocks:
            first, size = len(spans), len(block.columns)
            span = np.arange(first, first + size)
            if block.correlations:
                unit = correlation.cholesky(tape, theta[list(block.correlations)], size)
                scaled = product(tape, unit, theta[np.repeat(self.sds[span], size)])
                entries = entries.replaced(np.ix_(span, span), scaled.reshape(size, size))
                spans += [range(first, first + size)] * size
            else:
                entries = entries.replaced((span, span), theta[self.sds[span]])
                spans += [range(k, k + 1) for k in span]
        return Root(entries, spans)


class Groupings:
    """A model's groupings, and the layout of their effects."""

    def __init__(self, structure: Structure) -> None:
        self._structure = structure
        self.predictors = tuple(structure.predictors)
        by_name: dict[object, list[GroupBlock]] = {}
        for block in structure.groups:
            by_name.setdefault(block.grouping, []).append(block)
        unplaced = [Grouping(tuple(blocks), 0) for blocks in by_name.values()]
        self.all: list[Grouping] = []
        self.size = 0
        for grouping in sorted(unplaced, key=_priority, reverse=True):
            self.all.append(Grouping(grouping.blocks, self.size))
            self.size += grouping.size
        sds = [np.repeat(grouping.sds, grouping.n_levels) for grouping in self.all]
        self.sds = np.concatenate([np.zeros(0, np.int64), *sds])
        """For each effect, the position of its standard deviation in theta."""

    @cached_property
    def places(self) -> dict[Hashable, Integers]:
        """Where each column's effects lie in the vector, by its key."""
        return {
            column.key: grouping.start + k * grouping.n_levels + np.arange(grouping.n_levels)
            for grouping in self.all
            for k, column in enumerate(grouping.columns)
        }

    def entries(self, dpar: str) -> tuple[Integers, Floats]:
        """Which effects each row of a predictor adds, and times what; both columns by rows."""
        found = [
            (grouping.start + k * grouping.n_levels + index, values)
            for grouping in self.all
            for k, column in enumerate(grouping.columns)
            if column.dpar == dpar
            for index, values in zip(*grouping.blocks[0].entries(column), strict=True)
        ]
        shape = (len(found), self._structure.rows)
        index = np.array([index for index, _ in found], np.int64).reshape(shape)
        return index, np.array([values for _, values in found], float).reshape(shape)

    def design(self, dpar: str) -> sparse.csr_array:
        """A predictor's design for the effects, rows by effects."""
        index, values = self.entries(dpar)
        width, rows = index.shape
        parts = values.T.ravel(), index.T.ravel(), width * np.arange(rows + 1)
        return sparse.csr_array(parts, shape=(rows, self.size))

    def named(self, draws: Floats) -> Values:
        """Draws of the vector, under their public names."""
        shaped = {
            block: draws[:, span].reshape(len(draws), len(block.columns), -1).transpose(0, 2, 1)
            for block, span in self._spans().items()
        }
        return self._structure.named_effects([shaped[block] for block in self._structure.groups])

    def vectors(self, effects: Values) -> Floats:
        """Invert ``named``."""
        parts = [block.draws_in(effects).transpose(0, 2, 1) for block in self._spans()]
        return np.hstack([part.reshape(len(part), -1) for part in parts])

    def _spans(self) -> dict[GroupBlock, slice]:
        spans, start = {}, 0
        for block in (block for grouping in self.all for block in grouping.blocks):
            spans[block] = slice(start, start := start + len(block.levels) * len(block.columns))
        return spans


def _priority(grouping: Grouping) -> tuple[int, bool, int]:
    return grouping.n_levels, grouping.blocks[0].is_plain, grouping.size
