"""Many rows are taken in pieces that share their slots."""

import numpy as np
import pytest

from bayesformula.regression.likelihood import merging
from tests.regression.likelihood.cases import DATA, REGRESSIONS, Prepared


@pytest.mark.parametrize(("formula", "family", "prior"), REGRESSIONS, ids=str)
def test_pieces_give_the_density_and_gradient_of_the_whole(formula, family, prior, monkeypatch):
    case = Prepared(formula, DATA, family, prior)
    points = case.point * np.array([[1.0], [0.99]])
    whole = case.program().gradient(points)
    monkeypatch.setattr(merging, "_PIECE_CELLS", 1)
    monkeypatch.setattr(merging, "_LEAST_ROWS", 5)

    pieces = case.program().with_workspace().gradient(points)

    assert np.isfinite(whole[0][0])
    for found, expected in zip(pieces, whole, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


def test_every_row_is_in_one_piece(monkeypatch):
    structure = Prepared("count ~ x + (1 | subject)", DATA, "poisson").model.structure
    monkeypatch.setattr(merging, "_PIECE_CELLS", 1)
    monkeypatch.setattr(merging, "_LEAST_ROWS", 6)

    pieces = merging.in_pieces(structure)

    assert [piece.rows for piece in pieces] == [7, 7, 7, 7, 6, 6]
    np.testing.assert_array_equal(np.hstack([p.response.y for p in pieces]), DATA["count"])
