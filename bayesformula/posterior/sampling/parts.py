"""Sampling a posterior with several peaks: a run on each part, mixed in the parts' true shares.

Each part has coordinates and a step size of its own, and bridge sampling finds its mass.
"""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import ceil

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import softmax

from bayesformula import limits
from bayesformula.arrays import Floats, Integers
from bayesformula.engine.chains import Chains
from bayesformula.engine.tape import Slots, Tape
from bayesformula.posterior import bridge
from bayesformula.posterior.chains import sample
from bayesformula.posterior.mode import aligned
from bayesformula.posterior.peaks.effects import Peaks
from bayesformula.posterior.peaks.landscape import Landscape
from bayesformula.posterior.peaks.partition import Partition
from bayesformula.posterior.proposal import Proposal
from bayesformula.posterior.sampling.mixing import allot, interleave
from bayesformula.posterior.settings import Settings

_MOST_PARTS = 16
_LEAST_SHARE = 1e-3
_PILOT = Settings(chains=2, draws=300, warmup=200, thin=1, target_accept=0.85)
_PILOT_ROUNDS = 2
_FEWEST_DRAWS = 1200
_LEAST_ACCEPT = 0.9
# A share's standard error, as sought and as tolerated; and the mass that may be unaccounted for.
_GOAL, _MOST_ERROR, _MOST_LOST = 0.008, 0.015, 0.02
_MOST_LENGTHENING = 6
# Where the bridge fails, the last estimate of a log mass stands, with this error.
_VAGUEST = 3.0
# Parts that overlap by this much of the smaller are sides of one peak.
_LEAST_OVERLAP = 0.15


@dataclass(frozen=True, slots=True, eq=False)
class _Run:
    """A part's draws, the inputs that they came from, and its mass."""

    chains: Chains
    points: Floats
    log_mass: float
    error: float


