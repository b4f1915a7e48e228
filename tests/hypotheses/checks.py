import numpy as np
import pytest


def first(fit, text):
    return fit.hypothesis(text).to_frame().iloc[0]


def assert_close(row, expected, column="bf_unconstrained", most=0.03):
    assert row["log_bf_error"] < most
    assert np.log(row[column] / expected) == pytest.approx(0, abs=4 * row["log_bf_error"] + 1e-3)
