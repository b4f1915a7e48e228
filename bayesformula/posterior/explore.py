"""From a model's density to draws: find the mode, whiten around it, and run NUTS."""

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine import nuts
from bayesformula.engine.program import Program
from bayesformula.engine.tape import Slots, Tape
from bayesformula.errors import PriorError, SamplingError
from bayesformula.posterior.coordinates import Coordinates
from bayesformula.posterior.density import add_prior, load_common_stages
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.mode import find_mode
from bayesformula.posterior.model import Likelihood, Start
from bayesformula.posterior.settings import Settings

_START_RADIUS = 1.5


def whitened_program(joint: JointPrior, likelihood: Likelihood) -> Program:
    """The posterior in coordinates near a standard normal. It keeps theta, then the latent ones."""
    load_common_stages()
    start = likelihood.start()
    coordinates = Coordinates(joint, likelihood.folded)

    def record(chosen: Likelihood) -> tuple[Tape, Slots]:
        tape = Tape(len(coordinates) + len(start.latent))
        free, latent = tape.inputs[: len(coordinates)], tape.inputs[len(coordinates) :]
        theta = chosen.arrange(tape, coordinates.constrain(tape, free), latent)
        add_prior(tape, joint, theta)
        chosen.add_to(tape, theta, latent)
        return tape, Slots.join([theta, latent])

    tape, kept = record(likelihood)
    smoothed = likelihood.smoothed()
    climbed = (tape if smoothed is likelihood else record(smoothed)[0]).program()
    points, spread = _starting_points(climbed, coordinates, start)
    held = np.flatnonzero(np.isin(coordinates.free, list(start.held)))
    dense = len(coordinates) + start.moving_latent
    moving = np.delete(np.arange(dense), held)
    mode = find_mode(climbed, points, spread, moving)
    root = np.diag(spread[:dense])
    root[np.ix_(moving, moving)] = mode.root
    return tape.whitened(mode.point, root, spread[dense:]).program(keep=kept)


def sample(program: Program, settings: Settings, *, progress: bool = False) -> nuts.Chains:
    """Run NUTS on a whitened program, under settings that leave nothing open."""
    assert settings.warmup is not None
    assert settings.target_accept is not None
    assert settings.seed is not None
    return nuts.sample(
        program,
        lambda rng: _near_origin(program, rng),
        chains=settings.chains,
        draws=settings.draws,
        warmup=settings.warmup,
        thin=settings.thin or 1,
        seed=settings.seed,
        target_accept=settings.target_accept,
        cores=settings.cores,
        progress=progress,
    )


def sample_prior(joint: JointPrior, starts: Floats, size: int, rng: np.random.Generator) -> Floats:
    """Nearly independent draws from a prior whose constraints defeat rejection."""
    if not len(starts):
        raise PriorError(
            "No values were found that the priors allow and that also meet the model's "
            "constraints (ordered thresholds, positive-definite matrices, inequalities). "
            "Widen the priors or their bounds."
        )
    seed = int(rng.integers(2**31))
    settings = Settings(draws=-(-size // 4), warmup=500, thin=5, target_accept=0.9, seed=seed)
    return sample(whitened_program(joint, _NoData(joint, starts)), settings).kept[:size]


class _NoData(Likelihood):
    def __init__(self, joint: JointPrior, starts: Floats) -> None:
        self._joint, self._starts = joint, starts

    def start(self) -> Start:
        spread = np.ones(len(self._joint.priors))
        for prior, positions in self._joint.alike():
            spread[positions] = np.ptp(prior.ppf(np.array([0.25, 0.75])))
        # Under constraints this tight the mode may lie on their edge, which is no place to start.
        return Start(theta=self._starts[-1:], spread=spread / 4, held=frozenset(range(len(spread))))

    def add_to(self, tape: Tape, theta: Slots, latent: Slots) -> None:
        self._joint.model.add_constraints(self._joint.priors, tape, theta)


def _starting_points(
    program: Program, coordinates: Coordinates, start: Start
) -> tuple[Floats, Floats]:
    """The guesses at which the density is finite, and each coordinate's rough scale."""
    free, spread = coordinates.locate(np.atleast_2d(start.theta), start.spread)
    points = np.hstack([free, np.tile(start.latent, (len(free), 1))])
    spread = np.concatenate([spread, start.latent_spread])
    rng = np.random.default_rng(0)
    candidates = points
    for reach in (0.3, 1, 3, 10, 30, 100, 1000, None):
        if (finite := np.isfinite(program.gradient(candidates)[0])).any():
            return candidates[finite], spread
        if reach:
            candidates = points[rng.integers(len(points), size=20)]
            candidates[:, : len(coordinates)] += (
                reach * spread[: len(coordinates)] * rng.standard_normal((20, len(coordinates)))
            )
    raise SamplingError(
        "No starting values were found at which both the priors and the data have a density "
        "above zero. Check for bounds or constant() priors that rule the data out, and for a "
        "link that can give a mean which the family does not allow."
    )


def _near_origin(program: Program, rng: np.random.Generator) -> Floats:
    """A chain's first point: dispersed around the mode, but not off a cliff."""
    direction = rng.uniform(-_START_RADIUS, _START_RADIUS, program.n_inputs)
    least = program.log_density(np.zeros((1, program.n_inputs)))[0] - 10 - 2 * program.n_inputs
    for _ in range(40):
        if program.gradient(direction[None])[0][0] > least:
            break
        direction /= 2
    return direction
