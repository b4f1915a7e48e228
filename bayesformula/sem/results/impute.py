"""Missing values, drawn given the rest of each row."""

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.posterior.model import Values
from bayesformula.sem.data.sample import Sample
from bayesformula.sem.observation.base import Observation
from bayesformula.sem.observation.ordinal import OrdinalRows
from bayesformula.sem.observation.scored import ScoredRows


def completed(
    observation: Observation, values: Values, sample: Sample, rng: np.random.Generator
) -> Floats:
    """Draws by ``sample.index`` by endogenous variables, with the observed values as they are.

    A simulated normal row becomes a draw given the observed values once the regression on its
    errors in those is added to it (Hoffman and Ribak, 1991).
    """
    if isinstance(observation, OrdinalRows):
        return observation.imputed(values, sample, rng)
    if isinstance(observation, ScoredRows):
        drawn = observation.completed(values, sample, rng)
        rows = np.full((len(drawn), len(sample.index), observation.table.width), np.nan)
        rows[:, sample.places] = drawn
        return rows
    values, width = observation.with_population(values, rng), observation.table.width
    rows = observation.simulate(values, sample, rng)
    for code, group in enumerate(sample.groups):
        pieces = observation.structure.in_pieces(values, code)
        precision = np.concatenate([np.linalg.inv(each.of_one_row) for each in pieces])
        for pattern in group.patterns:
            seen = pattern.among(width)
            absent = np.setdiff1d(range(width), seen)
            places = sample.places[group.places[pattern.rows], None]
            known, pulls = group.rows[np.ix_(pattern.rows, seen)], precision[:, absent]
            slopes = -np.linalg.solve(pulls[:, :, absent], pulls[:, :, seen])
            rows[:, places, absent] += (known - rows[:, places, seen]) @ slopes.mT
            rows[:, places, seen] = known
    return rows
