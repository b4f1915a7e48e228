"""Weighed hypotheses as tables, text and HTML."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from html import escape
from math import exp, isnan, log, nan
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from bayesformula.arrays import Floats
from bayesformula.inference.estimate import Estimate
from bayesformula.inference.hypothesis.defaults import DESCRIPTIONS
from bayesformula.inference.hypothesis.outcome import Outcome, Weighed
from bayesformula.inference.hypothesis.request import Request, positive_numbers
from bayesformula.inference.hypothesis.widths import over_widths
from bayesformula.posterior.result import Result
from bayesformula.report.text import decimals_for, html_paragraph, html_table, number, text_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_LARGEST_LOG = log(1e300)
_MOST_PAIRWISE = 8

type Table = tuple[str, Sequence[str], list[list[str]], int]
"""A title, a header, rows, and how many of the columns are text."""


class _Document(ABC):
    """Tables between a heading and some closing paragraphs."""

    def __repr__(self) -> str:
        heading, tables, closing = self._parts()
        shown = (f"{each[0]}\n{text_table(*each[1:])}".lstrip("\n") for each in tables)
        paragraphs = ("\n".join(fill(line, 100) for line in text.split("\n")) for text in closing)
        return "\n\n".join([heading, *shown, *paragraphs])

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The report as HTML, in which names stay text."""
        heading, tables, closing = self._parts()
        shown = (html_paragraph(each[0]) + html_table(*each[1:]) for each in tables)
        return "\n".join([f"<h4>{escape(heading)}</h4>", *shown, *map(html_paragraph, closing)])

    @abstractmethod
    def _parts(self) -> tuple[str, Iterable[Table], Iterable[str]]:
        """The heading, the tables and the paragraphs."""


