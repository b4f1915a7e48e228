"""A model's posterior over the sampler's coordinates, and the starts from which it is searched."""

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.distributions.priors import COMMON
from bayesformula.engine import bounds, correlation, linear, traced
from bayesformula.engine.loop import Loop
from bayesformula.engine.pointwise import Role
from bayesformula.engine.program import Program
from bayesformula.engine.tape import Slots, Tape
from bayesformula.errors import SamplingError
from bayesformula.posterior.blocks.independent import weighted_density
from bayesformula.posterior.coordinates import Coordinates
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.mode import Mode, aligned, climb
from bayesformula.posterior.model import Likelihood
from bayesformula.posterior.peaks.search import Search, Starts
from bayesformula.posterior.peaks.suggestions import suggestions

_MOST_INVERTED = 200
_INVERSE_STEPS = 6
_PROBE = 1e-4


class Landscape:
    """The inputs are theta's coordinates, before ``Likelihood.arrange``, and then the variates.

    Attributes
    ----------
    kept
        Theta, then the variates that the likelihood keeps.
    dense
        How many of the leading inputs are whitened together.
    """

    def __init__(self, joint: JointPrior, likelihood: Likelihood, cores: int) -> None:
        _load_common_stages()
        self.joint, self.likelihood = joint, likelihood
        self._start = start = likelihood.start()
        self.coordinates, count = Coordinates(joint, likelihood.folded), len(start.variate_noise)
        self.dense = len(self.coordinates) + start.moving_variates
        self.tape, self.kept = self._record(likelihood)
        smoothed = likelihood.smoothed()
        climbed, kept = (self.tape, self.kept) if smoothed is likelihood else self._record(smoothed)
        free, spread = self.coordinates.locate(np.atleast_2d(start.theta), start.spread)
        self._guesses = np.pad(free, [(0, 0), (0, count)])
        self.spread = np.append(spread, np.ones(count))
        self.search = Search(
            tape=climbed,
            identity=kept[: len(joint.priors) + start.moving_variates],
            spread=self.spread,
            noise=np.append(np.zeros(len(spread)), start.variate_noise),
            cases=likelihood.cases,
            suggest=self._suggest,
            cores=cores,
        )

    @property
    def cells(self) -> int:
        """The cost of a gradient, with the product that whitens it."""
        return self.search.exact.cells + self.dense**2

    def modes(self, starts: Floats) -> list[Mode]:
        """Where Newton's method leads from each start that has a density above zero."""
        found: list[Mode] = []
        for start in starts[np.isfinite(self.search.program.gradient(starts)[0])]:
            root = np.diag(self.spread[: self.dense])
            found.append(climb(self.search.program, start, root, found))
        return found

    def whitened(self, mode: Mode) -> Program:
        """The posterior in coordinates that make it about standard normal near this mode.

        The program reports the dense inputs, and then ``kept``.
        """
        tape = self.tape.whitened(mode.point, aligned(mode.root), self.spread[self.dense :])
        return tape.program(keep=Slots.join([self.tape.inputs[: self.dense], self.kept]))

    def theta(self, points: Floats) -> Floats:
        return self.search.exact.values(points)[:, : len(self.joint.priors)]

    def feasible(self) -> Floats:
        """The likelihood's guesses at which the density is finite, or else points near them."""
        rng, size = np.random.default_rng(0), len(self.coordinates)
        candidates = self._guesses
        for reach in (0.3, 1, 3, 10, 30, 100, 1000, None):
            if (finite := np.isfinite(self.search.program.gradient(candidates)[0])).any():
                return candidates[finite]
            if reach:
                candidates = self._guesses[rng.integers(len(self._guesses), size=20)]
                candidates[:, :size] += reach * self.spread[:size] * rng.standard_normal((20, size))
        raise SamplingError(
            "No starting values were found at which both the priors and the data have a density "
            "above zero. Check for bounds or constant() priors that rule the data out, and for a "
            "link that can give a mean which the family does not allow."
        )

    def locate(self, theta: Floats, near: Floats) -> Floats:
        """Inputs that give about these values of theta, found from the inputs ``near``."""
        size, spread = len(self.coordinates), self._start.spread
        points = np.array(np.broadcast_to(near, (len(theta), len(self.spread))))
        if (sampled := self.likelihood.unarranged(theta)) is not None:
            points[:, :size] = self.coordinates.locate(sampled, spread)[0]
            return points

        def plain(points: Floats) -> Floats:
            flat = self.theta(points.reshape(-1, points.shape[-1]))
            with np.errstate(all="ignore"):
                found = self.coordinates.unconstrain(flat) / self.spread[:size]
            return found.reshape(*points.shape[:-1], size)

        # Newton's method, from where the inputs would be if ``arrange`` only shifted them.
        wanted = self.coordinates.locate(theta, spread)[0] / self.spread[:size]
        points[:, :size] += np.nan_to_num(wanted - plain(points)) * self.spread[:size]
        probes = _PROBE * np.eye(size, len(self.spread)) * self.spread
        for _ in range(_INVERSE_STEPS if size <= _MOST_INVERTED else 0):
            misses = wanted - (reached := plain(points))
            if not len(rows := np.flatnonzero(np.linalg.norm(misses, axis=1) > 0.1)):
                break
            slopes = (plain(points[rows, None] + probes) - reached[rows, None]).mT / _PROBE
            inverses = np.linalg.pinv(np.nan_to_num(slopes, posinf=0, neginf=0))
            steps = (inverses @ np.nan_to_num(misses[rows, :, None]))[..., 0] @ probes / _PROBE
            trials = points[rows] + np.array([1, 0.3, 0.03, 0])[:, None, None] * steps
            errors = np.nan_to_num(np.linalg.norm(wanted[rows] - plain(trials), axis=2), nan=np.inf)
            points[rows] = trials[errors.argmin(axis=0), np.arange(len(rows))]
        return points

    def _suggest(self, peak: Mode, rng: np.random.Generator) -> list[Starts]:
        theta, sds = (each[: len(self.joint.priors)] for each in self.search.spread_at(peak))
        guesses, held = suggestions(self.joint, self.likelihood, theta, sds, rng)
        return [Starts.at(self.locate(guesses, peak.point), held[:, self.coordinates.free])]

    def _record(self, likelihood: Likelihood) -> tuple[Tape, Slots]:
        size = len(self.coordinates)
        tape = Tape(size + len(self._start.variate_noise))
        variates = tape.inputs[size:]
        theta = likelihood.arrange(
            tape, self.coordinates.constrain(tape, tape.inputs[:size]), variates
        )
        self.joint.add_to(tape, theta)
        likelihood.add_to(tape, theta, variates)
        count = len(variates) if likelihood.keeps_variates else self._start.moving_variates
        return tape, Slots.join([theta, variates[:count]])


def _load_common_stages() -> None:
    """Ready what a change of prior or data may call for, so that such a change compiles nothing."""
    for distribution in COMMON:
        roles = (Role.VARYING, Role.DATA, *[Role.DATA] * len(distribution.parameters))
        Loop.of(weighted_density(distribution.name), roles, True)
    kernels = (*bounds.KERNELS, *correlation.KERNELS, *traced.KERNELS, linear.gather, linear.clear)
    for kernel in kernels:
        _ = kernel.address
