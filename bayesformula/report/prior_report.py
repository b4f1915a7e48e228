"""An account of a fit's priors, for a paper's methods section."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from bayesformula.documents import (
    Block,
    Document,
    Heading,
    Image,
    Listing,
    Paragraph,
    Table,
    html,
    latex,
    markdown,
)
from bayesformula.errors import SpecificationError, listing
from bayesformula.posterior.result import Result
from bayesformula.priors.description import central_quantiles, in_words, stated
from bayesformula.priors.parameters import Address, Parameter
from bayesformula.priors.resolved import Prior
from bayesformula.priors.rows import Row, label, lineage
from bayesformula.report.sensitivity import Sensitivity
from bayesformula.report.wambs import adequacy
from bayesformula.report.wambs.checklist import checklist
from bayesformula.report.wambs.convergence import Convergence

_MOST_NAMED = 6
_MOST_LISTED = 24
_FIGURES = Heading("Figures", 3)


class PriorReport(Document):
    """A fit's model, priors, sensitivity, computation and checks. Its ``str`` is Markdown."""

    def __init__(
        self,
        result: Result,
        analyses: Sequence[Sensitivity],
        longer: Result | None,
        measures: Mapping[str, str],
    ) -> None:
        self._result, self._longer = adequacy.with_prior_draws(result), longer
        sensitivity = [block for analysis in analyses for block in analysis.blocks()]
        self._blocks: list[Block] = [
            Heading("Prior predictive model" if result.prior_only else "Model and priors"),
            *_model(result),
            Heading("Priors", 3),
            *_priors(result),
            Heading("Prior predictive check", 3),
            *adequacy.predictive_check(self._result, prior=True),
            Heading("Sensitivity", 3),
            *(sensitivity or [Paragraph("No sensitivity analysis was run.")]),
            Heading("Computation", 3),
            *_computation(result),
        ]
        if not result.prior_only:
            convergence, rows = Convergence(result, longer), result.table.resolver.rows
            bare = [p.name for p, prior in result.table.marginals() if not _note(rows, p, prior)]
            self._blocks += [
                Heading("Estimates and convergence", 3),
                *convergence.blocks(),
                Heading("Fit", 3),
                *adequacy.fit_measures(result, measures),
                Heading("Posterior predictive check", 3),
                *adequacy.predictive_check(result, prior=False),
                Heading("The WAMBS checklist", 3),
                Paragraph(
                    "The points are those of Depaoli and van de Schoot (2017). The traces "
                    "are among the figures, which come with the report's HTML and saved forms."
                ),
                checklist(convergence, analyses, bare),
            ]

    def blocks(self) -> list[Block]:
        return self._blocks

    def __repr__(self) -> str:
        return self.to_markdown()

    def to_latex(self, *, standalone: bool = True) -> str:
        """The report as a whole document for pdfLaTeX, or with ``standalone=False`` as a part."""
        return super().to_latex(standalone=standalone)

    def to_html(self) -> str:
        """The report as HTML with its figures, to open in a browser or a word processor."""
        return html.to_html([*self._blocks, _FIGURES, *self._images])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the report with its figures, as ``.html``, ``.md`` or ``.tex``.

        Beside ``report.md`` or ``report.tex`` they go in ``report-figure-1.png`` and so on.
        """
        path = Path(path).expanduser()
        if path.suffix not in (".html", ".md", ".tex"):
            raise SpecificationError(
                f"A report's name ends in .html, .md or .tex, not {path.name!r}."
            )
        if path.suffix == ".html":
            path.write_text(self.to_html(), encoding="utf-8")
            return
        stem, blocks = re.sub(r"[^\w-]", "-", path.stem), [*self._blocks, _FIGURES]
        for place, image in enumerate(self._images, 1):
            path.with_name(name := f"{stem}-figure-{place}.png").write_bytes(image.png)
            blocks.append(replace(image, file=name))
        text = (
            markdown.to_markdown(blocks) if path.suffix == ".md" else latex.to_latex(blocks, True)
        )
        path.write_text(text, encoding="utf-8")

    @cached_property
    def _images(self) -> list[Image]:
        from bayesformula.report.wambs.figures import images

        return list(images(self._result, self._longer))


def _model(result: Result) -> Iterator[Block]:
    yield Paragraph(f"The analysis used a Bayesian {result.model.title}:")
    yield Listing.of(result.model.heading())
    if result.model.notes:
        yield Paragraph(" ".join(result.model.notes))


def _priors(result: Result) -> Iterator[Block]:
    rows = result.table.resolver.rows
    # Parameters share a line where they share a row, its bounds, its meaning and a note.
    lines: dict[tuple[Address, str, str, str], list[Parameter]] = {}
    intervals: dict[Prior, np.ndarray] = {}
    for parameter, prior in result.table.marginals():
        if prior not in intervals:
            intervals[prior] = central_quantiles(prior, 0.95)
        note = _note(rows, parameter, prior)
        key = (prior.row, stated(prior), in_words(parameter, prior, intervals[prior]), note)
        lines.setdefault(key, []).append(parameter)
    yield Paragraph(
        "Distributions have Stan's parameterisation: a normal's second argument is its SD, and a "
        "gamma's is its rate. A prior that is cut by bounds is renormalised. Each interval is "
        "that of the stated prior, before any constraint that ties parameters together."
    )
    cells = [
        [
            _named(row, parameters),
            text,
            meaning,
            _source(rows[row]),
            note,
        ]
        for (row, text, meaning, note), parameters in lines.items()
    ]
    width = 5 if any(note for *_, note in lines) else 4
    header = ["Parameters", "Prior", "Central 95%", "Source", "Justification"]
    yield Table(header[:width], [line[:width] for line in cells], "ccttt"[:width])

    findings = {
        "A justification is missing for {}.": [key for key in lines if not key[-1]],
        "Defaults that depend on the data were used for {}.": [
            key for key in lines if rows[key[0]].depends_on_data
        ],
    }
    for sentence, keys in findings.items():
        if names := [parameter.name for key in keys for parameter in lines[key]]:
            some = f"the prior{'s' * (len(names) > 1)} on {listing(names, _MOST_LISTED)}"
            yield Paragraph(sentence.format("all the priors" if len(keys) == len(lines) else some))


def _named(row: Address, parameters: Sequence[Parameter]) -> str:
    if len(parameters) > _MOST_NAMED:
        return f"{label(row)} ({len(parameters)} parameters)"
    return ", ".join(parameter.name for parameter in parameters)


def _note(rows: Mapping[Address, Row], parameter: Parameter, prior: Prior) -> str:
    """The nearest note, leaving out those that justify a prior which this parameter lacks."""
    covering = (rows[address] for address in lineage(parameter.address) if address in rows)
    notes = (row.note for row in covering if row.address == prior.row or not row.prior)
    return next(filter(None, notes), "")


def _source(row: Row) -> str:
    return f"{row.source}, from data" if row.depends_on_data else row.source


def _computation(result: Result) -> Iterator[Block]:
    settings, draws = result.settings, result.draws
    if result.prior_only:
        yield Paragraph(
            f"{len(draws):,} draws were taken from the prior alone (seed {settings.seed})."
        )
    else:
        thinned = "" if settings.thin == 1 else f", thinned by {settings.thin}"
        if settings.target_accept:
            sampler = "The No-U-Turn sampler"
            tuning = f"a target acceptance rate of {settings.target_accept:g}"
        else:
            steps = draws.stats["n_steps"].mean() / (settings.thin or 1)
            sampler, tuning = "Hamiltonian Monte Carlo", f"{steps:.3g} steps in each transition"
        yield Paragraph(
            f"{sampler} ran {settings.chains} chain{'s' * (settings.chains > 1)} of "
            f"{settings.draws:,} draws{thinned}, after {settings.warmup:,} of warm-up, with "
            f"{tuning} and seed {settings.seed}. {_diagnostics(result)}"
        )
    for warning in (*result.cautions, *result.sampling_problems):
        yield Paragraph(f"Warning: {warning}")
    software = ", ".join(f"{name} {version}" for name, version in result.versions.items())
    yield Paragraph(f"Software: {software}.")


def _diagnostics(result: Result) -> str:
    checks, divergent = result.draws.diagnostics, int(result.draws.stats["diverging"].sum())
    divergences = f"{divergent or 'No'} transition{'s' * (divergent != 1)} diverged."
    if np.isnan(checks.rhat).all():
        return divergences
    return (
        f"The largest R-hat was {np.nanmax(checks.rhat):.3f}, and the smallest effective sample "
        f"sizes were {np.nanmin(checks.ess_bulk):,.0f} in the bulk and "
        f"{np.nanmin(checks.ess_tail):,.0f} in the tails. {divergences}"
    )
