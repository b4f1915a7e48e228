"""A short document as plain text, Markdown, HTML or LaTeX, in which users' text stays text."""

import html
import re
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import fill

from tabulate import tabulate

from bayesformula.report.text import text_table

_TEXT_WIDTH = 100


@dataclass(frozen=True, slots=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True, slots=True)
class Paragraph:
    text: str


@dataclass(frozen=True, slots=True)
class Listing:
    """Lines of code, such as a model's syntax."""

    text: str


@dataclass(frozen=True, slots=True)
class Table:
    """``kinds`` has a letter for each column: ``c`` for code, ``t`` text and ``n`` numbers."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    kinds: str


type Block = Heading | Paragraph | Listing | Table


class Document(ABC):
    """Prints as text, or as HTML in a notebook."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The headings, tables and paragraphs, in order."""

    def __repr__(self) -> str:
        return "".join(map(_text_block, self.blocks())).rstrip("\n")

    def _repr_html_(self) -> str:
        return self.to_html()

    def to_html(self) -> str:
        """The report as HTML, to open in a browser or paste into a word processor."""
        return _to_html(self.blocks())


def _text_block(block: Block) -> str:
    match block:
        case Heading(text):
            return f"{text}\n"
        case Paragraph(text) | Listing(text):
            return "\n".join(fill(line, _TEXT_WIDTH) for line in text.split("\n")) + "\n\n"
        case Table(header, rows, kinds):
            return text_table(header, rows, len(kinds.partition("n")[0])) + "\n\n"


def to_markdown(blocks: Sequence[Block]) -> str:
    return "\n\n".join(map(_markdown_block, blocks)) + "\n"


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {_markdown_text(text)}"
        case Paragraph(text):
            return _markdown_text(text)
        case Listing(text):
            return "\n".join(f"    {line}" for line in text.splitlines())
        case Table(header, rows, kinds):
            styles = [_markdown_code if kind == "c" else _markdown_text for kind in kinds]
            cells = [[style(cell) for style, cell in zip(styles, row, strict=True)] for row in rows]
            sides = ["right" if kind == "n" else "left" for kind in kinds]
            titles = list(map(_markdown_text, header))
            return tabulate(cells, titles, "pipe", disable_numparse=True, colalign=sides)


def _markdown_text(text: str) -> str:
    # Underscores inside a word are not emphasis, and brackets alone are not a link.
    special = r"[\\`*<>|~$&#]|\](?=[(\[:])|(?<!\w)_+|_+(?!\w)"
    entities = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
    line = " ".join(text.split())
    return re.sub(special, lambda found: entities.get(found[0]) or "\\".join(["", *found[0]]), line)


def _markdown_code(text: str) -> str:
    if not text or re.search(r"[`<\\]", text):
        return _markdown_text(text)
    return "`" + " ".join(text.split()).replace("|", "\\|") + "`"


_STYLE = """<style>
.bayesformula-report {max-width: 62em; line-height: 1.45}
.bayesformula-report table {border-collapse: collapse; margin: 1em 0; font-size: 0.92em;
  border-top: 2px solid; border-bottom: 2px solid}
.bayesformula-report th {border-bottom: 1px solid}
.bayesformula-report th, .bayesformula-report td {padding: 0.2em 0.7em; text-align: left;
  vertical-align: baseline}
.bayesformula-report .n {text-align: right; font-variant-numeric: tabular-nums}
.bayesformula-report td + td code {white-space: nowrap}
.bayesformula-report p {white-space: pre-line}
.bayesformula-report pre {margin-left: 2em; white-space: pre-wrap}
</style>"""


def _to_html(blocks: Sequence[Block]) -> str:
    """A fragment in ASCII, so that it reads the same whatever encoding a page declares."""
    parts = ['<div class="bayesformula-report">', _STYLE, *map(_html_block, blocks), "</div>"]
    return "\n".join(parts).encode("ascii", "xmlcharrefreplace").decode() + "\n"


def _html_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"<h{level}>{html.escape(text)}</h{level}>"
        case Paragraph(text):
            return f"<p>{html.escape(text)}</p>"
        case Listing(text):
            return f"<pre>{html.escape(text)}</pre>"
        case Table(header, rows, kinds):
            head = _html_row(header, kinds, "th")
            body = "\n".join(_html_row(row, kinds, "td") for row in rows)
            return f"<table>\n<thead>{head}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _html_row(cells: Sequence[str], kinds: str, tag: str) -> str:
    parts = []
    for cell, kind in zip(map(html.escape, cells), kinds, strict=True):
        text = f"<code>{cell}</code>" if cell and (kind, tag) == ("c", "td") else cell
        parts.append(f'<{tag} class="{kind}">{text}</{tag}>')
    return f"<tr>{''.join(parts)}</tr>"


