"""A regression's likelihood, in whichever exact form is easiest to sample."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesformula.posterior.model import Likelihood
from bayesformula.priors.resolved import Prior
from bayesformula.regression.likelihood.collapsed import CollapsedLikelihood
from bayesformula.regression.likelihood.normal import NormalLikelihood, NormalResponse
from bayesformula.regression.likelihood.propriety import Propriety
from bayesformula.regression.likelihood.rowwise import RowwiseLikelihood

if TYPE_CHECKING:
    from bayesformula.regression.model import RegressionModel


def build(model: "RegressionModel", priors: Sequence[Prior]) -> Likelihood:
    """Choose a likelihood, refusing data and priors that give no proper posterior."""
    structure, propriety = model.structure, Propriety(model.parameters, priors)
    propriety.require_levels(structure)
    response = NormalResponse.of(structure)
    if response is None:
        return RowwiseLikelihood(structure, priors, propriety)
    if structure.groups:
        return CollapsedLikelihood(structure, response, priors, propriety)
    return NormalLikelihood(response, priors, propriety)
