"""A regression's likelihood, in whichever exact form is easiest to sample."""

from collections.abc import Sequence
from functools import partial

from bayesformula.arrays import Floats
from bayesformula.posterior.model import Likelihood
from bayesformula.priors.parameters import Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.regression.checks.population import require_posterior
from bayesformula.regression.checks.propriety import Propriety
from bayesformula.regression.likelihood.collapsed import CollapsedLikelihood
from bayesformula.regression.likelihood.correlated import CorrelatedLikelihood
from bayesformula.regression.likelihood.measured import MeasuredLikelihood
from bayesformula.regression.likelihood.measured_normal import MeasuredNormalLikelihood
from bayesformula.regression.likelihood.mixture import MixtureLikelihood, with_order_kept
from bayesformula.regression.likelihood.monotonic import (
    MonotonicLikelihood,
    require_overlapping_steps,
)
from bayesformula.regression.likelihood.nonlinear import NonlinearLikelihood
from bayesformula.regression.likelihood.normal import NormalLikelihood, NormalResponse
from bayesformula.regression.likelihood.penalised import PenalisedLikelihood
from bayesformula.regression.likelihood.plain import PlainLikelihood
from bayesformula.regression.likelihood.recentred import RecentredLikelihood
from bayesformula.regression.likelihood.rowwise import RowwiseLikelihood
from bayesformula.regression.likelihood.weight_pilot import Build, Inner
from bayesformula.regression.pilot.curve_fits import curve_starts
from bayesformula.regression.pilot.tangent import tangent
from bayesformula.regression.products import Products
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.term import Expansion
from bayesformula.regression.transforms.far_slopes import FarSlope


def build(
    structure: Structure,
    parameters: Sequence[Parameter],
    priors: Sequence[Prior],
    *,
    recentre: bool = True,
) -> Likelihood:
    """Choose a likelihood, refusing data and priors that give no proper posterior."""
    propriety = Propriety(parameters, priors)
    propriety.require_levels(structure.unpenalised())
    propriety.require_repeats(structure.unpenalised())
    propriety.require_length_priors(structure)
    of_columns: Build = partial(_of_columns, None if structure.terms else propriety)
    if structure.shares:
        propriety.require_all_proper()
        propriety.require_unheaped(structure)
        priors, of_columns = with_order_kept(structure, priors), MixtureLikelihood
    elif structure.curve:
        propriety.require_curve_priors(structure.curve.expression)
        starts = curve_starts(structure, priors)
        require_posterior(tangent(structure, starts[0]), propriety)
        of_columns = partial(_of_curve, structure, starts)
    elif structure.terms:
        require_posterior(structure.unpenalised(), propriety)
        require_overlapping_steps(structure, propriety)
    for each in structure.measurements:
        propriety.require_units(each)
    if MeasuredNormalLikelihood.suits(structure):
        return MeasuredNormalLikelihood(structure, priors)
    if structure.measurements:
        of_columns = MeasuredLikelihood
    known = Expansion | Products if structure.measurements else Expansion
    is_monotonic = MonotonicLikelihood.suits(structure)
    if not (is_monotonic or all(isinstance(t, known) for t in structure.terms.values())):
        return PlainLikelihood(structure, priors)

    def chosen(structure: Structure, priors: Sequence[Prior] = priors) -> Likelihood:
        if MonotonicLikelihood.suits(structure):
            return MonotonicLikelihood(structure, priors, chosen)
        if structure.with_terms(Expansion).terms:
            return PenalisedLikelihood(structure, priors, of_columns)
        return of_columns(structure, priors)

    if recentre and (slopes := [far for b in structure.groups if (far := FarSlope.of(b, priors))]):
        return RecentredLikelihood(structure, slopes, priors, chosen)
    return chosen(structure)


def _of_curve(
    whole: Structure, starts: Floats, structure: Structure, priors: Sequence[Prior]
) -> Inner:
    """``starts`` are those of the ``whole`` model, which lacks any steps of monotonic effects."""
    if whole.with_terms(Products).terms:
        starts = curve_starts(structure, priors)
    return NonlinearLikelihood(starts, structure, priors)


def _of_columns(
    propriety: Propriety | None, structure: Structure, priors: Sequence[Prior]
) -> Inner:
    """These forms read only population-level columns and group terms."""
    assert not structure.terms
    if structure.residuals:
        return CorrelatedLikelihood(structure, priors, propriety)
    response = NormalResponse.of(structure)
    if response is None or (structure.groups and not CollapsedLikelihood.suits(structure)):
        return RowwiseLikelihood(structure, priors, propriety)
    if structure.groups:
        return CollapsedLikelihood(structure, response, priors, propriety)
    return NormalLikelihood(response, priors, propriety)
