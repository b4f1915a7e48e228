"""A posterior density as a sum of portions with one peak each, which the estimators can follow."""

from dataclasses import dataclass, replace
from math import inf

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine.tape import Tape
from bayesformula.inference.estimate import Estimate, total
from bayesformula.inference.integral import integrate
from bayesformula.inference.sample import FEWEST_STARTS, Sample
from bayesformula.inference.target import Target
from bayesformula.posterior.mode import Mode, climb
from bayesformula.posterior.peaks.effects import with_effect_peaks
from bayesformula.posterior.peaks.partition import Partition
from bayesformula.posterior.peaks.search import NEGLIGIBLE, Search, Starts
from bayesformula.posterior.peaks.suggestions import suggestions
from bayesformula.posterior.proposal import Proposal
from bayesformula.robust import quantiles

_STARTS, _ENOUGH_STARTS = 2000, 300
_GIVEN_STARTS = 8


@dataclass(frozen=True, slots=True, eq=False)
class Portion:
    """A density with one peak, and points that follow it: exactly, if they ``are_draws``.

    ``log_share`` is rough, and is measured from the greatest portion's.
    """

    target: Target
    starts: Sample
    are_draws: bool = False
    log_share: float = 0.0

    def integral(self, rng: np.random.Generator, least: int = 0) -> tuple[Estimate, Sample]:
        if len(self.starts) < FEWEST_STARTS and not self.are_draws:
            return Estimate(-inf, inf), self.starts
        return integrate(self.target, self.starts, rng, are_draws=self.are_draws, least=least)


@np.errstate(all="ignore")
def portions(whole: Portion, rng: np.random.Generator, margin: float = NEGLIGIBLE) -> list[Portion]:
    """Those whose log share is within ``margin`` of the greatest, greatest first."""
    target, points = whole.target, whole.starts.points
    if target.likelihood is None or not target.n_leading:
        return [whole]
    search, size = _search(target, points), target.n_leading
    some = points[:: max(1, len(points) // 200)]
    # In many dimensions a draw of the variates is far from their mode, and their mean is near it.
    some = np.hstack([some[:, :size], np.tile(some[:, size:].mean(axis=0), (len(some), 1))])
    start = some[search.program.log_density(some).argmax()]
    first = climb(search.program, start, np.diag(search.spread[:size]))
    if first.log_density == -inf:
        return [whole]
    found = with_effect_peaks(search, search.peaks([first], rng, margin), rng)
    peaks = found.modes
    if len(peaks) == 1:
        is_first = peaks[0].root is first.root
        return [whole if is_first else Portion(target, _around(target, peaks[0], rng))]
    partition = Partition.around(peaks, found.watched)
    owners = partition.chances(points).argmax(axis=1)
    shares = [peak.log_mass - peaks[0].log_mass for peak in peaks]
    listed = []
    for part, (peak, share) in enumerate(zip(peaks, shares, strict=True)):
        confined, own = replace(target, part=(partition, part)), points[owners == part]
        if len(own) == len(points) and not part and shares[1] < -NEGLIGIBLE:
            listed.append(replace(whole, target=confined))
        else:
            starts = Sample(own) if len(own) >= _ENOUGH_STARTS else _around(confined, peak, rng)
            listed.append(Portion(confined, starts, log_share=share))
    return listed


def summed(portions: list[Portion], masses: list[Estimate]) -> Estimate:
    """The total, which is unknown if the mass of any portion that matters is."""
    if len(masses) == 1:
        return masses[0]
    pairs = zip(portions, masses, strict=False)
    known = [
        (portion, mass) for portion, mass in pairs if mass.error < inf or portion.log_share > -5
    ]
    found = total([mass for _, mass in known])
    return replace(found, error=inf) if any(m.error == inf for _, m in known) else found


def posterior_mass(target: Target, draws: Sample, rng: np.random.Generator) -> Estimate:
    """The integral over all the peaks of a density, given draws from it."""
    parts = portions(Portion(target, draws, are_draws=True), rng)
    return summed(parts, [part.integral(rng)[0] for part in parts])


def search_work(target: Target) -> float:
    """The work of the climbs from around one peak."""
    return 0.03 + (1500 + 25 * target.size) * target.work


def _search(target: Target, points: Floats) -> Search:
    likelihood, size = target.likelihood, target.n_leading
    assert likelihood is not None
    tape = Tape(target.size)
    theta = replace(target, likelihood=likelihood.smoothed()).add_to(tape, tape.inputs)
    low, high = quantiles(points[:: max(1, len(points) // 500), :size], [0.16, 0.84])
    spread = np.append(np.maximum((high - low) / 2, 1e-12), np.ones(target.n_variates))
    start = likelihood.start()

    def suggest(peak: Mode, rng: np.random.Generator) -> list[Starts]:
        target.budget.take(search_work(target))
        theta, sds = search.spread_at(peak)
        guesses, held = suggestions(target.joint, likelihood, theta, sds, rng)
        guesses = np.vstack([guesses, *target.landmarks])
        located = np.tile(peak.point, (len(guesses), 1))
        inputs = target.coordinates.locate(guesses, start.spread)[0]
        inputs = target.unchart(inputs) if target.unchart else inputs
        located[:, :size] = np.where(np.isfinite(inputs), inputs, peak.point[:size])
        # A chart mixes the coordinates, so there only all of them can be held.
        held = held.all(axis=1)[:, None] if target.unchart else held[:, target.coordinates.free]
        held = np.pad(held, [(0, len(target.landmarks)), (0, 0)], constant_values=True)
        given = points[rng.integers(len(points), size=_GIVEN_STARTS)]
        return [
            Starts.at(located, np.broadcast_to(held, (len(held), size))),
            Starts.at(given, np.zeros(given.shape, bool)),
        ]

    search = Search(
        tape=tape,
        identity=theta[: len(target.joint.priors)],
        noise=np.append(np.zeros(size), start.variate_noise),
        spread=spread,
        cases=likelihood.cases,
        suggest=suggest,
        cores=available_cores(),
    )
    return search


def _around(target: Target, peak: Mode, rng: np.random.Generator) -> Sample:
    """Points from the normal approximation at a peak, where the density is above zero."""
    normal = Proposal.at(peak)
    for shrinkage in 0.2 ** np.arange(8):
        points = normal.colour(shrinkage * rng.standard_normal((_STARTS, target.size)))
        points = points[np.isfinite(target.program.gradient(points)[0])]
        if len(points) >= _ENOUGH_STARTS:
            break
    return Sample(points)
