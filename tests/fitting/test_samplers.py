"""Which sampler a fit takes, and fits with more effects than double precision has room for."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import bayesformula as bf
from bayesformula.posterior.sampling import effects

SD = bf.prior("constant(0.8)", "sd")


@pytest.fixture(scope="module")
def counts():
    rng = np.random.default_rng(1)
    group = np.repeat(np.arange(300), 4)
    y = rng.poisson(np.exp(rng.normal(0, 0.8, 300))[group])
    return pd.DataFrame({"y": y, "x": rng.normal(size=1200), "g": group})


def test_short_steps_agree_with_nuts_which_a_target_acceptance_asks_for(counts):
    short, nuts = (
        bf.fit("y ~ x + (1 | g)", counts, "poisson", target_accept=each, seed=1, progress=False)
        for each in (None, 0.8)
    )

    assert short.idata.sample_stats["tree_depth"].max() == 0
    assert short.idata.sample_stats["n_steps"].max() <= 4
    assert nuts.idata.sample_stats["tree_depth"].min() > 0
    assert "Hamiltonian Monte Carlo ran 4 chains" in str(short.prior_report())
    assert "The No-U-Turn sampler ran 4 chains" in str(nuts.prior_report())
    ours, theirs = short.draws(), nuts.draws()
    # Both have over 1,500 effective draws, so either error is under 0.04.
    assert ((ours.mean() - theirs.mean()).abs() / theirs.std()).max() < 0.15
    np.testing.assert_allclose(ours.std(), theirs.std(), rtol=0.13)


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_effects_past_the_limit_of_an_array_have_single_precision(
    counts, family, monkeypatch, tmp_path
):
    monkeypatch.setattr(bf.limits, "ARRAY_BYTES", 4_000_000)
    monkeypatch.setattr(effects, "_BLOCK_CELLS", 100_000)
    priors = [SD, bf.prior("constant(1)", "sigma")] if family == "gaussian" else [SD]
    intercept = bf.prior("constant(0)", "Intercept")

    fit = bf.fit("y ~ 1 + (1 | g)", counts, family, [*priors, intercept], seed=1, progress=False)

    u, totals = np.linspace(-8, 12, 4001), counts.groupby("g")["y"].sum().to_numpy()[:, None]
    normaliser = np.exp(u) if family == "poisson" else u**2 / 2
    weights = special.softmax(totals * u - 4 * normaliser - u**2 / (2 * 0.8**2), axis=1)
    means = weights @ u
    sds = np.sqrt(weights @ u**2 - means**2)
    found = fit.ranef()["g"]
    assert fit.idata.posterior["r_g"].dtype == np.float32
    assert np.abs((found["estimate"].to_numpy() - means) / sds).max() < 0.09
    np.testing.assert_allclose(found["error"], sds, rtol=0.09)
    fit.save(tmp_path / "fit.nc")
    pd.testing.assert_frame_equal(bf.load(tmp_path / "fit.nc").ranef()["g"], found)
    assert fit.draws("r_g[7,Intercept]").mean().item() == pytest.approx(found["estimate"].iloc[7])
    with pytest.raises(bf.LimitError, match="Name fewer"):
        fit.draws()


@pytest.mark.filterwarnings("ignore::bayesformula.errors.BayesFormulaWarning")
def test_hypotheses_take_only_some_draws_of_very_many_effects(counts, monkeypatch):
    monkeypatch.setattr(bf.limits, "ARRAY_BYTES", 9_000_000)
    fit = bf.fit("y ~ x + (1 | g)", counts, "poisson", bf.prior("normal(0, 1)"), seed=1)

    frame = fit.hypothesis("x = 0; x > 0.08").to_frame()

    slope = fit.draws("x")["b_x"]
    assert frame["fit"][0] == pytest.approx(stats.norm.pdf(0, slope.mean(), slope.std()), rel=0.15)
    assert frame["fit"][1] == pytest.approx((slope > 0.08).mean(), abs=0.01)


def test_more_effects_than_their_limit_are_refused_before_sampling(counts, monkeypatch):
    monkeypatch.setattr(bf.limits, "EFFECT_BYTES", 4_000_000)

    with pytest.raises(bf.LimitError, match=r"4,000 draws of 300 effects.*EFFECT_BYTES"):
        bf.fit("y ~ x + (1 | g)", counts, "poisson", progress=False)
