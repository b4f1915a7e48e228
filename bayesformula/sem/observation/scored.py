"""Rows in which some predictors are products with a factor.

Given a row's scores on those factors, the rest is linear. Its observed values and those scores,
less their means with the products as regressors, have a normal density. The other factors and any
missing values are integrated out of it by leaving them out. See `score_posterior` for the scores.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import LimitError, UnsupportedError, check_array_size, listing
from bayesformula.posterior.model import Axes, Values, count_draws
from bayesformula.sem.data.sample import GroupSample, Sample
from bayesformula.sem.implied.algebra import Matrix
from bayesformula.sem.implied.moments import Moments
from bayesformula.sem.implied.network import Implied, Network
from bayesformula.sem.implied.polynomials import with_products
from bayesformula.sem.linear_algebra import lower_roots
from bayesformula.sem.observation.normal import LOG_TWO_PI
from bayesformula.sem.observation.products import ProductRows
from bayesformula.sem.observation.score_posterior import InArrays, ScorePosterior, inner_and_outer

OUTER = "product_score"
"""The effect that holds the outer scores."""

# The trapezoid rule's step, its reach, and its reach if a score is squared and so may have two
# peaks, for each number of outer scores. They are in the approximation's SDs.
_RULES = {0: (1.0, 0, 0), 1: (0.6, 7.2, 15), 2: (1.0, 5, 8), 3: (1.25, 5, 5)}
_PIECE_CELLS = 30_000


@dataclass(frozen=True, eq=False)
class Block:
    """Rows of one group that have the same values present.

    Attributes
    ----------
    places
        Theirs in the sample.
    nodes
        The variables of the density: those present, then the factors in products.
    data
        1, the exogenous values and those present, by row.
    weights
        The product of each factor product's observed parts, or 1.
    """

    group: int
    places: Integers
    nodes: Integers
    data: Floats
    weights: Sequence[Any]


class ScoredRows(ProductRows):
    @cached_property
    def split(self) -> tuple[list[str], list[str]]:
        """The inner and outer factors."""
        return inner_and_outer(self._factors_of.values())

    @cached_property
    def _factors_of(self) -> dict[str, list[str]]:
        table = self.table
        return {
            k: [p for p in table.products[k] if p in table.latent] for k in table.factor_products
        }

    @cached_property
    def scored(self) -> Integers:
        """Where those stand among the variables."""
        return np.array([self.table.index[name] for names in self.split for name in names])

    def effect_axes(self) -> dict[str, Axes]:
        outer = self.split[1]
        return {OUTER: {"scored_row": self.fitted.index, "scored": outer}} if outer else {}

    def blocks(self, sample: Sample, width: int | None = None) -> Iterator[Block]:
        """With ``width``, only so many of the leading endogenous variables count."""
        table = self.table
        parts = [
            [table.index[part] for part in table.products[name] if part in table.observed]
            for name in self._factors_of
        ]
        for code, group in enumerate(sample.groups):
            for pattern in group.patterns:
                rows, seen = group.rows[pattern.rows], pattern.among(width or table.width)
                data = np.column_stack([np.ones(len(rows)), rows[:, table.width :], rows[:, seen]])
                weights = [rows[:, own].prod(axis=1) if own else 1.0 for own in parts]
                nodes = np.append(seen, self.scored)
                yield Block(code, group.places[pattern.rows], nodes, data, weights)

    def residual_makers(
        self, block: Block, coefficients: Matrix, totals: Matrix, nodes: Integers
    ) -> tuple[Matrix, Matrix]:
        """The matrices by which a row of ``data``, and v, add to these variables' residuals."""
        size, regressors = len(self.scored), self.table.n_regressors
        products = [self.table.index[name] for name in self._factors_of]
        present, scored = self._selectors(block, nodes)
        of_data = coefficients[..., nodes, :] @ -np.eye(regressors, block.data.shape[1])
        effects = totals[..., nodes[:, None], products]
        of_scores = effects @ -np.eye(len(products), size + len(products), size)
        return of_data + present, of_scores + scored

    def _selectors(self, block: Block, nodes: Integers) -> tuple[Floats, Floats]:
        """The matrices that pick these variables out of a row of ``data``, and out of v."""
        present, scored = np.hsplit(np.equal.outer(nodes, block.nodes) * 1.0, [-len(self.scored)])
        return (
            np.pad(present, [(0, 0), (self.table.n_regressors, 0)]),
            np.pad(scored, [(0, 0), (0, len(self._factors_of))]),
        )

    def start(self, block: Block, coefficients: Matrix) -> Matrix:
        """A column of the scores' linear means, at the block's average row."""
        regressors = block.data[:, : self.table.n_regressors]
        return coefficients[..., self.scored, :] @ regressors.mean(axis=0)[:, None]

    def monomials(self, weights: Sequence[Any]) -> list[tuple[Any, list[int]]]:
        names = [*self.split[0], *self.split[1]]
        places = [list(map(names.index, parts)) for parts in self._factors_of.values()]
        return [*((1.0, [k]) for k in range(len(names))), *zip(weights, places, strict=True)]

    def log_lik(
        self, values: Values, sample: Sample | None = None, *, left_out: bool = False
    ) -> Iterator[Floats]:
        nodes = self._nodes()
        return (self._log_lik(values, sample or self.fitted, nodes) for _ in range(1))

    def log_lik_by_value(self, values: Values) -> Floats:
        widths = range(1, self.table.width + 1)
        running = [self._log_lik(values, self.fitted, self._nodes(), width) for width in widths]
        terms = np.diff(np.stack(running, axis=2), prepend=0.0)
        return np.where(np.isnan(self.fitted.rows[:, : self.table.width]), np.nan, terms)

    def score_moments(self, values: Values, sample: Sample) -> tuple[Floats, Floats]:
        means, sds = np.empty((2, sample.nobs, len(self._factors)))
        for places, drawn in self._drawn(values, sample, np.random.default_rng(0), self._factors):
            means[places], sds[places] = drawn.mean(axis=0), drawn.std(axis=0)
        return means, sds

    def score_draws(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        return self._gathered(values, sample, rng, self._factors)

    def completed(self, values: Values, sample: Sample, rng: np.random.Generator) -> Floats:
        """The endogenous variables in each draw, with any that a row lacks drawn given the rest."""
        width = self.table.width
        if all(group.is_complete for group in sample.groups):
            rows = sample.rows[sample.places, :width]
            return np.broadcast_to(rows, (count_draws(values), *rows.shape))
        return self._gathered(values, sample, rng, np.arange(width))

    @property
    def _factors(self) -> Integers:
        return np.array([self.table.index[name] for name in self.table.factors])

    def _gathered(
        self, values: Values, sample: Sample, rng: np.random.Generator, wanted: Integers
    ) -> Floats:
        shape = count_draws(values), sample.nobs, len(wanted)
        check_array_size(math.prod(shape), "The rows' draws", "Ask for fewer draws or rows.")
        result = np.empty(shape)
        for places, drawn in self._drawn(values, sample, rng, wanted):
            result[:, places] = drawn
        return result

    def _nodes(self) -> tuple[Floats, float]:
        """The quadrature's standard scores, and their spacing."""
        outer = self.split[1]
        if len(outer) not in _RULES:
            raise LimitError(
                f"A row's likelihood and scores need quadrature over {listing(outer)}, and the "
                f"limit is {max(_RULES)} factors."
            )
        has_square = any(len(set(parts)) < len(parts) for parts in self._factors_of.values())
        step, *reaches = _RULES[len(outer)]
        count = round(reaches[has_square] / step)
        return step * np.array(list(product(range(-count, count + 1), repeat=len(outer)))), step

    def _posteriors(
        self, moments: Moments, block: Block
    ) -> Iterator[tuple[slice, ScorePosterior, Floats]]:
        """A few rows at a time, by draws: their posterior, and their density's constant."""
        nodes, coefficients = block.nodes, moments.coefficients
        of_data, of_scores = self.residual_makers(block, coefficients, moments.total_effects, nodes)
        covariance = moments.conditional_covariance[:, nodes[:, None], nodes]
        root = np.linalg.cholesky(covariance)
        of_data, of_scores = np.linalg.solve(root, of_data), np.linalg.solve(root, of_scores)
        constant = -(np.linalg.slogdet(covariance)[1] + len(nodes) * LOG_TWO_PI) / 2
        information = np.ascontiguousarray((of_scores.mT @ of_scores).T)
        start = list(self.start(block, coefficients).T[0])
        step = max(1, _PIECE_CELLS // moments.draws)
        for rows in (slice(first, first + step) for first in range(0, len(block.data), step)):
            residuals = of_data @ block.data[rows].T
            pulls = np.ascontiguousarray(np.moveaxis(-of_scores.mT @ residuals, 0, 2))
            weights = [w[rows, None] if np.ndim(w) else w for w in block.weights]
            parts = self.monomials(weights), list(information), list(pulls), start
            posterior = ScorePosterior(InArrays(), *parts, len(self.split[0]))
            yield rows, posterior, constant - (residuals**2).sum(axis=1).T / 2

    def _log_lik(
        self, values: Values, sample: Sample, rule: tuple[Floats, float], width: int | None = None
    ) -> Floats:
        shape, (nodes, step), outer = (count_draws(values), sample.nobs), rule, len(self.split[1])
        check_array_size(math.prod(shape), "The log-likelihood", "Ask for fewer draws or rows.")
        result = np.empty(shape)
        moments = self.structure.of_groups(values)
        for block in self.blocks(sample, width):
            for rows, posterior, constant in self._posteriors(moments[block.group], block):
                normal = posterior.approximation()
                heights = np.array([_height(posterior, posterior.scores(normal, z)) for z in nodes])
                top = heights.max(axis=0)
                total = constant + top + np.log(np.exp(heights - top).sum(axis=0))
                for reciprocal in normal.reciprocals[len(self.scored) - outer :]:
                    total += np.log(step * reciprocal)
                result[:, block.places[rows]] = total.T
        return result

    def _drawn(
        self, values: Values, sample: Sample, rng: np.random.Generator, wanted: Integers
    ) -> Iterator[tuple[Integers, Floats]]:
        """Some rows' places, and draws of these variables given each row's values."""
        moments = self.structure.of_groups(values)
        for block in self.blocks(sample):
            own, nodes = moments[block.group], block.nodes
            # Each is its mean given v, plus its residual's regression on the known ones.
            covariance, maps = own.conditional_covariance, (own.coefficients, own.total_effects)
            shared = covariance[:, wanted[:, None], nodes]
            gains = np.linalg.solve(covariance[:, nodes[:, None], nodes], shared.mT).mT
            is_open = ~np.isin(wanted, nodes)
            rest = covariance[:, wanted[:, None], wanted] - gains @ shared.mT
            root = lower_roots(rest * np.outer(is_open, is_open))
            makers = (self.residual_makers(block, *maps, each) for each in (nodes, wanted))
            parts = zip(*makers, self._selectors(block, wanted), strict=True)
            of_data, of_scores = (gains @ known - maker + picked for known, maker, picked in parts)
            for rows, posterior, constant in self._posteriors(own, block):
                places = block.places[rows]
                if sample is self.fitted and OUTER in values:
                    outer = list(values[OUTER][:, places].T)
                else:
                    outer = self._draw_outer(posterior, constant.shape, rng)
                noise = list(rng.standard_normal((len(self.split[0]), *constant.shape)))
                v = posterior.values([*posterior.scores(posterior.given(outer), noise), *outer])
                drawn = of_data @ block.data[rows].T + of_scores @ np.array(v).transpose(2, 0, 1)
                yield places, (drawn + root @ rng.standard_normal(drawn.shape)).mT

    def _draw_outer(
        self, posterior: ScorePosterior, shape: tuple[int, ...], rng: np.random.Generator
    ) -> list[Floats]:
        """A node of a randomly shifted rule, chosen by its weight with the Gumbel-max trick."""
        (nodes, step), normal = self._nodes(), posterior.approximation()
        shift = step * (rng.random((nodes.shape[1], *shape)) - 0.5)
        best, chosen = np.full(shape, -np.inf), np.zeros_like(shift)
        for node in nodes:
            outer = posterior.scores(normal, list(shift + node[:, None, None]))
            height = _height(posterior, outer) + rng.gumbel(size=shape)
            chosen = np.where(height > best, np.reshape(outer, shift.shape), chosen)
            best = np.maximum(best, height)
        return list(chosen)

    def add_networks_to_pymc(self, networks: Sequence[Network]) -> None:
        """Add the scored factors' residuals, and the rows given them."""
        import pymc as pm
        import pytensor.tensor as pt

        from bayesformula.posterior.pymc_variables import dimensions

        table, scored, width = self.table, self.scored, self.table.width
        if any(part in table.endogenous for parts in table.products.values() for part in parts):
            raise UnsupportedError(
                "A model with both a factor and an endogenous observed variable in its products "
                "has no PyMC form."
            )
        standard = pm.Normal("score_z", shape=(self.fitted.nobs, len(scored)))
        inputs, scores = [], []
        for group, network in zip(self.fitted.groups, networks, strict=True):
            covariance, coefficients, totals = self._pymc_moments(network)
            root = pt.linalg.cholesky(covariance[np.ix_(scored, scored)])
            gains = pt.linalg.solve_triangular(root, covariance[scored], lower=True)
            linear = self._pymc_linear(group, coefficients) + standard[group.places] @ gains
            means = with_products(table, linear, totals)
            inputs.append([means[:, :width], (covariance - gains.T @ gains)[:width, :width]])
            scores.append(means[:, scored[len(self.split[0]) :]])
        for name, axes in self.effect_axes().items():
            pm.Deterministic(name, self._in_order(scores), dims=dimensions(axes))

        def log_density(y: Matrix, group: GroupSample, means: Matrix, covariance: Matrix) -> Matrix:
            return self._pymc_terms(y - means, group, Implied(covariance, None, None), {})

        self._add_rows(inputs, lambda _, *moments: pm.MvNormal.dist(*moments), log_density)


def _height(posterior: ScorePosterior, outer: Sequence[Any]) -> Floats:
    """The log density at these outer scores, less its constant."""
    inner = posterior.given(outer)
    return posterior.integral(inner) + sum((LOG_TWO_PI - np.log(p)) / 2 for p in inner.pivots)
