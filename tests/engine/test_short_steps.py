import numpy as np
import pytest
from scipy import special, stats

from bayesformula.engine import bounds, short_steps
from bayesformula.engine.tape import Tape
from bayesformula.engine.traced import Traced
from bayesformula.engine.trajectories import Walker, Warp
from tests.seeds import monte_carlo, shifted


def program_of(log_density, size):
    tape = Tape(size)
    log_density(Traced(tape, tape.inputs)).add_to_density()
    return tape.program(keep=tape.inputs)


def log_gammas(shapes):
    """Each is the logarithm of a gamma variable, whitened at its mode as a Poisson effect is."""
    root = np.sqrt(shapes)
    return program_of(lambda z: z * root - np.exp(z / root) * shapes, len(shapes))


def chance_below(z, shapes):
    return special.gammainc(shapes, shapes * np.exp(z / np.sqrt(shapes)))


def sampled(program, seed=1, **changes):
    settings = {"chains": 4, "draws": 1000, "warmup": 200, "cores": 2} | changes
    size = program.n_inputs
    return short_steps.sample(
        program, lambda rng: rng.uniform(-1, 1, size), seed=shifted(seed), **settings
    )


@pytest.mark.parametrize("steps", [1, 2, 5])
def test_the_motion_is_exact_for_a_unit_normal_with_any_mean(steps):
    program = program_of(lambda z: (z - np.array([0.0, 3, -8])) ** 2 / -2, 3)

    made = Walker(program, np.zeros(3), monte_carlo(1)).advance(200, steps, 2.0)

    np.testing.assert_allclose(made.errors, 0, atol=1e-11)
    np.testing.assert_allclose(made.logp, program.log_density(made.points))
    np.testing.assert_allclose(made.gradients, [0, 3, -8] - made.points, atol=1e-12)


@pytest.mark.parametrize(("skew", "tail"), [(-0.06, -0.004), (0, 0), (0.06, 0.004)])
def test_a_wrong_warp_and_long_steps_cost_acceptance_and_not_accuracy(skew, tail):
    shapes = np.array([1.5, 4.0])
    walker = Walker(log_gammas(shapes), np.zeros(2), monte_carlo(2))
    warp = Warp(*np.array([[1.0, -2], [1.3, 0.9], [skew] * 2, [tail] * 2]))
    walker.adopt(warp, np.zeros(2))

    made = walker.advance(400_000, 2, 2.0)

    assert made.accepted.mean() < 0.92
    for chances in chance_below(made.points[::20], shapes).T:
        assert stats.kstest(chances, "uniform").pvalue > 1e-4


def test_short_enough_steps_keep_the_energy_under_any_warp():
    """They would not if the force were not the gradient of the warped density."""
    walker = Walker(log_gammas(np.array([3.0, 8.0])), np.zeros(2), monte_carlo(3))
    walker.adopt(
        Warp(*np.array([[2.0, -3], [1.3, 0.9], [0.06, -0.06], [-0.004, 0.004]])), np.zeros(2)
    )

    assert np.abs(walker.advance(50, 2000, 2.0).errors).max() < 1e-4


def test_a_new_warp_leaves_the_chain_where_it_was():
    rng = np.random.default_rng(3)
    warp = Warp(
        rng.normal(size=500),
        rng.uniform(0.2, 5, 500),
        *rng.uniform(-1, 1, (2, 500)) * [[0.06], [0.004]],
    )
    point = rng.normal(0, 20, 500)
    # So sharp a peak rejects every move.
    walker = Walker(program_of(lambda z: (z - point) ** 2 * -1e6, 500), np.zeros(500), rng)

    walker.adopt(warp, point)

    np.testing.assert_allclose(walker.advance(1, 2, 2.0).points[0], point, rtol=1e-6, atol=1e-6)


def test_many_skewed_effects_take_few_steps_and_have_the_right_distribution():
    shapes = np.random.default_rng(4).uniform(10, 60, 1500)

    chains = sampled(log_gammas(shapes))

    assert chains.stats["n_steps"].max() <= 3
    chances = chance_below(chains.kept[::4], shapes)
    # Each of these 1.5 million nearly independent values falls in a tail with a chance of 1%.
    for tail in (chances < 0.01, chances > 0.99):
        assert tail.mean() == pytest.approx(0.01, abs=5 * np.sqrt(0.01 / tail.size))
    means = np.sqrt(shapes) * (special.digamma(shapes) - np.log(shapes))
    assert np.abs(chains.kept.mean(axis=0) - means).max() < 5.5 / np.sqrt(4000)


def test_a_seed_repeats_on_any_number_of_cores():
    program = log_gammas(np.array([20.0, 30]))

    chains = sampled(program, thin=3, apart=1)

    assert chains.kept.shape == chains.variates.shape == (4000, 1)
    np.testing.assert_array_equal(chains.kept, sampled(program, thin=3, apart=1, cores=1).kept)
    assert not np.array_equal(chains.kept, sampled(program, seed=2, thin=3, apart=1).kept)
    both = np.hstack([chains.kept, chains.variates])
    np.testing.assert_allclose(chains.stats["logp"], program.log_density(both))


def test_a_seed_repeats_when_one_chain_stops_a_run(monkeypatch):
    program, draw = log_gammas(np.array([20.0, 30])), short_steps._Run.draw

    def failing(run, chain):
        if chain == 1 and run._path.steps == 2:
            run._team.is_stopped.set()
            return False
        return draw(run, chain)

    monkeypatch.setattr(short_steps._Run, "draw", failing)

    alone, together = (sampled(program, cores=cores) for cores in (1, 4))

    assert alone.stats["n_steps"][0] == 3
    np.testing.assert_array_equal(alone.kept, together.kept)


def wall(z):
    bounds.require_within(z.tape, z.slots, -2.5, np.inf)
    return z * z / -2


def funnel(z):
    log_sd = z[0] * 1.5
    return (z[1:] * np.exp(-log_sd)) ** 2 / -2 - log_sd - z[0] * z[0] / 18


@pytest.mark.parametrize(
    ("log_density", "size"),
    [
        pytest.param(wall, 1, id="wall"),
        pytest.param(funnel, 10, id="funnel"),
        pytest.param(lambda z: -np.log(1 + z * z / 2), 3, id="Cauchy tails"),
        pytest.param(lambda z: (z[1:] - z[:1] * z[:1]) ** 2 * -8 - z[:1] ** 2 / 2, 2, id="banana"),
        pytest.param(lambda z: (z[1:] - z[:1]) ** 2 * -100 - z[:1] ** 2 / 2, 2, id="ridge"),
    ],
)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_posterior_that_is_far_from_normal_is_left_to_nuts(log_density, size, seed):
    assert sampled(program_of(log_density, size), seed) is None
