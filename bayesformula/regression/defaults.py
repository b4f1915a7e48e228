"""The default priors, brms's or our own, as rows of the table."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import inf, isfinite, log

import numpy as np

from bayesformula.collation import english_key
from bayesformula.distributions.definition import Dpar
from bayesformula.distributions.links import IDENTITY, LOG, TAN_HALF, Link
from bayesformula.priors.anchor import FIXED, Anchor
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.priors.rows import Row, lineage, number_text, rounded_text
from bayesformula.priors.shrinkage import Size
from bayesformula.priors.simplex import UNIFORM
from bayesformula.regression import baseline
from bayesformula.regression.components import SHARES, components, in_mixture
from bayesformula.regression.departures import (
    ANGLE_PRIOR,
    SMALL_RANGE,
    UNIT_FREE_SCALE,
    above_rounding,
    departures,
    proper_slopes,
    response_unit,
)
from bayesformula.regression.intercepts import with_wider_intercepts
from bayesformula.regression.naming import placed, table_dpar
from bayesformula.regression.structure import Free, Structure
from bayesformula.robust import scaled_mad

_ZERO_STAND_IN = 0.1
_NEARLY_IDENTITY = ("softplus", "squareplus")


@dataclass(frozen=True, slots=True)
class _Spread:
    """Where the response lies on a link's scale, if it has a place there."""

    location: float = 0.0
    scale: float = UNIT_FREE_SCALE
    depends_on_data: bool = False


def default_rows(
    structure: Structure, parameters: Sequence[Parameter], anchor: Anchor | None, *, as_brms: bool
) -> list[Row]:
    """A row for each parameter and for each class and group above it, in brms's order."""
    addresses = {
        general
        for parameter in parameters
        for general in lineage(parameter.address)
        if general.group or not (general.coef and parameter.address.group)
        if general.group or general.class_ != "df"
        # Simplexes differ in length, so no row covers several.
        if general == parameter.address or not parameter.simplex
    }
    rows = _rows_of(structure, parameters, as_brms)
    rows += [Row(anchor.address, FIXED)] if anchor and not as_brms else []
    for number, component in enumerate(components(structure), 1):
        own = _rows_of(component, parameters, as_brms)
        own += [] if as_brms else above_rounding(component, own)
        rows += [replace(r, address=in_mixture(r.address, component, number)) for r in own]
    if structure.shares and not as_brms:
        rows += proper_slopes(structure.unpenalised(), parameters, rows)
    nlpars = structure.nlpars
    stated = {(at := placed(row.address, nlpars)): replace(row, address=at) for row in rows}
    return [stated.get(address, Row(address)) for address in sorted(addresses, key=_order)]


def response_size(structure: Structure, rows: int, defaults: str | None) -> Size:
    """brms's slab ignores the units, and would hold effects in milliseconds near zero."""
    if defaults == "brms":
        return Size(rows, 1.0)
    scale = _spread(structure, structure.family.link, as_brms=False).scale
    return Size(rows, scale / UNIT_FREE_SCALE)


def _rows_of(structure: Structure, parameters: Sequence[Parameter], as_brms: bool) -> list[Row]:
    """Of two rows with one address, the later holds."""
    spread = partial(_spread, structure, as_brms=as_brms)
    rows = list(_stated_rows(structure, spread, as_brms))
    if not as_brms:
        rows += departures(structure.unpenalised(), parameters, spread(structure.family.link).scale)
        rows = with_wider_intercepts(rows, structure)
    return [*rows, *_term_rows(structure, parameters, spread(structure.family.link), as_brms)]


def _stated_rows(
    structure: Structure, spread_on: Callable[[Link], _Spread], as_brms: bool
) -> Iterator[Row]:
    family = structure.family
    others = {dpar.name: dpar for dpar in family.definition.dpars}
    spread = spread_on(family.link)
    yield Row(Address("cor"), "lkj(1)")
    yield Row(SHARES, UNIFORM)
    yield from (Row(Address("df", group=b.factor), "gamma(2, 0.1)", "1") for b in structure.groups)
    yield from structure.residuals.rows if structure.residuals else ()
    yield Row(baseline.ADDRESS, UNIFORM)
    for level in ("", *structure.response.set_sizes):
        yield Row(Address("delta", group=level), lb="0" * (family.definition.steps == "cumulative"))
    for name, predictor in structure.predictors.items():
        if name in structure.specific:
            continue
        dpar, scale = table_dpar(name), number_text(spread.scale)
        scaled = partial(Row, depends_on_data=spread.depends_on_data)
        yield scaled(Address("sd", dpar=dpar), f"student_t(3, 0, {scale})", lb="0")
        if name in others:
            other, link = others[name], predictor.link
            prior, own = other.intercept_prior, spread_on(link).scale
            if link is IDENTITY and other.link != "identity":
                prior = _prior_of(other, as_brms)
            elif link.name in _NEARLY_IDENTITY and not as_brms:
                own = spread_on(IDENTITY).scale
            is_scaled = "{scale}" in prior and own > UNIT_FREE_SCALE
            prior = prior.replace("{scale}", number_text(own))
            yield Row(Address("Intercept", dpar=dpar), prior, depends_on_data=is_scaled)
            continue
        location = spread.location
        if spread.depends_on_data and predictor.offset is not None:
            location = float(f"{location - predictor.offset.mean():.15g}")
        prior = f"student_t(3, {number_text(location)}, {number_text(spread.scale)})"
        is_angle = predictor.link is TAN_HALF
        yield Row(
            Address("Intercept", dpar=dpar),
            ANGLE_PRIOR if is_angle else prior,
            depends_on_data=spread.depends_on_data,
        )
    for name, other in others.items():
        if isinstance(structure.dpars[name], Free):
            prior = _prior_of(other, as_brms)
            # A residual spread is in the response's units, whatever the link of mu.
            units = spread if family.link is IDENTITY else spread_on(IDENTITY)
            yield _constant_row(other, prior, structure, units)


