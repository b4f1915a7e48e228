"""The stages behind latent models, against SciPy and finite differences."""

import numpy as np
import pytest
from scipy import stats

from bayesformula.engine.covariance import Gaps, add_gaps, add_normal
from bayesformula.engine.kinship import add_related
from bayesformula.engine.matrices import product, propagate, transposed
from bayesformula.engine.tape import Tape
from bayesformula.engine.traced import Traced

HALF_LOG_TWO_PI = np.log(2 * np.pi) / 2


def assert_density(tape, point, expected):
    """The value is ``expected(point)``, and the gradient is its slope."""
    (value,), (gradient,) = tape.program().gradient(point[None])
    steps = 1e-6 * np.eye(len(point))
    slopes = [(expected(point + step) - expected(point - step)) / 2e-6 for step in steps]
    assert value == pytest.approx(expected(point), rel=1e-10)
    np.testing.assert_allclose(gradient, slopes, rtol=1e-5, atol=1e-5)


def gram(tape, slots, size, offset=0.0):
    root = slots.reshape(size, -1)
    return product(tape, root, transposed(root), offset)


@pytest.mark.parametrize(
    "formula",
    [
        lambda a, b: a * b - a / b + 2 / a - (3 - b) / 4,
        lambda a, b: a**b + a**2 + b**0.5 + a**-1.5 + np.power(2.0, a) + (-a) ** 3,
        lambda a, b: np.log(a) + np.log2(b) + np.log10(a) + np.exp(-b) + np.sqrt(a),
        lambda a, b: np.sin(a) + np.cos(b) + np.tan(a) + np.tanh(b) + np.arctanh(a),
        lambda a, b: abs(a - b) + np.sign(a - b) * a + np.logaddexp(a, b) + np.logaddexp(0, -a),
    ],
)
def test_traced_arithmetic_is_numpys(formula):
    tape = Tape(4)
    x = Traced(tape, tape.inputs)
    formula(x[:3], x[3]).add_to_density()

    assert_density(tape, np.array([0.2, 0.7, 0.9, 0.5]), lambda x: formula(x[:3], x[3]).sum())


def test_propagating_multiplies_by_the_total_effects():
    rng = np.random.default_rng(1)
    links, weights = np.array([[2, 0], [3, 0], [3, 2], [1, 3]]), rng.normal(size=(4, 5))
    tape = Tape(24)
    result = propagate(tape, tape.inputs[:4], links, tape.inputs[4:].reshape(4, 5))
    (Traced(tape, result) * weights).add_to_density()

    def expected(x):
        paths = np.zeros((4, 4))
        paths[*links.T] = x[:4]
        return (weights * np.linalg.solve(np.eye(4) - paths, x[4:].reshape(4, 5))).sum()

    assert_density(tape, rng.normal(size=24), expected)


@pytest.mark.parametrize("size", [1, 3, 9])
def test_normal_stage_matches_linear_algebra(size):
    tape, cells = Tape(2 * size**2 + 1), size**2
    covariance = gram(tape, tape.inputs[:cells], size, np.eye(size))
    add_normal(tape, covariance, gram(tape, tape.inputs[cells:-1], size), tape.inputs[-1])

    def expected(x):
        first, second = x[:-1].reshape(2, size, size)
        matrix = first @ first.T + np.eye(size)
        trace = np.trace(np.linalg.solve(matrix, second @ second.T))
        return -(x[-1] * np.linalg.slogdet(matrix)[1] + trace) / 2

    assert_density(tape, np.random.default_rng(size).normal(size=2 * cells + 1), expected)


def test_an_indefinite_matrix_with_a_positive_determinant_has_no_density():
    tape = Tape(9)
    add_normal(tape, tape.inputs, tape.constant(np.eye(3)), tape.constant(5))
    matrix = np.array([[1.0, 2, 2], [2, 1, 2], [2, 2, 1]])

    assert np.linalg.det(matrix) > 0
    assert tape.program().log_density(matrix.reshape(1, 9))[0] == -np.inf


def test_gaps_give_the_density_of_the_values_that_are_present():
    rng = np.random.default_rng(2)
    regressors, responses = rng.normal(size=(9, 2)), rng.normal(size=(9, 4))
    absent = [[1], [0, 2, 3], [2, 3]]
    tape = Tape(24)
    coefficients = tape.inputs[16:].reshape(4, 2)
    residuals = product(tape, coefficients, tape.constant(-regressors.T).reshape(2, 9), responses.T)
    covariance = gram(tape, tape.inputs[:16], 4, np.eye(4))
    precision = add_normal(tape, covariance, gram(tape, residuals, 4), tape.constant(9))
    rows = np.split(np.hstack([regressors, responses]), 3)
    gaps = [Gaps(np.array(gone), 3, part) for gone, part in zip(absent, rows, strict=True)]
    add_gaps(tape, precision, coefficients, gaps)
    tape.add_constant(-18 * HALF_LOG_TWO_PI)

    def expected(x):
        root, means = x[:16].reshape(4, 4), regressors @ x[16:].reshape(4, 2).T
        matrix, total = root @ root.T + np.eye(4), 0.0
        for row in range(9):
            seen = np.setdiff1d(range(4), absent[row // 3])
            normal = stats.multivariate_normal(means[row, seen], matrix[np.ix_(seen, seen)])
            total += normal.logpdf(responses[row, seen])
        return total

    assert_density(tape, rng.normal(size=24), expected)


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (4, 4), (10, 2)])
def test_related_rows_each_have_their_own_covariance(size, rank):
    multiples, cuts = np.array([0.0, 0.4, 7.0]), [size**2, size * (size + rank)]
    tape = Tape(cuts[1] + 3 * size)
    within = gram(tape, tape.inputs[: cuts[0]], size, np.eye(size))
    between = gram(tape, tape.inputs[cuts[0] : cuts[1]], size)
    residuals = tape.inputs[cuts[1] :].reshape(size, 3)
    add_related(tape, within, between, residuals, multiples, np.ones(3))
    tape.add_constant(-3 * size * HALF_LOG_TWO_PI)

    def expected(x):
        first, second, rows = (part.reshape(size, -1) for part in np.split(x, cuts))
        own = [first @ first.T + np.eye(size) + k * second @ second.T for k in multiples]
        return sum(map(stats.multivariate_normal.logpdf, rows.T, [None] * 3, own))

    assert_density(tape, np.random.default_rng(size).normal(size=len(tape.inputs)), expected)


def test_a_covariance_that_is_singular_but_for_rounding_has_no_density():
    roots = np.random.default_rng(1).normal(size=(500, 4, 2))
    tape = Tape(33)
    add_normal(tape, tape.inputs[:16], tape.inputs[16:32], tape.inputs[32:])
    rest = np.tile(np.append(np.eye(4), 1), (500, 1))

    heights = tape.program().log_density(np.hstack([(roots @ roots.mT).reshape(500, 16), rest]))

    assert (heights == -np.inf).all()
