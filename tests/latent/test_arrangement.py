"""The changes of variables that latent models are sampled through leave the posterior alone."""

import numpy as np
import pytest

import bayesformula as bf
from bayesformula.engine.tape import Tape
from bayesformula.latent.constraints import admissible
from bayesformula.latent.moments import entry_values
from tests.gradients import assert_gradient, jacobian
from tests.latent.densities import HS, dense_moments, density, prepared

TWO = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6"
CONSTRAINED = {
    "chain": bf.SEM("x1 ~ a*x2 + b*x3 + c*x4 + d*x5; a < b; b < c; c < d"),
    "product": bf.SEM("x1 ~ b*x2; x2 ~ a*x7; ab := a*b; ab > 0.01"),
    "variances": bf.SEM(f"{TWO}; x1 ~~ v*x1; x2 ~~ w*x2; v > w + 0.1"),
    "covariances": bf.SEM(f"{TWO}; x1 ~~ c*x4; x2 ~~ d*x5; c > 2*d"),
    "intercepts": bf.SEM(f"{TWO}; x1 ~ i*1; x2 ~ j*1; visual ~ ageyr; i > j"),
    "total": bf.SEM(
        f"{HS}; textual ~ visual + ageyr; speed ~ visual + textual + ageyr", std_lv="total"
    ),
}
SYMMETRIC = {
    "paths": bf.SEM(f"{HS}; speed ~ visual + textual + ageyr", std_lv=True),
    "second order": bf.SEM(f"{HS}; g =~ visual + textual + speed", std_lv=True),
    "equated": bf.SEM("f =~ x1 + a*x2 + x3; g =~ x4 + a*x5 + x6; h =~ x7 + x8 + x9", std_lv=True),
    "means": bf.SEM(TWO, std_lv=True, group="school", group_equal=["loadings", "intercepts"]),
}
SHIFTED = {
    "feedback": bf.SEM("x1 ~ x2 + x4; x2 ~ x1 + x5; x3 ~ x1", meanstructure=True),
    "tied": bf.SEM("x1 ~ x2 + i*1; x2 ~ x3 + i*1"),
    "markers": bf.SEM(f"{HS}; speed ~ visual + ageyr", group="school", group_equal=["loadings"]),
}


@pytest.fixture(scope="module")
def hs():
    return bf.datasets.load("holzinger_swineford")


def arranged(sem, data):
    model, priors = prepared(sem, data)
    likelihood, tape = model.likelihood(priors), Tape(len(priors))
    program = tape.program(keep=likelihood.arrange(tape, tape.inputs, tape.inputs[:0]))
    return model, priors, likelihood, program


@pytest.mark.parametrize("name", [*CONSTRAINED, *SYMMETRIC, *SHIFTED])
def test_the_density_gains_the_log_jacobian(hs, name):
    *_, likelihood, program = arranged((CONSTRAINED | SYMMETRIC | SHIFTED)[name], hs)
    start = likelihood.start()
    point = start.theta[0] + start.spread * np.random.default_rng(1).normal(size=len(start.spread))

    expected = np.linalg.slogdet(jacobian(program.values, point))[1]
    assert program.log_density(point[None])[0] == pytest.approx(expected, abs=1e-5)
    assert_gradient(program, point)


@pytest.mark.parametrize("name", CONSTRAINED)
def test_no_sampled_point_meets_a_wall(hs, name):
    model, priors, likelihood, program = arranged(CONSTRAINED[name], hs)
    start = likelihood.start()
    noise = np.random.default_rng(2).uniform(-3, 3, (300, len(priors)))

    assert admissible(
        model.partable, priors, program.values(start.theta[0] + start.spread * noise)
    ).all()


@pytest.mark.parametrize("name", SYMMETRIC)
def test_orienting_the_factors_changes_no_moment(hs, name):
    model, priors, likelihood, program = arranged(SYMMETRIC[name], hs)
    table, rng = model.partable, np.random.default_rng(3)
    markers = [marker.position for marker in table.markers]
    points = program.values(likelihood.start().theta[[0] * 20])
    points[:, markers] *= rng.choice([-1, 1], (20, len(markers)))
    oriented = program.values(points)
    # Intercepts are sampled as means, which the means of the model must then equal.
    plain = [k for k, entry in enumerate(table.owners) if entry.op != "~1"]
    unoriented = oriented.copy()
    unoriented[:, plain] = points[:, plain]

    assert (oriented[:, markers] > 0).all()
    for before, after in zip(unoriented, oriented, strict=True):
        first, second = (entry_values(table, priors, row[None], {}) for row in (before, after))
        np.testing.assert_allclose(dense_moments(table, first)[0], dense_moments(table, second)[0])


@pytest.mark.parametrize("name", SYMMETRIC)
def test_the_density_is_continuous_where_a_factor_turns_round(hs, name):
    model, priors, likelihood, program = arranged(SYMMETRIC[name], hs)
    for marker in model.partable.markers:
        points = likelihood.start().theta[[0, 0]]
        points[:, marker.position] = 1e-9, -1e-9
        above, below = density(likelihood, len(priors)).log_density(program.values(points))

        assert above == pytest.approx(below, abs=1e-4)


def test_a_marker_whose_prior_is_mostly_negative_is_refused(hs):
    stated = bf.prior("normal(-0.5, 0.3)", "loading", coef="visual=~x1")

    with pytest.raises(bf.PriorError, match=r"95% of visual=~x1 below zero.*markers="):
        bf.fit(bf.SEM(TWO, std_lv=True), hs, prior=stated)
