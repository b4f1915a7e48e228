"""brms's default priors, as rows of the table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import isfinite

import numpy as np

from bayesformula.collation import english_key
from bayesformula.distributions.definition import Dpar
from bayesformula.distributions.links import IDENTITY, LOG, Link
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.priors.rows import Row, lineage, number_text
from bayesformula.regression.layout import table_dpar
from bayesformula.regression.structure import Free, Structure
from bayesformula.robust import scaled_mad

_LEAST_SCALE = 2.5
_ZERO_STAND_IN = 0.1


@dataclass(frozen=True, slots=True)
class _Spread:
    """Where the response lies on a link's scale, if it has a place there."""

    location: float = 0.0
    scale: float = _LEAST_SCALE
    depends_on_data: bool = False


def brms_rows(structure: Structure, parameters: Sequence[Parameter]) -> list[Row]:
    """A row for each parameter and for each class and group above it, in brms's order."""
    addresses = {
        general
        for parameter in parameters
        for general in lineage(parameter.address)
        if general.group or not (general.coef and parameter.address.group)
    }
    stated = {row.address: row for row in _stated_rows(structure)}
    return [stated.get(address, Row(address)) for address in sorted(addresses, key=_order)]


def _stated_rows(structure: Structure) -> Iterator[Row]:
    family = structure.family
    others = {dpar.name: dpar for dpar in family.definition.dpars}
    spread = _spread(structure, family.link)
    yield Row(Address("cor"), "lkj(1)")
    for name, predictor in structure.predictors.items():
        dpar, scale = table_dpar(name), number_text(spread.scale)
        scaled = partial(Row, depends_on_data=spread.depends_on_data)
        yield scaled(Address("sd", dpar=dpar), f"student_t(3, 0, {scale})", lb="0")
        if name in others:
            yield Row(Address("Intercept", dpar=dpar), others[name].intercept_prior)
            continue
        location = spread.location
        if spread.depends_on_data and predictor.offset is not None:
            location = float(f"{location - predictor.offset.mean():.15g}")
        prior = f"student_t(3, {number_text(location)}, {scale})"
        yield scaled(Address("Intercept", dpar=dpar), prior)
    for name, other in others.items():
        if isinstance(structure.dpars[name], Free):
            yield _constant_row(other, structure, spread)


def _constant_row(dpar: Dpar, structure: Structure, spread: _Spread) -> Row:
    prior, is_scaled = dpar.prior, "{scale}" in dpar.prior
    if is_scaled:
        # A residual spread is in the response's units, whatever the link of mu.
        own = spread if structure.family.link is IDENTITY else _spread(structure, IDENTITY)
        prior, is_scaled = prior.replace("{scale}", number_text(own.scale)), own.depends_on_data
    lb = number_text(dpar.lower) if isfinite(dpar.lower) else ""
    if dpar.upper != "min_Y":
        ub = number_text(dpar.upper) if isfinite(dpar.upper) else ""
        return Row(Address(dpar.name), prior, lb, ub, depends_on_data=is_scaled)
    if structure.response.is_absent:
        return Row(Address(dpar.name), lb=lb)
    return Row(Address(dpar.name), prior, lb, dpar.upper, depends_on_data=True)


def _spread(structure: Structure, link: Link) -> _Spread:
    definition, y = structure.family.definition, structure.response.y
    if definition.on_log_scale:
        link = LOG
    if link.name not in ("identity", "log", "inverse", "sqrt") or not structure.response.is_numeric:
        return _Spread()
    if link.name in ("log", "inverse"):
        y = np.where(y == 0, _ZERO_STAND_IN, y)
    with np.errstate(invalid="ignore"):
        linked = link.forward(y)
    if np.isnan(median := float(np.median(linked))):
        return _Spread(depends_on_data=True)
    deviation = float(scaled_mad(linked, median))
    return _Spread(round(median, 1), max(_LEAST_SCALE, round(deviation, 1)), depends_on_data=True)


def _order(address: Address) -> list[object]:
    return [
        english_key(text) for text in (address.dpar, address.class_, address.group, address.coef)
    ]
