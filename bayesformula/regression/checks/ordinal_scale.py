"""The scale of an ordinal model's latent variable, which a formula for ``disc`` can set loose."""

from collections.abc import Sequence

import numpy as np

from bayesformula.errors import PriorError
from bayesformula.priors.anchor import FIXED, Anchor
from bayesformula.priors.parameters import Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import as_arguments
from bayesformula.regression.structure import Structure


def find_anchor(structure: Structure, parameters: Sequence[Parameter]) -> Anchor | None:
    """None unless ``disc``'s coefficients can multiply it by one number in every row."""
    definition, predictors = structure.family.definition, structure.predictors
    if definition.kind != "ordinal" or (disc := predictors.get("disc")) is None:
        return None
    mu = predictors["mu"]
    if mu.offset is not None and np.ptp(mu.offset):
        return None
    if disc.intercept is not None:
        logs, otherwise = [disc.intercept], definition.dpars[0].intercept_prior
    else:
        columns = disc.design / np.maximum(np.abs(disc.design).max(axis=0), np.finfo(float).tiny)
        weights = np.linalg.lstsq(columns, np.ones(structure.rows))[0]
        if not np.allclose(columns @ weights, 1, rtol=0, atol=1e-9):
            return None
        logs, otherwise = np.array(disc.coefficients)[np.abs(weights) > 1e-6].tolist(), ""
    latent = ("mu", *structure.specific)
    sds = [c.sd for c in structure.group_columns if c.dpar in latent]
    return Anchor(
        address=parameters[logs[0]].address,
        otherwise=otherwise,
        logs=tuple(logs),
        scaled=(*mu.coefficients, *structure.on_latent_scale, *sds),
    )


def check_scale(anchor: Anchor | None, priors: Sequence[Prior]) -> tuple[str, ...]:
    """Refuse a scale that nothing sets, and give a caution if only priors do."""
    if anchor is None or priors[anchor.logs[0]].is_constant or anchor.is_set_elsewhere(priors):
        return ()
    problem = (
        "The formula for disc can multiply it by one number in every row, which the data cannot "
        "tell from dividing the thresholds and coefficients by that number"
    )
    row = as_arguments(anchor.address)
    remedy = f"To identify the model, add to prior=:\n  bf.prior({FIXED!r}, {row})"
    if not any(priors[k].is_proper for k in anchor.logs):
        raise PriorError(f"{problem}. {remedy}")
    return (f"{problem}, so their sizes come from the priors alone. {remedy}",)