class Hypotheses(_Document):
    """What `Fit.hypothesis` returns. It prints as a report."""

    def __init__(self, result: Result, request: Request, outcome: Outcome) -> None:
        self._result, self._request, self._outcome = result, request, outcome

    def to_frame(self) -> pd.DataFrame:
        """A row for each hypothesis, then one for the complement of them all unless it is empty.

        ``pmp`` is the posterior probability among these rows, and ``log_bf_error`` the Monte
        Carlo standard error of ``log(bf_unconstrained)``. What is withheld is NaN. Values are
        kept within 1e-300 and 1e300; `details` has the logarithms.
        """
        outcome, rows = self._outcome, self._outcome.rows
        return pd.DataFrame(
            {
                "hypothesis": [row.text for row in rows],
                "fit": _values([row.fit.whole.log for row in rows]),
                "complexity": _values([row.complexity.whole.log for row in rows]),
                "bf_unconstrained": _values(outcome.log_factors),
                "bf_complement": _values([each.log for each in self._against_complements()]),
                "pmp": _values(self._log_pmp()),
                "log_bf_error": [row.against_unconstrained.error for row in rows],
                "method": [self._method(row) for row in rows],
            }
        )

    def details(self) -> pd.DataFrame:
        """The equality and inequality factors of fit and complexity, and the log Bayes factors.

        An equality factor is a density. An inequality factor is a probability given the equalities.
        """
        rows, against = self._outcome.rows, self._against_complements()
        columns = {}
        for name in ("fit", "complexity"):
            masses = [getattr(row, name) for row in rows]
            columns[f"{name}_equality"] = _values([mass.density.log for mass in masses])
            given = np.minimum([(mass.whole / mass.density).log for mass in masses], 0.0)
            columns[f"{name}_inequality"] = _values(given)
        columns["log_bf_unconstrained"] = self._outcome.log_factors
        columns["log_bf_complement"] = np.array([each.log for each in against])
        columns["log_bf_complement_error"] = np.array([each.error for each in against])
        return pd.DataFrame(columns, index=self._index())

    def pairwise(self) -> pd.DataFrame:
        """The Bayes factor of each row's hypothesis against each column's."""
        logs, index = self._outcome.log_factors, self._index()
        return pd.DataFrame(_values(logs[:, None] - logs), index, index.rename("against"))

    def probabilities(self) -> pd.DataFrame:
        """Posterior model probabilities over three sets of models: bain's PMPa, PMPb and PMPc."""
        index, logs = self._log_probabilities()
        columns = ["listed", "with_unconstrained", "with_complement"]
        return pd.DataFrame(_values(logs), pd.Index(index, name="hypothesis"), columns)

    def contrasts(self) -> pd.DataFrame:
        """Mean, SD and 95% interval, for each hypothesis that is about a single contrast."""
        lines, index = [], []
        for row in self._outcome.hypotheses:
            if (contrast := row.contrast) is None:
                continue
            draws = contrast.prior if self._outcome.prior_only else contrast.posterior
            assert draws is not None
            with np.errstate(all="ignore"):
                ends = np.quantile(draws, [0.025, 0.975])
                lines.append((contrast.text, draws.mean(), draws.std(ddof=1), *ends))
            index.append(row.text)
        columns = ["contrast", "estimate", "sd", "lower", "upper"]
        return pd.DataFrame(lines, pd.Index(index, name="hypothesis"), columns)

    def plot(self) -> "Figure":
        """The prior and posterior of each contrast, up to twelve, with the tested values marked."""
        from bayesformula.report.hypothesis_plots import plot_contrasts

        return plot_contrasts(self._outcome.contrasts)

    def sensitivity(self, widths: Iterable[float] = (0.25, 0.5, 1, 2, 4, 10)) -> "WidthSensitivity":
        """Weigh the hypotheses again, with the tested parameters' prior scale times each width.

        Under ``prior="fit"`` each width takes one refit.
        """
        multiples = sorted(set(positive_numbers(widths, "widths")))
        return WidthSensitivity(
            multiples, *over_widths(self._result, self._request, self._outcome, multiples)
        )

    def _index(self) -> pd.Index:
        return pd.Index([row.text for row in self._outcome.rows], name="hypothesis")

    def _log_pmp(self) -> Floats:
        outcome = self._outcome
        return outcome.log_probabilities(outcome.log_factors[len(outcome.hypotheses) :])

    def _log_probabilities(self) -> tuple[list[str], Floats]:
        outcome, count = self._outcome, len(self._outcome.hypotheses)
        logs = np.full((len(outcome.rows) + 1, 3), nan)
        logs[:count, 0] = outcome.log_probabilities()
        logs[[*range(count), -1], 1] = outcome.log_probabilities([0.0])
        logs[:-1, 2] = self._log_pmp()
        return [*self._index(), "unconstrained"], logs

    def _against_complements(self) -> list[Estimate]:
        """The complement's own rival is the listed hypotheses taken together."""
        outcome, count = self._outcome, len(self._outcome.hypotheses)
        factors = [row.against_complement for row in outcome.hypotheses]
        if outcome.complement:
            together = logsumexp(outcome.log_factors[:count] + np.log(outcome.weights / count))
            factors.append(Estimate(float(outcome.log_factors[-1] - together), nan))
        return factors

    def _method(self, row: Weighed) -> str:
        parts = []
        for name, estimate in (("fit", row.fit.whole), ("complexity", row.complexity.whole)):
            is_bound = estimate.is_bound or estimate.log < -_LARGEST_LOG
            if estimate.method:
                parts.append(f"{name}: {estimate.method}{' (upper bound)' if is_bound else ''}")
        if row.fit.rest.is_bound:
            parts.append("bf_complement is a lower bound")
        prior = self._outcome.prior
        opening = {"fit": [], "bain": ["bain, normal approximation"]}.get(prior, [prior])
        return "; ".join(opening + parts)

    def _parts(self) -> tuple[str, Iterable[Table], Iterable[str]]:
        outcome = self._outcome
        closing = [*outcome.notes, *(f"Warning: {caution}" for caution in outcome.cautions)]
        if outcome.prior_only:
            closing.insert(0, "This fit holds only the prior, so there are only complexities.")
            return "Hypotheses under the prior alone", self._tables(), closing
        key = (
            "BF.u: against the unconstrained model. BF.c: against the complement. PMP: posterior "
            "model probability. Error: Monte Carlo standard error of log BF.u."
        )
        prior = DESCRIPTIONS.get(outcome.prior, "the fit's own prior")
        return f"Hypotheses under {prior}", self._tables(), [key, *closing]

    def _tables(self) -> Iterator[Table]:
        outcome, rows = self._outcome, self._outcome.rows
        tags = [f"H{k + 1}" for k in range(len(outcome.hypotheses))] + ["Hc"] * bool(
            outcome.complement
        )
        lines = [
            [
                tag,
                row.text,
                _shown(row.fit.whole, "<"),
                _shown(row.complexity.whole, "<"),
                _shown(row.against_unconstrained, "<"),
                _shown(against, ">" if row.fit.rest.is_bound else "<"),
                number(exp(pmp), 3),
                number(row.against_unconstrained.error, 3),
            ]
            for tag, row, against, pmp in zip(
                tags, rows, self._against_complements(), self._log_pmp(), strict=True
            )
        ]
        yield "", ["", "Hypothesis", "Fit", "Complexity", "BF.u", "BF.c", "PMP", "Error"], lines, 2

        singles = [tag for tag, row in zip(tags, rows, strict=True) if row.contrast]
        if singles:
            lines = [
                [tag, text, *(number(value, decimals_for(values[1])) for value in values)]
                for tag, (text, *values) in zip(singles, self.contrasts().to_numpy(), strict=True)
            ]
            title = "Prior contrasts:" if outcome.prior_only else "Contrasts:"
            yield title, ["", "Contrast", "Estimate", "SD", "l-95% CI", "u-95% CI"], lines, 2

        mixed = [
            [
                tag,
                *(
                    _shown(e)
                    for m in (row.fit, row.complexity)
                    for e in _factors(m.whole, m.density)
                ),
            ]
            for tag, row in zip(tags, rows, strict=True)
            if row.has_equalities
            and (row.fit.whole, row.complexity.whole) != (row.fit.density, row.complexity.density)
        ]
        if mixed:
            header = ["", "Fit =", "Fit > given =", "Complexity =", "Complexity > given ="]
            yield "Equalities (densities) and inequalities (probabilities):", header, mixed, 1

        logs = outcome.log_factors
        if len(outcome.hypotheses) > 1 and not np.isnan(logs).any():
            if len(rows) <= _MOST_PAIRWISE:
                lines = [
                    [tag, *(_shown(Estimate(own - other)) for other in logs)]
                    for tag, own in zip(tags, logs, strict=True)
                ]
                yield "Bayes factors, row against column:", ["", *tags], lines, 1
            lines = [
                [tag, *(number(value, 3) for value in np.exp(line))]
                for tag, line in zip([*tags, "Hu"], self._log_probabilities()[1], strict=True)
            ]
            header = ["", "Listed", "With unconstrained", "With complement"]
            yield "Posterior model probabilities:", header, lines, 1
        lines = [[tag, self._method(row)] for tag, row in zip(tags, rows, strict=True)]
        yield "", ["", "Method"], lines, 2


