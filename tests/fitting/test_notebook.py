"""Where a figure shows: once in a notebook, and at ``plt.show()`` in a script."""

import matplotlib.pyplot as plt
import nbformat
from nbclient import NotebookClient

from bayesformula.report.style import panels


def test_a_notebook_shows_a_figure_once_whether_or_not_it_ends_the_cell(monkeypatch):
    monkeypatch.delenv("MPLBACKEND", raising=False)
    cells = [
        "from bayesformula.report.style import panels\npanels(1)[0]",
        "panels(1)[0]",
        "figure, _ = panels(1)",
        "figure",
        "panels(1)\npanels(2)[0]",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    NotebookClient(notebook, kernel_name="python3").execute()
    images = [sum("image/png" in o.get("data", {}) for o in c.outputs) for c in notebook.cells]
    assert images == [1, 1, 1, 1, 2]


def test_a_script_keeps_its_figure_for_show():
    figure, _ = panels(1)
    figure._repr_mimebundle_()
    assert plt.gcf() is figure
