"""Matching a kinship matrix's labels to the clusters in the data."""

import numpy as np
import pandas as pd

from bayesformula import frames
from bayesformula.arrays import Floats
from bayesformula.errors import DataError, listing


def matched_kinship(kinship: pd.DataFrame, column: pd.Series, labels: tuple[str, ...]) -> Floats:
    known = kinship.columns.map(str)
    if not isinstance(kinship.columns[0], str) and not set(labels) <= set(known):
        known = _labels_by_position(len(known), column)
    places = known.get_indexer(pd.Index(labels))
    if (places < 0).any():
        absent = listing(label for label, place in zip(labels, places, strict=True) if place < 0)
        raise DataError(f"kinship has no row for these values of {column.name!r}: {absent}.")
    matrix = kinship.to_numpy()[np.ix_(places, places)]
    try:
        np.linalg.cholesky(matrix + 1e-6 * np.diag(matrix).mean() * np.eye(len(matrix)))
    except np.linalg.LinAlgError:
        raise DataError(
            "kinship is not positive semi-definite, so it is no covariance matrix. Set its "
            "negative eigenvalues to zero."
        ) from None
    return matrix


def _labels_by_position(size: int, column: pd.Series) -> pd.Index:
    """The labels of an unlabelled kinship's rows, where only one reading is possible."""
    factor = frames.as_factor(column)
    codes = pd.unique(factor.codes[factor.codes >= 0])
    counted = pd.RangeIndex(1, size + 1).map(str)
    if set(factor.used_levels()) <= set(counted):
        return counted
    if len(codes) == size and (np.diff(codes) > 0).all():
        return pd.Index(factor.used_levels())
    raise DataError(
        f"kinship has no labels, and its {size} rows cannot be matched to the {len(codes)} values "
        f"of {column.name!r}. Pass pd.DataFrame(kinship, index=labels, columns=labels)."
    )
