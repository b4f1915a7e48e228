"""The normalising constants of a prior and of a posterior, whose ratio is the evidence."""

from collections.abc import Iterable
from itertools import compress, count, islice
from math import ceil, inf, log, sqrt

import numpy as np

from bayesformula import limits
from bayesformula.arrays import Booleans, Floats
from bayesformula.inference import sequential, vine
from bayesformula.inference.estimate import CERTAIN, Estimate
from bayesformula.inference.integral import GOAL, integrate
from bayesformula.inference.overflow import require_decidable
from bayesformula.inference.polytope import Polytope, Rows
from bayesformula.inference.portions import posterior_mass
from bayesformula.inference.sample import Sample
from bayesformula.inference.target import Target
from bayesformula.posterior import prior_draws
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.result import Result

_PRIOR_VALUES = 2_000_000
_MOST_BATCHES = 25
_CHECKED_DRAWS = 6


def posterior_target(result: Result) -> tuple[Target, Sample]:
    """The unnormalised posterior, and the fit's draws in its coordinates."""
    draws = result.draws
    peaks = [np.median(draws.theta[draws.peaks == k], axis=0) for k in np.unique(draws.peaks)]
    likelihood = result.model.likelihood(result.priors).as_kept().around(peaks[0], is_alone=True)
    rows = np.arange(len(draws))
    # The estimators hold several copies, so they get only some of the draws of very many effects.
    if (excess := 8 * len(draws) * result.model.count_effects() / limits.ARRAY_BYTES) > 1:
        rows = draws.by_chain(rows)[:, :: ceil(4 * excess)].ravel()
    theta = draws.theta[rows]
    variates = likelihood.variates(theta, {name: x[rows] for name, x in draws.effects.items()})
    target = Target(
        joint=result.joint, likelihood=likelihood, n_variates=variates.shape[1], landmarks=peaks
    )
    return target, Sample(target.points(theta, variates), chains=draws.chains)


def prior_size(joint: JointPrior, wanted: int) -> int:
    """As many prior draws as are wanted, if they take little memory."""
    return min(wanted, max(2000, _PRIOR_VALUES // len(joint.priors)))


def kept_mass(joint: JointPrior, rng: np.random.Generator) -> Estimate:
    """The share of the stated priors that meets the model's constraints."""
    folded = Estimate(sum(block.log_folded_mass for block in joint.blocks))
    if joint.holds(joint.propose(2000, rng)).all():
        return folded
    require_decidable(joint, rng)
    if (found := _built_up(joint, rng)) and found.error <= GOAL:
        return found
    size = prior_size(joint, 40_000)
    counted = folded * mean_of(joint.holds(joint.propose(size, rng)) for _ in count())
    best = found if found and found.error < counted.error else counted
    if best.error <= 2 * GOAL:
        return best
    target = Target(joint=joint)
    starts = prior_points(target, prior_draws.draw(joint, 4000, rng))
    sampled = integrate(target, starts, rng)[0]
    return sampled if sampled.error < best.error / 2 else best


def _built_up(joint: JointPrior, rng: np.random.Generator) -> Estimate | None:
    """The kept mass, by drawing each value within the bounds that the earlier ones leave."""
    if (found := vine.kept_mass(joint, rng)) is None:
        return None
    for block in (each for each in joint.coupled if each.is_product):
        priors = list(block.priors.values())
        is_free = np.array([not prior.is_constant for prior in priors])
        constants = np.where(is_free, 0.0, [prior.lower for prior in priors])
        lesser, greater = np.reshape(block.rises, (-1, 2)).T[:, :, None] == block.members
        steps = 1.0 * greater - lesser
        rows = Rows(steps[:, is_free], steps @ constants, ("",) * len(steps))
        if is_free.any():
            found *= sequential.mass(Polytope(rows[:0], rows), list(compress(priors, is_free)), rng)
    return found


def restricted_mass(joint: JointPrior, rng: np.random.Generator) -> Estimate:
    """The share of what the constraints keep that also meets any restriction by the effects."""
    if joint.model.restriction is None:
        return CERTAIN
    return mean_of(batch.chances for batch in prior_draws.restricted_proposals(joint, rng))


def mean_of(batches: Iterable[Floats | Booleans]) -> Estimate:
    """The mean of independent values that are not negative, from as few batches as will do."""
    values, found = np.zeros(0), Estimate(-inf, inf)
    for batch in islice(batches, _MOST_BATCHES):
        values = np.append(values, batch)
        if mean := values.mean():
            found = Estimate(log(mean), values.std() / mean / sqrt(len(values)), "counting")
        if found.error <= GOAL / 2:
            break
    return found


def prior_points(target: Target, theta: Floats) -> Sample:
    """Prior draws in the target's coordinates, but for any that round to a bound."""
    points = target.points(theta, np.zeros((len(theta), 0)))
    return Sample(points[np.isfinite(points).all(axis=1)], chains=1)


def marginal_likelihood(result: Result, rng: np.random.Generator) -> Estimate:
    """The density of the data under the model and its priors, which must be proper."""
    target, draws = posterior_target(result)
    mass = posterior_mass(target, draws, rng)
    found = mass / kept_mass(target.joint, rng) / restricted_mass(target.joint, rng)
    # A small error in each row's integral adds up over the rows.
    places = np.linspace(0, len(result.draws) - 1, _CHECKED_DRAWS).astype(int)
    values = {name: each[places] for name, each in result.draws.values.items()}
    gaps = result.model.likelihood(result.priors).shortfall(values, rng)
    return found * Estimate(gaps.mean(), gaps.std(ddof=1) / sqrt(len(gaps)))
