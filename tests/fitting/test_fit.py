import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesformula as bf

SLEEP = bf.datasets.load("sleepstudy")
TESTS = bf.datasets.load("holzinger_swineford")
CFA = "Visual =~ x1 + x2 + x3; Verbal =~ x4 + x5 + x6"
SLOPE = bf.prior("normal(0, 20)", note="a guess")


def fit(formula="Reaction ~ Days", data=SLEEP, **options):
    return bf.fit(formula, data, **{"seed": 1, "progress": False} | options)


def python(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@pytest.fixture(scope="module")
def line():
    return fit(prior=SLOPE, sample_prior="yes")


def test_flat_priors_give_the_textbook_posterior():
    flat = [bf.prior("flat", class_) for class_ in ("Intercept", "sigma")]
    summary = fit(prior=flat, draws=10_000).summary(0.9).to_frame().loc["b_Days"]
    ols = stats.linregress(SLEEP["Days"], SLEEP["Reaction"])
    # A flat prior on sigma itself leaves n - 3 degrees of freedom.
    exact = stats.t(177, ols.slope, ols.stderr * np.sqrt(178 / 177))
    expected = [exact.mean(), exact.std(), *exact.interval(0.9)]
    assert list(summary[["mean", "sd", "lower", "upper"]]) == pytest.approx(expected, abs=0.08)


def test_a_seed_sets_the_draws_whatever_the_cores_or_threads(line):
    pd.testing.assert_frame_equal(fit(prior=SLOPE, cores=1).draws(), line.draws())
    models = [("Reaction ~ Days + (1 | Subject)", SLEEP), (CFA, TESTS)] * 2
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda model: fit(*model).draws(), models))
    for model, draws in zip(models, together, strict=True):
        pd.testing.assert_frame_equal(draws, fit(*model).draws(), check_exact=True)
    assert not fit(prior=SLOPE, seed=2).draws().equals(line.draws())


def test_an_unseeded_fit_shows_the_seed_that_repeats_it():
    first = fit(seed=None, sample_prior="only", prior=SLOPE)
    seed = int(str(first).partition("(seed ")[2].partition(")")[0])
    assert first.update(seed=seed).draws().equals(first.draws())


def test_idata_serves_arviz(line):
    idata = line.idata
    assert az.summary(idata).index.tolist() == list(line.draws())
    assert az.loo(idata).elpd == pytest.approx(line.loo().elpd, abs=0.05)
    assert idata.posterior_predictive["y"].mean() == pytest.approx(SLEEP["Reaction"].mean(), abs=1)
    assert idata.prior["b_Days"].std() == pytest.approx(20, rel=0.05)
    az.plot_ppc_dist(idata, num_samples=5)


def test_an_sem_shows_its_fit_and_offers_its_scores_to_arviz():
    cfa = fit(CFA, TESTS, draws=2000)
    assert "PPP" in str(cfa)
    scores = cfa.idata.factor_scores["score"].mean(["chain", "draw"]).to_pandas()
    np.testing.assert_allclose(scores, cfa.factor_scores()[scores.columns], atol=0.04)


def test_idata_offers_only_what_the_model_can_compute():
    integrated = fit(bf.SEM(CFA, std_lv="total", minor_factors="wb"), TESTS)
    assert "log_likelihood" not in integrated.idata.load().children


def test_means_for_only_some_groups_are_refused():
    items = TESTS[["x1", "x2", "x3"]]
    groups = {
        "a": bf.Covariance(items.cov(), 301, items.mean()),
        "b": bf.Covariance(items.cov(), 99),
    }
    with pytest.raises(bf.DataError, match="all or for none"):
        bf.get_prior(bf.SEM("f =~ x1 + x2 + x3", group="g"), groups)


def test_a_shrunk_cross_loading_has_one_column():
    crossed = fit(bf.SEM(CFA, std_lv=True, cross_loadings=True), TESTS, sample_prior="only")
    assert [name for name in crossed.draws() if "Visual=~x4" in name] == ["Visual=~x4"]


@pytest.mark.filterwarnings("ignore::bayesformula.errors.ConvergenceWarning")
def test_one_chain_is_singular_in_the_summary():
    assert "from 1 chain after" in str(fit(chains=1))


