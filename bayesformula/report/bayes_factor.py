"""The Bayes factor between two fits."""

from bayesformula.inference.estimate import Estimate
from bayesformula.report.ratios import exponentials, shown


class BayesFactor(float):
    """What `bayes_factor` returns: the evidence for the first fit over the second, as a number.

    Attributes
    ----------
    log_bf, log_bf_error
        Its logarithm, which never overflows, and the Monte Carlo standard error of that.
    log_marginal_likelihoods, log_marginal_likelihood_errors
        Each fit's log density of the data, and the errors of these.
    """

    def __new__(cls, first: Estimate, second: Estimate) -> "BayesFactor":
        return super().__new__(cls, exponentials([first.log - second.log])[0])

    def __init__(self, first: Estimate, second: Estimate) -> None:
        self._estimates, ratio = (first, second), first / second
        self.log_bf, self.log_bf_error = ratio.log, ratio.error
        self.log_marginal_likelihoods = first.log, second.log
        self.log_marginal_likelihood_errors = first.error, second.error

    def __reduce__(self) -> tuple[type["BayesFactor"], tuple[Estimate, Estimate]]:
        return BayesFactor, self._estimates

    def __repr__(self) -> str:
        first, second = self._estimates
        return (
            f"Bayes factor for the first fit over the second: {shown(first / second)}\n"
            f"log Bayes factor {self.log_bf:.3f}, Monte Carlo error {self.log_bf_error:.3f}\n"
            f"log marginal likelihoods {first.log:.3f} and {second.log:.3f}"
        )
