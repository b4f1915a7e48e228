"""Running chains on a whitened density."""

from functools import partial
from typing import Any

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine import nuts, short_steps
from bayesformula.engine.chains import Chains
from bayesformula.engine.program import Program
from bayesformula.engine.tape import Tape
from bayesformula.errors import PriorError
from bayesformula.posterior.coordinates import Coordinates
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.settings import Settings
from bayesformula.priors.resolved import alike

_START_RADIUS = 1.5


def sample(
    program: Program,
    settings: Settings,
    *,
    apart: int = 0,
    progress: bool = False,
    splits_normal: bool = False,
) -> Chains:
    """Run NUTS on a whitened program, under settings that leave nothing open."""
    assert settings.target_accept is not None
    return nuts.sample(
        program,
        lambda rng: _near_origin(program, rng, is_wide=splits_normal),
        **_lengths(settings),
        target_accept=settings.target_accept,
        splits_normal=splits_normal,
        apart=apart,
        progress=progress,
    )


def sample_if_simple(
    program: Program, settings: Settings, *, apart: int, progress: bool
) -> Chains | None:
    """The same in a few steps for each draw, if the settings and the posterior allow."""
    is_short = (settings.warmup or 0) < short_steps.LEAST_WARMUP
    if settings.target_accept or is_short or not program.n_inputs:
        return None
    start = partial(_near_origin, program, is_wide=False)
    return short_steps.sample(program, start, **_lengths(settings), apart=apart, progress=progress)


def _lengths(settings: Settings) -> dict[str, Any]:
    given = {name: getattr(settings, name) for name in ("chains", "draws", "warmup", "seed")}
    return given | {"thin": settings.thin or 1, "cores": settings.cores or available_cores()}


def sample_prior(joint: JointPrior, valid: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Nearly independent draws from a prior whose constraints defeat rejection.

    ``valid`` holds any draws that are known to meet them.
    """
    spread = np.full(len(joint.priors), 0.25)
    for prior, positions in alike(joint.factors):
        spread[positions] = np.ptp(prior.ppf([0.25, 0.75])) / 4
    # Points ever nearer the priors' medians, where constraints are likeliest to hold, and then
    # ever further from them, for an inequality that only their tails meet.
    reach = np.append(np.linspace(1, 0, 1000) ** 2, np.geomspace(1, 100, 1000))
    proposals = joint.propose(len(reach), rng)
    medians = np.median(proposals, axis=0)
    points = medians + reach[:, None] * (proposals - medians)
    coordinates = Coordinates(joint)
    tape = Tape(len(coordinates))
    joint.add_to(tape, theta := coordinates.constrain(tape, tape.inputs))
    joint.model.add_constraints(joint.priors, tape, theta)
    heights, _ = tape.program().gradient(coordinates.locate(points, spread)[0])
    # Under constraints this tight the mode may lie on their edge, which is no place to start.
    if not len(starts := np.vstack([valid, points[np.isfinite(heights)][:4]])):
        raise PriorError(
            "No values were found that the priors allow and that also meet the model's "
            "constraints (ordered thresholds, positive-definite matrices, inequalities). "
            "Widen the priors or their bounds."
        )
    (start,), scale = coordinates.locate(starts[-1:], spread)
    program = tape.whitened(start, np.diag(scale), np.zeros(0)).program(keep=theta)
    seed = int(rng.integers(2**31))
    settings = Settings(draws=-(-size // 4), warmup=500, thin=5, target_accept=0.9, seed=seed)
    return sample(program, settings).kept[:size]


def _near_origin(program: Program, rng: np.random.Generator, *, is_wide: bool) -> Floats:
    """A chain's first point: a random one, halved until its density is near enough the mode's."""
    direction = rng.uniform(-_START_RADIUS, _START_RADIUS, program.n_inputs)
    if is_wide:
        # nutpie's first scales are the inverse gradients, and of thousands some would be near zero.
        direction = np.sign(direction)
    least = program.log_density(np.zeros((1, program.n_inputs)))[0] - 10 - 2 * program.n_inputs
    for _ in range(40):
        if program.gradient(direction[None])[0][0] > least:
            break
        direction /= 2
    return direction