def _term_rows(
    structure: Structure, parameters: Sequence[Parameter], spread: _Spread, as_brms: bool
) -> Iterator[Row]:
    lowers = {p.address._replace(coef=""): p.lower for p in parameters}
    others = [dpar.name for dpar in structure.family.definition.dpars]
    unitless = [s for n, each in structure.predictors.items() if n in others for s in each.terms]
    for site in structure.terms:
        # As for group SDs, only brms gives the response's units to the other parameters.
        own = _Spread() if site in unitless and not as_brms else spread
        for address, prior in site.priors.items():
            if prior in (UNIFORM, "lkj(1)"):
                yield Row(address, prior)
                continue
            lower = lowers.get(placed(address, structure.nlpars), -inf)
            is_scaled = own.depends_on_data if "{scale}" in prior else bool(prior and address.coef)
            prior = prior.replace("{scale}", number_text(own.scale))
            lb = number_text(lower) if isfinite(lower) else ""
            general = site.priors[address._replace(coef="")]
            if address.coef and "{scale}" in general and site.reach < SMALL_RANGE and not as_brms:
                # As for a varying slope, the term is for one unit of a number that is far smaller.
                prior = general.replace("{scale}", rounded_text(own.scale / site.reach))
                is_scaled = True
            yield Row(address, prior, lb, depends_on_data=is_scaled)


def _prior_of(dpar: Dpar, as_brms: bool) -> str:
    return dpar.brms_prior if as_brms and dpar.brms_prior else dpar.prior


def _constant_row(dpar: Dpar, prior: str, structure: Structure, spread: _Spread) -> Row:
    is_scaled = "{scale}" in prior and spread.depends_on_data
    prior = prior.replace("{scale}", number_text(spread.scale))
    lb = dpar.default_lb or (number_text(dpar.lower) if isfinite(dpar.lower) else "")
    if dpar.upper != "min_Y":
        ub = number_text(dpar.upper) if isfinite(dpar.upper) else ""
        return Row(Address(dpar.name), prior, lb, ub, depends_on_data=is_scaled)
    if structure.response.is_absent:
        return Row(Address(dpar.name), lb=lb)
    return Row(Address(dpar.name), prior, lb, dpar.upper, depends_on_data=True)


def _spread(structure: Structure, link: Link, *, as_brms: bool) -> _Spread:
    definition, y = structure.family.definition, structure.response.y
    if definition.on_log_scale:
        link = LOG
    scaled = (
        "identity",
        "log",
        "inverse",
        "sqrt",
        "1/mu^2",
        *(() if as_brms else _NEARLY_IDENTITY),
    )
    if link.name not in scaled or not structure.response.is_numeric:
        return _Spread()
    if not as_brms and (power := definition.mu_power) != 1:
        if (unit := response_unit(structure) ** power) != 1 and link is not LOG:
            return _Spread(0.0, float(rounded_text(UNIT_FREE_SCALE * unit)), depends_on_data=True)
        if unit != 1 or not power:
            return _Spread(round(log(unit), 1), depends_on_data=bool(power))
    if link.name in ("log", "inverse", "1/mu^2", *_NEARLY_IDENTITY):
        y = np.where(y == 0, _ZERO_STAND_IN, y)
    if not as_brms and structure.response.exposure is not None:
        y = y / structure.response.exposure
    with np.errstate(invalid="ignore"):
        linked = link.forward(y)
    if np.isnan(median := float(np.median(linked))):
        return _Spread(depends_on_data=True)
    deviation = float(scaled_mad(linked, median))
    if not (deviation or as_brms) and link.name in ("identity", *_NEARLY_IDENTITY):
        # Over half the responses are tied, and the least scale could be anything in their units.
        deviation = float(linked.std())
    return _Spread(
        round(median, 1), max(UNIT_FREE_SCALE, round(deviation, 1)), depends_on_data=True
    )


def _order(address: Address) -> list[object]:
    texts = address.dpar, address.nlpar, address.class_, address.group, address.coef
    return [english_key(text) for text in texts]
