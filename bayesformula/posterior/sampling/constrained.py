"""Sampling under constraints that no change of variables removes.

A trajectory diverges at a wall: a boundary past which the density is zero. So the sampler is given
a penalty in its place (``Likelihood.softened``), which leaves the density unchanged where the
constraints hold, and the draws that break them are dropped. Those that remain are a Markov chain
for the constrained posterior itself.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bayesformula.arrays import Booleans
from bayesformula.engine.chains import Chains
from bayesformula.errors import SamplingError
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Likelihood
from bayesformula.posterior.sampling.sampler import Sampler
from bayesformula.posterior.settings import Settings

# In posterior SDs. A steeper penalty lets fewer draws out, but needs a smaller step size.
_WIDTHS = 0.5 / 3.0 ** np.arange(8)
_LEAST_SHARE = 0.35
_PILOT_DRAWS = 100
_MOST_RUNS = 4


def sampler_for(
    joint: JointPrior, likelihood: Likelihood, settings: Settings, *, progress: bool
) -> tuple[Sampler, Callable[[Settings], Chains]]:
    """A sampler for the posterior, and a function that runs it within any walls."""
    for width in _WIDTHS:
        if (softened := likelihood.softened(width)) is None:
            break
        soft = Sampler(joint, softened, settings)
        pilot = replace(settings, draws=_PILOT_DRAWS, thin=1)
        share = _inside(joint, soft.run(pilot), pilot).mean(axis=1).min()
        if share >= _LEAST_SHARE:
            return soft, partial(_sample_inside, joint, soft, share, progress=progress)
    plain = Sampler(joint, likelihood, settings)
    return plain, partial(plain.run, progress=progress)


def _inside(joint: JointPrior, chains: Chains, settings: Settings) -> Booleans:
    return joint.model.admissible(joint.priors, chains.kept).reshape(settings.chains, -1)


def _sample_inside(
    joint: JointPrior, soft: Sampler, share: float, settings: Settings, *, progress: bool
) -> Chains:
    thin = settings.thin or 1
    wanted = settings.draws * thin
    for run in range(_MOST_RUNS):
        length = math.ceil(1.3 * 2**run * (wanted + 20) / share)
        chains = soft.run(replace(settings, draws=length, thin=1), progress=progress)
        inside = _inside(joint, chains, settings)
        if inside.sum(axis=1).min() >= wanted:
            break
    else:
        raise SamplingError(
            "A chain could not keep within the model's inequalities, which the data may "
            "contradict. Leave them out, and test them with hypothesis()."
        )
    ends = np.array([np.flatnonzero(chain)[thin - 1 : wanted : thin] for chain in inside])
    return chains.thinned(ends)