def test_a_prior_only_fit_says_so():
    before = fit(prior=SLOPE, sample_prior="only")
    assert "prior alone" in str(before)
    assert "Prior median" in before.summary().to_html()
    groups = {"prior", "prior_predictive", "observed_data", "constant_data"}
    assert set(before.idata.children) == groups


def test_prior_only_lists_flat_rows_with_their_fix():
    with pytest.raises(bf.PriorError, match=r"(?s)b_Days.*class_='b'"):
        fit(sample_prior="only")


def test_update_recomputes_defaults_and_keeps_the_users_rows(line):
    seconds = line.update(data=SLEEP.assign(Reaction=SLEEP["Reaction"] / 1000), progress=False)
    priors = seconds.prior_summary().to_frame().query("coef == ''").set_index("class")
    assert priors.loc["Intercept", "prior"] == "student_t(3, 0.3, 2.5)"
    assert list(priors.loc["b", ["prior", "note"]]) == ["normal(0, 20)", "a guess"]


def test_update_reaches_unused_columns_and_reports_dropped_priors(line):
    grouped = line.update(formula="Reaction ~ Days + (1 | Subject)", progress=False)
    assert "r_Subject[308,Intercept]" in grouped.draws()
    with pytest.warns(bf.BayesFormulaWarning, match=r"dropped: normal\(0, 20\)"):
        line.update(formula="Reaction ~ 1", progress=False)
    with pytest.raises(TypeError, match="iter"):
        line.update(iter=100)


def test_a_prior_that_the_data_contradicts_is_flagged(line):
    words = bf.datasets.load("lexical_decision")
    with pytest.warns(bf.BayesFormulaWarning, match="conflict for b_IsWordFALSE"):
        told = fit(
            "RT ~ 0 + IsWord + IsWord:PhonLev_c",
            words,
            family="lognormal",
            prior=bf.prior("normal(0, 0.1)"),
        )
    assert "conflict" in str(told)
    assert "conflict" not in str(line)


def test_sampling_trouble_warns_and_stays_in_the_summary():
    with pytest.warns(bf.ConvergenceWarning):
        short = fit(draws=20)
    assert "Raise draws=" in str(short)


def test_a_funnel_is_sampled_again_unless_the_user_chose_the_settings():
    weak = "f =~ x1 + x2 + x7", TESTS[:40]
    with pytest.warns(bf.ConvergenceWarning):
        assert "thinned" not in str(fit(*weak, target_accept=0.6))
    with warnings.catch_warnings(action="ignore"):
        assert "thinned by" in str(fit(*weak))


def test_text_in_names_stays_text():
    data = TESTS.rename(columns={"x1": "<b>x</b>", "x2": "a/b"})
    odd = fit("f =~ `<b>x</b>` + `a/b` + x3 + x4", data)
    assert "<b>" not in odd.summary().to_html()
    assert "f=~a/b" in odd.draws()
    assert "f=~a\N{DIVISION SLASH}b" in odd.idata.posterior


def test_a_fit_survives_pickling(line):
    assert str(pickle.loads(pickle.dumps(line))) == str(line)


@pytest.mark.parametrize(
    ("formula", "family"),
    [("x1 + x2 ~ x3", None), ("x1 ~ x2*x3; x4 ~ x2", None), ("x1 ~ x2; sigma ~ x2", "student")],
)
def test_an_ambiguous_shorthand_shows_both_spellings(formula, family):
    with pytest.raises(bf.SpecificationError, match=r"(?s)bf\.SEM\(.*(bf\.Formula\(|I\(x1)"):
        bf.get_prior(formula, TESTS, family)


@pytest.mark.parametrize("use", ["serial := a*x5*b", "x5 > 0"])
def test_a_columns_name_is_a_label_if_a_definition_or_constraint_uses_it(use):
    text = f"x2 ~ a*x1; x3 ~ x5*x2 + x1; x4 ~ b*x3; {use}"
    assert str(bf.get_prior(text, TESTS)) == str(bf.get_prior(bf.SEM(text), TESTS))


