"""How far a posterior depends on its priors, by reweighting its draws."""

from contextlib import suppress
from functools import partial

import numpy as np
import pandas as pd
from arviz_stats.base import array_stats

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Tape
from bayesformula.errors import BayesFormulaError, SpecificationError
from bayesformula.posterior.result import Draws, Result
from bayesformula.priors.parameters import Address
from bayesformula.priors.rows import label
from bayesformula.priors.shrinkage import LOCAL

THRESHOLD = 0.05
"""The sensitivity worth a look, as Kallioinen and others (2024) recommend."""

CONFLICT = "prior-data conflict"
STRONG_PRIOR = "strong prior, weak likelihood"
INDIRECT = "moved by other priors"

_POWERS = (0.99, 1.01)
_LEAST_DRAWS = 100

type Weights = tuple[Floats, Floats] | None


def can_power_scale(result: Result) -> bool:
    return not result.prior_only and result.imputations == 1 and len(result.draws) >= _LEAST_DRAWS


def power_scaling(result: Result) -> pd.DataFrame:
    """Each scalar's sensitivity to a small power of its own row, all rows, and the likelihood."""
    draws = posterior_of(result)
    if not can_power_scale(result):
        raise SpecificationError(
            f"Power scaling needs at least {_LEAST_DRAWS} draws, and this fit has {len(draws)}. "
            "Raise draws=."
        )
    by_row = _log_prior_by_row(result)
    row_weights = {row: _weights(draws, log_prior) for row, log_prior in by_row.items()}
    all_priors = _weights(draws, sum(by_row.values(), np.zeros(len(draws))))
    likelihood = _weights(draws, _log_likelihood(result))
    priors = dict(zip((each.name for each in result.model.parameters), result.priors, strict=True))
    lines, local = {}, {p.name for p in result.model.parameters if p.address.class_ in LOCAL}
    for name, values in draws.scalars.items():
        if name in local or not 0 < np.ptp(values) < np.inf:
            continue
        measure = partial(_sensitivity, draws.by_chain(values))
        prior = priors.get(name)
        own = measure(row_weights.get(prior.row)) if prior else np.nan
        figures = own, measure(all_priors), measure(likelihood)
        row = (label(prior.row), prior.text) if prior else ("", "")
        lines[name] = (*row, *figures, _diagnosis(*figures))
    columns = ["row", "prior", "own_prior", "all_priors", "likelihood", "diagnosis"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns).rename_axis("parameter")


def posterior_of(result: Result) -> Draws:
    result.require_one_data_set("sensitivity")
    if result.posterior is None:
        raise SpecificationError(
            "Sensitivity is a property of a posterior, and this fit holds only the prior. "
            'Refit with sample_prior="no".'
        )
    return result.posterior


def _log_prior_by_row(result: Result) -> dict[Address, Floats]:
    """What each row adds to the log prior density of each draw, up to a constant."""
    totals: dict[Address, Floats] = {}
    for position, term in result.joint.log_factors(result.draws.theta).items():
        row = result.priors[position].row
        totals[row] = totals.get(row, 0.0) + term
    return totals


def _log_likelihood(result: Result) -> Floats:
    """The log-likelihood of all the data at each draw, given any effects."""
    model, draws = result.model, result.draws
    if draws.effects:
        # Summary data has no cases, so it has only the sampler's own likelihood.
        with suppress(BayesFormulaError):
            return model.total_log_lik(draws.values)
    likelihood = model.likelihood(result.priors).as_kept()
    points = np.hstack([draws.theta, likelihood.variates(draws.theta, draws.effects)])
    tape = Tape(points.shape[1])
    likelihood.add_to(tape, tape.inputs[: len(result.priors)], tape.inputs[len(result.priors) :])
    return tape.program().log_density(points)


def _weights(draws: Draws, log_density: Floats) -> Weights:
    """Importance weights for the two powers, or None where no power changes anything."""
    if np.ptp(log_density) < 1e-9:
        return None
    centred = draws.by_chain(log_density - log_density.mean())
    lower, upper = (
        np.exp(array_stats.power_scale_lw(centred, alpha=power, axis=(0, 1))) for power in _POWERS
    )
    return lower / lower.sum(), upper / upper.sum()


def _sensitivity(values: Floats, weights: Weights) -> float:
    if weights is None:
        return 0.0
    return float(array_stats.power_scale_sense(values, *weights, *_POWERS))


def _diagnosis(own_prior: float, all_priors: float, likelihood: float) -> str:
    if own_prior >= THRESHOLD:
        return CONFLICT if likelihood >= THRESHOLD else STRONG_PRIOR
    return INDIRECT if all_priors >= THRESHOLD else ""
