"""``Fit``'s methods that show its draws and predictions."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesformula.arrays import Floats
from bayesformula.errors import SpecificationError, suggestion
from bayesformula.fitting.predictions import PredictionMethods
from bayesformula.fitting.sem_effects import sem_effects
from bayesformula.intervals import check_probability
from bayesformula.posterior.export import draws_frame
from bayesformula.posterior.settings import check_count
from bayesformula.regression.conditional import Question, conditional_effects
from bayesformula.regression.conditional_smooths import conditional_smooths
from bayesformula.regression.multivariate.view import own_questions
from bayesformula.report.conditional import ConditionalEffects
from bayesformula.report.selection import coefficients, requested_names
from bayesformula.sem.model import LatentModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesformula.report.checks.statistic import PredictiveCheck


class PlotMethods(PredictionMethods):
    """Traces, forest plots, conditional effects and predictive checks."""

    def plot(self, parameters: str | Iterable[str] | None = None) -> "Figure":
        """Each parameter's density and traces: by default twelve, the coefficients first."""
        from bayesformula.report.trace_plot import plot_draws

        return plot_draws(self._result, parameters)

    def plot_forest(
        self,
        parameters: str | Iterable[str] | None = None,
        *,
        group: str | None = None,
        total: bool = False,
        prob: float = 0.95,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """A line for each coefficient or group effect, with its median and intervals.

        Parameters
        ----------
        parameters : str or list of str, optional
            Any columns of `draws`, or with ``group`` the coefficients that vary. By default a
            regression's coefficients but for the intercepts, or an SEM's paths and loadings.
        group : str, optional
            A grouping factor. Each coefficient gets a panel, and the levels are sorted by the
            first.
        total : bool
            Show each level's own coefficients, as `coef` does, in place of its deviations.
        prob : float
            The mass of the thin interval. The thick one holds 50%.
        ax : matplotlib.axes.Axes, optional
            Where to draw a plot of one panel.
        """
        from bayesformula.report.forest import plot_forest

        result = self._result
        source = "prior" if result.prior_only else "posterior"
        if group is not None:
            return plot_forest(
                self._sorted_levels(group, parameters, total),
                quantity=f"by {group}" if total else f"deviation by {group}",
                source=source,
                prob=prob,
                reference=None if total else 0.0,
                panel_by="coef",
                ax=ax,
            )
        if total:
            raise SpecificationError("total=True needs group=, the name of a grouping factor.")
        labels = coefficients(result.model)
        if parameters is None and not labels:
            raise SpecificationError("This model has no coefficients. Name some parameters.")
        wanted = labels if parameters is None else parameters
        draws = draws_frame(result, result.draws, lambda known: requested_names(wanted, known))
        return plot_forest(draws.rename(columns=labels), source=source, prob=prob, ax=ax)

    def _sorted_levels(self, group: str, parameters: Any, total: bool) -> pd.DataFrame:
        """Draws of a factor's varying coefficients, with the largest of the first on top."""
        effects = self.ranef(summary=False)
        if group not in tuple(effects):
            hint = suggestion(str(group), effects, "grouping factors")
            raise SpecificationError(f"There is no grouping factor {group!r}. {hint}")
        draws = self.coef(summary=False)[group] if total else effects[group]
        if parameters is None:
            varying = set(effects[group].columns.unique("coef"))
            # An ordinal level's intercept shifts each threshold, as in "Intercept[1]".
            known = draws.columns.unique("coef")
            parameters = [n for n in known if n in varying or n.partition("[")[0] in varying]
        names = requested_names(parameters, list(draws.columns.unique("coef")))
        medians = draws.median().xs(names[0], level="coef")
        levels = medians.sort_values(ascending=False).index
        return draws[pd.MultiIndex.from_product([levels, names], names=draws.columns.names)]

    def conditional_effects(
        self,
        effects: str | Iterable[str] | None = None,
        *,
        resp: str | None = None,
        conditions: Any = None,
        int_conditions: Mapping[str, Any] | None = None,
        weights: str | None = None,
        method: str = "mean",
        dpar: str | None = None,
        nlpar: str | None = None,
        categorical: bool = True,
        prob: float = 0.95,
        resolution: int = 100,
        spaghetti: bool = False,
        re_formula: Any = "NA",
        allow_new_levels: bool = False,
        ndraws: int | None = None,
        prior: bool = False,
        seed: int | None = None,
    ) -> ConditionalEffects:
        """How a prediction changes with some predictors while the others are held still.

        Numbers are held at their means and factors at their first levels. The estimate is the
        median over draws, and the band their equal-tailed interval of mass ``prob``.

        Parameters
        ----------
        effects : str or list of str, optional
            Up to three columns joined by ``:``. The first runs along the axis, the second takes
            colours and the third panels. By default, each predictor and each pair that interacts.
        resp : str, optional
            For an SEM, the variable or factor to show: by default the one at which the paths end.
            An effect may set any of its causes, and the variables in between follow.
        conditions : dict or table, optional
            Values to hold other predictors at. Each combination, or row, gets a panel.
        int_conditions : dict, optional
            The values that an effect's own variables take. By default a second number takes its
            mean and one SD to either side.
        weights : {"equal", "proportional", "cells"}, optional
            Average over the other factors, as `marginal_means` does, in place of holding them.
        method : {"mean", "median", "link", "prediction"}
            The response's mean or median, the linear predictor, or simulated responses.
        dpar, nlpar : str, optional
            Show this distributional or non-linear parameter instead of the response.
        categorical : bool
            For an ordinal response, False gives the mean rating in place of the probabilities.
        resolution : int
            The number of points along a numerical axis.
        spaghetti : bool
            Plot a line for each of 100 draws, or of ``ndraws`` if fewer, in place of the band.
        re_formula, allow_new_levels, ndraws, prior, seed
            As in `posterior_predict`, but group effects are left out by default. Where they are
            included, a grouping factor that ``conditions`` leaves out is at a new level.

        Returns
        -------
        ConditionalEffects
            With ``to_frame()`` and ``plot()``.
        """
        check_probability(prob)
        check_count("resolution", resolution, 2)
        chosen = self._chosen("conditional_effects", None, ndraws, seed, prior)
        question = Question(
            effects=effects,
            conditions=conditions,
            int_conditions=int_conditions,
            dpar=self._parameter(dpar, nlpar),
            method=method,
            categorical=categorical,
            prob=prob,
            resolution=resolution,
            spaghetti=spaghetti,
            weights=weights,
            is_prior=chosen.source == "prior",
            re_formula=re_formula,
            allow_new_levels=allow_new_levels,
        )
        if isinstance(latent := self._result.model, LatentModel):
            found = sem_effects(latent, chosen.values, question, resp)
        else:
            fits, found = self._each(resp), []
            models = {name: fit._regression("conditional_effects") for name, fit in fits.items()}
            for name, own in own_questions(models, question).items():
                drawn = fits[name]._chosen("conditional_effects", None, ndraws, seed, prior)
                found += conditional_effects(models[name], drawn.values, own, drawn.rng)
        return ConditionalEffects(found, chosen.source, prob)

    def conditional_smooths(
        self,
        smooths: str | Iterable[str] | None = None,
        *,
        resp: Any = None,
        int_conditions: Mapping[str, Any] | None = None,
        prob: float = 0.95,
        resolution: int | None = None,
        ndraws: int | None = None,
        prior: bool = False,
        seed: int | None = None,
    ) -> ConditionalEffects:
        """Each ``s()``, ``t2()`` and ``gp()`` alone, on the scale of its parameter's link.

        Parameters
        ----------
        smooths : str or list of str, optional
            Terms as the formula has them, such as ``"s(x, k = 5)"``. By default, all.
        int_conditions : dict, optional
            The values that a term's variables take. Giving them for the second of two
            covariates cuts a surface into curves.
        resolution : int, optional
            The number of points along an axis: by default 100 for a curve, 40 for a surface and
            15 for the surface of an exact process.
        resp, prob, ndraws, prior, seed
            As in `conditional_effects`.

        Returns
        -------
        ConditionalEffects
            With ``to_frame()`` and ``plot()``.
        """
        fits = [
            f
            for f in self._each(resp).values()
            if f._regression("conditional_smooths").structure.terms
        ]
        fit = fits[0] if len(fits) == 1 else self._of(resp)
        model = fit._regression("conditional_smooths")
        check_probability(prob)
        if resolution is not None:
            check_count("resolution", resolution, 2)
        chosen = fit._chosen("conditional_smooths", None, ndraws, seed, prior)
        found = conditional_smooths(
            model,
            chosen.values,
            smooths,
            int_conditions,
            prob=prob,
            resolution=resolution,
            rng=chosen.rng,
        )
        return ConditionalEffects(list(found), chosen.source, prob)

    def pp_check(
        self,
        kind: str = "dens_overlay",
        ndraws: int | None = None,
        *,
        resp: str | None = None,
        group: str | None = None,
        stat: str | Callable[[Floats], float] | None = None,
        x: str | None = None,
        log: bool | None = None,
        newdata: Any = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        prior: bool = False,
        seed: int | None = None,
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Compare the observed responses with data sets simulated from the fit.

        Parameters
        ----------
        kind : str
            ``"dens_overlay"``, ``"ecdf_overlay"``, ``"hist"``, ``"stat"``, ``"intervals"``,
            ``"loo_pit"``, ``"scatter_avg"``, ``"error_hist"``, ``"error_scatter_avg"``,
            ``"error_binned"``, and for counts or categories ``"bars"`` and ``"rootogram"``.
            A latent model gets a panel for each observed variable, and also ``"means"``,
            ``"sds"`` and ``"correlations"``.
        ndraws : int, optional
            How many data sets to simulate: by default 50 to overlay, 500 to summarise, and one
            from every draw for ``"loo_pit"``.
        resp : str, optional
            Which of several responses to check. By default they are checked as an SEM's are.
        group : str, optional
            A column whose levels each get a panel.
        stat : str or callable, optional
            For ``"stat"``: ``"mean"`` (the default), ``"median"``, ``"sd"``, ``"var"``, ``"min"``,
            ``"max"``, ``"zeros"``, or a function from an array to a number.
        x : str, optional
            For ``"intervals"``, ``"error_scatter_avg"`` and ``"error_binned"``: a numerical column
            to put along the axis.
        log : bool, optional
            Whether the response gets a log axis. By default it does if it spans many decades.
        newdata, re_formula, allow_new_levels, prior, seed
            As in `posterior_predict`.
        ax : matplotlib.axes.Axes, optional
            Where to draw a check of one panel.
        """
        from bayesformula.report.checks.comparison import Request
        from bayesformula.report.checks.figure import pp_check

        fit = self._of(resp)
        request = Request(
            kind=kind,
            ndraws=ndraws,
            group=group,
            x=x,
            stat=stat,
            log=log,
            newdata=newdata,
            options=fit._group_options(re_formula, allow_new_levels, resp),
            prior=prior,
            seed=self._noise.seed("pp_check", newdata, seed),
            source=self._source,
            ax=ax,
        )
        return pp_check(fit._result, request)

    def predictive_check(
        self,
        statistic: Callable[[pd.DataFrame], Any],
        ndraws: int | None = None,
        *,
        prob: float = 0.95,
        newdata: Any = None,
        re_formula: Any = None,
        allow_new_levels: bool = False,
        prior: bool = False,
        seed: int | None = None,
    ) -> "PredictiveCheck":
        """Set any statistic of the data beside the same of data sets simulated from the fit.

        Parameters
        ----------
        statistic : callable
            From a data frame to a number, or to a dict or Series of them. It is given the fitted
            rows, first as observed and then with the responses simulated. Categories are numbers,
            as in `posterior_predict`, and a missing or censored response is NaN throughout.
        ndraws : int, optional
            How many data sets to simulate: by default 1,000, or fewer of large data.
        prob : float
            The mass of the simulated values' interval.
        newdata, re_formula, allow_new_levels, prior, seed
            As in `posterior_predict`.

        Returns
        -------
        PredictiveCheck
            A table, with ``to_frame()``, ``draws()`` and ``plot()``.
        """
        from bayesformula.report.checks.comparison import Request
        from bayesformula.report.checks.statistic import PredictiveCheck

        check_probability(prob)
        request = Request(
            ndraws=ndraws,
            newdata=newdata,
            options=self._group_options(re_formula, allow_new_levels),
            prior=prior,
            seed=self._noise.seed("predictive_check", newdata, seed),
            source=self._source,
        )
        return PredictiveCheck(self._result, request, statistic, prob)
