"""Frames as tables for a paper."""

import pickle
import re
from io import StringIO

import numpy as np
import pandas as pd
import pytest

import bayesformula as bf
from bayesformula.documents import Frame

ODD = r"<b>a|b</b> & 5%_$x$\end"
ESCAPED = {
    "to_markdown": r"&lt;b&gt;a\|b&lt;/b&gt; &amp; 5%\_\$x\$\\end",
    "to_html": r"&lt;b&gt;a|b&lt;/b&gt; &amp; 5%_$x$\end",
    "to_latex": r"\textless{}/b\textgreater{} \& 5\%\_\$x\$\textbackslash{}end",
}


def cells(markdown):
    head, _, *rows = markdown.splitlines()
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in (head, *rows)]


@pytest.mark.parametrize("method", ESCAPED)
def test_text_stays_text_in_cells_labels_and_headings(method):
    frame = Frame({ODD: [ODD]}, index=pd.Index([ODD], name=ODD))
    assert getattr(frame, method)().count(ESCAPED[method]) == 4


def test_decimals_follow_the_interval_and_no_number_becomes_zero():
    frame = Frame(
        {
            "age": [20.0, 60.5],
            "estimate": [251.4051, 0.000123456],
            "lower": [237.0, 0.0001],
            "upper": [266.0, 0.00015],
            "bf": [2.5e-9, np.nan],
            "ess": [3456.78, 1200.1],
        }
    )
    assert cells(frame.to_markdown()) == [
        list(frame),
        ["20.0", "251.4051", "237.0000", "266.0000", "2.5e-09", "3457"],
        ["60.5", "0.000123", "0.000100", "0.000150", "", "1200"],
    ]
    assert cells(frame[["estimate"]].to_markdown(digits=1))[1:] == [["251.4"], ["0.0"]]
    with pytest.raises(bf.SpecificationError, match="digits must be"):
        frame.to_html(digits=-1)


def test_a_predictive_p_value_has_three_decimals_however_small():
    frame = Frame({"ppp": [0.00025, 0.0, 0.5]})
    assert cells(frame.to_markdown())[1:] == [["0.000"], ["0.000"], ["0.500"]]


def test_a_frame_is_a_data_frame_and_its_selections_are_frames():
    index = pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["level", "k"])
    plain = pd.DataFrame({"x": [0.5, 1.25, 2.0, 3.0], "note": ["a|b", None, "", ""]}, index)
    frame = pickle.loads(pickle.dumps(Frame(plain)))
    pd.testing.assert_frame_equal(frame, plain)
    assert repr(frame) == repr(plain)
    assert cells(frame.loc[["b"], ["x"]].to_markdown()) == [
        ["level", "k", "x"],
        ["b", "1", "2"],
        ["b", "2", "3"],
    ]
    assert cells(frame[["x"]].to_markdown(index=False))[0] == ["x"]
    assert frame.to_html(classes="mine") == plain.to_html(classes="mine")
    frame.to_markdown(buffer := StringIO())
    assert r"a\|b" in buffer.getvalue()


@pytest.mark.parametrize(("rows", "name"), [(0, "tabular"), (3, "tabular"), (90, "longtable")])
def test_only_a_long_table_is_a_longtable(rows, name):
    latex = Frame({"x": np.arange(rows)}).to_latex()
    assert f"\\begin{{{name}}}{{@{{}}r@{{}}}}" in latex
    assert latex.count(r"\\") == rows + 1


def test_a_crowded_latex_table_never_narrows_a_column_below_its_longest_word():
    table = Frame({f"l-9{k}% interval": [1234.5] for k in range(10)}, index=["IsWordTRUE:PhonLev"])
    columns = re.search(r"\\begin\{tabular\}\{@\{\}(.*)", table.to_latex())[1]
    assert columns.startswith("l>")
    # Digits are half an em wide.
    assert min(map(float, re.findall(r"p\{([\d.]+)em", columns))) >= 0.5 * len("interval")


def test_latex_asks_for_the_encoding_of_what_the_default_one_lacks():
    text = Frame({"name": ['"Wałęsa"']}).to_latex()
    assert r"\UseTextSymbol{T1}{\textquotedbl}Wał{\fontencoding{T1}\selectfont ę}sa" in text
