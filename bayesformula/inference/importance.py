"""The integral of a density, by adaptive importance sampling."""

from math import inf, lgamma, log, pi

import numpy as np
from scipy.special import softmax

from bayesformula.arrays import Floats
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.proposal import Proposal
from bayesformula.inference.sample import (
    Sample,
    effective_size,
    flattened,
    log_mean,
    relative_error,
)
from bayesformula.inference.target import FEW_COORDINATES, Target
from bayesformula.posterior.mode import find_mode

_METHOD = "integration"
_MOST_ROUNDS, _GRADIENT_ROUNDS = 10, 2
_BATCH = 8000
_MOST_BATCHES = 8
_GOAL, _COSTLY_GOAL, _HOPELESS = 0.008, 0.012, 0.04
_FEWEST_EFFECTIVE = 5
# A few Cauchy draws keep the weights bounded where the density has heavy tails.
_CAUCHY_SHARE = 0.05


def integrate(
    target: Target, starts: Floats, rng: np.random.Generator, *, least: int = 0
) -> tuple[Estimate, Sample]:
    """The integral and weighted draws, given points that roughly follow the density.

    The draws go on until the error is small and their effective number is at ``least`` this.
    """
    adapt, goal = (_adapted, _GOAL) if target.size <= FEW_COORDINATES else (_balanced, _COSTLY_GOAL)
    proposal = adapt(target, starts, rng)
    # Draws that shaped the proposal would bias the estimate, so these are fresh.
    batches = []
    for _ in range(_MOST_BATCHES):
        batches.append(_weighted(target, proposal, _BATCH, rng))
        log_weights = np.concatenate([log_weights for _, log_weights in batches])
        error = relative_error(log_weights)
        is_hopeless = len(batches) > 1 and error > _HOPELESS
        if is_hopeless or (error <= goal and effective_size(log_weights) >= least):
            break
    # So few points say nothing of the integral, nor of its error or the density's shape.
    if effective_size(log_weights) < max(target.size, _FEWEST_EFFECTIVE):
        return Estimate(-inf, inf, _METHOD), Sample(starts)
    weights = softmax(log_weights)
    points, kept = np.vstack([points for points, _ in batches]), weights > 0
    mass = Estimate(float(log_mean(log_weights)), error, _METHOD)
    return mass, Sample(points[kept], weights[kept])


def _adapted(target: Target, starts: Floats, rng: np.random.Generator) -> Proposal:
    proposal, size = Proposal.matching(starts), 1000 + 150 * target.size
    freedom, previous = _freedom(target.size), 0.0
    for round_ in range(_MOST_ROUNDS):
        points, log_weights = _weighted(target, proposal, size, rng)
        efficiency = effective_size(log_weights) / size
        if round_ == 0 and efficiency < 0.05:
            proposal = _at_mode(target, starts, proposal)
            continue
        if efficiency == 0:
            break
        # Distant points count for less in a t distribution's scale.
        weights = flattened(log_weights) / (freedom + (proposal.whiten(points) ** 2).sum(axis=1))
        weights /= weights.sum()
        mean = weights @ points
        proposal = Proposal.dense(mean, (points - mean).T * weights @ (points - mean))
        if efficiency > 0.5 or 0.1 < efficiency < 1.15 * previous:
            break
        previous = efficiency
    return proposal


def _balanced(target: Target, starts: Floats, rng: np.random.Generator) -> Proposal:
    """In many dimensions the weights are too uneven to learn from, but the gradients serve."""
    proposal = target.proposal(starts)
    for _ in range(_GRADIENT_ROUNDS):
        points = proposal.colour(rng.standard_normal((1000 + 3 * target.size, target.size)))
        # Gradients say nothing of walls.
        if np.isfinite(target.program.log_density(points[:50])).mean() < 0.5:
            break
        proposal = target.proposal(points)
    return proposal


def _at_mode(target: Target, starts: Floats, proposal: Proposal) -> Proposal:
    """Far in a tail the other parameters move a long way, as sigma does to absorb a misfit."""
    best = starts[[target.program.log_density(starts[:200]).argmax()]]
    spread = np.linalg.norm(proposal.root, axis=1)
    mode = find_mode(target.program, best, spread, np.arange(target.size))
    return Proposal.dense(mode.point, mode.root @ mode.root.T)


def _freedom(size: int) -> float:
    return 2 + size / 4 if size <= FEW_COORDINATES else size


def _weighted(
    target: Target, proposal: Proposal, count: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    size, freedom = target.size, _freedom(target.size)
    mixers = rng.chisquare(freedom, count) / freedom
    heavy = rng.random(count) < _CAUCHY_SHARE
    mixers[heavy] = rng.standard_normal(heavy.sum()) ** 2
    whitened = rng.standard_normal((count, size)) / np.sqrt(mixers)[:, None]
    squares = np.einsum("ij,ij->i", whitened, whitened)
    log_proposal = np.logaddexp(
        log(_CAUCHY_SHARE) + _log_student(squares, size, 1.0),
        log(1 - _CAUCHY_SHARE) + _log_student(squares, size, freedom),
    )
    points = proposal.colour(whitened)
    return points, target.program.log_density(points) - log_proposal + proposal.log_volume


def _log_student(squares: Floats, size: int, freedom: float) -> Floats:
    constant = lgamma((freedom + size) / 2) - lgamma(freedom / 2) - size / 2 * log(freedom * pi)
    return constant - (freedom + size) / 2 * np.log1p(squares / freedom)
