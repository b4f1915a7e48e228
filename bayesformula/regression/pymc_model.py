"""A regression's group effects and likelihood in plain PyMC."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.cox import Cox, MSplines
from bayesformula.distributions.deferred import Tensor
from bayesformula.distributions.definition import values_of
from bayesformula.distributions.expressions import log_probability, with_additions
from bayesformula.distributions.links import NO_LINK, Link, Linked
from bayesformula.distributions.predictive import Truncated
from bayesformula.posterior.model import Axes
from bayesformula.posterior.names import RESPONSE, variable_name
from bayesformula.posterior.pymc_ops import TENSORS
from bayesformula.posterior.pymc_variables import (
    dimensions,
    drawn_in_numpy,
    effect,
    in_use,
    standardised,
    variable,
)
from bayesformula.regression import events
from bayesformula.regression.naming import uncentred_intercepts
from bayesformula.regression.pymc_dependence import add_constraints, add_series, dependent_effects
from bayesformula.regression.structure import Fixed, Free, GroupBlock, Predictor, Rest, Structure


def add_to_pymc(
    structure: Structure, theta: Sequence[Tensor], axes: Mapping[str, Axes], rows: Axes | None
) -> None:
    """Add the effects, labelled by ``axes``, and the response if it has ``rows``."""
    response = add_predictors(structure, theta, axes, add_group_effects(structure, theta, axes))
    if rows is not None and not structure.response.is_absent:
        response.add(rows, RESPONSE)
        for each in structure.measurements:
            density = each.log_density(TENSORS, pt.stack(theta))
            pm.Potential(variable_name(f"measured_{each.names[0]}"), density.sum())


def add_group_effects(
    structure: Structure, theta: Sequence[Tensor], axes: Mapping[str, Axes]
) -> dict[Hashable, Tensor]:
    effects: dict[Hashable, Tensor] = {}
    for key in dict.fromkeys((block.factor, block.variant) for block in structure.groups):
        blocks = [block for block in structure.groups if (block.factor, block.variant) == key]
        named = _effects(blocks, theta, axes)
        effects |= {c.key: named[c.effect][b.places, c.place] for b in blocks for c in b.columns}
    return effects


def add_predictors(
    structure: Structure,
    theta: Sequence[Tensor],
    axes: Mapping[str, Axes],
    effects: dict[Hashable, Tensor],
    public: Callable[[str], str] = str,
) -> "Rows":
    """Add the intercepts and the terms' effects, each under its ``public`` name."""
    vector = pt.stack(theta)
    for name, value in uncentred_intercepts(TENSORS, structure, vector).items():
        pm.Deterministic(variable_name(public(name)), value)
    for each in structure.effects:
        sds, root = each.sds(TENSORS, vector), each.root(TENSORS, vector)
        name = public(each.name)
        effects[each.name] = in_use(effect(name, axes[name], sds, root=root), sds)
    dpars = {}
    for name, held in structure.without_curve().dpars.items():
        match held:
            case Free(position):
                dpars[name] = Linked(NO_LINK, theta[position])
            case Fixed(value):
                dpars[name] = Linked(NO_LINK, TENSORS.data(value))
            case Rest(others):
                dpars[name] = Linked(NO_LINK, 1 - vector[list(others)].sum())
            case Predictor(link=link):
                dpars[name] = Linked(
                    link, structure.linear_predictor(TENSORS, name, vector, effects)
                )
    if residuals := structure.residuals:
        add_constraints(residuals, vector)
    inputs = [dpar.eta for dpar in dpars.values()]
    inputs += [structure.cuts.values(TENSORS, vector)] if structure.cuts else []
    inputs += [structure.baseline.shares(TENSORS, vector)] if structure.baseline else []
    return Rows(structure, {name: dpar.link for name, dpar in dpars.items()}, inputs, vector)


def _effects(
    blocks: Sequence[GroupBlock], theta: Sequence[Tensor], axes: Mapping[str, Axes]
) -> dict[str, Tensor]:
    """One factor's effects by name, each given those before it, with which it may correlate."""
    if any(block.stratum or block.related or block.df is not None for block in blocks):
        return dependent_effects(blocks, theta, axes)
    columns = sorted((c for b in blocks for c in b.columns), key=lambda c: (c.effect, c.place))
    root, below = None, pt.zeros((len(columns), len(columns)))
    for block in blocks:
        if block.correlations:
            places = np.array([columns.index(column) for column in block.columns])
            cells = places[np.array(np.tril_indices(len(places), -1))]
            below = below[*cells].set(pt.stack([theta[k] for k in block.correlations]))
            root = pt.linalg.cholesky(pt.eye(len(columns)) + below + below.T)
    effects: dict[str, Tensor] = {}
    variates: list[Tensor] = []
    for name in dict.fromkeys(column.effect for column in columns):
        own = [k for k, column in enumerate(columns) if column.effect == name]
        sds, span = pt.stack([theta[columns[k].sd] for k in own]), slice(own[0], own[-1] + 1)
        mean: Any = 0.0
        if root is not None and variates:
            mean = sds * (pt.concatenate(variates, axis=1) @ root[span, : span.start].T)
        part = None if root is None else root[span, span]
        added = effect(name, axes[name], sds, mean, part)
        variates.append(standardised(added, mean, sds, part))
        effects[name] = in_use(added, sds)
    return effects


