"""The methods of a fit that show, stress and report its priors."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from bayesformula.errors import SpecificationError, warn
from bayesformula.fitting.regression import RegressionMethods
from bayesformula.intervals import check_probability

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from bayesformula.report.prior_report import PriorReport
    from bayesformula.report.sensitivity import PowerScaling, PriorComparison, Sensitivity


class Workbench(RegressionMethods):
    """Priors against the posterior, their influence on it, and an account of them."""

    def plot_prior(
        self, parameters: str | Iterable[str] | None = None, *, ax: "Axes | None" = None
    ) -> "Figure":
        """Draw each parameter's prior against its posterior, on the scale of the prior.

        Where constraints change a prior, as with ordered thresholds or correlations given pair
        by pair, the effective prior is drawn beside the stated one.

        Parameters
        ----------
        parameters : str or list of str, optional
            The parameters to draw. By default, the first 36.
        ax : matplotlib.axes.Axes, optional
            Where to draw a single parameter.
        """
        from bayesformula.report.prior_plot import plot_prior

        return plot_prior(self._result, parameters, ax)

    def sensitivity(
        self,
        priors: Mapping[str, Any] | None = None,
        *,
        prob: float = 0.95,
        executor: Any = None,
        progress: bool = True,
    ) -> "PowerScaling | PriorComparison":
        """Measure how far the posterior depends on the priors.

        With no `priors`, nothing is refitted: each row's prior, and the likelihood, is raised to
        powers near 1 by reweighting the draws. A posterior that moves with both points to a
        conflict between prior and data; one that moves with the prior alone, to weak data.

        Parameters
        ----------
        priors : dict, optional
            Named alternatives to refit under, each anything that ``prior=`` takes. A table binds
            as it stands, and single priors are laid over this fit's.
        prob : float
            The mass of the refits' intervals.
        executor : concurrent.futures.Executor or dask.distributed.Client, optional
            Where to run the refits. By default, on this machine's cores.
        progress : bool
            Whether to show the refits' progress.

        Returns
        -------
        PowerScaling or PriorComparison
            Either prints as a table, and has ``to_frame()`` and ``plot()``.
        """
        from bayesformula.inference.other_priors import refit
        from bayesformula.inference.sensitivity import power_scaling
        from bayesformula.report.sensitivity import PowerScaling, PriorComparison

        check_probability(prob)
        if priors is None:
            if executor is not None:
                raise SpecificationError(
                    "Power scaling refits nothing, so it has no use for executor=. "
                    'To refit, name other priors: sensitivity({"wide": table}, executor=...).'
                )
            return PowerScaling(power_scaling(self._result), self._result.model)
        comparison = PriorComparison(
            refit(self._result, priors, prob, executor, progress), self._result.model
        )
        for problem in comparison.problems:
            warn(problem)
        return comparison

    def prior_report(
        self,
        sensitivity: "bool | Sensitivity | Sequence[Sensitivity]" = True,
        *,
        rerun: bool = True,
        progress: bool = True,
    ) -> "PriorReport":
        """Write up the model, its priors, their influence and its checks, for a supplement.

        The report gives each prior with its interval, source and note; predictive checks of the
        prior and the posterior; the sampler's settings, diagnostics and traces; and measures of
        fit. It ends with the WAMBS checklist (Depaoli and van de Schoot, 2017).

        Parameters
        ----------
        sensitivity : bool, or one or more results of `sensitivity`
            The analyses to include. By default, power scaling.
        rerun : bool
            Sample again for twice as long, with another seed, to see whether the estimates hold.
            A pooled fit cannot.
        progress : bool
            Whether to show that run's progress.

        Returns
        -------
        PriorReport
            Its ``str`` is Markdown, and it has ``to_html()``, ``to_latex()`` and ``save()``.
        """
        from bayesformula.inference.sensitivity import can_power_scale
        from bayesformula.report.prior_report import PriorReport
        from bayesformula.report.sensitivity import Sensitivity
        from bayesformula.report.wambs.convergence import run_twice_as_long

        result = self._result
        analyses: list[Any]
        if isinstance(sensitivity, bool):
            analyses = [self.sensitivity()] if sensitivity and can_power_scale(result) else []
        else:
            analyses = list(sensitivity) if isinstance(sensitivity, list | tuple) else [sensitivity]
        if not all(isinstance(analysis, Sensitivity) for analysis in analyses):
            raise SpecificationError(
                "sensitivity must be True, False or what Fit.sensitivity returns, as in "
                'prior_report([fit.sensitivity(), fit.sensitivity({"wide": table})]).'
            )
        if result.prior_only:
            return PriorReport(result, analyses, None, {})
        longer = run_twice_as_long(result, progress) if rerun and result.imputations == 1 else None
        measures = {}
        # An SEM has its own measures, and categories have no R-squared.
        with suppress(SpecificationError):
            mean, lower, upper = self.bayes_r2().iloc[0][["estimate", "lower", "upper"]]
            measures["Bayesian R-squared [95% interval]"] = f"{mean:.3f} [{lower:.3f}, {upper:.3f}]"
        return PriorReport(result, analyses, longer, measures)
