"""What the likelihoods that rest on a pilot fit have in common."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.posterior.model import Likelihood, Start
from bayesformula.priors.resolved import Prior
from bayesformula.regression.events import row_weights
from bayesformula.regression.likelihood.factors import Factors
from bayesformula.regression.likelihood.pilot import Density, Pilot
from bayesformula.regression.likelihood.rescaling import FEW, Rescaling
from bayesformula.regression.likelihood.ridge import Ridge
from bayesformula.regression.structure import Free, Structure


class PilotedLikelihood(Likelihood):
    """Takes its starting values, estimates and rescaling from a pilot fit.

    Parameters
    ----------
    n_latent
        How many of the effects are sampled.
    """

    def __init__(self, structure: Structure, priors: Sequence[Prior], *, n_latent: int) -> None:
        self._structure, self._priors, self._factors = structure, priors, Factors(structure)
        self._n_latent = n_latent
        sigma = structure.dpars.get("sigma")
        self._sigma = sigma.position if isinstance(sigma, Free) else None

    @abstractmethod
    def _density(self) -> Density:
        """The rows' log-likelihood, for the pilot."""

    def start(self) -> Start:
        found = self._pilot.approximation
        spread = found.spread
        for factor in self._factors.all:
            precision = factor.n_levels**-0.5
            spread[factor.sds] = precision * found.theta[factor.sds]
            for block in factor.blocks:
                spread[list(block.correlations)] = precision
        return Start(
            theta=found.theta[None],
            spread=spread,
            latent=np.zeros(self._n_latent),
            latent_spread=np.ones(self._n_latent),
        )

    def arrange(self, tape: Tape, theta: Slots, latent: Slots) -> Slots:
        found, factors = self._pilot.approximation, self._factors
        if factors.all and self._sigma is not None:
            weights = row_weights(self._structure.response)
            if ridge := Ridge.of(self._priors, found.theta, self._sigma, factors.all[0], weights):
                theta = ridge.apply(tape, theta)
        loadings = {
            int(k): found.loadings[factors.sds == k] / found.theta[k]
            for factor in factors.all
            for k in factor.sds
            if factor.n_levels < FEW and not self._priors[k].is_constant
        }
        is_short = self._structure.rows - len(self._pilot.coefficients) < FEW
        rescaling = Rescaling.of(
            self._priors,
            found.theta,
            self._pilot.coefficients,
            found.root,
            found.prior_precision,
            loadings,
            self._sigma if is_short else None,
        )
        return theta if rescaling is None else rescaling.apply(tape, theta)

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        return self._pilot.estimates()

    @cached_property
    def _pilot(self) -> Pilot:
        return Pilot(self._structure, self._factors, self._priors, self._density())


def evaluate(stages: Callable[..., Slots], *arrays: Floats) -> Floats:
    """Run ``stages(tape, *slots)`` natively on each row of some arrays of draws."""
    edges = np.cumsum([0, *(array.shape[1] for array in arrays)])
    tape = Tape(int(edges[-1]))
    results = stages(tape, *(tape.inputs[a:b] for a, b in pairwise(edges)))
    return tape.program(keep=results).values(np.hstack(arrays))
