"""From a likelihood to chains: find the peaks, whiten around them, and sample."""

from dataclasses import replace

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.cores import available_cores
from bayesformula.engine.chains import Chains
from bayesformula.errors import check_array_size
from bayesformula.posterior.chains import sample, sample_if_simple
from bayesformula.posterior.joint_prior import JointPrior
from bayesformula.posterior.model import Likelihood
from bayesformula.posterior.peaks.effects import Peaks, with_effect_peaks
from bayesformula.posterior.peaks.survey import survey
from bayesformula.posterior.sampling.parts import Parts
from bayesformula.posterior.settings import Settings

# If this share of transitions moves between an effect's peaks, the chains weigh them unaided.
_LEAST_CROSSING = 0.05
_MANY_CASES = 300


class Sampler:
    """Runs chains that keep theta, and apart from it the variates of ``likelihood``.

    Attributes
    ----------
    likelihood
        The one given, or the same in coordinates that suit its peaks better.
    cells
        The cost of a gradient.
    """

    def __init__(self, joint: JointPrior, likelihood: Likelihood, settings: Settings) -> None:
        self._rng, self._settings = np.random.default_rng(settings.seed), settings
        cores = settings.cores or available_cores()
        self._landscape, peaks = survey(joint, likelihood, cores, self._rng)
        self._adopt(peaks)
        self.likelihood, self.cells = self._landscape.likelihood, self._landscape.cells
        self._has_run, self._is_unfinished = False, peaks.is_unfinished

    def _adopt(self, peaks: Peaks) -> None:
        self._mode, self._split_effects = peaks.modes[0], peaks.split_effects
        if several := len(peaks.modes) > 1:
            self._require_room(self._settings)
        self._parts = Parts(self._landscape, peaks, self._settings) if several else None

    def run(self, settings: Settings, *, progress: bool = False) -> Chains:
        """Where the settings give no target acceptance, NUTS runs only if short steps fail."""
        landscape = self._landscape
        apart = len(landscape.kept) - len(landscape.joint.priors)
        target_accept = settings.target_accept or self.likelihood.tuning.target_accept
        for_nuts = replace(settings, target_accept=target_accept)
        if self._parts is not None:
            mixed = self._parts.sample(for_nuts, progress=progress)
            return Chains.of(mixed.kept, mixed.stats, apart)
        program = landscape.whitened(self._mode)
        # The variates that a fit discards are rows' scores, which are nearly normal. With few
        # cases the parameters are not, and split HMC's long steps diverge.
        splits = not self.likelihood.keeps_variates and self.likelihood.cases >= _MANY_CASES
        if not (chains := sample_if_simple(program, settings, apart=apart, progress=progress)):
            self._require_room(settings)
            chains = sample(program, for_nuts, apart=apart, progress=progress, splits_normal=splits)
        dense, theta = np.hsplit(chains.kept, [landscape.dense])
        if not self._has_run and self.likelihood.keeps_variates:
            self._has_run = True
            # An effect may have one peak given theta's mode, and two given a typical theta.
            typical = replace(self._mode, point=self._typical(dense, chains.variates))
            peaks = with_effect_peaks(landscape.search, [typical], self._rng)
            self._split_effects = max(self._split_effects, peaks.split_effects)
            is_covered = peaks.modes == [typical] or _cross_freely(chains.variates, peaks)
            if not is_covered and not self._split_effects:
                self._adopt(peaks)
                return self.run(settings, progress=progress)
        return replace(chains, kept=theta)

    def _require_room(self, settings: Settings) -> None:
        rows, width = settings.chains * settings.draws * (settings.thin or 1), self._landscape.kept
        what = f"This fit needs NUTS, whose {rows:,} draws of {len(width):,} values"
        check_array_size(rows * len(width), what, "Lower draws= or chains=.")

    def _typical(self, dense: Floats, variates: Floats) -> Floats:
        """The inputs at the draw whose dense ones are nearest their mean."""
        scores = (dense - dense.mean(axis=0)) / (dense.std(axis=0) + 1e-300)
        row, count = (scores**2).sum(axis=1).argmin(), len(self._mode.point) - dense.shape[1]
        return np.append(dense[row], variates[row, variates.shape[1] - count :])

    @property
    def surplus(self) -> float:
        """The draws that the last run made for each one that it kept."""
        return 1.0 if self._parts is None else self._parts.surplus

    @property
    def doubts(self) -> tuple[str, ...]:
        """Why the last run may not have given each peak its share."""
        found = []
        if self._is_unfinished:
            found.append(
                "The fit has not converged: the posterior has so many peaks that the search for "
                "them stopped unfinished, and the draws may miss some. The data may not support "
                "so complex a model, as when a mixture's components do not separate. Simplify it, "
                "or give priors that rule out the peaks which make no sense."
            )
        if self._parts is not None and self._parts.doubt:
            found.append(
                "The fit has not converged: the posterior has several peaks, and "
                f"{self._parts.doubt}. Give priors that rule out the peaks which make no sense, "
                "or simplify the model."
            )
        if self._split_effects:
            found.append(
                f"The fit has not converged: at least {self._split_effects} group effects have "
                "separate peaks, too many to give each its share. That happens where a group's few "
                "rows contradict each other under a heavy-tailed family. Check those rows, or use "
                "a family with lighter tails."
            )
        return tuple(found)


def _cross_freely(variates: Floats, peaks: Peaks) -> bool:
    """Whether some effects have two peaks, and the chains often pass between those of each."""
    from_end = np.array(peaks.watched, np.int64) - len(peaks.modes[0].point)
    middles = np.mean([mode.point[from_end] for mode in peaks.modes], axis=0)
    rates = np.diff(variates[:, from_end] > middles, axis=0).mean(axis=0)
    return bool(len(rates) and rates.min() >= _LEAST_CROSSING)
