"""Finite differences, the oracle for hand-written derivatives."""

import numpy as np


def jacobian(function, point, step=1e-6):
    """Central differences of a function of stacked points: a row for each input."""
    shifts = step * np.eye(len(point))
    return (function(point + shifts) - function(point - shifts)) / (2 * step)


def assert_gradient(program, point):
    density, gradient = program.gradient(point[None])
    assert np.isfinite(density[0])
    expected = jacobian(program.log_density, point)
    np.testing.assert_allclose(gradient[0], expected, rtol=1e-5, atol=1e-7 * (1 + abs(density[0])))
