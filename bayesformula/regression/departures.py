"""Where our default priors leave brms's, because those assume units or give no posterior."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import e, hypot, log

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.distributions.definition import Dpar
from bayesformula.distributions.links import IDENTITY, LOG, TAN_HALF
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.priors.rows import Row, rounded_text
from bayesformula.priors.statement import read_prior
from bayesformula.regression.components import least_sigma
from bayesformula.regression.structure import Free, Predictor, Structure
from bayesformula.robust import scaled_mad

UNIT_FREE_SCALE = 2.5
SMALL_RANGE = 0.1
ANGLE_PRIOR = "student_t(1, 0, 1)"
"""Under the link ``tan_half`` this makes every angle as likely."""

# The medians of a response for which brms's priors, made for seconds, are kept.
_NEAR_ONE = (0.1, 5.0)


def response_unit(structure: Structure) -> float:
    """The response's median, or else 1 if that is near enough or there is none."""
    median = float(np.median(structure.response.y))
    return median if median < _NEAR_ONE[0] or median > _NEAR_ONE[1] else 1.0


def departures(structure: Structure, parameters: Sequence[Parameter], scale: float) -> list[Row]:
    """Rows to put in place of brms's. ``scale`` is that of the prior on ``mu``'s group SDs."""
    rows, scales = list[Row](), dict.fromkeys(structure.predictors, scale)
    if structure.family.link is TAN_HALF and (mu := structure.predictors.get("mu")):
        angle = Dpar("angle", "tan_half", intercept_prior=ANGLE_PRIOR, open_ends=2)
        rows += _where_the_likelihood_levels_off(angle, mu, structure, parameters)
    for dpar in structure.family.definition.dpars:
        rows += _in_the_responses_units(dpar, structure, parameters)
        if predictor := structure.predictors.get(dpar.name):
            # brms scales these by the response, though on their link they have no units.
            own = scales[dpar.name] = _scale_on_its_link(dpar, predictor, structure)
            address, is_scaled = Address("sd", dpar=dpar.name), own != UNIT_FREE_SCALE
            rows.append(Row(address, _half_t(own), lb="0", depends_on_data=is_scaled))
            rows += _where_the_likelihood_levels_off(dpar, predictor, structure, parameters)
    for column in structure.group_columns:
        # A slope is for one unit of its predictor, which may be far more than the data span.
        if 0 < (reach := np.ptp(column.values)) < SMALL_RANGE:
            prior = _half_t(scales[column.dpar] / reach)
            rows.append(Row(parameters[column.sd].address, prior, depends_on_data=True))
    return rows


def proper_slopes(
    structure: Structure, parameters: Sequence[Parameter], rows: Sequence[Row]
) -> list[Row]:
    """For a mixture, in which any component can run off and leave the rows to the others."""
    stated, found = {row.address: row.prior for row in rows}, list[Row]()
    for name, predictor in structure.predictors.items():
        like = stated[Address("Intercept", dpar=name)]
        like = _half_t(UNIT_FREE_SCALE) if name in structure.shares else like
        if like.startswith(("student_t", "normal", "logistic")):
            dpar = Dpar(name, predictor.link.name, intercept_prior=like, open_ends=2)
            centred = replace(predictor, offset=None)
            found += _where_the_likelihood_levels_off(dpar, centred, structure, parameters)
    return [row for row in found if not stated.get(row.address)]


def above_rounding(component: Structure, rows: Sequence[Row]) -> list[Row]:
    """Its row for ``sigma``, bounded so that it cannot shrink onto tied responses."""
    if not (least := least_sigma(component)):
        return []
    address = Address("sigma")
    if sigma := component.predictors.get("sigma"):
        address, least = (
            Address("Intercept", dpar="sigma"),
            float(sigma.link.forward(np.array(least))),
        )
    bound = {"lb": rounded_text(least, 2), "depends_on_data": True}
    return [replace(row, **bound) for row in rows if row.address == address]  # type: ignore[arg-type]


def _scale_on_its_link(dpar: Dpar, predictor: Predictor, structure: Structure) -> float:
    if predictor.link.name == dpar.link or not (_has_units(dpar) or dpar.power):
        return UNIT_FREE_SCALE
    return UNIT_FREE_SCALE * (_typical(dpar, structure) or 1.0)


