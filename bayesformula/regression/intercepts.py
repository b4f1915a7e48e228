"""The default prior of an intercept beside columns that are not centred, as in ``mi(x)``."""

from collections.abc import Sequence
from dataclasses import replace
from math import hypot, prod

import numpy as np

from bayesformula.arrays import Floats
from bayesformula.priors.parameters import Address
from bayesformula.priors.rows import Row, rounded_text
from bayesformula.regression.naming import table_dpar
from bayesformula.regression.structure import Structure
from bayesformula.regression.terms.imputed import Imputed
from bayesformula.regression.terms.measured import Measured

_LOCATION_AND_SCALE = ("student_t(", "normal(", "logistic(")
_LEAST_WIDENING = 1.5


def with_wider_intercepts(rows: Sequence[Row], structure: Structure) -> list[Row]:
    """The intercept is at x = 0, so a prior made for a typical row would pull on x's slope."""
    factors: dict[Address, float] = {}
    for name, predictor in structure.predictors.items():
        terms = [
            [each.typical() for each in product.unknowns if isinstance(each, Imputed | Measured)]
            for product in predictor.products.values()
        ]
        if name in structure.specific:
            terms += [[x] for x in (predictor.design - predictor.means).T]
        address = Address("Intercept", dpar=table_dpar(name))
        factors[address] = max([factors.get(address, 1.0), *map(_widening, terms)])
    return [_widened(row, factors.get(row.address, 1.0)) for row in rows]


def _widening(columns: Sequence[Floats]) -> float:
    """One scale of the response for each SD that a term's columns lie from zero."""
    return prod(hypot(1, x.mean() / x.std()) for x in columns if np.ptp(x))


def _widened(row: Row, factor: float) -> Row:
    if factor < _LEAST_WIDENING or not row.prior.startswith(_LOCATION_AND_SCALE):
        return row
    head, _, scale = row.prior.removesuffix(")").rpartition(", ")
    prior = f"{head}, {rounded_text(factor * float(scale))})"
    return replace(row, prior=prior, depends_on_data=True)
