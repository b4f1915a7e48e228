"""Leave-one-out predictive densities by refitting, for rows where importance sampling fails.

The posteriors with and without a row differ by that row's likelihood, so its predictive density
is the ratio of their normalising constants. The usual estimate, the likelihood's mean over the
refit's draws, rests for an outlier on one draw and falls far short. This takes a bridge between
the two sets of draws or, where they do not overlap, the ratio of the two marginal likelihoods.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import compress
from math import inf
from typing import Any

import numpy as np

from bayesformula.arrays import Booleans, Floats
from bayesformula.errors import warn
from bayesformula.frames import rows_phrase
from bayesformula.inference.budget import Exhausted
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.evidence import posterior_target
from bayesformula.inference.holdout import held_out, row_labels
from bayesformula.inference.portions import posterior_mass
from bayesformula.inference.sample import log_mean
from bayesformula.posterior.bridge import optimal_bridge
from bayesformula.posterior.result import Result
from bayesformula.posterior.sampling.refits import Failure

# Monte Carlo errors in one row's elpd: one that is good enough, and one that could sway a ranking.
_PRECISE, _IMPRECISE = 0.1, 0.5


def refitted_elpd(result: Result, chosen: Booleans, work: float = inf, **running: Any) -> Floats:
    """Each chosen row's elpd. It is NaN for the others, and where the refit failed.

    ``work`` is the `Budget` of each marginal likelihood.
    """
    places, rows = np.flatnonzero(chosen), row_labels(result)
    columns = (each for piece in result.model.loo_log_lik(result.draws.values) for each in piece.T)
    scores = [partial(_estimates, column.copy(), work) for column in compress(columns, chosen)]
    folds = list(zip(places[:, None], scores, strict=True))
    outcomes, _ = held_out(result, folds, seed=result.settings.seed, **running)
    evidence = cache(partial(_evidence, result, work))
    elpd, errors = np.full((2, len(chosen)), np.nan)
    for place, outcome in zip(places.tolist(), outcomes, strict=True):
        if isinstance(outcome, Failure):
            warn(f"Row {rows[place]} keeps its estimate, since its refit failed. {outcome.reason}")
            continue
        best, without = outcome
        if without is not None and (ratio := evidence() / without).error < best.error:
            best = ratio
        elpd[place], errors[place] = best.log, best.error
    if (imprecise := errors > _IMPRECISE).any():
        warn(
            f"Even after refitting, the elpd is imprecise in {rows_phrase(rows, imprecise)}. "
            "Check for errors in the data, and refit with more draws=."
        )
    return elpd


def _estimates(
    fitted: Floats, work: float, refit: Result, pieces: Iterator[Floats]
) -> tuple[Estimate, Estimate | None]:
    """The bridge's estimate and, if that is poor, the refit's marginal likelihood."""
    if refit.model.responses().given == "earlier":
        # Later rows are predicted from this one, so the posteriors differ by more than its term.
        terms = next(pieces)
        mean = float(log_mean(terms)[0])
        return Estimate(mean, float(np.exp(terms - mean).std() / len(terms) ** 0.5)), None
    bridged = Estimate(*optimal_bridge(fitted, next(pieces)[:, 0], refit.draws.chains))
    return bridged, None if bridged.error < _PRECISE else _evidence(refit, work)


def _evidence(result: Result, work: float) -> Estimate:
    """The marginal likelihood times the prior's own mass, which cancels, so it may be flat."""
    rng = np.random.default_rng(result.settings.seed)
    target, draws = posterior_target(result)
    target.budget.limit = work
    try:
        return posterior_mass(target, draws, rng)
    except Exhausted:
        return Estimate(0.0, inf)
