"""The density of a latent model's data, as stages on a tape."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesformula.latent import identification
from bayesformula.latent.constraints import check_markers
from bayesformula.latent.likelihood.whole import LatentLikelihood
from bayesformula.posterior.model import Likelihood
from bayesformula.priors.resolved import Prior

if TYPE_CHECKING:
    from bayesformula.latent.model import LatentModel


def build(model: "LatentModel", priors: Sequence[Prior]) -> Likelihood:
    """Prepare for sampling, refusing priors that give no posterior or contradict a marker."""
    check_markers(model.partable, priors)
    return LatentLikelihood(model, priors, identification.check(model, priors))
