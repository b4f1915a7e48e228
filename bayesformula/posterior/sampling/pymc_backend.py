"""Drawing from a posterior with ``pm.sample``.

Our own sampler is never imported. The likelihood and its compiled stages serve only to check the
model and to start the chains, so a fit still runs, with a doubt, under a Numba that breaks them.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from numpy.typing import NDArray

from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine.cancelling import raise_if_cancelled
from bayesformula.errors import BayesFormulaError
from bayesformula.posterior.export import OUR_NAMES
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Likelihood, Values
from bayesformula.posterior.names import variable_name
from bayesformula.posterior.pymc_model import to_pymc
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.sampling.conflict import conflicts
from bayesformula.posterior.settings import Settings

_WARMUP = 1000
# NumPyro and BlackJAX do not say when they cut a trajectory off. This is their limit.
_MOST_STEPS = 2**10 - 1
_THETA = "bayesformula_theta"
# PyTensor's compiler changes global settings while it works.
_one_at_a_time = threading.Lock()


@dataclass(frozen=True, slots=True)
class _Start:
    """The greatest peak, rough SDs there, and why chains from it may miss some of the mass."""

    theta: Floats
    spread: Floats | None = None
    effects: Values = field(default_factory=dict)
    doubts: tuple[str, ...] = ()


def with_posterior(
    result: Result, rng: np.random.Generator, progress: bool, tell: Callable[[str], None]
) -> Result:
    """The result with posterior draws. ``tell`` is given the cautions known beforehand."""
    joint, asked, likelihood = result.joint, result.settings, None
    cores = asked.cores or available_cores()
    try:
        likelihood = joint.model.likelihood(joint.priors)
        start = _greatest_peak(joint, likelihood, cores, rng)
    except BayesFormulaError:
        raise
    except Exception as error:
        raise_if_cancelled()
        start = _unsearched(joint, error, rng)
    cautions, notes = (likelihood.cautions, likelihood.notes) if likelihood else ((), ())
    for caution in cautions:
        tell(caution)
    settings = asked.filled(_WARMUP, (likelihood or Likelihood).tuning.target_accept)
    with _one_at_a_time:
        raise_if_cancelled()
        trace = _sample(joint, start, settings, cores, progress)
    draws = _draws(joint, likelihood, trace, settings, rng)
    estimates = likelihood.estimates() if likelihood and start.spread is not None else {}
    cautions += (*conflicts(joint, draws.theta, estimates), *joint.model.cautions(draws.values))
    result = replace(result, settings=settings, posterior=draws)
    return replace(result, cautions=cautions, notes=notes, doubts=start.doubts)


def _greatest_peak(
    joint: JointPrior, likelihood: Likelihood, cores: int, rng: np.random.Generator
) -> _Start:
    from bayesformula.posterior.peaks.survey import survey

    landscape, peaks = survey(joint, likelihood, cores, rng)
    peak, size = peaks.modes[0], len(joint.priors)
    theta = landscape.theta(peak.point[None])
    effects = landscape.likelihood.effects(
        theta, peak.point[None, len(landscape.coordinates) :], rng
    )
    doubt = (
        "The fit has not converged: the posterior has several peaks, and PyMC's chains, which "
        'start on the greatest, do not give each its share. Use backend="native".'
    )
    has_several = len(peaks.modes) > 1 or peaks.split_effects or peaks.is_unfinished
    doubts = (doubt,) if has_several else ()
    return _Start(theta[0], landscape.search.spread_at(peak)[1][:size], effects, doubts)


def _unsearched(joint: JointPrior, error: Exception, rng: np.random.Generator) -> _Start:
    """The middle of the prior, with a flat one at zero or just inside its bounds."""
    held = joint.holding(joint.is_improper, np.clip(0, joint.lower + 1, joint.upper - 1))
    proposals = held.propose(1000, rng)
    doubt = (
        "The checks that the posterior is proper, or the search for its peaks, could not run "
        f"({type(error).__name__}: {error}). The chains started from the prior, and may have "
        "missed some of the posterior. Install a version of Numba that bayesformula asks for."
    )
    return _Start(np.median(proposals, axis=0), doubts=(doubt,))


def _sample(
    joint: JointPrior, start: _Start, settings: Settings, cores: int, progress: bool
) -> xr.DataTree:
    model, theta = to_pymc(joint, start.theta, spread=start.spread)
    if theta:
        pm.Deterministic(_THETA, pm.math.stack(theta), model=model)
    free, length = {rv.name for rv in model.free_RVs}, settings.draws * (settings.thin or 1)
    effects = {variable_name(name): values[0] for name, values in start.effects.items()}
    options = {
        "initvals": {name: values for name, values in effects.items() if name in free},
        "progressbar": progress,
        "quiet": not progress,
        "compute_convergence_checks": False,
    }
    trace = pm.sample(
        length,
        tune=settings.warmup,
        chains=settings.chains,
        cores=min(cores, settings.chains),
        random_seed=settings.seed,
        target_accept=settings.target_accept,
        model=model,
        **options | (settings.backend_options or {}),
    )
    # After Ctrl-C PyMC returns what it has: fewer or shorter chains, or chains padded with NaN.
    values = trace.posterior[model.free_RVs[0].name]
    if values.shape[:2] != (settings.chains, length) or values.isnull().any():
        raise KeyboardInterrupt
    return trace


def _draws(
    joint: JointPrior,
    likelihood: Likelihood | None,
    trace: xr.DataTree,
    settings: Settings,
    rng: np.random.Generator,
) -> Draws:
    count, thin = settings.chains * settings.draws, settings.thin or 1

    def spans(values: xr.DataArray) -> NDArray[Any]:
        """Kept draws by the transitions behind each."""
        return values.to_numpy().reshape(count, thin, *values.shape[2:])

    posterior, axes = trace.posterior, joint.model.effect_axes()
    theta = spans(posterior[_THETA])[:, -1] if joint.priors else np.zeros((count, 0))
    # Where a scale is fixed at zero, PyMC's effects stand in for others: see `in_use`.
    possible = joint.model.prior_effects(joint.priors, theta[:1], rng)
    effects: Values = {
        name: spans(posterior[variable_name(name)])[:, -1] * (possible.get(name, 1) != 0)
        for name in axes
        if variable_name(name) in posterior
    }
    if len(effects) < len(axes) and likelihood is not None:
        # The PyMC model integrates these out too, and they are drawn given the data.
        effects = {**likelihood.effects(theta, likelihood.variates(theta, effects), rng), **effects}
    every = {
        OUR_NAMES.get(str(name), str(name)): spans(v) for name, v in trace.sample_stats.items()
    }
    steps = every["n_steps"].astype(np.int64)
    every.setdefault("maxdepth_reached", steps >= _MOST_STEPS)
    # Thinning must hide no divergence.
    stats = {name: every[name].max(axis=1) for name in ("diverging", "maxdepth_reached", "depth")}
    stats |= {name: every[name][:, -1] for name in ("step_size", "energy", "logp") if name in every}
    draws = Draws.of(joint, settings.chains, np.asfortranarray(theta), effects)
    return replace(draws, stats=stats | {"n_steps": steps.sum(axis=1)})
