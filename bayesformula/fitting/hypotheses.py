"""Bayes factors: for hypotheses within a fit, and between two fits."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bayesformula.errors import SpecificationError, warn
from bayesformula.fitting.base import FitBase

if TYPE_CHECKING:
    from bayesformula.report.bayes_factor import BayesFactor
    from bayesformula.report.hypotheses import Hypotheses


class HypothesisMethods(FitBase):
    def hypothesis(
        self,
        text: str | Sequence[str],
        *,
        prior: str = "fit",
        seed: int | None = None,
        weights: Sequence[float] | None = None,
        fraction: float = 1.0,
        effort: float = 1.0,
        progress: bool = True,
    ) -> "Hypotheses":
        """Give the estimate, posterior probability and Bayes factors of each hypothesis.

        A hypothesis's prior is this fit's prior restricted to where it holds. Its Bayes factor
        against the unconstrained model is then its posterior probability (fit) over its prior
        probability (complexity). For equalities these are densities. Where there is no Bayes
        factor, a warning says why, and the rest is still given.

        Parameters
        ----------
        text : str or list of str
            Hypotheses separated by ``;``, such as ``"a > b > c; a = b & c > 0"``,
            ``"(a, b) > (c, d)"`` or ``"abs(a - b) < 0.1"``. They may name any column of `draws`
            (``b_`` is optional), a cell mean such as ``g[a]``, or ``std(name)``.
        prior : {"fit", "cpp", "bain", "bfpack", "bfpack-fbf"}
            The fit's own prior, which must be proper on the tested parameters, or a default: a
            constrained posterior prior, bain's, or BFpack's adjusted or unadjusted one.
        seed : int, optional
            For the estimators that simulate. By default, the fit's seed.
        weights : list of float, optional
            The hypotheses' prior weights in the posterior model probabilities. They make all the
            hypotheses rivals. Otherwise only those that constrain a common contrast are.
        fraction : float
            Multiplies the share of the data that bain's prior takes.
        effort : float
            Multiplies the work allowed, which by default takes about as long as the fit would with
            NUTS, or a second, at most. A tail that needs more gets a bound. Work is counted and
            not timed, so the answer does not depend on the machine's speed.
        progress : bool
            Whether to show a progress bar when ``effort`` is above one.

        Returns
        -------
        Hypotheses
            A report with ``to_frame()``, ``pairwise()``, ``probabilities()``, ``contrasts()``,
            ``details()``, ``plot()`` and ``sensitivity()``.

        Raises
        ------
        HypothesisError
            If a hypothesis is malformed or impossible, or the default prior does not apply.
        """
        from bayesformula.inference.hypothesis.request import Request
        from bayesformula.inference.hypothesis.weigh import weigh
        from bayesformula.report.hypotheses import Hypotheses

        request = Request.read(text, prior, seed, weights, fraction, effort, progress)
        outcome = weigh(self._result, request)
        for caution in outcome.cautions:
            warn(caution)
        return Hypotheses(self._result, request, outcome)


def bayes_factor(fit1: FitBase, fit2: FitBase, *, seed: int | None = None) -> "BayesFactor":
    """Compare two fits of the same responses by their marginal likelihoods.

    Every normalising constant counts, so the families, bounds and priors may all differ.

    Parameters
    ----------
    fit1, fit2 : Fit
        Fits whose priors are all proper.
    seed : int, optional
        By default, each fit's own seed.

    Returns
    -------
    BayesFactor
        A number, above one if the data favour ``fit1``, with ``log_bf``, ``log_bf_error`` and
        ``log_marginal_likelihoods``. Where parameters that only one fit has are under default
        priors, it names them, and gives itself again with those priors narrower.

    Raises
    ------
    PriorError
        If a prior is flat.
    """
    from bayesformula.inference.comparison import marginal_likelihoods
    from bayesformula.inference.default_widths import default_widths
    from bayesformula.report.bayes_factor import BayesFactor

    for fit in (fit1, fit2):
        if not isinstance(fit, FitBase):
            raise SpecificationError(f"bayes_factor takes two fits, not {type(fit).__name__}.")
    first, second = marginal_likelihoods(fit1._result, fit2._result, seed)
    return BayesFactor(first, second, default_widths(fit1._result, fit2._result))
