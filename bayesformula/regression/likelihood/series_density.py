"""The log-likelihood of rows with correlated residuals, on the engine's tape."""

from collections.abc import Mapping

import numpy as np
from scipy import sparse

from bayesformula.arrays import Integers
from bayesformula.engine.student import add_student
from bayesformula.engine.tape import Slots, Tape
from bayesformula.engine.vectors import inverse_root, product
from bayesformula.regression.likelihood.common import add_standard_normal, parameter_in
from bayesformula.regression.structure import Structure

_APART, _TURNS = 65, 8


class SeriesDensity:
    """Adds the log-likelihood, as ``add_rows`` does.

    Attributes
    ----------
    errors
        The ``standardised`` residuals.
    """

    def __init__(
        self, tape: Tape, structure: Structure, theta: Slots, predictors: Mapping[str, Slots]
    ) -> None:
        assert structure.residuals is not None
        self._tape, self._residuals = tape, structure.residuals
        series, size = self._residuals.series, structure.rows

        def parameter(name: str) -> Slots:
            return parameter_in(tape, structure, name, theta, predictors, series.order)

        sigma = parameter("sigma")
        self._scale = inverse_root(tape, product(tape, sigma, sigma), size / len(sigma))
        self._whiten = self._residuals.whitener(tape, theta)
        y = structure.response.y[series.order]
        self.errors = errors = self.standardised(tape.rescale(parameter("mu"), -1.0, y))
        if "nu" not in structure.dpars:
            add_standard_normal(tape, errors)
            return
        squares, sizes = product(tape, errors, errors), np.ones(size, np.int64)
        if self._residuals.is_joint:
            squares, sizes = totals(tape, squares, series.group, len(series.sizes)), series.sizes
        add_student(tape, squares, sizes, parameter("nu")[0])

    def standardised(self, values: Slots) -> Slots:
        """What makes the sorted residuals uncorrelated, with a scale of one."""
        if self._residuals.is_joint:
            return self._whiten(product(self._tape, values, self._scale))
        return product(self._tape, self._whiten(values), self._scale)


def totals(tape: Tape, values: Slots, index: Integers, count: int) -> Slots:
    """The sum of the values at each index."""
    # Neighbours add to the same sum, and each would wait for the last, so far ones take turns.
    rows = np.arange(len(index))
    rows = np.lexsort((rows % _APART, rows // (_TURNS * _APART)))
    cells = index[rows], rows
    return tape.linear(sparse.coo_array((np.ones(len(index)), cells), (count, len(index))), values)
