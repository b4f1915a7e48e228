"""The table cannot lie: prior draws follow each row, on the scale that it is stated on."""

import numpy as np
import pytest
from scipy import stats

import bayesformula as bf

SLEEP = bf.datasets.load("sleepstudy").assign(Late=lambda frame: frame["Days"] > 4)
ABILITIES = bf.datasets.load("holzinger_swineford")
FACTORS = "F =~ x1 + x2 + x3; G =~ x4 + x5 + x6; H =~ x7 + x8 + x9; x1 ~~ x4"
MODELS = {
    "regression": (["Reaction ~ Days * Late + (Days | Subject)", "nu ~ Days"], SLEEP, "student"),
    "correlated factors": (bf.SEM(FACTORS, std_lv=True), ABILITIES, None),
    "paths": (bf.SEM(f"{FACTORS}; H ~ F + G + ageyr", meanstructure=True), ABILITIES, None),
}
BASE = {
    "b": ("normal(0, 2)", stats.norm(0, 2)),
    "Intercept": ("student_t(4, 1, 3)", stats.t(4, 1, 3)),
    "loading": ("gamma(3, 2)", stats.gamma(3, scale=0.5)),
    "sd": ("exponential(2)", stats.expon(scale=0.5)),
    "sigma": ("normal(0, 3)", stats.halfnorm(scale=3)),
    "rescor": ("beta(3, 3)", stats.beta(3, 3, -1, 2)),
}


def on_stated_scale(draws, name, text):
    """A latent model reports variances and covariances, wherever its priors are."""
    left, is_pair, right = name.partition("~~")
    if not is_pair:
        return draws[name]
    if left == right:
        return 1 / draws[name] if text.endswith("[prec]") else np.sqrt(draws[name])
    variances = [draws.get(f"{side}~~{side}", 1.0) for side in (left, right)]
    return draws[name] / np.sqrt(variances[0] * variances[1])


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_moving_one_row_moves_its_parameter_and_no_other(model):
    table = bf.get_prior(*model)
    for address in {row.address._replace(coef="", group="") for row in table.rows}:
        text = "lkj(2)" if address.class_ == "cor" else BASE[address.class_][0]
        table = table.set(text, **address._asdict())
    shape = 2 + (3 - 2) / 2 if model is MODELS["correlated factors"] else 2
    stated = {**BASE, "cor": ("lkj(2)", stats.beta(shape, shape, -1, 2))}

    for moved in table.parameters:
        if moved.lower == -1:
            change = "beta(8, 2)", stats.beta(8, 2, -1, 2)
        elif "prec" in moved.scales:
            change = "gamma(9, 0.1)[prec]", stats.gamma(9, scale=10)
        else:
            change = "lognormal(3, 0.2)", stats.lognorm(0.2, scale=np.exp(3))
        changed = table.set(change[0], **moved.address._asdict())
        draws = bf.fit(*model, changed, sample_prior="only", draws=250, seed=4).draws()

        for parameter in table.parameters:
            text, expected = change if parameter is moved else stated[parameter.address.class_]
            ranks = np.sort(expected.cdf(on_stated_scale(draws, parameter.name, text)))
            # Kolmogorov's distance for 1,000 draws passes 0.085 once in a million.
            distance = np.abs(ranks - np.linspace(0, 1, len(ranks))).max()
            assert distance < 0.085, (moved.name, parameter.name)