_PREAMBLE = r"""\documentclass{article}
\usepackage[T1]{fontenc}
\IfFileExists{lmodern.sty}{\usepackage{lmodern}}{}
\usepackage[margin=2.2cm]{geometry}
\usepackage{array,booktabs,longtable}
\setlength{\parindent}{0pt}
\setlength{\parskip}{0.6em}
\raggedright\frenchspacing
\begin{document}"""
_LATEX_SYMBOLS = {
    **{mark: f"\\{mark}" for mark in "#$%&_{}"},
    # Braces stop ligatures, and stop a bracket or a star being read as an argument.
    **{mark: f"{{{mark}}}" for mark in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\ensuremath{\sim}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\textquotedbl{}",
    "`": r"\textasciigrave{}",
    "≤": r"\ensuremath{\le}",
    "≥": r"\ensuremath{\ge}",
    "≈": r"\ensuremath{\approx}",
    "\N{MINUS SIGN}": r"\ensuremath{-}",
}
# Beyond Latin-1, what pdfLaTeX's T1 fonts hold.
_TYPESET = "ĂăĄąĆćČčĎďĐđĘęĚěĞğİıĹĺĽľŁłŃńŇňŐőŒœŔŕŘřŚśŞşŠšŢţŤťŮůŰűŸŹźŻżŽž€…—“”\u2013\u2018\u2019"
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (ALPHA|BETA|EPSILON|ZETA|ETA|IOTA|KAPPA|MU|NU|RHO|TAU|CHI)"
    r"|\w+ LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|UPSILON|PHI|PSI|OMEGA))"
)
# What a line of a table holds, with our margins and with an article's own.
_LINE_CHARACTERS = {True: 116, False: 84}


def to_latex(blocks: Sequence[Block], standalone: bool) -> str:
    """A whole document, or a part that needs the packages array, booktabs and longtable."""
    parts = [_latex_block(block, _LINE_CHARACTERS[standalone]) for block in blocks]
    return "\n\n".join([_PREAMBLE, *parts, r"\end{document}"] if standalone else parts) + "\n"


def _latex_block(block: Block, line: int) -> str:
    match block:
        case Heading(text, level):
            return f"\\{'sub' * (level - 2)}section*{{{_latex_text(text)}}}"
        case Paragraph(text):
            return _latex_text(text)
        case Listing(text):
            lines = "\\\\\n".join(_latex_code(each) for each in text.splitlines() if each.strip())
            return f"\\begin{{quote}}\\raggedright\n{lines}\n\\end{{quote}}"
        case Table(header, rows, kinds):
            styles = [_latex_code if kind == "c" else _latex_text for kind in kinds]
            body = [[style(cell) for style, cell in zip(styles, row, strict=True)] for row in rows]
            head, *lines_of_cells = (
                " & ".join(cells) + r" \\" for cells in [list(map(_latex_text, header)), *body]
            )
            parts = [
                r"{\footnotesize\renewcommand{\arraystretch}{1.25}",
                f"\\begin{{longtable}}{{@{{}}{_latex_columns(block, line)}@{{}}}}",
                f"\\toprule\n{head}",
                r"\midrule\endhead\bottomrule\endfoot",
            ]
            return "\n".join([*parts, *lines_of_cells, r"\end{longtable}}"])


def _latex_columns(table: Table, line: int) -> str:
    """Natural widths where they fit on the line; otherwise the widest columns wrap."""
    widths = [max(map(len, column)) + 3 for column in zip(table.header, *table.rows, strict=True)]
    widest = max(widths)
    while widest > 4 and sum(min(width, widest) for width in widths) > line:
        widest -= 1
    share = widest / line
    wrapping = (
        f">{{\\raggedright\\arraybackslash}}p{{\\dimexpr{share:.3f}\\linewidth-2\\tabcolsep}}"
    )
    return "".join(
        wrapping if width > widest else "r" if kind == "n" else "l"
        for width, kind in zip(widths, table.kinds, strict=True)
    )


def _latex_code(text: str) -> str:
    breakable = re.sub(r"(\\_|:)(?=\S)", r"\1\\allowbreak{}", _latex_text(text))
    return f"\\texttt{{{breakable}}}" if text else ""


def _latex_text(text: str) -> str:
    line = unicodedata.normalize("NFC", " ".join(text.split()))
    return re.sub(r"([-,'])(?=\1)", r"\1{}", "".join(map(_latex_character, line)))


def _latex_character(character: str) -> str:
    if character in _LATEX_SYMBOLS:
        return _LATEX_SYMBOLS[character]
    if (character <= "\xff" and character.isprintable()) or character in _TYPESET:
        return character
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        name = (greek[1] or greek[2]).lower().replace("lamda", "lambda")
        return f"\\ensuremath{{\\{name.title() if character.isupper() else name}}}"
    # pdfLaTeX would stop at a letter that its fonts lack.
    return f"{{[}}U+{ord(character):04X}{{]}}"
