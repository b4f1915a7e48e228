"""The density of correlated residuals on a tape."""

from collections.abc import Mapping, Sequence
from math import log, pi

import numpy as np

from bayesformula.arrays import Floats, Integers
from bayesformula.distributions.deferred import Tensor, pt
from bayesformula.distributions.links import IDENTITY
from bayesformula.engine import correlation
from bayesformula.engine.pointwise import Expression
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import add_dot, inverse_root, product, sum_of_products
from bayesformula.errors import DataError, listing
from bayesformula.priors.resolved import Prior
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.events import row_weights
from bayesformula.regression.likelihood.common import parameter_in
from bayesformula.regression.multivariate.cross_products import CrossProducts, is_reducible
from bayesformula.regression.multivariate.layout import Layout, Member
from bayesformula.regression.multivariate.residuals import pairs_among, patterns
from bayesformula.regression.structure import Predictor, Structure
from bayesformula.regression.terms.term import Effects

_COLLINEAR = 1e-7
_CHECKED_PATTERNS = 4


class CorrelatedRows:
    """Rows are taken together if they have the same responses.

    If each response is a normal linear mixed model, their cross-products are sufficient.
    """

    def __init__(self, layout: Layout, priors: Sequence[Prior]) -> None:
        self._layout, self._members = layout, layout.members
        structures = [member.outcome.structure for member in layout.members]
        self._weights = row_weights(structures[0].response)
        seen = np.column_stack([~member.outcome.missing for member in layout.members])
        seen &= self._weights[:, None] > 0
        self._patterns = [(columns, rows) for columns, rows in patterns(seen) if columns]
        self.is_reduced = layout.nu is None and all(map(_is_linear_model, structures))
        self._products = [
            CrossProducts(own, list(map(_target, own)), rows, self._weights)
            for columns, rows in (self._patterns if self.is_reduced else ())
            for own in [[structures[k] for k in columns]]
        ]
        prior = priors[layout.rescor[0]]
        if prior.distribution.name == "lkj" and prior.arguments[0] <= 1:
            _require_rows(structures, np.flatnonzero(seen.any(axis=1)))
        commonest = sorted(self._patterns, key=lambda each: -len(each[1]))[:_CHECKED_PATTERNS]
        for columns in dict.fromkeys([tuple(range(len(structures))), *(c for c, _ in commonest)]):
            self._require_spread(columns, np.flatnonzero(seen[:, columns].all(axis=1)))

    def add_to(
        self,
        tape: Tape,
        theta: Slots,
        effects: Mapping[Member, Effects],
        predictors: Mapping[Member, Mapping[str, Slots]],
    ) -> None:
        """``predictors`` has each response's linear predictors, unless ``is_reduced``."""
        for number, (columns, rows) in enumerate(self._patterns):
            weights, scaled = self._weights[rows], []
            for k, member in enumerate(self._members[column] for column in columns):
                own = theta[member.places]
                if self.is_reduced:
                    residuals = self._products[number].halves(tape, k, own, effects[member])
                else:
                    structure = member.outcome.structure
                    mu = parameter_in(tape, structure, "mu", own, predictors[member], rows)
                    residuals = tape.rescale(mu, -1.0, structure.response.y[rows])
                variance = _variance(tape, member, own, predictors.get(member, {}), rows)
                counts = weights if len(variance) == len(rows) else weights.sum()
                scaled.append(product(tape, residuals, inverse_root(tape, variance, counts)))
            self._add_standard(tape, theta, columns, scaled, weights)

    def _add_standard(
        self, tape: Tape, theta: Slots, columns: Sequence[int], z: list[Slots], weights: Floats
    ) -> None:
        """Add the density of residuals that have been divided by their scales."""
        size, count = len(columns), float(weights.sum())
        if size > 1:
            pairs = theta[pairs_among(self._layout.rescor, columns)]
            lower = correlation.cholesky(tape, pairs, size, log_det_weight=-count / 2)
            lower = lower.reshape(size, size)
        for a in range(1, size):
            reciprocal = inverse_root(tape, product(tape, lower[a, a], lower[a, a]))
            slopes = product(tape, lower[a, :a], reciprocal)
            terms = [(1.0, z[a], reciprocal), *((-1.0, z[b], slopes[b]) for b in range(a))]
            z[a] = sum_of_products(tape, terms)
        if (position := self._layout.nu) is not None:
            squares, nu = sum_of_products(tape, [(1.0, each, each) for each in z]), theta[position]
            tape.add(Expression(_student_kernel), weights, float(size), squares, nu)
            tape.add(Expression(_student_base), count, float(size), theta[[position]])
            return
        tape.add_constant(-count * size * log(2 * pi) / 2)
        for each in z:
            if self.is_reduced:
                add_dot(tape, -0.5, each[: len(each) // 2], each[len(each) // 2 :])
            else:
                weighted = each if (weights == 1).all() else tape.rescale(each, weights)
                add_dot(tape, -0.5, each, weighted)

    def _require_spread(self, columns: Sequence[int], rows: Integers) -> None:
        """Refuse responses of which one is a combination of the others and the predictors."""
        members = [self._members[k] for k in columns]
        structures = [member.outcome.structure for member in members]
        blocks = [centred(each.predictors["mu"], rows, _target(each)) for each in structures]
        y = np.column_stack([block[:, -1] for block in blocks])
        design = np.hstack([np.ones((len(rows), 1)), *(block[:, :-1] for block in blocks)])
        if len(rows) <= design.shape[1] + y.shape[1] or not y.std(axis=0).all():
            return
        y = (y - y.mean(axis=0)) / np.linalg.norm(y - y.mean(axis=0), axis=0)
        design = design / (np.linalg.norm(design, axis=0) + 1e-300)
        left = y - design @ np.linalg.lstsq(design, y)[0]
        # One that is among the predictors of another is no longer a column to explain.
        names = np.array([member.resp for member in members])
        is_left = np.linalg.norm(left, axis=0) > _COLLINEAR
        _, singular, directions = np.linalg.svd(left[:, is_left], full_matrices=False)
        if len(singular) and singular[-1] < _COLLINEAR:
            raise DataError(
                f"The responses {listing(names[is_left][np.abs(directions[-1]) > 1e-4])} are "
                "collinear, as are a total and its parts, so their residual correlations have no "
                "posterior. Leave one of them out."
            )


def scales(tape: Tape, member: Member, theta: Slots, predictors: Mapping[str, Slots]) -> Slots:
    """Each row's residual SD."""
    rows = np.arange(member.outcome.structure.rows)
    variance = _variance(tape, member, theta, predictors, rows)
    return product(tape, variance, inverse_root(tape, variance))[rows % len(variance)]


def _require_rows(structures: Sequence[Structure], rows: Integers) -> None:
    """With fewer, the residuals can be made collinear, where the density is infinite."""
    most = max(len(positions(each.predictors["mu"])) for each in structures)
    if len(rows) < (needed := most + len(structures)):
        raise DataError(
            f"The residual correlations of {len(structures)} responses need at least {needed} "
            f"rows here, and there are {len(rows)}. Set rescor=False, or give the class rescor a "
            f"prior that keeps it from 1, such as lkj({1 + len(rows)})."
        )


def _is_linear_model(structure: Structure) -> bool:
    is_plain = structure.family.link is IDENTITY and structure.response.se is None
    has_one_sd = not isinstance(structure.dpars["sigma"], Predictor)
    return is_plain and has_one_sd and is_reducible(structure)


def _target(structure: Structure) -> Floats:
    offset, y = structure.predictors["mu"].offset, structure.response.y
    return y if offset is None else y - offset


def _variance(
    tape: Tape, member: Member, theta: Slots, predictors: Mapping[str, Slots], rows: Integers
) -> Slots:
    """One value for all the rows, or one for each."""
    structure = member.outcome.structure
    sigma = parameter_in(tape, structure, "sigma", theta, predictors, rows)
    variance, se = product(tape, sigma, sigma), structure.response.se
    if se is None:
        return variance
    return tape.rescale(variance[np.arange(len(rows)) % len(variance)], 1.0, se[rows] ** 2)


def _student_kernel(weight: Tensor, size: Tensor, squares: Tensor, nu: Tensor) -> Tensor:
    return -weight * (nu + size) / 2 * pt.log1p(squares / nu)


def _student_base(count: Tensor, size: Tensor, nu: Tensor) -> Tensor:
    return count * (pt.gammaln((nu + size) / 2) - pt.gammaln(nu / 2) - size * pt.log(pi * nu) / 2)
