"""``unstr()``: a correlation of its own for each pair of times."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesformula import limits
from bayesformula.arrays import Booleans, Floats, Integers
from bayesformula.errors import LimitError, listing
from bayesformula.frames import as_factor
from bayesformula.priors.parameters import Address, CorrelationBlock
from bayesformula.priors.rows import Row
from bayesformula.regression.pairs import pair_labels, pair_parameters, pairs_of
from bayesformula.regression.residuals.base import Residuals, Whiten
from bayesformula.regression.residuals.series import Occasions, Series
from bayesformula.regression.residuals.symmetric import mean_correlation

if TYPE_CHECKING:
    from bayesformula.engine.tape import Slots, Tape


class Unstructured(Residuals):
    """Series that were seen at the same times share a *pattern*, and all its algebra."""

    def _learn(self) -> None:
        if (time := self.placing.time) is None or not self.placing.groups:
            raise self.call.node.error("unstr() needs both time and gr.")
        levels = as_factor(self.frame[time][self.used]).used_levels()
        self._occasions = self.call.remember(partial(Occasions, time, levels))
        if (size := len(self._occasions.levels)) > limits.UNSTRUCTURED_TIMES:
            raise LimitError(
                self.call.node.span.pointing(
                    f"{time!r} has {size:,} values, and the limit is {limits.UNSTRUCTURED_TIMES}.",
                    "Each pair of times takes a parameter. Use ar() or cosy().",
                )
            )

    def _steps(self, times: pd.Series, group: Integers) -> Integers:
        return self._occasions.steps(times)

    def _declare(self) -> None:
        levels, address = self._occasions.levels, Address("cortime")
        rows, columns = np.tril_indices(len(levels), -1)
        pairs, parameters = pairs_of(levels), pair_parameters("cortime", address, levels)
        self._places = list(map(self._parameter, parameters, pair_labels("cortime", levels)))
        self.blocks.append(CorrelationBlock(len(levels), tuple(self._places)))
        self.rows.append(Row(address, "lkj(1)"))
        self._cells = np.zeros((len(levels),) * 2, np.int64)
        self._cells[rows, columns] = self._cells[columns, rows] = np.arange(len(rows))
        seen = (self._table(self.series) >= 0).astype(float)
        if (apart := np.flatnonzero((seen @ seen.T)[rows, columns] == 0)).size:
            self.cautions.append(
                "No series has both times of these pairs, whose correlations therefore rest on "
                f"the prior: {listing((' and '.join(pairs[k]) for k in apart), 5)}."
            )

    def _table(self, series: Series) -> Integers:
        """Times by series: the row there, or -1."""
        table = np.full((len(self._cells), len(series.sizes)), -1)
        table[series.step, series.group] = np.arange(len(series))
        return table

    def _patterns(self, series: Series) -> list[tuple[Integers, Integers]]:
        """Each pattern's times, and its rows as times by series."""
        table = self._table(series)
        patterns, which = np.unique(table.T >= 0, axis=0, return_inverse=True)
        return [(np.flatnonzero(p), table[p][:, which == k]) for k, p in enumerate(patterns)]

    def _matrix(self, theta: Any) -> Any:
        unit = np.eye(len(self._cells))[:, :, None]
        return theta[np.array(self._places)[self._cells]] * (1 - unit) + unit

    def forecast(
        self,
        theta: Any,
        series: Series,
        z: Any,
        known: Booleans,
        *,
        is_standard: bool = False,
        join: Any = np.concatenate,
    ) -> tuple[Any, Any]:
        """Conditions on one time after another."""
        table = self._table(series)
        patterns, which = np.unique((table.T >= 0) & known[table.T], axis=0, return_inverse=True)
        left, mean = self._matrix(theta)[:, :, None], np.zeros((*table.shape, 1))
        means, variances = [], []
        for rows, seen in zip(table, patterns.T.astype(float), strict=True):
            variance = left[0, 0] * np.ones((len(seen), 1))
            means.append((mean[0] + 0 * variance[which])[rows >= 0])
            variances.append(variance[which[rows >= 0]])
            gain = left[1:, 0] / variance * seen[:, None]
            error = z[rows] * variance[which] ** 0.5 if is_standard else z[rows] - mean[0]
            mean = mean[1:] + gain[:, which] * error
            left = left[1:, 1:] - gain[:, None] * left[0, 1:]
        back = np.argsort(table[table >= 0])
        return join(means)[back], join(variances)[back]

    def tensor_forecast(self, theta: Any, z: Any) -> tuple[Any, Any]:
        import pytensor.tensor as pt

        known = np.ones(len(self.series), bool)
        return self.forecast(theta, self.series, z, known, join=pt.concatenate)

    def precision(self, theta: Floats, series: Series, z: Floats) -> tuple[Floats, Floats]:
        matrices, (pulls, diagonals) = self._matrix(theta).T, np.empty((2, *z.shape))
        for times, rows in self._patterns(series):
            inverses = np.linalg.inv(matrices[:, times[:, None], times])
            pulls[rows] = (z[rows].T @ inverses).T
            diagonals[rows] = np.einsum("dii->id", inverses)[:, None]
        return pulls, diagonals

    def whitener(self, tape: "Tape", theta: "Slots") -> Whiten:
        from bayesformula.engine import cholesky
        from bayesformula.engine.tape import Slots

        cells = theta[self._places].places[self._cells]
        np.fill_diagonal(cells, tape.constant(1.0).places)
        patterns = self._patterns(self.series)
        roots = [
            cholesky.factor(tape, Slots(cells[np.ix_(times, times)]), -rows.shape[1])
            for times, rows in patterns
        ]
        back = np.argsort(np.concatenate([rows.ravel() for _, rows in patterns]))

        def whiten(z: "Slots") -> "Slots":
            pairs = zip(roots, patterns, strict=True)
            return Slots.join(cholesky.solve(tape, root, z[rows]) for root, (_, rows) in pairs)[
                back
            ]

        return whiten

    def guesses(self, z: Floats) -> Floats:
        return np.full((1, len(self._places)), np.clip(mean_correlation(self.series, z), 0, 0.9))
