"""Judging fits by how well they predict rows that they have not seen."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from bayesformula.errors import SpecificationError
from bayesformula.fitting.base import FitBase


class ComparisonMethods(FitBase):
    """Leave-one-out cross-validation."""

    def loo(self) -> Any:
        """Estimate the log predictive density of each row, had it been left out of the fit.

        This is Pareto-smoothed importance sampling, a few rows at a time. It warns of rows for
        which the approximation is unreliable.

        Returns
        -------
        arviz.ELPDData
            With ``elpd``, its standard error ``se``, the effective number of parameters ``p``,
            and ``elpd_i`` and ``pareto_k`` for each row.
        """
        from bayesformula.inference.loo import loo

        return loo(self._result)


def compare(fits: Mapping[str, FitBase], *, method: str = "stacking") -> pd.DataFrame:
    """Rank fits of one response by `Fit.loo`.

    Parameters
    ----------
    fits : dict
        Two or more fits, by name.
    method : {"stacking", "bb-pseudo-bma", "pseudo-bma"}
        How to compute the column ``weight``.

    Returns
    -------
    pandas.DataFrame
        ArviZ's table, best first. ``elpd_diff`` is each fit's distance from the best, and ``dse``
        its standard error.

    Raises
    ------
    DataError
        If the fits differ in their rows, or in the response's values, scale, weights or censoring.
    """
    from bayesformula.inference import loo

    is_fits = isinstance(fits, Mapping) and all(isinstance(fit, FitBase) for fit in fits.values())
    if not is_fits or len(fits) < 2:
        raise SpecificationError(
            'compare takes a dict of two or more fits, such as {"small": fit1, "large": fit2}.'
        )
    return loo.compare({name: fit._result for name, fit in fits.items()}, method)
