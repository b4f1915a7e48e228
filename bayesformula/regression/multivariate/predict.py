"""Predictions of several responses, each from its own regression."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import SpecificationError, check_array_size, listing
from bayesformula.frames import as_frame, column_names
from bayesformula.posterior.model import Values, count_draws
from bayesformula.regression.design.design import spread
from bayesformula.regression.events import row_weights
from bayesformula.regression.model import Labelled
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.outcome import NEW
from bayesformula.regression.multivariate.residuals import Residuals, moments, moments_in, patterns
from bayesformula.regression.multivariate.rows import filled
from bayesformula.regression.predict import Predictions
from bayesformula.regression.structure import GroupBlock
from bayesformula.regression.terms.imputed import gaps_key

_PIECE_CELLS = 2**17


class JointPredictions:
    """Some draws applied to new data, or to the fitted rows if that is None.

    ``order`` has each response after those that predict it, and ``groups`` are the options about
    group effects.
    """

    def __init__(
        self,
        layout: Layout,
        order: Sequence[Member],
        values: Values,
        data: Any,
        rng: np.random.Generator,
        **groups: Any,
    ) -> None:
        self._layout, self._order, self._values, self._groups = layout, order, values, groups
        self._data, self._rng = data, rng
        self._new_effects: dict[tuple[GroupBlock, str], Floats] = {}

    def each(self, method: str, members: Sequence[Member], **options: Any) -> Labelled:
        """What a method of the responses' own regressions gives, along a last axis."""
        found = []
        for member in members:
            compute = getattr(member.outcome, method)
            given = member.values(self._values), self._data, self._rng
            found.append(compute(*given, **self._options(member), **options))
            check_array_size(found[0][0].size * len(members), "The predictions", "Lower ndraws.")
        return self.stacked(members, found, axis=1)

    def stacked(self, members: Sequence[Member], found: list[Labelled], axis: int) -> Labelled:
        if self._data is None:
            rows = {"obs": members[0].outcome.data.index[self._layout.rows]}
            pairs = zip(members, found, strict=True)
            found = [(spread(own, m.rows, axis), {**axes, **rows}) for m, (own, axes) in pairs]
        if not members[0].resp:
            return found[0]
        axes = found[0][1]
        if any(list(own.get("category", ())) != list(axes.get("category", ())) for _, own in found):
            raise SpecificationError(
                "These responses differ in their categories, so one array cannot hold them. Ask "
                f"for one at a time with resp=: {listing(member.resp for member in members)}."
            )
        names = [member.resp for member in members]
        return np.stack([own for own, _ in found], axis=-1), {**axes, "resp": names}

    def simulated(self, members: Sequence[Member]) -> Labelled:
        if not self._layout.rescor:
            return self.each("predict", members)
        means, axes = self.each("epred", members, dpar="mu")
        chosen, done = [self._layout.members.index(member) for member in members], 0
        for mu, sigma in moments(self._of_all()):
            z = self._residuals.completed(mu, np.zeros(mu.shape[1:], bool), self._rng)
            means[:, done : (done := done + mu.shape[1])] = (mu + sigma * z)[:, :, chosen]
        return means, axes

    def log_lik(self) -> Iterator[Floats]:
        """The joint density of each row's responses, in pieces."""
        if self._layout.rescor:
            return self._correlated_log_lik()
        data, true = self._with_true_values()
        streams, count = [], count_draws(self._values)
        for member in self._layout.members:
            values, options = member.values(self._values) | true(member), self._options(member)
            pieces = member.outcome.log_lik(values, data(member), rng=self._rng, **options)
            rows = member.rows if self._data is None else None
            streams.append(_in_steps(pieces, rows, max(_PIECE_CELLS // count, 1), count))
        return (np.sum(pieces, axis=0) for pieces in zip(*streams, strict=True))

    def unknown(self, drawn: Values, given_data: bool) -> Values:
        """Draws of the fitted rows' unknown responses, apart from those already ``drawn``."""
        members, found = self._layout.members, dict(drawn)
        if self._layout.rescor and any(member.outcome.missing.any() for member in members):
            return found | self._correlated_unknown(given_data)
        for member in self._order:
            if member.unknown_name not in found and len(rows := member.outcome.unknown):
                own = member.values({**self._values, **found})
                with np.errstate(all="ignore"):
                    predictions = member.outcome.predictions(own, None, self._rng)
                    found[member.unknown_name] = predictions.draw(rows).T
        return found

    def _options(self, member: Member) -> dict[str, Any]:
        return self._groups | {"share": partial(self._share, member)}

    def _share(self, member: Member, found: Predictions) -> None:
        """Give each new level one set of effects for all the responses that an ID joins."""
        new = {rows.position: rows.new_levels for rows in found.rows.groups}
        own = {member.key(c): c for c in found.structure.group_columns}
        for block in self._layout.joined:
            for k, column in enumerate(own.get(each.key) for each in block.columns):
                if column is not None and (levels := new.get(column.source[0])):
                    found.effects[column.key][-len(levels) :] = self._drawn(block, levels)[:, k]

    def _drawn(self, block: GroupBlock, levels: Sequence[str]) -> Floats:
        fresh = [(block, level) for level in levels if (block, level) not in self._new_effects]
        drawn = block.draw_new(self._theta.T, self._values, [k[1] for k in fresh], self._rng)
        self._new_effects.update(zip(fresh, drawn.swapaxes(0, 1), strict=True))
        return np.array([self._new_effects[block, level] for level in levels])

    def _with_true_values(self) -> tuple[Callable[[Member], Any], Callable[[Member], Any]]:
        """Each response's new data and further values, once unknown predictors are simulated."""
        true: dict[str | None, Floats] = {}

        def data(member: Member) -> Any:
            if self._data is None or not member.imputed:
                return self._data
            names = member.outcome.data.columns.intersection(column_names(self._data))
            return filled(as_frame(self._data, names), list(member.imputed), always=True)

        def values(member: Member) -> dict[str, Floats]:
            names = {NEW + gaps_key(x): x for x in member.imputed}
            names[NEW] = str(member.outcome.reader.column)
            return {key: true[x] for key, x in names.items() if x in true}

        for member in self._order if self._data is not None else ():
            if (outcome := member.outcome).is_source:
                own, y = member.values(self._values) | values(member), outcome.observed(self._data)
                rows = outcome.inside(data(member))
                drawn = outcome.predict(own, rows, self._rng, **self._options(member))[0]
                is_known = ~np.isnan(y[0]) & (outcome.errors is None)
                true[outcome.reader.column] = np.where(is_known, y[0], drawn)
        return data, values

    def _of_all(self, **options: Any) -> list[Predictions]:
        return [
            member.outcome.predictions(
                member.values(self._values),
                self._data,
                self._rng,
                **self._options(member),
                **options,
            )
            for member in self._layout.members
        ]

    def _responses(self) -> tuple[Floats, Booleans]:
        """Rows by responses, and which of them count."""
        outcomes = [member.outcome for member in self._layout.members]
        y = np.column_stack([each.observed(self._data)[0] for each in outcomes])
        return y, ~np.column_stack([each.excused(self._data) for each in outcomes])

    def _correlated_log_lik(self) -> Iterator[Floats]:
        (y, seen), found, done = self._responses(), self._of_all(), 0
        weights = row_weights(found[0].response)
        if self._data is not None:
            weights = np.ones(len(y))
            if found[0].structure.response.weights is not None:
                scored = self._of_all(response=True)[0]
                weights = scored.rows.spread(row_weights(scored.response), 0)
        for mu, sigma in moments(found):
            rows = slice(done, done := done + mu.shape[1])
            density = self._residuals.log_density((y[rows] - mu) / sigma, seen[rows])
            yield weights[rows] * (density - np.where(seen[rows], np.log(sigma), 0).sum(axis=2))

    def _correlated_unknown(self, given_data: bool) -> dict[str, Floats]:
        (y, seen), members, found = self._responses(), self._layout.members, self._of_all()
        places, count = np.cumsum(~seen, axis=0) - 1, count_draws(self._values)
        drawn = [np.empty((size, count)) for size in places[-1] + 1]
        for columns, alike in patterns(seen):
            if not (lacking := [k for k in range(len(members)) if k not in columns]):
                continue
            for rows in np.array_split(
                alike, min(-(-len(alike) * count // _PIECE_CELLS), len(alike))
            ):
                mu, sigma = moments_in(found, rows)
                z = (y[rows] - mu) / sigma
                z = self._residuals.completed(z, seen[rows] & given_data, self._rng)
                for k in lacking:
                    drawn[k][places[rows, k]] = (mu[..., k] + sigma[..., k] * z[..., k]).T
        return {m.unknown_name: own.T for m, own in zip(members, drawn, strict=True) if own.size}

    @cached_property
    def _theta(self) -> Floats:
        return np.column_stack([self._values[each.name] for each in self._layout.parameters])

    @cached_property
    def _residuals(self) -> Residuals:
        nu = self._layout.nu
        return Residuals(
            self._theta[:, self._layout.rescor], None if nu is None else self._theta[:, nu]
        )


def with_unknown(
    layout: Layout,
    order: Sequence[Member],
    theta: Floats,
    effects: Values,
    rng: np.random.Generator,
    *,
    given_data: bool,
) -> Values:
    """The effects, with draws of whichever unknown responses they lack."""
    values = {each.name: theta[:, k] for k, each in enumerate(layout.parameters)} | {**effects}
    return JointPredictions(layout, order, values, None, rng).unknown(effects, given_data)


def _in_steps(
    pieces: Iterator[Floats], rows: Booleans | None, step: int, draws: int
) -> Iterator[Floats]:
    """A response's pieces, cut anew to ``step`` of the model's rows, with zero in the others."""
    held, first = np.zeros((draws, 0)), 0
    while rows is None or first < len(rows):
        own = None if rows is None else rows[first : (first := first + step)]
        count = step if own is None else int(own.sum())
        while held.shape[1] < count and (piece := next(pieces, None)) is not None:
            held = np.hstack([held, piece])
        if own is None and not held.size:
            return
        yield held[:, :count] if own is None else spread(held[:, :count], own, 1, 0.0)
        held = held[:, count:]
