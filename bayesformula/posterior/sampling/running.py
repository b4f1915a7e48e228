"""Sampling a model under a prior table."""

import secrets
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from importlib.metadata import version
from platform import python_version

import numpy as np

from bayesformula.errors import PriorError, check_array_size
from bayesformula.posterior import prior_draws
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Model
from bayesformula.posterior.proper_part import draw_proper_part
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.sampling.blas import one_blas_thread
from bayesformula.posterior.settings import Settings
from bayesformula.priors.resolved import require_proper
from bayesformula.priors.table import PriorTable

_SOFTWARE = ("bayesformula", "pymc", "pytensor", "nutpie", "numba", "arviz", "formulaic", "numpy")


def run(
    model: Model,
    table: PriorTable,
    settings: Settings,
    *,
    progress: bool = False,
    tell: Callable[[str], None] = lambda caution: None,
) -> Result:
    """Draw from the prior, the posterior or both. Warnings are left in the result, not raised.

    ``tell`` is given at once each of those that is known before sampling.
    """
    model = model.under(table)
    joint = JointPrior.of(model, table.resolve())
    if settings.sample_prior == "only":
        require_proper(model.parameters, joint.priors, 'A fit with sample_prior="only"')
    _check_size(model, settings)
    requested = settings
    if settings.seed is None:
        settings = replace(settings, seed=secrets.randbelow(2**31))
    prior_rng, posterior_rng = np.random.default_rng(settings.seed).spawn(2)

    result = Result(
        model=model,
        table=table,
        settings=settings,
        requested=requested,
        posterior=None,
        prior=None,
        versions=_versions(),
    )
    with one_blas_thread():
        if settings.sample_prior != "only":
            result = _with_posterior(result, posterior_rng, progress, tell)
        if settings.sample_prior != "no":
            if joint.is_improper.any():
                prior = draw_proper_part(joint, result.draws, prior_rng)
            else:
                prior = draw_prior(joint, settings.chains, settings.draws, prior_rng)
            result = replace(result, prior=prior)
    return result


def draw_prior(joint: JointPrior, chains: int, draws: int, rng: np.random.Generator) -> Draws:
    """Independent draws of the parameters and effects from a proper prior."""
    # Heavy tails may overflow in derived quantities, and infinity is then the honest value.
    with np.errstate(over="ignore", invalid="ignore"):
        return Draws.of(joint, chains, *prior_draws.with_effects(joint, chains * draws, rng))


def _with_posterior(
    result: Result, rng: np.random.Generator, progress: bool, tell: Callable[[str], None]
) -> Result:
    if all(prior.is_constant for prior in result.priors) and not result.model.effect_axes():
        raise PriorError("Every parameter is constant, so there is nothing to estimate.")
    if result.settings.backend == "pymc":
        from bayesformula.posterior.sampling.pymc_backend import with_posterior
    else:
        from bayesformula.posterior.sampling.native_backend import with_posterior
    return with_posterior(result, rng, progress, tell)


def _check_size(model: Model, settings: Settings) -> None:
    rows, remedy = settings.chains * settings.draws, "Lower draws= or chains=."
    width, effects = len(model.parameters), model.count_effects()
    if settings.backend == "native" and settings.sample_prior == "no":
        what = f"{rows:,} draws of {effects:,} effects"
        check_array_size(rows * effects, what, remedy, "EFFECT_BYTES", np.float32().itemsize)
    else:
        width += effects
    rows = settings.chains * max(settings.draws * (settings.thin or 1), settings.warmup or 0)
    check_array_size(rows * width, f"{rows:,} draws of {width:,} values", remedy)


@cache
def _versions() -> dict[str, str]:
    return {"Python": python_version(), **{name: version(name) for name in _SOFTWARE}}