def _in_the_responses_units(
    dpar: Dpar, structure: Structure, parameters: Sequence[Parameter]
) -> Iterator[Row]:
    """The priors that a parameter would have if the response were divided by its median."""
    if not dpar.power or (unit := response_unit(structure) ** dpar.power) == 1:
        return
    shape, rate = read_prior(dpar.prior, {}).arguments
    row = Row(Address(dpar.name), _text("gamma", shape, rate / unit), depends_on_data=True)
    match structure.dpars[dpar.name]:
        case Free():
            yield replace(row, lb="0")
        case Predictor(intercept=int(position), link=link):
            if link is not IDENTITY:
                stated = read_prior(dpar.intercept_prior, {})
                *shapes, location, width = stated.arguments
                ends = (location + log(unit), width) if link is LOG else (unit, width * unit)
                row = replace(row, prior=_text(stated.distribution.name, *shapes, *ends))
            yield replace(row, address=parameters[position].address)


def _has_units(dpar: Dpar) -> bool:
    return dpar.upper == "min_Y" or "{scale}" in dpar.prior


def _where_the_likelihood_levels_off(
    dpar: Dpar, predictor: Predictor, structure: Structure, parameters: Sequence[Parameter]
) -> Iterator[Row]:
    """Proper priors, in the data's units, for a formula whose predictor could run off for ever."""
    # Known standard errors keep the likelihood up as sigma vanishes.
    ends = dpar.open_ends or int(dpar.name == "sigma" and structure.response.se is not None)
    has_units, link = _has_units(dpar), predictor.link
    # With one open end, a proper intercept at the predictors' means holds the slopes too.
    if not ends or (ends == 1 and predictor.intercept is not None and not has_units):
        return
    if not has_units and (link is not IDENTITY or link.name == dpar.link):
        stated = read_prior(dpar.intercept_prior, {})
        name, (*shape, location, width) = stated.distribution.name, stated.arguments
    elif typical := _typical(dpar, structure):
        location, above = link.forward(typical * np.array([1, e]))
        name, shape, width = "normal", [], above - location
    else:
        return
    location -= 0.0 if predictor.offset is None else float(predictor.offset.mean())

    def row(position: int, *arguments: float) -> Row:
        prior = _text(name, *shape, *arguments)
        return Row(parameters[position].address, prior, depends_on_data=True)

    levels, reach = [] if predictor.intercept is None else [predictor.intercept], 0.0
    for position, column in zip(predictor.coefficients, predictor.design.T, strict=True):
        if not parameters[position].is_effect:
            levels.append(position)
        elif step := _step(column):
            # As wide as the difference of two values drawn from the intercept's prior.
            slope = hypot(width, width) / step
            yield row(position, 0.0, slope)
            if predictor.intercept is None:
                reach = hypot(reach, slope * column.mean())
    yield from (row(position, location, hypot(width, reach)) for position in levels)


def _typical(dpar: Dpar, structure: Structure) -> float:
    """Half the least response for a shift, or else half its residual MAD. Zero if unknown."""
    if not _has_units(dpar):
        return float(dpar.typical * (response_unit(structure) if dpar.power else 1) ** dpar.power)
    if structure.response.is_absent:
        return 0.0
    y = structure.response.y
    if dpar.upper == "min_Y":
        return float(y.min()) / 2
    mu = structure.predictors["mu"]
    design = np.column_stack([np.ones(len(y)), mu.design - mu.means])
    if len(y) > 2 * design.shape[1]:
        y = y - design @ np.linalg.lstsq(design, y)[0]
    return float(scaled_mad(y, float(np.median(y))) or y.std()) / 2


def _step(column: Floats) -> float:
    """From a low value to a high one: an indicator's two values, or else two SDs."""
    least, most = column.min(), column.max()
    return float(most - least if np.isin(column, (least, most)).all() else 2 * column.std())


def _half_t(scale: float) -> str:
    return _text("student_t", 3, 0, scale)


def _text(name: str, *arguments: float) -> str:
    return f"{name}({', '.join(map(rounded_text, arguments))})"
