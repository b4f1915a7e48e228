"""Whether the population-level columns leave a posterior, under any family."""

from dataclasses import replace

import numpy as np

from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.checks.separation import require_overlap
from bayesformula.regression.columns import LeastSquares, positions, triangle
from bayesformula.regression.events import row_weights
from bayesformula.regression.structure import Free, Structure


def require_posterior(structure: Structure, propriety: Propriety) -> None:
    """Refuse population-level columns that, under these priors, leave the posterior improper."""
    weights = row_weights(structure.response)
    for name, predictor in structure.predictors.items():
        has_level = predictor.intercept is not None or predictor.thresholds
        if has_level and len(predictor.coefficients) > len(predictor.columns):
            # A smooth's columns are not centred, so the intercept's prior would hide a repeat.
            predictor = replace(predictor, means=predictor.design.mean(axis=0))
        propriety.require_independent(predictor, triangle(predictor, weights), weights)
        if (silent := structure.is_inflated).any() and name not in ("zi", "hu", "zoi"):
            # These rows say nothing of the other parameters, and only they say anything of coi.
            among = weights * (silent if name == "coi" else ~silent)
            where = f"In the rows {'at' if name == 'coi' else 'away from'} the inflated values, "
            propriety.require_independent(predictor, triangle(predictor, among), among, where)
    for first in list(structure.specific.values())[:1]:
        # An effect at every threshold could offset the same column's common effect.
        both = structure.predictors["mu"].with_columns(first.design, first.coefficients)
        both = replace(both, means=both.design.mean(axis=0))
        propriety.require_independent(both, triangle(both, weights), weights)
    _require_residuals(structure, propriety)
    propriety.require_untied(structure)
    propriety.require_short_delay(structure)
    require_overlap(structure, propriety)


def _require_residuals(structure: Structure, propriety: Propriety) -> None:
    """Refuse a response that mu's population-level terms match exactly, if it has a sigma."""
    response, sigma = structure.response, structure.dpars.get("sigma")
    if not isinstance(sigma, Free) or response.se is not None or response.censoring is not None:
        return
    mu, weights = structure.predictors["mu"], row_weights(response)
    with np.errstate(all="ignore"):
        y = np.log(response.y) if structure.family.definition.on_log_scale else response.y
        target = mu.link.forward(y) - (0.0 if mu.offset is None else mu.offset)
    if np.isfinite(target).all():
        fit = LeastSquares.of(triangle(mu, weights, target))
        is_exact = fit.is_exact(float(np.sqrt(weights @ target**2)))
        propriety.require_residuals(
            sigma.position, positions(mu), rows=weights.sum(), rank=fit.rank, is_exact=is_exact
        )
