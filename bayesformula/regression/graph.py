"""A regression's group effects and likelihood in plain PyMC."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesformula.arrays import Integers
from bayesformula.distributions.deferred import Tensor
from bayesformula.distributions.definition import values_of
from bayesformula.distributions.expressions import log_probability, with_additions
from bayesformula.distributions.links import IDENTITY, Linked
from bayesformula.posterior.export import variable_name
from bayesformula.regression import events
from bayesformula.regression.layout import intercept_names
from bayesformula.regression.predict import intercept_shift
from bayesformula.regression.structure import Fixed, Free, GroupBlock, Predictor, Structure


def add_to_pymc(structure: Structure, theta: Sequence[Tensor], *, observed: bool) -> None:
    """Add standard normal ``z_1``, ``z_2``, ... for the blocks, the effects, and the response."""
    dpars = {name: _linked(dpar, theta, structure.rows) for name, dpar in structure.dpars.items()}
    for dpar, predictor in structure.predictors.items():
        for name, position in intercept_names(dpar, predictor).items():
            shift = intercept_shift(predictor, pt.stack(theta)[None, :])[0]
            pm.Deterministic(variable_name(name), theta[position] + shift)
    named: dict[str, dict[int, Tensor]] = {}
    for number, block in enumerate(structure.groups, 1):
        effects = _effects(f"z_{number}", block, theta)
        for k, column in enumerate(block.columns):
            link, eta = dpars[column.dpar].link, dpars[column.dpar].eta
            dpars[column.dpar] = Linked(link, eta + column.values * effects[block.index, k])
            named.setdefault(column.effect, {})[column.place] = effects[:, k]
    for name, columns in named.items():
        pm.Deterministic(variable_name(name), pt.stack([columns[k] for k in sorted(columns)], 1))
    if observed and not structure.response.is_absent:
        _Response(structure, theta, dpars).add()


def _linked(dpar: Free | Fixed | Predictor, theta: Sequence[Tensor], rows: int) -> Linked:
    match dpar:
        case Free(position):
            return Linked(IDENTITY, theta[position])
        case Fixed(value):
            return Linked(IDENTITY, pt.as_tensor(value, dtype="float64"))
    eta = pt.as_tensor(np.zeros(rows) if dpar.offset is None else dpar.offset)
    if dpar.coefficients:
        eta += pt.dot(dpar.design - dpar.means, pt.stack([theta[k] for k in dpar.coefficients]))
    return Linked(dpar.link, eta if dpar.intercept is None else eta + theta[dpar.intercept])


def _effects(name: str, block: GroupBlock, theta: Sequence[Tensor]) -> Tensor:
    size = len(block.columns)
    effects = pm.Normal(name, 0.0, 1.0, shape=(len(block.levels), size))
    if block.correlations:
        pairs = pt.stack([theta[k] for k in block.correlations])
        below = pt.zeros((size, size))[np.tril_indices(size, -1)].set(pairs)
        effects = effects @ pt.linalg.cholesky(pt.eye(size) + below + below.T).T
    return effects * pt.stack([theta[column.sd] for column in block.columns])


class _Response:
    def __init__(
        self, structure: Structure, theta: Sequence[Tensor], dpars: dict[str, Linked]
    ) -> None:
        self.structure, self.theta, self.dpars = structure, theta, dpars
        self.response, self.family = structure.response, structure.family.definition

    def add(self) -> None:
        response = self.response
        if response.weights is None and response.censoring is None and not response.is_truncated:
            rows = np.arange(self.structure.rows)
            pm.modelcontext(None).register_rv(self._distribution(rows), "y", observed=response.y)
        else:
            terms = events.terms(response, self.family)
            pm.Potential("y", sum(pt.sum(t.weights * self._log_probability(t)) for t in terms))

    def _log_probability(self, term: events.Term) -> Tensor:
        if term.part == "density":
            return pm.logp(self._distribution(term.rows), *term.points, warn_rvs=False)
        if events.is_summed(term, self.family):
            places, counts, is_complement = events.counts_in(term, self.response)
            log_masses = pm.logp(self._distribution(term.rows[places]), counts, warn_rvs=False)
            total = pt.zeros(len(term.rows))[places].inc(pt.exp(log_masses))
            return pt.log1p(-total) if is_complement else pt.log(total)
        points = [pt.as_tensor(point) for point in term.points]
        return log_probability(self.family, term.part, points, *self._arguments(term.rows))

    def _arguments(self, rows: Integers) -> tuple[dict[str, Linked], dict[str, Tensor]]:
        dpars = {
            name: Linked(dpar.link, dpar.eta[rows]) if dpar.eta.ndim else dpar
            for name, dpar in self.dpars.items()
        }
        return dpars, self.response.known_values(rows)

    def _distribution(self, rows: Integers) -> Tensor:
        dpars, additions = self._arguments(rows)
        if self.family.kind == "categorical":
            return self.family.likelihood(mu=pt.stack([dpar.eta for dpar in dpars.values()], 1))
        given: dict[str, Any] = values_of(with_additions(dpars, additions))
        if self.family.kind == "ordinal":
            thresholds = [self.theta[k] for k in self.structure.predictors["mu"].thresholds]
            given |= {"mu": dpars["mu"].eta, "link": dpars["mu"].link}
            given["thresholds"] = pt.stack(thresholds)
        return self.family.likelihood(**given)
