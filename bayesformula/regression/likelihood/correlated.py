"""Rows with correlated residuals, with a grouping integrated out if its levels hold whole series.

The pilot fit takes the rows as independent, with weights that give them about the right
information.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.levels import LevelPosterior
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import product
from bayesformula.posterior.model import Start, Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.groupings import Grouping
from bayesformula.regression.likelihood.rowwise import RowwiseLikelihood, predictors_of, row_density
from bayesformula.regression.likelihood.series_density import SeriesDensity, totals
from bayesformula.regression.pilot.derivatives import Density
from bayesformula.regression.pilot.pilot import Pilot
from bayesformula.regression.structure import Free, Structure
from bayesformula.regression.transforms.conditionals import to_effects

_LEAST_WEIGHT = 0.02


class CorrelatedLikelihood(RowwiseLikelihood):
    def __init__(
        self, structure: Structure, priors: Sequence[Prior], propriety: Propriety | None
    ) -> None:
        super().__init__(structure, priors, propriety)
        assert structure.residuals is not None
        self._residuals, self._places = structure.residuals, list(structure.residuals.labels)
        is_normal = structure.family.name == "gaussian" and structure.family.link.name == "identity"
        self._first = next(filter(self._can_integrate, self._groupings.all[:is_normal]), None)
        self._n_variates -= self._first.size if self._first else 0

    def start(self) -> Start:
        start = super().start()
        theta, spread = np.tile(start.theta[0], (len(self._guesses), 1)), start.spread.copy()
        theta[:, self._places] = [
            self._residuals.unarranged(g, self._priors) for g in self._guesses
        ]
        spread[self._places] = self.cases**-0.5
        return replace(start, theta=theta, spread=spread)

    def arrange_spreads(self, tape: Tape, theta: Slots) -> Slots:
        return self._residuals.arrange(tape, super().arrange_spreads(tape, theta), self._priors)

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        if self._first is None:
            super().add_to(tape, theta, variates)
        else:
            self._posterior(tape, theta, variates)[0].integrate()

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        if self._first is None:
            return super().effects(theta, variates, rng)
        return self._groupings.named(self._with_first_drawn(self._posterior, theta, variates, rng))

    def variates(self, theta: Floats, effects: Values) -> Floats:
        if self._first is None:
            return super().variates(theta, effects)
        return self._later_variates(theta, effects)

    def _holds_series(self, grouping: Grouping) -> bool:
        series = self._residuals.series
        return not np.diff(grouping.index[series.order])[~series.is_first[1:]].any()

    def _can_integrate(self, grouping: Grouping) -> bool:
        is_of_mu = all(column.dpar == "mu" for column in grouping.columns)
        return is_of_mu and grouping.blocks[0].is_plain and self._holds_series(grouping)

    def _posterior(self, tape: Tape, theta: Slots, variates: Slots) -> tuple[LevelPosterior, Slots]:
        """The first grouping's, having added the density without it, and the others' effects."""
        first = self._first
        assert first is not None
        order, sampled = (
            self._residuals.series.order,
            to_effects(tape, self._later, theta, variates),
        )
        effects = Slots.join([tape.constant(np.zeros(first.size)), sampled])
        predictors = predictors_of(tape, self._structure, theta, effects if len(sampled) else None)
        density = SeriesDensity(tape, self._structure, theta, predictors)
        columns = [density.standardised(tape.constant(c.values[order])) for c in first.columns]

        def by_level(left: Slots, right: Slots) -> Slots:
            return totals(tape, product(tape, left, right), first.index[order], first.n_levels)

        cells = np.empty((len(columns), len(columns), first.n_levels), np.int64)
        for a, b in combinations_with_replacement(range(len(columns)), 2):
            cells[a, b] = cells[b, a] = by_level(columns[a], columns[b]).places
        score = Slots.join(by_level(each, density.errors) for each in columns)
        root, score = first.root(tape, theta), score.reshape(len(columns), -1)
        return LevelPosterior(tape, root, Slots(cells), score, tape.constant(1.0)), sampled

    @cached_property
    def _guesses(self) -> Floats:
        """From the residuals of a fit that ignores their correlation."""
        structure, mu = replace(self._structure, residuals=None), self._structure.predictors["mu"]
        density = row_density(structure, len(self._priors))
        rough = Pilot(structure, self._groupings, self._priors, density).approximation
        eta = centred(mu) @ rough.theta[positions(mu)] + (0.0 if mu.offset is None else mu.offset)
        eta += self._groupings.design("mu") @ rough.effects
        errors = structure.response.y - mu.link.inverse(eta)
        found = self._residuals.guesses(np.nan_to_num(errors)[self._residuals.series.order])
        return found if self._peak is None else np.vstack([self._peak[self._places], found])

    def _density(self) -> Density:
        structure, series = self._structure, self._residuals.series
        theta = np.zeros((len(self._priors), 1))
        theta[self._places, 0] = self._guesses[0]
        variance, weights = self._residuals.variance(theta)[0], np.empty(structure.rows)
        sums, own = self._residuals.precision(theta, series, np.ones((structure.rows, 1)))
        # A smooth, or an effect that a whole series shares, moves neighbouring rows together.
        sampled = self._groupings.all[self._first is not None :]
        is_slow = structure.has_weights or all(map(self._holds_series, sampled))
        weights[series.order] = np.maximum(
            variance * (sums if is_slow else own)[:, 0], _LEAST_WEIGHT
        )
        response = replace(structure.response, weights=weights)
        rows = row_density(replace(structure, response=response, residuals=None), len(theta))
        # The rows' own spread is sigma times the root of that variance.
        stretch, shift = np.ones(len(theta)), np.zeros((len(structure.predictors), 1))
        if isinstance(sigma := structure.dpars["sigma"], Free):
            stretch[sigma.position] = np.sqrt(variance)
        elif "sigma" in structure.predictors and structure.predictors["sigma"].link.name == "log":
            shift[list(structure.predictors).index("sigma")] = np.log(variance) / 2

        def density(theta: Floats, predictors: Floats) -> tuple[float, Floats, Floats]:
            height, by_theta, by_row = rows(theta * stretch, predictors + shift)
            return height, by_theta * stretch, by_row

        return density
