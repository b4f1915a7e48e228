"""The same likelihood on other rows: identical ones counted once, or many in pieces."""

from collections.abc import Iterator
from dataclasses import fields, replace

import numpy as np
import pandas as pd

from bayesformula.arrays import Floats, Integers
from bayesformula.regression.structure import Predictor, Response, Structure

_WORTHWHILE = 0.8
# A piece's design and values should fit a core's own cache, and be long enough to vectorise.
_PIECE_CELLS, _VALUES_EACH, _LEAST_ROWS, _FEWEST_PIECES = 50_000, 10, 500, 4


def merged(structure: Structure) -> Structure:
    """The same likelihood on fewer rows, without those of weight zero."""
    weights = structure.response.weights
    codes = None if structure.residuals else _row_codes(structure)
    if codes is None and (weights is None or weights.all()):
        return structure
    codes = np.arange(structure.rows) if codes is None else codes
    totals = np.bincount(codes, weights).astype(float)
    examples = np.empty(len(totals), np.int64)
    examples[codes] = np.arange(len(codes))
    kept = _rows(structure, examples[totals > 0])
    return replace(kept, response=replace(kept.response, weights=totals[totals > 0]))


def in_pieces(structure: Structure) -> list[Structure]:
    """Runs of the rows, whose likelihoods multiply to the whole's."""
    width = sum(_VALUES_EACH + each.design.shape[1] for each in structure.predictors.values())
    count = structure.rows // max(_PIECE_CELLS // width, _LEAST_ROWS)
    if count < _FEWEST_PIECES or structure.residuals:
        return [structure]
    return [_rows(structure, rows) for rows in np.array_split(np.arange(structure.rows), count)]


def _row_codes(structure: Structure) -> Integers | None:
    """A number for each distinct row, or None if too many are distinct."""
    codes = np.zeros(structure.rows, np.int64)
    for column in _columns(structure):
        own, values = pd.factorize(column, use_na_sentinel=False)
        codes, distinct = pd.factorize(codes * len(values) + own)
        if len(distinct) > _WORTHWHILE * structure.rows:
            return None
    return codes


def _columns(structure: Structure) -> Iterator[Floats | Integers]:
    arrays = _arrays(structure.response)
    arrays.pop("weights", None)
    yield from (column for array in arrays.values() for column in np.atleast_2d(array.T))
    for block in structure.groups:
        yield from block.members
        yield from (row for column in block.columns for row in block.entries(column).weights)
    for predictor in structure.predictors.values():
        yield from predictor.design.T
        if predictor.offset is not None:
            yield predictor.offset
        yield from predictor.curve.covariates if predictor.curve else ()


def _arrays(response: Response) -> dict[str, Floats]:
    values = {field.name: getattr(response, field.name) for field in fields(response)}
    return {name: value for name, value in values.items() if isinstance(value, np.ndarray)}


def _rows(structure: Structure, rows: Integers) -> Structure:
    def of_predictor(predictor: Predictor) -> Predictor:
        offset = None if predictor.offset is None else predictor.offset[rows]
        curve = predictor.curve and predictor.curve.in_rows(rows)
        return replace(predictor, design=predictor.design[rows], offset=offset, curve=curve)

    arrays = {name: array[rows] for name, array in _arrays(structure.response).items()}
    predictors = {name: of_predictor(each) for name, each in structure.predictors.items()}
    groups = tuple(block.in_rows(rows) for block in structure.groups)
    response = replace(structure.response, **arrays)  # type: ignore[arg-type]
    return replace(structure.with_predictors(predictors), response=response, groups=groups)
