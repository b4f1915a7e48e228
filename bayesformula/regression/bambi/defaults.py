"""bambi's proper, auto-scaled priors as rows of the table, asked of bambi itself."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from bambi.defaults import get_default_prior

from bayesformula.arrays import Floats
from bayesformula.distributions.families import Family
from bayesformula.errors import DataError, UnsupportedError
from bayesformula.priors.foreign import Stated
from bayesformula.priors.parameters import Parameter
from bayesformula.priors.rows import Row
from bayesformula.regression.bambi.families import COUNTERPARTS, Counterpart
from bayesformula.regression.bambi.formula import Writer
from bayesformula.regression.bambi.matching import (
    Place,
    as_row,
    element_of,
    pair,
    read_rows,
    with_defaults,
)
from bayesformula.regression.design import Design
from bayesformula.regression.structure import Structure


def bambi_rows(
    design: Design, structure: Structure, parameters: Sequence[Parameter], rows: Sequence[Row]
) -> list[Row]:
    """Our own rows, with bambi's prior on each parameter that bambi has."""
    if structure.specific or structure.response.sets is not None:
        raise UnsupportedError(
            "bambi has no defaults for cs() or thres(gr =). Leave out defaults=."
        )
    counterpart = _stand_in(structure.family)
    theirs, places = _ask(design, structure, counterpart)
    found = [
        *read_rows(theirs, counterpart, structure, parameters, places),
        *(as_row(parameters[position], stated) for position, stated in _unscaled(structure)),
    ]
    return with_defaults(rows, {row.address: row for row in found})


def _stand_in(family: Family) -> Counterpart:
    """The family to ask about. bambi scales its priors to the response only if that is normal."""
    definition = family.definition
    is_shared = definition.name.casefold() in COUNTERPARTS
    if family.options or definition.mu_power != 1 or (definition.has_categories and not is_shared):
        raise UnsupportedError(f"bambi has no defaults for {family}. Leave out defaults=.")
    if not definition.on_log_scale and is_shared:
        return COUNTERPARTS[definition.name.casefold()]
    is_scaled = definition.kind == "continuous" and (
        definition.on_log_scale or family.link.name == "identity"
    )
    return COUNTERPARTS["gaussian" if is_scaled else "poisson"]


def _ask(
    design: Design, structure: Structure, counterpart: Counterpart
) -> tuple[Any, dict[str, dict[int, Place]]]:
    link = None
    if counterpart.name in ("bernoulli", "binomial"):
        # Among links, bambi's scaling tells only logit and probit from the rest.
        link = "logit" if structure.family.link.name in ("logit", "probit") else "cloglog"
    for is_explicit in (False, True):
        writer = Writer(design, structure, is_explicit)
        formula = f"{writer.response(_response(structure))} ~ {writer.right_side('mu')}"
        try:
            theirs = writer.model(formula, family=counterpart.name, link=link)
        except (KeyError, ValueError) as error:
            problem = str(error)
            continue
        parent = theirs.family.likelihood.parent
        if (places := pair(structure, "mu", theirs.parameters[parent])) is not None:
            return theirs, {parent: places}
        problem = "Its design differs from ours."
    raise DataError(f"bambi gives no defaults for this model. {problem} Leave out defaults=.")


def _response(structure: Structure) -> Floats:
    definition, y = structure.family.definition, structure.response.y
    if definition.has_categories:
        # bambi's priors depend only on the number of categories, which must all be seen.
        return np.resize(np.arange(len(structure.response.categories)), len(y)).astype(float)
    if not definition.on_log_scale:
        return y
    # A hurdle's zeros are replaced, keeping the mean and SD of the other logarithms.
    logs = np.log(y[y > 0])
    deviations = np.zeros(len(y))
    deviations[y > 0] = logs - logs.mean()
    return logs.mean() + deviations * np.sqrt(len(y) / len(logs))


def _unscaled(structure: Structure) -> Iterator[tuple[int, Stated]]:
    """The priors of the formulas for bambi's other parameters, which it never scales."""
    counterpart = COUNTERPARTS.get(structure.family.name.casefold(), COUNTERPARTS["gaussian"])
    for name, predictor in structure.predictors.items():
        if name not in counterpart.dpars:
            continue
        if predictor.intercept is not None:
            yield predictor.intercept, element_of(get_default_prior("intercept"))
        for position in predictor.coefficients:
            yield position, element_of(get_default_prior("common"))
        for column in structure.group_columns:
            if column.dpar == name:
                yield column.sd, element_of(get_default_prior("group_specific").args["sigma"])
