"""The likelihood of several responses: each one's own fast form, but for those that are linked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Self

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.posterior.model import Likelihood, Values
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.columns import triangle
from bayesformula.regression.likelihood.recentred import RecentredLikelihood
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.linked import LinkedLikelihood
from bayesformula.regression.multivariate.outcome import Outcome
from bayesformula.regression.multivariate.predict import with_unknown
from bayesformula.regression.multivariate.side_by_side import Part, SideBySide
from bayesformula.regression.structure import Structure
from bayesformula.regression.transforms.far_slopes import FarSlope


class JointLikelihood(SideBySide):
    """A missing response that predicts nothing adds nothing, and is drawn afterwards."""

    _layout: Layout
    _order: Sequence[Member]

    @classmethod
    def of(cls, layout: Layout, order: Sequence[Member], priors: Sequence[Prior]) -> Self:
        for member in order:
            member.outcome.design.require_response()
            _require_observed(member, priors)
        linked, parts = [member for member in order if layout.links(member)], []
        if linked:
            parts.append(Part(_linked(layout, linked, priors), np.arange(len(priors))))
        for member in (member for member in order if member not in linked):
            outcome = member.outcome
            own = outcome.with_structure(outcome.weighted(~outcome.missing), member.parameters)
            parts.append(Part(own.likelihood(member.priors(priors)), member.places, member.naming))
        made = cls(parts, len(priors))
        made._layout, made._order = layout, order
        return made

    def effects(self, theta: Floats, variates: Floats, rng: np.random.Generator) -> Values:
        drawn = super().effects(theta, variates, rng)
        return with_unknown(self._layout, self._order, theta, drawn, rng, given_data=True)


def _linked(layout: Layout, members: Sequence[Member], priors: Sequence[Prior]) -> Likelihood:
    """Each response's far slopes are worked out about their predictors' means."""
    blocks = layout.groups.groups
    found = (FarSlope.of(block, priors, {*m.places}) for m in members for block in blocks)
    if not (slopes := [far for far in found if far]):
        return LinkedLikelihood(layout, members, priors)

    def build(groups: Structure) -> Likelihood:
        values = {column.key: column.values for column in groups.group_columns}
        outcomes = {m.resp: _with_group_values(m, values) for m in layout.members}
        centred = Layout(outcomes, rescor=bool(layout.rescor))
        own = [centred.members[layout.members.index(member)] for member in members]
        return LinkedLikelihood(centred, own, priors)

    return RecentredLikelihood(layout.groups, slopes, priors, build)


def _with_group_values(member: Member, values: Mapping[tuple[str, int, str], Floats]) -> Outcome:
    structure = member.outcome.structure.with_group_columns(
        lambda c: replace(c, values=values[member.key(c)])
    )
    outcome = object.__new__(Outcome)
    vars(outcome).update(vars(member.outcome), structure=structure)
    return outcome


def _require_observed(member: Member, priors: Sequence[Prior]) -> None:
    """Refuse coefficients that only rows without the response could tell, such as a lost arm's."""
    outcome = member.outcome
    if not outcome.missing.any() or outcome.is_source:
        return
    propriety, seen = Propriety(member.parameters, member.priors(priors)), 1.0 - outcome.missing
    where = f"In the rows that have {outcome.structure.response.name}, "
    for predictor in outcome.structure.unpenalised().predictors.values():
        if predictor.intercept is not None:
            # At the means of all the rows, the intercept's prior would hide the gap.
            predictor = replace(predictor, means=seen @ predictor.design / seen.sum())
        propriety.require_independent(predictor, triangle(predictor, seen), seen, where)
