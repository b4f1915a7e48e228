"""A regression's draws applied to rows, a few rows at a time.

Inside, arrays run rows by draws, so that a piece of rows is one block of memory.
"""

from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import softmax

from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.cores import available_cores
from bayesformula.distributions.categories import Categories
from bayesformula.distributions.definition import values_of
from bayesformula.distributions.expressions import with_additions
from bayesformula.distributions.links import NO_LINK, Linked
from bayesformula.distributions.mixture import Mixed
from bayesformula.distributions.predictive import Predictive, Truncated
from bayesformula.distributions.wiener import Wiener
from bayesformula.errors import SpecificationError, check_array_size
from bayesformula.posterior.model import Values
from bayesformula.posterior.ops import DRAWS
from bayesformula.posterior.sampling.blas import one_blas_thread
from bayesformula.regression import events
from bayesformula.regression.categories import category_values
from bayesformula.regression.curves.curve import Curve
from bayesformula.regression.design import Rows
from bayesformula.regression.naming import intercept_names, uncentred_intercepts
from bayesformula.regression.structure import (
    EXACT,
    Fixed,
    Free,
    Predictor,
    Response,
    Rest,
    Structure,
)
from bayesformula.regression.terms.term import Effects

type Quantity = Callable[[Integers], Floats]
"""From positions among the complete rows to an array of rows by draws, after any categories."""

# Small enough that a piece's temporary arrays stay in the processor's cache.
_PIECE_CELLS = 2**17
# Fewer pieces are done before threads have started.
_LEAST_SHARED = 6
_HUGE = 1e300


