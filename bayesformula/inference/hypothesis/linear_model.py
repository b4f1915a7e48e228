"""A fit as an ordinary linear model, which is what most default priors are defined for."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from bayesformula.arrays import Floats, Integers
from bayesformula.errors import HypothesisError
from bayesformula.inference.hypothesis.normal import Normal
from bayesformula.posterior.result import Result
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.structure import Free


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class LinearModel:
    """``y = design @ theta[positions] + error``, where theta has ``size`` values.

    Attributes
    ----------
    n_factors
        How many factors the formula has.
    factor_columns
        The columns of the design that are made of factors alone.
    """

    design: Floats
    y: Floats
    positions: Integers
    size: int
    n_factors: int
    factor_columns: Floats

    @classmethod
    def of(cls, result: Result) -> Self | None:
        """None unless the response, or its log, is normal with a linear mean and one sigma."""
        model = result.model
        if not isinstance(model, RegressionModel):
            return None
        structure, response = model.structure, model.structure.response
        additions = (
            response.weights,
            response.se,
            response.censoring,
            response.lower,
            response.upper,
        )
        if (
            structure.family.name not in ("gaussian", "lognormal")
            or structure.groups
            or not isinstance(structure.dpars["sigma"], Free)
            or (mu := structure.predictors["mu"]).link.name != "identity"
            or any(addition is not None for addition in additions)
        ):
            return None
        y = np.log(response.y) if structure.family.name == "lognormal" else response.y
        design, positions = mu.design - mu.means, list(mu.coefficients)
        if mu.intercept is not None:
            design, positions = (
                np.column_stack([design, np.ones(len(y))]),
                [*positions, mu.intercept],
            )
        fixed = np.array([result.priors[k].is_constant for k in positions], bool)
        known = design[:, fixed] @ result.draws.theta[0, positions][fixed]
        encoding, matrix = model.design.encodings["mu"], model.design.fitted.matrices["mu"]
        variables = (variable for term in encoding.terms for variable in term.variables)
        blocks = [matrix[:, block] for term, block in encoding.blocks() if all(term.codings)]
        return cls(
            design=design[:, ~fixed],
            y=y - known - (0.0 if mu.offset is None else mu.offset),
            positions=np.array(positions, np.int64)[~fixed],
            size=len(result.priors),
            n_factors=len({variable.node.text for variable in variables if variable.levels}),
            factor_columns=np.hstack([matrix[:, :0], *blocks]),
        )

    @property
    def freedom(self) -> int:
        return self.design.shape[0] - self.design.shape[1]

    def least_squares(self, weights: Floats | float = 1.0) -> tuple[Normal, float]:
        """The estimate's distribution if sigma were 1, and the residual sum of squares."""
        count = len(self.positions)
        rows = np.column_stack([self.design, self.y]) * np.sqrt(weights).reshape(-1, 1)
        triangle = np.linalg.qr(rows, mode="r")
        left = np.abs(np.diag(triangle))
        if self.freedom < 1 or (left <= 1e-10 * np.linalg.norm(triangle, axis=0)).any():
            raise HypothesisError(
                "The default priors need a least-squares fit with residuals, but the columns are "
                'collinear or there are too few rows. Use prior="fit".'
            )
        mean, root = np.zeros(self.size), np.zeros((self.size, count))
        root[self.positions] = linalg.solve_triangular(triangle[:count, :count], np.eye(count))
        mean[self.positions] = root[self.positions] @ triangle[:count, count]
        return Normal(mean, root), float(left[count] ** 2)


def group_shares(columns: Floats) -> Floats:
    """For each row, one over its group's size and over the number of groups."""
    if not columns.shape[1]:
        return np.full(len(columns), 1 / len(columns))
    _, groups, sizes = np.unique(columns, axis=0, return_inverse=True, return_counts=True)
    return 1 / (len(sizes) * sizes[groups])