class Rows:
    """Its inputs are each parameter before its link, and then any thresholds or splines' shares."""

    def __init__(
        self,
        structure: Structure,
        links: Mapping[str, Link],
        inputs: Sequence[Tensor],
        theta: Tensor,
    ) -> None:
        self.structure, self.residuals, self.theta = structure, structure.residuals, theta
        self.links, self.inputs, self.rows = links, inputs, np.arange(structure.rows)
        self.response, self.family = structure.response, structure.family.definition
        # Not every PyMC distribution notices a parameter that a link has taken out of range.
        is_linked = any(name.startswith("link_") for name, _ in structure.family.options)
        self.likelihood = None if is_linked else self.family.likelihood

    def values(self) -> dict[str, Tensor]:
        """Each distributional parameter on its own scale."""
        return values_of(with_additions(*self._arguments(self.rows, self.inputs)))

    def distribution(self, rows: Integers) -> Tensor:
        return self._distribution(rows, self.inputs)

    def add(self, axes: Axes, name: str) -> None:
        if self.residuals:
            add_series(self.residuals, self.theta, self.response.y, self.values(), axes, name)
            return
        response, inputs = self.response, self.inputs
        dims = dimensions({**axes, "category": response.categories} if self.family.parts else axes)
        is_plain = response.weights is None and response.censoring is None
        if is_plain and self.likelihood and not response.is_truncated:
            distribution = self._distribution(self.rows, inputs)
            pm.modelcontext(None).register_rv(
                distribution, name, observed=response.values, dims=dims
            )
        else:
            variable(
                name,
                inputs,
                draw=self._draw,
                log_density=self._log_density,
                joint_axes=int(bool(self.family.parts)),
                observed=response.values,
                dims=dims,
            )

    def _draw(self, *inputs: Tensor) -> Tensor:
        """As in ``posterior_predict``, draws are truncated, but neither censored nor weighted."""
        if self.likelihood and not self.response.is_truncated:
            return self._distribution(self.rows, inputs)
        if baseline := self.structure.baseline:
            shares = (inputs[-1][k] for k in range(len(baseline.members) + 1))
            draw_times = partial(_draw_times, baseline.splines)
            return drawn_in_numpy(draw_times, pt.exp(inputs[0]), *shares, size=self.rows.shape)
        given = values_of(with_additions(*self._arguments(self.rows, inputs)))

        def draw(rng: np.random.Generator, *values: Floats) -> Floats:
            found = self.family.distribution(**dict(zip(given, values, strict=True)))
            with np.errstate(all="ignore"):
                if self.response.is_truncated:
                    found = Truncated(found, *events.window(self.response, self.family))
                return found.draw(rng, self.rows.shape)

        drawn = drawn_in_numpy(draw, *given.values(), size=self.rows.shape)
        return drawn.astype("int64") if self.family.kind == "count" else drawn

    def _log_density(self, y: Tensor, *inputs: Tensor) -> Tensor:
        total = pt.zeros(len(self.rows))
        for term in events.terms(self.response, self.family):
            total = total[term.rows].inc(term.weights * self._log_probability(term, y, inputs))
        return total

    def _log_probability(self, term: events.Term, y: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        if baseline := self.structure.baseline:
            log_mu = inputs[0][term.rows]
            return baseline.log_probability(TENSORS, term.part, term.points, log_mu, inputs[-1])
        if term.part == "density":
            return self._log_mass(term.rows, y[term.rows], inputs)
        if events.is_summed(term, self.family):
            places, counts, is_complement = events.counts_in(term, self.response)
            masses = pt.exp(self._log_mass(term.rows[places], pt.as_tensor(counts), inputs))
            total = pt.zeros(len(term.rows))[places].inc(masses)
            return pt.log1p(-total) if is_complement else pt.log(total)
        points = [pt.as_tensor(point) for point in term.points]
        return log_probability(self.family, term.part, points, *self._arguments(term.rows, inputs))

    def _log_mass(self, rows: Integers, y: Tensor, inputs: Sequence[Tensor]) -> Tensor:
        if self.likelihood:
            return pm.logp(self._distribution(rows, inputs), y, warn_rvs=False)
        return log_probability(self.family, "density", [y], *self._arguments(rows, inputs))

    def _arguments(
        self, rows: Integers, inputs: Sequence[Tensor]
    ) -> tuple[dict[str, Linked], dict[str, Tensor]]:
        dpars = {
            name: Linked(link, eta[rows] if eta.ndim else eta)
            for (name, link), eta in zip(self.links.items(), inputs, strict=False)
        }
        return dpars, self.response.known_values(rows)

    def _distribution(self, rows: Integers, inputs: Sequence[Tensor]) -> Tensor:
        dpars, additions = self._arguments(rows, inputs)
        structure, given = self.structure, dict[str, Any]()
        if structure.logits:
            given["mu"] = pt.stack([dpars.pop(name).eta for name in structure.logits])
        if cuts := structure.cuts:
            places, in_use = cuts.table(self.response.sets_in(rows))
            mu, edges = dpars.pop("mu"), inputs[-1][places]
            if structure.specific:
                edges -= pt.stack([dpars.pop(name).eta for name in structure.specific])
            given = {"mu": mu.eta, "link": mu.link, "thresholds": edges, "in_use": in_use}
        assert self.family.likelihood
        return self.family.likelihood(**given, **values_of(with_additions(dpars, additions)))


def _draw_times(splines: MSplines, rng: np.random.Generator, mu: Floats, *shares: Floats) -> Floats:
    times = Cox(np.reshape(mu, (-1, 1)), np.array([np.ravel(s)[:1] for s in shares]), splines)
    with np.errstate(all="ignore"):
        return times.draw(rng, times.mu.shape)[:, 0]