@pytest.mark.parametrize(
    ("formula", "data", "family", "advice"),
    [
        ("x2 ~ a*x1; x3 ~ b*x2 + x4*x5; ab := a*b", TESTS, None, r"(?s)^x4 .*bf\.SEM\(.*x:z"),
        ("f =~ x1 + x2 + x3; f ~ x4*x5", TESTS, None, "x:z"),
        ("x1 ~ x2*x3", bf.Covariance(TESTS[["x1", "x2", "x3"]].cov(), 100), None, "x:z"),
        ("f =~ x1 + x2 + x3", TESTS, "student", "Leave it out"),
    ],
)
def test_what_can_only_be_an_sem_is_offered_no_formula(formula, data, family, advice):
    with pytest.raises(bf.SpecificationError, match=advice) as caught:
        bf.get_prior(formula, data, family)
    assert "Formula" not in str(caught.value)


@pytest.mark.parametrize(
    "options",
    [{"chains": 0}, {"draws": 1.5}, {"seed": -1}, {"target_accept": 1}, {"sample_prior": "y"}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(bf.SpecificationError, match=next(iter(options))):
        fit(**options)


def test_too_many_draws_are_refused_at_once():
    with pytest.raises(bf.LimitError, match="Lower draws="):
        fit(draws=10**9)
    with pytest.raises(bf.LimitError, match="chains="):
        fit(chains=10**6, draws=1)


def test_other_predictors_data_and_common_priors_compile_nothing():
    script = """
import bayesformula as bf
from bayesformula.engine import cache
sleep, tests = bf.datasets.load("sleepstudy"), bf.datasets.load("holzinger_swineford")
bf.fit("Reaction ~ Days", sleep, "lognormal", progress=False)
bf.fit("f =~ x1 + x2 + x3; g =~ x4 + x5 + x6", tests, progress=False)
known = len(cache._loaded)
priors = [
    bf.prior("cauchy(0, 1)"),
    bf.prior("gamma(2, 1)", coef="x2"),
    bf.prior("normal(0, 1)", coef="x3", lb=0),
    bf.prior("constant(0)", coef="x4"),
    bf.prior("beta(2, 2)", coef="x5"),
    bf.prior("uniform(-1, 1)", coef="x6"),
    bf.prior("inv_gamma(2, 1)", "sigma"),
    bf.prior("lognormal(0, 1)", "Intercept"),
]
bf.fit("x1 ~ x2 + x3 + x4 + x5 + x6 + school", tests, "lognormal", priors, progress=False)
three = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6; h =~ x7 + x8 + x9"
bf.fit(three, tests[:200], prior=bf.prior("exponential(1)", "sigma"), progress=False)
assert len(cache._loaded) == known
"""
    python(script)


def test_heavy_libraries_are_imported_only_when_needed(line):
    python("""
import sys
import bayesformula as bf
sleep = bf.datasets.load("sleepstudy")
str(bf.get_prior("Reaction ~ Days + (Days | Subject)", sleep, "lognormal"))
str(bf.get_prior("f =~ x1 + x2 + x3", bf.datasets.load("holzinger_swineford")))
assert not {"pymc", "pytensor", "matplotlib", "numba", "xarray"} & sys.modules.keys()
bf.fit("Reaction ~ Days", sleep, prior=bf.prior("normal(0, 1)"), sample_prior="only")
assert "numba" not in sys.modules
str(bf.fit("Reaction ~ Days", sleep))
assert not {"pymc", "pytensor"} & sys.modules.keys()
""")


def test_ctrl_c_stops_sampling_and_stores_nothing(tmp_path):
    done = python(f"""
import signal, threading
import bayesformula as bf
sleep = bf.datasets.load("sleepstudy").sample(20_000, replace=True, random_state=1)
sleep["Reaction"] += range(len(sleep))
bf.fit("Reaction ~ Days", sleep, "student", draws=10, progress=False)
threading.Timer(0.5, signal.raise_signal, [signal.SIGINT]).start()
try:
    bf.fit("Reaction ~ Days", sleep, "student", draws=10**6, file={str(tmp_path / "fit")!r})
except KeyboardInterrupt:
    print("stopped")
""")
    assert done.stdout == "stopped\n"
    assert not list(tmp_path.iterdir())


def test_drawn_factor_scores_follow_the_seed():
    cfa, rows = fit(CFA, TESTS), TESTS[:3]
    first, same, other = (cfa.factor_scores(rows, kind="draws", seed=s) for s in (1, 1, 2))
    assert first.equals(same)
    assert not first.equals(other)
