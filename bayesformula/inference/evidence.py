"""The normalising constants of a prior and of a posterior, whose ratio is the evidence."""

from dataclasses import replace

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.distributions.priors import CONSTANT
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.integral import GOAL, integrate
from bayesformula.inference.sample import Sample
from bayesformula.inference.target import Target
from bayesformula.posterior import prior_draws
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.result import Result
from bayesformula.priors.resolved import Prior

_PRIOR_VALUES = 2_000_000


def posterior_target(result: Result) -> tuple[Target, Sample]:
    """The unnormalised posterior, and the fit's draws in its coordinates."""
    draws, likelihood = result.draws, result.model.likelihood(result.priors)
    latent = likelihood.latent(draws.theta, draws.effects)
    joint = JointPrior.of(result.model, result.priors)
    target = Target(joint=joint, likelihood=likelihood, n_latent=latent.shape[1])
    return target, Sample(target.points(draws.theta, latent), chains=draws.chains)


def held_at(prior: Prior, value: float) -> Prior:
    """A constant in the prior's place, so that the other parameters can be drawn without it."""
    fixed = replace(prior, distribution=CONSTANT, arguments=(value,), lower=value, upper=value)
    return replace(fixed, shift=0.0, stretch=1.0)


def prior_size(joint: JointPrior, wanted: int) -> int:
    """As many prior draws as are wanted, if they take little memory."""
    return min(wanted, max(2000, _PRIOR_VALUES // len(joint.priors)))


def kept_mass(joint: JointPrior, rng: np.random.Generator) -> Estimate:
    """The share of the stated priors that meets the model's constraints."""
    log_mass, error = prior_draws.log_kept_mass(joint, rng, 2000)
    if error:
        log_mass, error = prior_draws.log_kept_mass(joint, rng, prior_size(joint, 40_000))
    if error <= GOAL / 2:
        return Estimate(log_mass, error, "counting") if error else Estimate(log_mass)
    target = Target(joint=joint)
    starts = prior_points(target, prior_draws.draw(joint, 4000, rng))
    return integrate(target, starts, rng)[0]


def prior_points(target: Target, theta: Floats) -> Sample:
    """Prior draws in the target's coordinates, but for any that round to a bound."""
    points = target.points(theta, np.zeros((len(theta), 0)))
    return Sample(points[np.isfinite(points).all(axis=1)])


def marginal_likelihood(result: Result, rng: np.random.Generator) -> Estimate:
    """The density of the data under the model and its priors, which must be proper."""
    target, draws = posterior_target(result)
    return integrate(target, draws, rng, are_draws=True)[0] / kept_mass(target.joint, rng)