class WidthSensitivity(_Document):
    """How each Bayes factor moves with the prior's width. It prints as a table."""

    def __init__(self, widths: Sequence[float], outcomes: Sequence[Outcome], widened: str) -> None:
        self._widths, self._outcomes, self._widened = widths, outcomes, widened

    def to_frame(self) -> pd.DataFrame:
        """A row for each width and hypothesis."""
        lines = [
            (
                width,
                row.text,
                *_values([row.fit.whole.log, row.complexity.whole.log]),
                *_values([row.against_unconstrained.log, row.against_complement.log]),
                row.against_unconstrained.error,
            )
            for width, outcome in zip(self._widths, self._outcomes, strict=True)
            for row in outcome.hypotheses
        ]
        columns = ["fit", "complexity", "bf_unconstrained", "bf_complement", "log_bf_error"]
        return pd.DataFrame(lines, columns=["width", "hypothesis", *columns])

    def plot(self) -> "Figure":
        """Each Bayes factor against the unconstrained model, over the widths, on log axes."""
        from bayesformula.report.hypothesis_plots import plot_widths

        return plot_widths(self._widths, self._outcomes)

    def _parts(self) -> tuple[str, Iterable[Table], Iterable[str]]:
        lines = [
            [rows[0].text, *(_shown(row.against_unconstrained, "<") for row in rows)]
            for rows in zip(*(outcome.hypotheses for outcome in self._outcomes), strict=True)
        ]
        header = ["Hypothesis", *(f"x {width:g}" for width in self._widths)]
        heading = "Bayes factors against the unconstrained model, by the prior's width"
        return heading, [("", header, lines, 1)], [f"{self._widened} is multiplied by each width."]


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
        return super().__new__(cls, _values([first.log - second.log])[0])

    def __init__(self, first: Estimate, second: Estimate) -> None:
        self._estimates, ratio = (first, second), first / second
        self.bf, self.log_bf, self.log_bf_error = float(self), ratio.log, ratio.error
        self.log_marginal_likelihoods = first.log, second.log
        self.log_marginal_likelihood_errors = first.error, second.error

    def __reduce__(self) -> tuple[type["BayesFactor"], tuple[Estimate, Estimate]]:
        return BayesFactor, self._estimates

    def __repr__(self) -> str:
        first, second = self._estimates
        return (
            f"Bayes factor for the first fit over the second: {_shown(first / second)}\n"
            f"log Bayes factor {self.log_bf:.3f}, Monte Carlo error {self.log_bf_error:.3f}\n"
            f"log marginal likelihoods {first.log:.3f} and {second.log:.3f}"
        )


def _values(logs: Floats | Sequence[float]) -> Floats:
    return np.exp(np.clip(logs, -_LARGEST_LOG, _LARGEST_LOG))


def _factors(whole: Estimate, density: Estimate) -> tuple[Estimate, Estimate]:
    given = whole / density
    return density, replace(given, log=min(given.log, 0.0))


def _shown(estimate: Estimate, bound: str = "") -> str:
    """Three digits, however large or small the number."""
    if isnan(estimate.log):
        return ""
    sign = f"{bound} " if estimate.is_bound and bound else ""
    # The small step up keeps 9.996 from being shown as 10.00.
    power, rest = divmod(estimate.log / log(10) + 2.2e-4, 1)
    if -3 <= power < 5:
        return f"{sign}{exp(estimate.log):.{max(0, 2 - int(power))}f}"
    return f"{sign}{10 ** (rest - 2.2e-4):.2f}e{power:+03.0f}"
