"""The manual's examples run as they stand."""

import re
from functools import partial
from pathlib import Path

import pytest

import bayesformula as bf

ROOT = Path(__file__).parents[1]


def blocks(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def is_whole(code):
    return "import bayesformula as bf" in code


def listed(contents):
    """The pages in a table of contents."""
    text = (ROOT / "docs" / f"{contents}.md").read_text(encoding="utf-8")
    return re.findall(r"^[a-z][a-z-]*$", text, re.MULTILINE)


NAMES = ["index", *listed("guide"), *listed("coming-from")]
PAGES = [ROOT / "README.md", *(ROOT / "docs" / f"{name}.md" for name in NAMES if name != "limits")]


# The runs are cut short, so some warn of too few draws.
@pytest.mark.filterwarnings("ignore::bayesformula.errors.BayesFormulaWarning")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_a_page_opens_with_an_example_and_its_whole_examples_run(page, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    for name in ("fit", "fit_many", "invariance"):
        monkeypatch.setattr(bf, name, partial(getattr(bf, name), chains=2, draws=200))
    # A family would stay registered for the tests that follow.
    monkeypatch.setattr(bf, "register_family", lambda definition: None)

    assert is_whole(blocks(page)[0])
    for code in filter(is_whole, blocks(page)):
        exec(compile(code, page.name, "exec"), {})
