"""Weighed hypotheses: fits, complexities, and the ratios and probabilities that follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import nan

import numpy as np
from scipy.special import logsumexp

from bayesformula.arrays import Floats
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.hypothesis.contrasts import Contrast

UNKNOWN = Estimate(nan, nan, "")


@dataclass(frozen=True, slots=True)
class Mass:
    """A hypothesis under a prior or a posterior.

    Attributes
    ----------
    whole
        The equalities' ``density`` times the inequalities' probability given them.
    rest
        The probability of the complement, which is one for a hypothesis with equalities.
    """

    whole: Estimate = UNKNOWN
    density: Estimate = UNKNOWN
    rest: Estimate = UNKNOWN


@dataclass(frozen=True, slots=True)
class Weighed:
    """One hypothesis. ``contrast`` is set if it is about a single one."""

    text: str
    fit: Mass
    complexity: Mass
    has_equalities: bool = False
    contrast: Contrast | None = None

    @property
    def against_unconstrained(self) -> Estimate:
        return self.fit.whole / self.complexity.whole

    @property
    def against_complement(self) -> Estimate:
        return self.against_unconstrained / (self.fit.rest / self.complexity.rest)


@dataclass(frozen=True, slots=True, kw_only=True, eq=False)
class Outcome:
    """The hypotheses in order, and the complement of them all unless that is empty.

    Attributes
    ----------
    weights
        The hypotheses' prior weights, with a mean of one. That is the weight of the complement
        and of the unconstrained model.
    cautions, notes
        What was warned of, and what else the reader should know.
    tested
        Positions in theta of the parameters that the hypotheses read.
    """

    hypotheses: tuple[Weighed, ...]
    complement: Weighed | None
    weights: Floats
    contrasts: tuple[Contrast, ...]
    prior: str
    prior_only: bool
    cautions: tuple[str, ...]
    notes: tuple[str, ...]
    tested: tuple[int, ...]

    @property
    def rows(self) -> tuple[Weighed, ...]:
        return (*self.hypotheses, self.complement) if self.complement else self.hypotheses

    @property
    def log_factors(self) -> Floats:
        """Each row's log Bayes factor against the unconstrained model."""
        return np.array([row.against_unconstrained.log for row in self.rows])

    def log_probabilities(self, others: Floats | Sequence[float] = ()) -> Floats:
        """Over the hypotheses and any other models, given those models' log Bayes factors."""
        own = self.log_factors[: len(self.hypotheses)] + np.log(self.weights)
        every = np.concatenate([own, others])
        return every - logsumexp(every)
