"""The responses' own pilot fits, put together into one for their group effects."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from bayesformula.arrays import Floats, Integers
from bayesformula.regression.columns import centred, positions
from bayesformula.regression.events import row_weights
from bayesformula.regression.groupings import Groupings
from bayesformula.regression.multivariate.guide import Guide
from bayesformula.regression.pilot.approximation import Approximation
from bayesformula.regression.pilot.elimination import LEAST_SD, dense, solve_with_prior
from bayesformula.regression.pilot.noise import Noise
from bayesformula.regression.terms.term import Expansion

_SHRINKAGE = 0.01
_TYPICAL_NU = 5.0


class JointPilot:
    """Its theta is the model's, followed by the weights of each guide's smooths."""

    def __init__(self, groupings: Groupings, guides: Sequence[Guide], size: int) -> None:
        self._groupings, self._guides = groupings, guides
        ends = np.cumsum([size, *(guide.n_weights for guide in guides)])
        self._weights = list(map(np.arange, ends, ends[1:]))
        self.theta = np.zeros(ends[-1])
        for guide, weights in zip(guides, self._weights, strict=True):
            self.theta[np.append(guide.member.places, weights)] = guide.centre()

    def apart(self) -> Approximation:
        """With independent residuals."""
        size, theta = self._groupings.size, self.theta
        information = sparse.csr_array((size, size))
        effects, coupling = np.zeros(size), np.zeros((size, len(theta)))
        for guide, weights in zip(self._guides, self._weights, strict=True):
            if own := guide.approximation():
                rows, places = self._rows(guide), np.append(guide.member.places, weights)
                information += (
                    self._pick(rows).T @ sparse.csr_array(own.information) @ self._pick(rows)
                )
                effects[rows], coupling[np.ix_(rows, places)] = own.effects, own.coupling
        return Approximation(
            theta=theta,
            effects=effects,
            root=np.zeros((len(theta), 0)),
            loadings=np.zeros((size, 0)),
            information=information.sorted_indices(),
            coupling=coupling,
            noise=Noise.of_rows(theta, {}, {}),
            prior_precision=np.zeros(len(theta)),
            is_settled=True,
        )

    def correlated(self, residuals: Floats, sigmas: Floats, *, is_robust: bool) -> Approximation:
        """One step of generalised least squares from ``apart``, whose residuals these are."""
        apart, size = self.apart(), self._groupings.size
        seen = np.array([~guide.member.outcome.missing for guide in self._guides])
        z, weights = seen * residuals / sigmas, row_weights(self._guides[0].columns.response)
        if is_robust:
            weights = weights * (_TYPICAL_NU + len(z)) / (_TYPICAL_NU + (z**2).sum(axis=0))
        z, scales = z * np.sqrt(weights), seen * np.sqrt(weights) / sigmas
        unit = z / (np.linalg.norm(z, axis=1, keepdims=True) + 1e-300)
        precision = np.linalg.inv((1 - _SHRINKAGE) * unit @ unit.T + _SHRINKAGE * np.eye(len(z)))

        by_effect, by_theta = [], []
        for guide, own, scale in zip(self._guides, self._weights, scales, strict=True):
            design = Groupings(guide.columns).design("mu") @ self._pick(self._rows(guide))
            by_effect.append(sparse.diags_array(scale) @ design)
            by_theta.append(scale[:, None] * self._columns(guide, own))
        stacked = sparse.vstack(by_effect, format="csr")
        left = stacked.T @ sparse.kron(precision, sparse.eye_array(z.shape[1]), format="csr")
        # The effects on other parameters than mu keep what their own pilots found.
        others = sparse.diags_array(1.0 * (abs(stacked).sum(axis=0) == 0))
        information = sparse.csr_array(left @ stacked + others @ apart.information @ others)
        sds = np.maximum(self.theta[self._groupings.sds], LEAST_SD)
        pull = (sparse.eye_array(size) - others) @ (apart.effects / sds**2)
        step = solve_with_prior(information, sds, (left @ z.ravel() - pull)[:, None])[:, 0]
        return replace(
            apart,
            effects=apart.effects + step,
            information=information.sorted_indices(),
            coupling=left @ np.vstack(by_theta) + others @ apart.coupling,
        )

    def _rows(self, guide: Guide) -> Integers:
        """The places of a response's own vector of effects in the whole."""
        columns = (column for each in Groupings(guide.columns).all for column in each.columns)
        own = (self._groupings.places[guide.member.key(column)] for column in columns)
        return np.concatenate([np.zeros(0, np.int64), *own])

    def _pick(self, rows: Integers) -> sparse.csr_array:
        return sparse.eye_array(self._groupings.size, format="csr")[rows]

    def _columns(self, guide: Guide, weights: Integers) -> Floats:
        """The slopes of a response's mu in theta."""
        mu, columns = (
            guide.columns.predictors["mu"],
            np.zeros((guide.columns.rows, len(self.theta))),
        )
        columns[:, guide.member.places[positions(mu)]] = centred(mu)
        terms = guide.member.outcome.structure.predictors["mu"].terms.values()
        designs = {e: d for t in terms if isinstance(t, Expansion) for e, d in t.designs.items()}
        for effect in guide.smooths:
            own, weights = weights[: effect.size], weights[effect.size :]
            if effect in designs:
                columns[:, own] = dense(designs[effect])
        return columns