class Parts:
    """The parts of a posterior, shaped by pilot runs.

    Attributes
    ----------
    doubt
        After ``sample``: why the shares may be wrong, if they may.
    surplus
        After ``sample``: the draws that it made for each one that it kept.
    """

    def __init__(self, landscape: Landscape, peaks: Peaks, settings: Settings) -> None:
        self._landscape, self._watched, self.doubt = landscape, peaks.watched, ""
        self.surplus = 1.0
        modes, masses = peaks.modes[:_MOST_PARTS], [mode.log_mass for mode in peaks.modes]
        self._left_out = softmax(masses)[_MOST_PARTS:].sum()
        self._shapes = [Proposal.at(mode) for mode in modes]
        self._log_masses = np.array(masses[: len(modes)])
        self._partition = Partition.around(modes, peaks.watched)
        rng, pilot = np.random.default_rng(settings.seed), replace(_PILOT, cores=settings.cores)
        for _ in range(_PILOT_ROUNDS):
            self._refit([self._run(part, pilot, rng) for part in range(len(self._shapes))])

    def sample(self, settings: Settings, *, progress: bool = False) -> Chains:
        """Chains that move between the peaks at random. ``stats["peak"]`` numbers them."""
        rng = np.random.default_rng([settings.seed or 0, settings.draws, settings.thin or 1])
        settings = replace(settings, target_accept=max(settings.target_accept or 0, _LEAST_ACCEPT))
        if progress:
            print("Sampling around each peak in turn ...", file=sys.stderr, flush=True)
        self.surplus = 0.0

        def run(part: int, length: float) -> _Run:
            self.surplus += length / settings.draws
            return self._run(part, replace(settings, draws=ceil(length)), rng, progress)

        lengths = np.minimum(1.5 * softmax(self._log_masses), 1) * settings.draws
        lengths = np.maximum(lengths, _FEWEST_DRAWS / settings.chains)
        runs = [run(part, length) for part, length in enumerate(lengths)]
        # A run is made again if it is too short for the shares' precision, or for its own share.
        width = 2 * len(self._landscape.spread) * settings.chains * (settings.thin or 1)
        for part, share in enumerate(_shares(runs)[0]):
            # With two parts, each may cause half of the shares' variance.
            excess = 2 * (share * (1 - share) * runs[part].error / _GOAL) ** 2
            longer = lengths[part] * min(1.5 * excess, _MOST_LENGTHENING)
            if excess > 1 and 8 * width * longer <= limits.ARRAY_BYTES:
                runs[part] = run(part, longer)
        shares, errors = _shares(runs)
        counts = allot(shares, settings.chains, settings.draws, rng)
        for part, needed in enumerate(counts.max(axis=0)):
            if needed * settings.chains > len(runs[part].points):
                runs[part] = run(part, needed)

        chances = np.array([self._partition.chances(each.points).mean(axis=0) for each in runs])
        flows = shares[:, None] * chances
        self.doubt = self._doubt(errors, flows)
        return interleave([each.chains for each in runs], counts, _peaks(flows), rng)

    def _run(
        self, part: int, settings: Settings, rng: np.random.Generator, progress: bool = False
    ) -> _Run:
        landscape, shape = self._landscape, self._shapes[part]

        def confined(tape: Tape, inputs: Slots) -> Slots:
            self._partition.confine(tape, inputs, part)
            return inputs

        tape = landscape.tape.through(confined)
        kept = Slots.join([landscape.kept, tape.inputs])
        whitened = tape.through(replace(shape, root=aligned(shape.root)).colour_on).program(kept)
        settings = replace(settings, seed=int(rng.integers(2**31)))
        chains = sample(whitened, settings, progress=progress)
        values, points = np.hsplit(chains.kept, [len(landscape.kept)])
        propose = partial(Proposal.like, program := tape.program(), dense=landscape.dense)
        log_mass, error = bridge.log_integral(program, points, settings.chains, propose, rng)
        if not error <= _VAGUEST:
            log_mass, error = self._log_masses[part], _VAGUEST
        return _Run(replace(chains, kept=values), points, log_mass, error)

    def _refit(self, runs: Sequence[_Run]) -> None:
        """Shape the parts like their draws, and drop those that hold next to nothing."""
        log_masses = np.array([run.log_mass for run in runs])
        doubted = log_masses + 3 * np.array([run.error for run in runs])
        kept = np.flatnonzero(doubted >= np.logaddexp.reduce(log_masses) + np.log(_LEAST_SHARE))
        program, dense = self._landscape.tape.program(), self._landscape.dense
        self._shapes = [Proposal.like(program, runs[k].points, dense) for k in kept.tolist()]
        self._log_masses = log_masses[kept]
        self._partition = Partition.of(self._shapes, self._log_masses, self._watched)

    def _doubt(self, errors: Floats, flows: Floats) -> str:
        if self._left_out > _MOST_LOST:
            return f"there are more than {_MOST_PARTS} of them"
        if not errors.max() < _MOST_ERROR:
            return f"their shares are known only to within {min(2 * errors.max(), 1):.2f}"
        # flows[j, k] and flows[k, j] both estimate the integral of p w_j w_k, for the chances w.
        if np.abs(flows - flows.T).sum() / 2 > _MOST_LOST + 0.25 * (flows.sum() - flows.trace()):
            return "the runs at different peaks disagree on the mass between them"
        return ""


def _shares(runs: Sequence[_Run]) -> tuple[Floats, Floats]:
    """Each part's share of the mass, and its standard error."""
    shares = softmax([run.log_mass for run in runs])
    slopes = np.diag(shares) - np.outer(shares, shares)
    return shares, np.linalg.norm(slopes * [run.error for run in runs], axis=1)


def _peaks(flows: Floats) -> Integers:
    """The peak that each part belongs to, numbered from the greatest."""
    shares = flows.sum(axis=1)
    overlap = (flows + flows.T) / 2 > _LEAST_OVERLAP * np.minimum.outer(shares, shares)
    labels = connected_components(overlap, directed=False)[1]
    return np.argsort(np.argsort(-np.bincount(labels, shares)))[labels]