class Predictions:
    """Each row's distribution under each draw. Quantities are for ``pieces`` and ``gathered``."""

    def __init__(
        self,
        structure: Structure,
        theta: Floats,
        effects: Values,
        rows: Rows,
        response: Response,
        complete: Booleans,
        rng: np.random.Generator,
    ) -> None:
        self.structure, self.family = structure, structure.family.definition
        self.theta, self.rows, self.response = theta, rows, response
        self.complete, self.rng = complete, rng
        self._complete_so_far = np.cumsum(complete)
        self._theta = np.ascontiguousarray(theta.T)
        self._encoded, self.effects = self._encode(effects)
        self._entropy = int(rng.integers(2**63))

    def pieces(self, quantity: Quantity) -> Iterator[Floats]:
        """Yield draws by rows (by categories), with NaN for a row that lacks a value."""
        return (self._piece(quantity, part).T for part in self._parts)

    def gathered(self, quantity: Quantity) -> Floats:
        """All the pieces in one array, computed on every core."""
        first, *rest = self._parts
        piece = self._piece(quantity, first)
        shape = (*piece.shape[:-2], len(self.complete), len(self.theta))
        what = f"{shape[-1]:,} draws for {shape[-2]:,} rows"
        remedy = "Lower ndraws, or use fitted() or predict(), which work in pieces."
        check_array_size(int(np.prod(shape)), what, remedy)
        result = np.empty(shape)
        result[..., first, :] = piece

        def fill(part: slice) -> None:
            result[..., part, :] = self._piece(quantity, part)

        _on_every_core(fill, rest)
        return result.T

    def summarised[T](self, quantity: Quantity, summary: Callable[[Floats], T]) -> list[T]:
        """A summary of each of the ``pieces``, computed on every core."""
        return _on_every_core(lambda part: summary(self._piece(quantity, part).T), self._parts)

    @cached_property
    def _parts(self) -> list[slice]:
        width = len(self.theta) * max(1, len(self.response.categories) - 1)
        step = max(1, _PIECE_CELLS // width)
        return [slice(first, first + step) for first in range(0, len(self.complete), step)]

    def _piece(self, quantity: Quantity, part: slice) -> Floats:
        """Some rows' values, with the draws along the last axis."""
        complete = self.complete[part]
        rows = self._complete_so_far[part][complete] - 1
        # Prior draws may overflow, and infinity is then the honest value.
        with np.errstate(all="ignore"):
            values = quantity(rows)
        shape = (*values.shape[:-2], len(rows), len(self.theta))
        if complete.all():
            return np.broadcast_to(values, shape)
        piece = np.full((*shape[:-2], len(complete), shape[-1]), np.nan)
        piece[..., complete, :] = values
        return piece

    def linear(self, dpar: str, rows: Integers) -> Floats:
        """A parameter on the scale of its link, or as it is if it has no formula."""
        if dpar not in self.structure.dpars:
            return np.stack([self.linear(name, rows) for name in self.structure.logits])
        match self.structure.dpars[dpar]:
            case Free(position):
                return self.theta[None, :, position]
            case Fixed(value):
                return np.full((1, 1), value)
            case Rest(others):
                return 1 - self.theta[None, :, others].sum(axis=2).clip(max=1)
            case Predictor(curve=Curve() as curve):
                # Through this method, which means over a population of groups replace.
                nlpars = {name: self.linear(name, rows) for name in curve.nlpars}
                encoded = self._encoded.curve
                assert encoded
                return encoded.value(DRAWS, nlpars, rows)
            case Predictor(thresholds=thresholds) as predictor:
                eta = self._encoded.linear_predictor(DRAWS, dpar, self._theta, self.effects, rows)
        # Thresholds are reported where the predictors are zero.
        is_shifted = thresholds or dpar in self.structure.specific
        return eta + predictor.at_means(DRAWS, self._theta) if is_shifted else eta

    def parameter(self, dpar: str, rows: Integers) -> Floats:
        """A parameter on its own scale."""
        if dpar in (names := self.structure.shares):
            logs = (self._linked(name, rows).log for name in names)
            return np.asarray(softmax(np.broadcast_arrays(*logs), axis=0)[names.index(dpar)])
        predictor, linear = self.structure.dpars.get(dpar), self.linear(dpar, rows)
        if isinstance(predictor, Predictor) and not predictor.thresholds:
            return predictor.link.inverse(linear)
        return linear

    def mean(self, rows: Integers) -> Floats:
        """The expected response, or each category's probability."""
        distribution, impossible = self._distribution(rows)
        return _marked(distribution.mean(), impossible, np.nan)

    def median(self, rows: Integers) -> Floats:
        distribution, impossible = self._distribution(rows)
        return _marked(self._labelled(distribution.median()), impossible, np.nan)

    def draw(self, rows: Integers) -> Floats:
        distribution, impossible = self._distribution(rows)
        drawn = distribution.draw(self._stream(rows), (len(rows), len(self.theta)))
        return _marked(self._labelled(drawn), impossible, np.nan)

    def signed_draw(self, rows: Integers) -> Floats:
        """A diffusion model's times, negative for the lower answer."""
        distribution, impossible = self._distribution(rows)
        if not isinstance(distribution, Wiener):
            raise SpecificationError("negative_rt is for a fit whose family is wiener.")
        drawn = distribution.signed_draw(self._stream(rows), (len(rows), len(self.theta)))
        return _marked(drawn, impossible, np.nan)

    def log_lik(self, rows: Integers) -> Floats:
        codes, weights = self.response.censoring, self.response.weights
        if codes is None:
            result = self._log_probability(rows, EXACT)
        else:
            result = np.empty((len(rows), len(self.theta)))
            for code in np.unique(codes[rows]):
                alike = codes[rows] == code
                result[alike] = self._log_probability(rows[alike], code)
        if weights is None:
            return result
        return np.where(weights[rows, None] == 0, 0.0, weights[rows, None] * result)

    def chances(self, rows: Integers) -> Floats:
        """That each row came from each of a mixture's components, given its response."""
        mixed, impossible = self._distribution(rows)
        assert isinstance(mixed, Mixed)
        logs = mixed.joint(lambda part: part.log_density(self.response.y[rows, None]))
        if (codes := self.response.censoring) is not None:
            ends = [end[rows, None] for end in self._censored]
            censored = mixed.joint(lambda part: part.log_between(*ends))
            logs = np.where(codes[rows, None] == EXACT, logs, censored)
        return _marked(softmax(logs, axis=0), impossible, np.nan)

    def _stream(self, rows: Integers) -> np.random.Generator:
        """One for each piece, so that the order in which threads take them does not matter."""
        return np.random.Generator(np.random.SFC64([self._entropy, *rows[:1]]))

    def _linked(self, dpar: str, rows: Integers) -> Linked:
        held = self.structure.dpars[dpar]
        return Linked(
            held.link if isinstance(held, Predictor) else NO_LINK, self.linear(dpar, rows)
        )

    def _log_probability(self, rows: Integers, code: int) -> Floats:
        distribution, impossible = self._distribution(rows)
        if code == EXACT or isinstance(distribution, Categories):
            result = distribution.log_density(self.response.values[rows].T[..., None])
        else:
            result = distribution.log_between(*(end[rows, None] for end in self._censored))
        return _marked(result, impossible, -np.inf)

    def _distribution(self, rows: Integers) -> tuple[Predictive | Categories, Booleans]:
        """The cells' distribution, and where a link has taken a parameter out of its range."""
        response, link = self.response, self.structure.family.link
        given: dict[str, Any] = {name: self.parameter(name, rows) for name in self.family.ranges}
        impossible = np.zeros((), dtype=bool)
        known = {name: values[:, None] for name, values in response.known_values(rows).items()}
        if cuts := self.structure.cuts:
            places, in_use = cuts.table(response.sets_in(rows))
            edges = self._thresholds[places]
            if specific := self.structure.specific:
                edges = edges - np.stack([self.linear(name, rows) for name in specific])
                if self.family.steps == "cumulative":
                    impossible = np.asarray((np.diff(edges, axis=0) < 0).any(axis=0))
            given |= {"thresholds": edges, "in_use": in_use[..., None], "link": link}
        if self.family.has_categories:
            return self.family.predictive(**given, **known), impossible
        for name, (least, most) in self.family.ranges.items():
            held = self.structure.dpars[name]
            if isinstance(held, Predictor) and held.link.can_leave(least, most):
                is_inside = (given[name] >= least) & (given[name] <= most)
                given[name] = np.where(is_inside, given[name], max(0.5, least + 0.5))
                impossible = impossible | ~is_inside
            if (least, most) == (0, np.inf):
                # Exactly zero or infinite, from a wild prior draw, would give NaN and not a limit.
                given[name] = np.clip(given[name], 1 / _HUGE, _HUGE)
        if baseline := self.structure.baseline:
            shares = baseline.shares(DRAWS, self._theta).clip(0)
            return self.family.predictive(given["mu"], shares, baseline.splines), impossible
        dpars = {name: Linked(NO_LINK, values) for name, values in given.items()}
        distribution = self.family.distribution(**values_of(with_additions(dpars, known)))
        if response.is_truncated:
            distribution = Truncated(distribution, *(end[rows, None] for end in self._window))
        return distribution, impossible

    def _labelled(self, values: Floats) -> Floats:
        if self.family.parts or not self.family.has_categories:
            return values
        return self._category_values[values.astype(np.int64)]

    @cached_property
    def _category_values(self) -> Floats:
        return category_values(self.response.categories, self.family)

    @cached_property
    def _thresholds(self) -> Floats:
        named = uncentred_intercepts(DRAWS, self.structure, self._theta)
        return np.stack([named[n] for n in intercept_names("mu", self.structure.predictors["mu"])])

    @cached_property
    def _window(self) -> events.Interval:
        return events.window(self.response, self.family)

    @cached_property
    def _censored(self) -> events.Interval:
        return events.censored_interval(self.response, self.family)

    def _encode(self, values: Values) -> tuple[Structure, Effects]:
        """The structure on these rows, with its effects, drawn for new levels and points."""
        structure, theta = self.structure, self.theta.T
        effects: dict[Hashable, Floats] = {}
        terms, groups = {term.position: term for term in self.rows.groups}, []
        for block in structure.groups:
            kept = {k: c for k, c in enumerate(block.columns) if c.source[0] in terms}
            if not kept:
                continue
            sources = [(terms[c.source[0]], c.source[1], c) for c in kept.values()]
            placed, count = block.on(rows := sources[0][0]), len(block.levels)
            used, index = np.unique(placed.members, return_inverse=True)
            known = np.arange(len(block.all_levels))[block.places][used[used < count]]
            labels = [rows.new_levels[k - count] for k in used[len(known) :]]
            unseen = block.draw_new(theta, values, labels, self.rng)
            for number, column in kept.items():
                effects[column.key] = table = np.empty((len(used), len(self.theta)))
                table[: len(known)] = values[column.effect][:, known, column.place].T
                table[len(known) :] = unseen[number]
            columns = tuple(
                replace(c, values=term.matrix[:, k], by_member=term.by_member.get(k))
                for term, k, c in sources
            )
            membership = placed.membership and placed.membership._replace(levels=index)
            groups.append(replace(block, index=index[0], columns=columns, membership=membership))
        predictors = structure.predictors.items()
        dpars = {
            n: each.on(self.rows) for n, each in predictors if each.formula in self.rows.matrices
        }
        structure = replace(structure, dpars=dpars, groups=tuple(groups))
        for effect in structure.effects:
            effects[effect.name] = effect.extend(theta, values[effect.name].T, self.rng)
        return structure, effects


def _on_every_core[T](work: Callable[[slice], T], parts: list[slice]) -> list[T]:
    if len(parts) < _LEAST_SHARED:
        return list(map(work, parts))
    with one_blas_thread(), ThreadPoolExecutor(available_cores()) as pool:
        return list(pool.map(work, parts))


def _marked(values: Floats, impossible: Booleans, mark: float) -> Floats:
    return np.where(impossible, mark, values) if impossible.any() else values
