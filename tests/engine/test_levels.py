"""Per-level algebra and changes of variable, against dense algebra and finite differences."""

import numpy as np
import pytest
from scipy import stats

from bayesformula.engine import stretches, vectors
from bayesformula.engine.levels import LevelPosterior, Root
from bayesformula.engine.tape import Tape
from tests.gradients import assert_gradient, jacobian

LEVELS = 5
LAYOUTS = {
    "one column": [range(1)],
    "correlated": [range(3)] * 3,
    "uncorrelated": [range(k, k + 1) for k in range(3)],
    "two blocks": [range(2)] * 2 + [range(2, 4)] * 2,
}


class Problem:
    """Levels with fewer rows than columns, so that their information is singular."""

    def __init__(self, blocks):
        rng, size = np.random.default_rng(1), len(blocks)
        self.blocks, self.size = blocks, size
        designs = rng.normal(size=(LEVELS, 2, size))
        self.information = designs.transpose(0, 2, 1) @ designs
        inside = np.array([[a in blocks[b] and a >= b for b in range(size)] for a in range(size)])
        self.root = inside * (0.3 * rng.normal(size=(size, size)) + np.eye(size))
        self.score, self.noise = rng.normal(size=(2, size, LEVELS))
        self.precision = rng.uniform(0.5, 2, LEVELS)
        parts = [self.root, self.score, self.precision, self.noise]
        self.point = np.concatenate([part.ravel() for part in parts])
        self.edges = np.cumsum([part.size for part in parts])

    def record(self):
        tape, (a, b, c, _) = Tape(len(self.point)), self.edges
        root = Root(tape.inputs[:a].reshape(self.size, -1), self.blocks)
        information = self.information.transpose(1, 2, 0)
        score, noise = (
            tape.inputs[part].reshape(self.size, -1) for part in (np.s_[a:b], np.s_[c:])
        )
        return tape, LevelPosterior(tape, root, information, score, tape.inputs[b:c]), noise

    def posteriors(self):
        prior = np.linalg.inv(self.root @ self.root.T)
        for information, score, p in zip(
            self.information, self.score.T, self.precision, strict=True
        ):
            covariance = np.linalg.inv(prior + p * information)
            yield stats.multivariate_normal(p * covariance @ score, covariance)

    def log_prior(self, effects):
        return stats.multivariate_normal(cov=self.root @ self.root.T).logpdf(effects)


@pytest.fixture(params=LAYOUTS)
def problem(request):
    return Problem(LAYOUTS[request.param])


def test_the_integral_is_prior_over_posterior_at_zero(problem):
    tape, levels, _ = problem.record()
    levels.integrate()
    zero = np.zeros(problem.size)
    expected = sum(problem.log_prior(zero) - each.logpdf(zero) for each in problem.posteriors())
    assert tape.program().log_density(problem.point[None])[0] == pytest.approx(expected)
    assert_gradient(tape.program(), problem.point)


def test_standard_normal_coordinates_give_the_posterior(problem):
    tape, levels, noise = problem.record()
    effects = levels.effects(noise)
    vectors.add_dot(tape, 0.0, effects, effects)
    program = tape.program(keep=effects)
    found = program.values(problem.point[None]).reshape(problem.size, LEVELS).T
    slopes = jacobian(program.values, problem.point)[problem.edges[2] :]
    log_jacobian = np.linalg.slogdet(slopes)[1]

    posterior = sum(p.logpdf(u) for p, u in zip(problem.posteriors(), found, strict=True))
    assert posterior + log_jacobian == pytest.approx(stats.norm.logpdf(problem.noise).sum())
    expected = problem.log_prior(found).sum() + log_jacobian
    assert program.log_density(problem.point[None])[0] == pytest.approx(expected)


def test_coordinates_invert_effects_and_both_have_gradients(problem):
    tape, levels, noise = problem.record()
    effects = levels.effects(noise)
    recovered = levels.coordinates(effects)
    vectors.add_dot(tape, 0.7, effects, recovered)
    program = tape.program(keep=recovered)
    np.testing.assert_allclose(program.values(problem.point[None])[0], problem.noise.ravel())
    assert_gradient(program, problem.point)


def test_powers_and_indexed_sums():
    tape, point = Tape(4), np.array([0.5, -0.3, 2.0, 1.5])
    is_log = np.array([False, True, False, True])
    grown = vectors.powers(tape, tape.inputs, np.full(4, 2.0), np.array([2, 2, -1.5, -1.0]), is_log)
    index, weights = np.array([[0, 0, 3, 1], [2, 2, 2, 0]]), np.arange(8.0).reshape(2, 4)
    total = vectors.plus_indexed(tape, tape.inputs, grown, index, weights)
    vectors.add_dot(tape, -0.5, total, total)
    program = tape.program(keep=total)
    expected = np.array([1 / 16, np.exp(-4.6), 1.0, np.exp(0.5)])
    expected = point + (weights * expected[index]).sum(axis=0)
    np.testing.assert_allclose(program.values(point[None])[0], expected)
    assert_gradient(program, point)


def test_shortening_adds_its_jacobian_and_spares_the_other_side():
    tape, point = Tape(4), np.array([0.3, 1.2, 4.0, 1e4])
    rates = np.array([1.0, 1.0, -0.4, 1.0])
    shortened = stretches.shorten(tape, tape.inputs, np.ones(4), np.full(4, 0.5), rates)
    program = tape.program(keep=shortened)
    slopes = np.diag(jacobian(program.values, point))
    assert program.log_density(point[None])[0] == pytest.approx(np.log(slopes).sum(), abs=1e-5)
    ratios = program.values(point[None])[0] / point
    assert ratios[0] < 0.1
    assert ratios[2] > 10
    assert ratios[3] == pytest.approx(1, abs=0.001)
    vectors.add_dot(tape, 1e-6, shortened[:3], shortened[:3])
    assert_gradient(tape.program(), point)


def test_the_cholesky_product_uses_the_last_block():
    rng = np.random.default_rng(2)
    matrix, x = np.cov(rng.normal(size=(5, 9))), rng.normal(size=3)
    tape, point = Tape(28), np.append(matrix, x)
    result = stretches.cholesky_product(tape, tape.inputs[:25], tape.inputs[25:])
    vectors.add_dot(tape, 1.0, result, result)
    program, block = tape.program(keep=result), np.linalg.cholesky(matrix)[2:, 2:]
    np.testing.assert_allclose(program.values(point[None])[0], block @ x)
    expected = np.log(np.diag(block)).sum() + np.sum((block @ x) ** 2)
    assert program.log_density(point[None])[0] == pytest.approx(expected)
    assert_gradient(program, point)
