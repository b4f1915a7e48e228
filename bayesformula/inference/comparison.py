"""The marginal likelihoods of two fits, once they are known to be of the same data."""

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.errors import DataError, SamplingError, SpecificationError, listing, warn
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.evidence import marginal_likelihood
from bayesformula.inference.loo import response_difference, warn_of_mixed_kinds
from bayesformula.latent.model import LatentModel
from bayesformula.posterior.blas import one_blas_thread
from bayesformula.posterior.model import Model
from bayesformula.posterior.result import Result
from bayesformula.posterior.settings import Settings
from bayesformula.priors.resolved import require_proper

_FEWEST_DRAWS = 100
_IMPRECISE = 0.2


def marginal_likelihoods(first: Result, second: Result, seed: int | None) -> list[Estimate]:
    seed = Settings(seed=seed).seed
    for place, result in (("first", first), ("second", second)):
        if result.prior_only or len(result.draws) < _FEWEST_DRAWS:
            raise SpecificationError(
                f"A Bayes factor needs at least {_FEWEST_DRAWS} posterior draws, which the {place} "
                'fit lacks. Refit with sample_prior="no" and enough draws=.'
            )
        purpose = f"The {place} fit's marginal likelihood"
        require_proper(result.model.parameters, result.priors, purpose)
    if difference := _data_difference(first.model, second.model):
        raise DataError(f"The two fits cannot be compared, because {difference}")
    warn_of_mixed_kinds([first.model, second.model])
    estimates = []
    for number, result in enumerate((first, second)):
        rng = np.random.default_rng([number, (result.settings.seed or 0) if seed is None else seed])
        with one_blas_thread():
            estimates.append(marginal_likelihood(result, rng))
    error = (estimates[0] / estimates[1]).error
    if not np.isfinite(error):
        raise SamplingError(
            "Bridge sampling found no overlap between a posterior and its normal approximation. "
            "Check that both fits have converged, or compare them with bf.compare."
        )
    if error > _IMPRECISE:
        warn(
            f"The Bayes factor is imprecise: its logarithm has a Monte Carlo error of {error:.2f}. "
            "Check that both fits have converged, and refit with more draws."
        )
    return estimates


def _data_difference(first: Model, second: Model) -> str:
    if not isinstance(first, LatentModel) and not isinstance(second, LatentModel):
        return response_difference(first, second)
    if not (isinstance(first, LatentModel) and isinstance(second, LatentModel)):
        return "one is a regression and the other an SEM. Write both in the same syntax."
    one, other = first.partable, second.partable
    if odd := sorted(set(one.endogenous) ^ set(other.endogenous)):
        return (
            f"only one of them models {listing(odd)}. Both need the same outcomes and indicators."
        )
    if one.meanstructure != other.meanstructure:
        return "only one of them models the means. Give both meanstructure=True."
    if not one.meanstructure and one.groups != other.groups:
        return "their groups differ and their means are not modelled. Give both meanstructure=True."
    totals = _totals(first)
    is_same = np.allclose(totals, _totals(second), rtol=1e-8, atol=1e-12 * np.abs(totals).max())
    return "" if is_same else "they were fitted to different data."


def _totals(model: LatentModel) -> Floats:
    """The modelled variables' counts, sums and sums of products, in the order of their names."""
    names = model.partable.endogenous
    totals = np.zeros((3, len(names), len(names)))
    for pattern in (pattern for group in model.sample.groups for pattern in group.patterns):
        present = pattern.present[pattern.present < len(names)]
        means, cells = pattern.means[: len(present)], np.ix_(present, present)
        products = pattern.covariance[: len(present), : len(present)] + np.outer(means, means)
        for total, part in zip(totals, np.broadcast_arrays(1.0, means, products), strict=True):
            total[cells] += pattern.nobs * part
    order = np.argsort(names)
    return totals[:, order][:, :, order]
