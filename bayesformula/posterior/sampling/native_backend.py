"""Drawing from a posterior with our own sampler, again if the first draws have problems."""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from bayesformula.engine.cache import announcing
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.sampling.conflict import conflicts
from bayesformula.posterior.sampling.constrained import sampler_for
from bayesformula.posterior.sampling.effects import effects_of
from bayesformula.posterior.sampling.peak_notes import peak_notes
from bayesformula.posterior.sampling.retry import more_careful
from bayesformula.posterior.shrunk import likelihood_of


def with_posterior(
    result: Result, rng: np.random.Generator, progress: bool, tell: Callable[[str], None]
) -> Result:
    """The result with posterior draws. ``tell`` is given the cautions known beforehand."""

    @cache
    def announce() -> None:
        if progress:
            print("Compiling, once for this kind of model ...", file=sys.stderr, flush=True)

    joint, asked, width = result.joint, result.settings, result.model.count_effects()
    with announcing(announce):
        likelihood = likelihood_of(joint)
        for caution in likelihood.cautions:
            tell(caution)
        used = asked.filled(likelihood.tuning.warmup)
        sampler, sample = sampler_for(joint, likelihood, used, progress=progress)
        while True:
            chains = sample(used)
            if chains.stats["depth"].any():
                used = used.filled(likelihood.tuning.warmup, likelihood.tuning.target_accept)
            theta = np.asfortranarray(chains.kept)
            effects = effects_of(sampler.likelihood, width, theta, chains.variates, rng, used.cores)
            draws = replace(Draws.of(joint, used.chains, theta, effects), stats=chains.stats)
            patience = likelihood.tuning.patience / sampler.surplus
            again = more_careful(asked, used, draws, sampler.cells, patience)
            if again is None:
                break
            used = again
        found = conflicts(joint, theta, sampler.likelihood.estimates())
    return replace(
        result,
        settings=used,
        posterior=draws,
        cautions=(*likelihood.cautions, *found, *joint.model.cautions(draws.values)),
        notes=(*likelihood.notes, *peak_notes(draws)),
        doubts=sampler.doubts,
    )
