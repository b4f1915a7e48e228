"""Coordinates for a linked response, from the pilot fit of its own regression.

The guide ignores the other responses. Its errors cost speed and never accuracy.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.engine.tape import Slots, Tape
from bayesformula.posterior.model import Likelihood, Start, Tuning, Values
from bayesformula.posterior.tape_ops import TapeOps
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood import build
from bayesformula.regression.likelihood.common import add_standard_normal
from bayesformula.regression.likelihood.normal import NormalLikelihood
from bayesformula.regression.likelihood.penalised import PenalisedLikelihood
from bayesformula.regression.likelihood.piloted import PilotedLikelihood
from bayesformula.regression.likelihood.plain import PlainLikelihood
from bayesformula.regression.likelihood.recentred import RecentredLikelihood
from bayesformula.regression.multivariate.layout import Member
from bayesformula.regression.pilot.approximation import Approximation
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.term import Expansion

# A row whose predictor is only a stand-in would inflate the noise, so it counts for little.
_STAND_IN_WEIGHT = 0.05


class Guide(Likelihood):
    """Has the guesses and changes of variable of a likelihood, but no density of its own.

    Attributes
    ----------
    columns
        The response's structure, with known columns for its terms.
    smooths, n_weights
        The effects that the pilot has coordinates for, and their size. Any others are non-centred.
    """

    def __init__(self, member: Member, priors: Sequence[Prior]) -> None:
        self.member, outcome = member, member.outcome
        self._priors, weights = priors, 1.0 - outcome.missing
        for places in outcome.sources.values():
            if (places < 0).any():
                weights[places >= 0] *= _STAND_IN_WEIGHT
        structure = _with_stand_ins(outcome.weighted(weights))
        self._own = outcome.with_structure(structure, member.parameters).likelihood(priors)
        if isinstance(self._own, RecentredLikelihood):
            self._own = build(structure, member.parameters, priors, recentre=False)
        if not isinstance(self._own, NormalLikelihood | PilotedLikelihood | PenalisedLikelihood):
            self._own = PlainLikelihood(structure, priors)
        self.columns = structure.unpenalised()
        self.tuning, self.cases, self.cautions = (
            self._own.tuning,
            self._own.cases,
            self._own.cautions,
        )
        is_penalised = isinstance(self._own, PenalisedLikelihood)
        self.smooths = structure.effects if is_penalised else []
        self._others = [e for e in outcome.structure.effects if e not in self.smooths]
        self._left_out = sorted({*outcome.structure.hyperparameters} - {*structure.hyperparameters})
        # Only a smooth's own likelihood can integrate its weights out.
        if self._left_out or self.smooths:
            self.tuning = Tuning(warmup=max(self.tuning.warmup, 400), target_accept=0.95)
        self.n_weights = sum(effect.size for effect in self.smooths)
        self.size = self.n_weights + sum(effect.size for effect in self._others)

    def start(self) -> Start:
        own = self._own.start()
        theta, spread = own.theta.copy(), own.spread.copy()
        if left_out := self._left_out:
            plain = PlainLikelihood(self.member.outcome.structure, self._priors).start()
            theta[:, left_out], spread[left_out] = plain.theta[0, left_out], plain.spread[left_out]
        return Start(theta=theta, spread=spread)

    def further_starts(self, peak: Floats, rng: np.random.Generator) -> Floats:
        return self._own.further_starts(peak, rng)

    def around(self, peak: Floats, *, is_alone: bool) -> Self:
        remade = copy(self)
        remade._own = self._own.around(peak, is_alone=is_alone)
        return remade

    def arrange(self, tape: Tape, theta: Slots, variates: Slots) -> Slots:
        # A change that keeps a link's range would go by the guide's predictor, not the true one.
        if isinstance(own := self._own, PilotedLikelihood) and own.smoothed() is not own:
            return PilotedLikelihood.arrange(own, tape, theta, variates)
        return own.arrange(tape, theta, variates)

    def add_to(self, tape: Tape, theta: Slots, variates: Slots) -> None:
        raise NotImplementedError

    def estimates(self) -> Mapping[int, tuple[float, float]]:
        return self._own.estimates()

    def term_effects(self, tape: Tape, theta: Slots, variates: Slots) -> dict[str, Slots]:
        """The effects of the terms at some variates, whose density it adds."""
        weights, z, effects = variates[: self.n_weights], variates[self.n_weights :], {}
        if isinstance(self._own, PenalisedLikelihood):
            weights = self._own.weights(tape, theta, weights)
        for effect in self.smooths:
            effects[effect.name], weights = weights[: effect.size], weights[effect.size :]
        if len(z):
            add_standard_normal(tape, z)
        for effect in self._others:
            own, z = z[: effect.size, None], z[effect.size :]
            effects[effect.name] = effect.coloured(TapeOps(tape), theta, own)[:, 0]
        return effects

    def term_variates(self, theta: Floats, effects: Values) -> Floats:
        """Invert ``term_effects``."""
        parts = [theta[:, :0]]
        if isinstance(self._own, PenalisedLikelihood):
            parts.append(self._own.weight_variates(theta, effects))
        for effect in self._others:
            parts.append(effect.standardised(theta.T, effects[effect.name].T[:, None])[:, 0].T)
        return np.hstack(parts)

    def centre(self) -> Floats:
        """The pilot's theta, followed by its weights for the ``smooths``."""
        own, size = self.start().theta[0], len(self._priors)
        found = self._inner.start().theta[0]
        return np.append(own, np.linalg.solve(self._to_inner, found[size:]))

    def approximation(self) -> Approximation | None:
        """What the pilot found about any group effects, with ``coupling`` to the ``centre``."""
        if not (isinstance(inner := self._inner, PilotedLikelihood) and self.columns.groups):
            return None
        own, weights = np.hsplit(inner.approximation.coupling, [len(self._priors)])
        return replace(inner.approximation, coupling=np.hstack([own, weights @ self._to_inner]))

    @property
    def _inner(self) -> Likelihood:
        return self._own.pilot.inner if isinstance(self._own, PenalisedLikelihood) else self._own

    @property
    def _to_inner(self) -> Floats:
        own = self._own
        return own.pilot.to_inner.toarray() if isinstance(own, PenalisedLikelihood) else np.eye(0)


def _with_stand_ins(structure: Structure) -> Structure:
    """With known columns in place of the terms that have no fast form."""
    bare = structure.unpenalised()
    predictors = {}
    for name, predictor in structure.predictors.items():
        kept = {site: term for site, term in predictor.terms.items() if isinstance(term, Expansion)}
        others = {site: term for site, term in predictor.terms.items() if site not in kept}
        predictors[name] = replace(replace(predictor, terms=others).unpenalised(), terms=kept)
    return bare.with_predictors(predictors)
