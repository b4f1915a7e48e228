"""``Fit``'s methods that give predictions and residuals as tables."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesformula.documents import Frame
from bayesformula.errors import SpecificationError, listing
from bayesformula.fitting.latent import LatentMethods
from bayesformula.fitting.predictions import PredictionMethods
from bayesformula.frames import as_frame, column_names
from bayesformula.intervals import check_probability
from bayesformula.posterior.margins import unused_name
from bayesformula.regression import row_summaries
from bayesformula.regression.model import RegressionModel
from bayesformula.regression.multivariate.model import MultivariateModel
from bayesformula.regression.predict import Predictions
from bayesformula.report.long_table import beside, draws_beside


class RowMethods(PredictionMethods, LatentMethods):
    """Summaries for each row, and draws beside their predictors."""

    def fitted(
        self,
        newdata: Any = None,
        *,
        resp: Any = None,
        dpar: str | None = None,
        nlpar: str | None = None,
        prob: float = 0.95,
        robust: bool = False,
        long: bool = False,
        ndraws: int | None = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        seed: int | None = None,
    ) -> Frame:
        """Summarise `posterior_epred` for each row, in the columns of `fixef`.

        It works through a few rows at a time, so the data may be of any size.

        Parameters
        ----------
        resp : str or list of str, optional
            Of several responses, those to summarise. Unless it is one name, they label the rows.
        robust : bool
            Give medians and scaled MADs in place of means and SDs.
        long : bool
            Put the data's columns first, then ``row`` (its place, from 0) and any ``category``.
        """
        check_probability(prob)
        dpar = self._parameter(dpar, nlpar)
        options = {"re_formula": re_formula, "allow_new_levels": allow_new_levels, "dpar": dpar}

        def summary(fit: Self) -> Frame:
            found = fit._predictions("fitted", newdata, ndraws, seed, mean_only=True, **options)
            table = row_summaries.expected(found, dpar, prob, robust or self._result.prior_only)
            return fit._by_row(table, found, newdata, long)

        return self._by_response(summary, resp, long)

    def predict(
        self,
        newdata: Any = None,
        *,
        resp: Any = None,
        prob: float = 0.95,
        robust: bool = False,
        long: bool = False,
        ndraws: int | None = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        seed: int | None = None,
    ) -> Frame:
        """Summarise `posterior_predict` for each row, as `fitted` does the expected response.

        A response with categories gets each one's share of the predictions, in columns such as
        ``P(Y = low)``, or with ``long`` in the column ``share``.
        """
        check_probability(prob)
        options = {"re_formula": re_formula, "allow_new_levels": allow_new_levels}

        def summary(fit: Self) -> Frame:
            found = fit._predictions("predict", newdata, ndraws, seed, **options)
            if found.family.has_categories and not found.family.parts:
                table = row_summaries.shares(found, long)
            else:
                table = row_summaries.simulated(found, prob, robust or self._result.prior_only)
            return fit._by_row(table, found, newdata, long)

        return self._by_response(summary, resp, long)

    def pp_mixture(
        self,
        newdata: Any = None,
        *,
        prob: float = 0.95,
        robust: bool = False,
        long: bool = False,
        ndraws: int | None = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        seed: int | None = None,
    ) -> Frame:
        """Each row's chance of having come from each component of a `mixture`, given its response.

        The table is as from `fitted`, with the components ``"1"``, ``"2"`` and so on as categories.
        """
        check_probability(prob)
        if not self._regression("pp_mixture").structure.shares:
            raise SpecificationError("pp_mixture is for a fit whose family is a mixture().")
        options = {"re_formula": re_formula, "allow_new_levels": allow_new_levels}
        found = self._predictions("pp_mixture", newdata, ndraws, seed, response=True, **options)
        return self._by_row(row_summaries.chances(found, prob, robust), found, newdata, long)

    def residuals(
        self, prob: float = 0.95, *, newdata: Any = None, method: str | None = None, **options: Any
    ) -> Any:
        """What the model leaves unexplained: a regression's in each row, an SEM's in each pair.

        Parameters
        ----------
        method : {"posterior_predict", "posterior_epred"}
            What a regression takes from the response: by default a simulated response, so that
            about ``prob`` of the intervals should hold zero, or else the expected response.
        newdata, **options
            For a regression, the other arguments of `predict`.

        Returns
        -------
        pandas.DataFrame or Residuals
            A regression's are laid out as by `predict`, with NaN for a censored row.

            An SEM's are standardised covariances, with ``to_frame()`` and ``plot()``. With minor
            factors they are the model's own estimates of them. Otherwise each is the sample's
            covariance less the implied one, over the two sample SDs. Its ``sd`` is then its
            standard error under the model, so that about ``prob`` of a true model's intervals
            hold zero.
        """
        if isinstance(self._result.model, MultivariateModel):
            resp, given = options.pop("resp", None), {"newdata": newdata, "method": method}
            return self._by_response(
                lambda fit: fit.residuals(prob, **given, **options),
                resp,
                options.get("long", False),
            )
        if not isinstance(model := self._result.model, RegressionModel):
            if newdata is not None or method or options:
                raise SpecificationError("An SEM's residuals() takes only prob.")
            return self._residual_covariances(prob)
        methods = {"posterior_predict": self.predict, "posterior_epred": self.fitted}
        if (method := method or "posterior_predict") not in tuple(methods):
            raise SpecificationError(f"method must be {' or '.join(methods)}, not {method!r}.")
        if "dpar" in options or "nlpar" in options:
            raise SpecificationError(
                "Residuals are of the response, so they take no dpar or nlpar."
            )
        long, observed = options.pop("long", False), row_summaries.observed(model, newdata)
        table = methods[method](newdata, prob=prob, **options)
        table = table.assign(
            estimate=observed - table["estimate"],
            lower=observed - table["upper"],
            upper=observed - table["lower"],
            error=table["error"].where(~np.isnan(observed)),
        )
        return self._long(table, newdata) if long else table

    def epred_draws(self, newdata: Any = None, **options: Any) -> pd.DataFrame:
        """`posterior_epred`, with the same arguments, as a long table beside the data.

        Returns
        -------
        pandas.DataFrame
            A line for each row and draw. After the data's columns come ``row`` (its place, from
            0), any ``category`` or ``indicator``, ``draw`` (its row in `draws`) and ``epred``.
            Where the data has one of those names, ours gets two trailing underscores.
        """
        draws = self.posterior_epred(newdata, **options)
        return draws_beside(self._of(options.get("resp"))._rows(newdata), draws, "epred")

    def linpred_draws(self, newdata: Any = None, **options: Any) -> pd.DataFrame:
        """As `epred_draws`, with `posterior_linpred` in the column ``linpred``."""
        draws = self.posterior_linpred(newdata, **options)
        return draws_beside(self._of(options.get("resp"))._rows(newdata), draws, "linpred")

    def predicted_draws(self, newdata: Any = None, **options: Any) -> pd.DataFrame:
        """As `epred_draws`, with `posterior_predict` in the column ``prediction``."""
        draws = self.posterior_predict(newdata, **options)
        return draws_beside(self._of(options.get("resp"))._rows(newdata), draws, "prediction")

    def _by_response(self, summary: Callable[[Self], Frame], resp: Any, long: bool) -> Frame:
        """One response's table, or else the tables of several, one below the other."""
        tables = {name: summary(fit) for name, fit in self._each(resp).items()}
        if "" in tables or isinstance(resp, str):
            return next(iter(tables.values()))
        if len({(table.index.nlevels, *table.columns) for table in tables.values()}) > 1:
            raise SpecificationError(
                "These responses differ in their categories, so one table cannot hold them. Ask "
                f"for one at a time with resp=: {listing(tables)}."
            )
        whole = pd.concat(tables, names=["resp"])
        if long:
            labels = whole.index.get_level_values("resp")
            whole = whole.assign(**{unused_name("resp", whole): labels}).reset_index(drop=True)
        return self._marked(whole)

    def _predictions(
        self, method: str, data: Any, ndraws: int | None, seed: int | None, **options: Any
    ) -> Predictions:
        model, chosen = self._regression(method), self._chosen(method, data, ndraws, seed)
        return model.predictions(chosen.values, data, chosen.rng, **options)

    def _by_row(self, table: pd.DataFrame, found: Predictions, data: Any, long: bool) -> Frame:
        """Label a table that has a line for each row, or for each row and category."""
        if long:
            return self._long(table, data)
        index = found.rows.index if data is None else found.rows.input_index
        if "category" in table:
            labels = [index.to_flat_index(), table["category"].cat.categories]
            index = pd.MultiIndex.from_product(labels, names=["obs", "category"])
        return self._marked(table.drop(columns="category", errors="ignore").set_axis(index))

    def _long(self, table: pd.DataFrame, data: Any) -> Frame:
        rows = self._rows(data)
        columns = {name: column.array for name, column in table.items()}
        return self._marked(beside(rows, columns, len(table) // len(rows)))

    def _rows(self, data: Any) -> pd.DataFrame:
        """The rows that were predicted. Of a foreign table, only the model's columns are read."""
        if data is None or isinstance(data, pd.DataFrame):
            return self.data if data is None else data
        return as_frame(data, [n for n in column_names(data) if n in self._result.model.data])
