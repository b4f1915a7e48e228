"""Converted models are compared by their log densities, which needs no sampler."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from pytensor.compile.mode import Mode
from scipy import stats

import bayesformula as bf
from bayesformula.fitting.request import specify
from bayesformula.interop import to_bambi
from bayesformula.regression.bambi.families import COUNTERPARTS
from bayesformula.regression.bambi.matching import pair

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:The intercept is omitted", "ignore::RuntimeWarning"
)
Prior = bmb.Prior


def simulated(rows=48):
    rng = np.random.default_rng(5)
    return pd.DataFrame(
        {
            "y": rng.normal(3, 2, rows),
            "time": rng.gamma(3, 1, rows),
            "share": rng.beta(2, 3, rows),
            "count": rng.poisson(1.5, rows),
            "n": rng.integers(8, 12, rows),
            "answer": rng.choice(["yes", "no"], rows),
            "rating": pd.Categorical.from_codes(
                np.arange(rows) % 4, ["lo", "mid", "hi", "top"], True
            ),
            "status": rng.choice(["none", "right", "left"], rows),
            "x": rng.normal(1, 1, rows),
            "my z": rng.uniform(1, 3, rows),
            "w": rng.uniform(1, 3, rows),
            "flag": rng.random(rows) < 0.5,
            "a": rng.choice(["control", "Treatment", "other"], rows),
            "b": rng.choice(["p", "q"], rows),
            "k": rng.integers(1, 4, rows),
            "g": rng.choice(list("uvwst"), rows),
            "h": rng.integers(0, 2, rows),
        },
        index=np.arange(rows)[::-1] + 100,
    )


DATA = simulated()


def random_point(model, priors, rng):
    """Modest values of every parameter and effect, inside the priors' supports."""
    ends = np.array([(max(each.lower, -0.4), min(each.upper, 0.4)) for each in priors]).T
    theta = np.where(ends[0] < ends[1], rng.uniform(*np.sort(ends, axis=0)), ends[0])
    for k, prior in enumerate(priors):
        if prior.lower >= 0 and np.isinf(prior.upper):
            theta[k] = prior.lower + rng.uniform(0.5, 1.5)
    for predictor in model.structure.predictors.values():
        theta[list(predictor.thresholds)] = np.sort(theta[list(predictor.thresholds)])
    shapes = [(len(block.levels), len(block.columns)) for block in model.structure.groups]
    return theta, [0.3 * rng.standard_normal(shape) for shape in shapes]


def our_density(model, priors, theta, standardised):
    blocks = model.structure.groups
    effects = [
        (z * theta[[column.sd for column in block.columns]])[None]
        for block, z in zip(blocks, standardised, strict=True)
    ]
    values = {
        **model.scalars(priors, theta[None], {}),
        **model.structure.named_effects(effects),
    }
    return (
        sum(piece.sum() for piece in model.log_lik(values))
        + sum(prior.logpdf(value) for prior, value in zip(priors, theta, strict=True))
        + sum(stats.norm.logpdf(z).sum() for z in standardised)
    )


def bambis_point(theirs, shapes, model, theta, standardised):
    point = {name: np.zeros(shape) for name, shape in shapes.items()}
    names = {"mu": theirs.family.likelihood.parent}
    names |= COUNTERPARTS[model.family.name.casefold()].dpars
    effects = {
        column.sd: z[block.index, k]
        for block, z in zip(model.structure.groups, standardised, strict=True)
        for k, column in enumerate(block.columns)
    }
    for ours, name in names.items():
        sign = -1 if name == "psi" else 1
        if name in theirs.marginal_parameters:
            value = theta[model.structure.dpars[ours].position]
            point[name] = 1 - value if name == "psi" else value
            continue
        for position, place in pair(model.structure, ours, theirs.parameters[name]).items():
            term = place.term
            if place.is_group_term:
                point[f"{term.name}_sigma"].reshape(-1)[place.column] = theta[position]
                offsets = point[f"{term.name}_offset"].reshape(len(term.groups), -1)
                offsets[np.ravel(term.group_index), place.column] = sign * effects[position]
            else:
                width = 1 if place.category is None else len(model.categories) - 1
                cells = point[term.name].reshape(-1, width)
                cells[place.column, place.category or 0] = sign * theta[position]
    if "threshold" in shapes:
        point["threshold"] = theta[list(model.structure.predictors["mu"].thresholds)]
    return {name: point[name] for name in shapes}


def assert_same_posterior(theirs, model, priors, paired_with=None):
    theirs.build()
    starts = theirs.backend.model.rvs_to_initial_values
    starts.update(dict.fromkeys(starts))
    pymc_model = remove_value_transforms(theirs.backend.model)
    density = pymc_model.compile_logp(mode=Mode("py", None))
    lengths = {name: len(values) for name, values in pymc_model.coords.items()}
    dims = pymc_model.named_vars_to_dims
    shapes = {
        rv.name: [lengths[dim] for dim in dims.get(rv.name, ())] for rv in pymc_model.free_RVs
    }
    rng, gaps = np.random.default_rng(0), []
    for _ in range(3):
        point = random_point(model, priors, rng)
        at = bambis_point(theirs, shapes, paired_with or model, *point)
        gaps.append(density(at) - our_density(model, priors, *point))
    assert np.ptp(gaps) < 1e-3


def vector(name, **arguments):
    return Prior(name, **{key: np.array(value) for key, value in arguments.items()})


INWARD = {
    "factors": ("y ~ a * x + flag + C(k) + `my z`", {}),
    "calls": ("np.log(time) ~ scale(x) + I(x ** 2) + np.log(w) + center(n) + S(a) + T(b, 'q')", {}),
    "cell means": ("y ~ 0 + a + a:x", {"priors": {"a": vector("Normal", mu=[0, 1, 2], sigma=1)}}),
    "bases": ("y ~ poly(x, 2) + bs(w, df=4) + (1 | C(k))", {}),
    "no margins": ("y ~ a:b", {}),
    "uncentred": ("y ~ x + a", {"center_predictors": False, "priors": {"sigma": 2.0}}),
    "flat": ("y ~ x", {"auto_scale": False}),
    "groups": ("y ~ x + (x + b | g) + (1 | g:h)", {"family": "t"}),
    "slopes": (
        "count ~ x + offset(np.log(w)) + (0 + b | g)",
        {
            "family": "negativebinomial",
            "priors": {"b|g": Prior("Normal", mu=0, sigma=vector("Exponential", lam=[1, 5]))},
        },
    ),
    "sigma": (bmb.Formula("time ~ x", "sigma ~ b + (1 | g)"), {"family": "lognormal"}),
    "success": ("answer['no'] ~ x * b", {"family": "bernoulli", "link": "probit"}),
    "first level": ("answer ~ x", {"family": "bernoulli"}),
    "trials": ("p(count, n) ~ a", {"family": "beta_binomial"}),
    "fixed trials": ("p(count, 20) ~ x", {"family": "binomial"}),
    "beta": ("share ~ x", {"family": "beta", "priors": {"x": Prior("HalfNormal", sigma=2)}}),
    "gamma": ("time ~ x", {"family": "gamma", "link": "log"}),
    "censored": ("censored(time, status) ~ x", {"family": "weibull"}),
    "truncated": ("truncated(time, lb=0.05) ~ x", {"family": "exponential"}),
    "weighted": ("weighted(time, w) ~ x", {"family": "exponential"}),
    "categorical": ("a ~ x + C(k)", {"family": "categorical"}),
    "psi": (
        "count ~ x",
        {"family": "zero_inflated_poisson", "priors": {"psi": Prior("Beta", alpha=5, beta=2)}},
    ),
    "psi formula": (
        bmb.Formula("count ~ w", "psi ~ x"),
        {"family": "hurdle_poisson", "priors": {"psi": {"x": Prior("Normal", mu=1, sigma=0.5)}}},
    ),
    "cumulative": ("rating ~ x + b", {"family": "cumulative"}),
    "sratio": ("rating ~ x", {"family": "sratio"}),
}


@pytest.mark.filterwarnings("error::bayesformula.BayesFormulaWarning")
@pytest.mark.parametrize(("formula", "options"), INWARD.values(), ids=INWARD)
def test_a_bambi_model_keeps_its_posterior(formula, options):
    theirs = bmb.Model(formula, DATA, **options)
    model, table = specify(theirs, None, None, None, None)
    assert_same_posterior(theirs, model, table.resolve())


@pytest.mark.parametrize("formula", ["y ~ binary(a, 'other') + b", "y ~ x + (np.tanh(x) | g)"])
def test_terms_without_a_spelling_are_copied_with_a_warning(formula):
    theirs = bmb.Model(formula, DATA)
    with pytest.warns(bf.BayesFormulaWarning, match="columns were copied"):
        model, table = specify(theirs, None, None, None, None)
    assert_same_posterior(theirs, model, table.resolve())


@pytest.mark.parametrize("priors", [None, {"nu": Prior("Exponential", lam=0.1)}])
def test_a_converted_t_model_can_have_tails_heavier_than_a_cauchys(priors):
    y = stats.t(0.6).ppf((np.arange(600) + 0.5) / 600)
    weak = {"Intercept": Prior("Normal", mu=0, sigma=5), "sigma": Prior("HalfNormal", sigma=5)}
    theirs = bmb.Model("y ~ 1", pd.DataFrame({"y": y}), family="t", priors=weak | (priors or {}))
    nu = bf.fit(theirs, seed=1, progress=False).draws()["nu"]
    # The data are a t's quantiles, so the posterior is centred to well within its own SD.
    assert abs(nu.mean() - 0.6) < nu.std() / 2 < 0.03


def test_a_bambi_models_table_has_its_levels_sources_and_no_correlations():
    data = DATA.assign(x=DATA["x"].mask(DATA.index == 101))
    given = {"x": Prior("Laplace", mu=0, b=2)}
    theirs = bmb.Model("y ~ a + x + (x | g)", data, priors=given, dropna=True)
    table = bf.get_prior(theirs)
    frame = table.set("normal(0, 1)", "b").to_frame()

    assert "cor" not in set(frame["class"])
    assert frame.query("`class` == 'b'")[["coef", "prior"]].to_numpy().tolist() == [
        ["", "normal(0, 1)"],
        ["acontrol", ""],
        ["aother", ""],
        ["x", "double_exponential(0, 2)"],
    ]
    assert theirs.data.equals(data.astype(theirs.data.dtypes))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("time ~ x", {"family": "wald"}, "wald"),
        ("time ~ x", {"family": "exgaussian"}, "exgaussian"),
        ("y ~ hsgp(x, m=4, c=2)", {}, "hsgp"),
        ("y ~ x", {"potentials": [("x", abs)]}, "potentials"),
        (bmb.Formula("y ~ x", "nu ~ x"), {"family": "t"}, "formula for nu"),
        (
            "y ~ (1 | g)",
            {"priors": {"1|g": Prior("StudentT", nu=3, sigma=Prior("HalfNormal", sigma=1))}},
            "normal about zero",
        ),
    ],
)
def test_bambi_models_that_would_change_are_refused(formula, options, message):
    with pytest.raises(bf.UnsupportedError, match=message):
        bf.get_prior(bmb.Model(formula, DATA, **options))


WEAK = bf.prior("normal(0, 2)")
OUTWARD = {
    "flat": ("y ~ a * x + flag + factor(k) + `my z`", None, None),
    "by level": (
        "time ~ 0 + a + a:x",
        "lognormal",
        WEAK + bf.prior("normal(1, 0.5)", coef="aother") + bf.prior("cauchy(0, 1)", "sigma"),
    ),
    "calls": ("log(time) ~ I(x^2) + log(w) + center(n)", "student", WEAK),
    "bounds": (
        "y ~ x + w",
        None,
        bf.prior("normal(1, 1)", lb=0) + bf.prior("flat", lb=0, coef="w"),
    ),
    "reserved": ("y ~ 0 + Intercept + x + a", None, WEAK + bf.prior("constant(2)", "sigma")),
    "groups": ("count ~ x + (x + b || g) + (1 | g:h)", "negbinomial", WEAK),
    "sigma": (["y ~ x", "sigma ~ b"], None, bf.prior("uniform(-1, 1)", dpar="sigma")),
    "trials": ("count | trials(n) ~ x", bf.Family("binomial", "cloglog"), WEAK),
    "thresholds": ("rating ~ 0 + Intercept + x + b", "cumulative", WEAK),
    "binary": ("answer ~ x", "bernoulli", WEAK),
    "censored": ("time | cens(status) ~ x", "Gamma", WEAK),
    "truncated": ("time | trunc(lb=0) ~ x", None, WEAK),
    "weighted": ("share | weights(w) ~ x", "Beta", WEAK),
    "categorical": ("a ~ x + factor(k)", "categorical", None),
    "zeros": ("count ~ x", "zero_inflated_poisson", bf.prior("beta(2, 7)", "zi")),
    "hurdle": (["count ~ x", "hu ~ x"], "hurdle_lognormal", bf.prior("normal(1, 1)", dpar="hu")),
}


@pytest.mark.filterwarnings("error::bayesformula.BayesFormulaWarning")
@pytest.mark.parametrize(("formula", "family", "prior"), OUTWARD.values(), ids=OUTWARD)
def test_our_model_keeps_its_posterior_in_bambi(formula, family, prior):
    model, table = specify(formula, DATA, family, prior, None)
    assert_same_posterior(to_bambi(model, table.resolve()), model, table.resolve())


@pytest.mark.parametrize(
    ("formula", "prior"),
    [
        ("y ~ rating + poly(x, 2) + scale(w) + offset(n)", None),
        ("y ~ a", WEAK + bf.prior("cauchy(0, 1)", coef="aother")),
    ],
)
def test_what_bambi_cannot_spell_goes_out_as_columns(formula, prior):
    model, table = specify(formula, DATA, None, prior, None)
    with pytest.warns(bf.BayesFormulaWarning, match="as the columns"):
        theirs = to_bambi(model, table.resolve())
    assert_same_posterior(theirs, model, table.resolve())


@pytest.mark.parametrize("family", ["cumulative", "sratio"])
def test_an_ordinal_model_goes_out_with_centred_columns(family):
    model, table = specify("rating ~ x", DATA, family, WEAK, None)
    centred, _ = specify("rating ~ center(x)", DATA, family, WEAK, None)
    with pytest.warns(bf.BayesFormulaWarning, match="as the columns"):
        theirs = to_bambi(model, table.resolve())
    assert_same_posterior(theirs, model, table.resolve(), paired_with=centred)


@pytest.mark.parametrize(
    ("formula", "family", "prior", "message"),
    [
        ("y ~ x + (x | g)", None, None, "correlated group effects of g"),
        ("time ~ x", "shifted_lognormal", None, "shifted_lognormal"),
        ("y | se(w) ~ x", None, None, r"se\(\)"),
        (["y ~ x", "nu ~ x"], "student", None, "formula for nu"),
        ("y ~ x", None, bf.prior("constant(1)"), r"fixed by constant\(1\)"),
        ("F =~ x + y + w", None, None, "latent"),
        ("mvbind(y, time) ~ x", None, None, "several responses"),
    ],
)
def test_what_bambi_cannot_express_is_refused(formula, family, prior, message):
    model, table = specify(formula, DATA, family, prior, None)
    with pytest.raises(bf.UnsupportedError, match=message):
        to_bambi(model, table.resolve())


def arguments(table):
    pairs = zip(table.parameters, table.resolve(), strict=True)
    return {parameter.name: prior.arguments for parameter, prior in pairs}


@pytest.mark.parametrize("family", ["lognormal", "shifted_lognormal", "hurdle_lognormal"])
def test_bambis_defaults_for_a_lognormal_are_scaled_on_log_y(family):
    zeros = (DATA.index < 110) & (family == "hurdle_lognormal")
    data = DATA.assign(time=np.where(zeros, 0, 1000 * DATA["time"]))
    found = arguments(bf.get_prior("time ~ x + (x | g)", data, family, defaults="bambi"))

    logs = np.log(data["time"][~zeros]).to_numpy()
    slope = 2.5 * logs.std() / DATA["x"].std(ddof=0)
    intercept = np.hypot(2.5 * logs.std(), slope * DATA["x"].mean())
    assert found["b_x"] == pytest.approx((0, slope), rel=1e-5)
    assert found["Intercept"] == pytest.approx((logs.mean(), intercept), rel=1e-5)
    assert found["sigma"] == pytest.approx((4, 0, logs.std()), rel=1e-5)
    assert found["sd_g__x"] == found["b_x"]
    assert found["cor_g__Intercept__x"] == (1,)


@pytest.mark.parametrize(
    ("formula", "family", "theirs"),
    [
        ("answer ~ b * x + (1 | g)", "bernoulli", "bernoulli"),
        ("count ~ b + x", "zero_inflated_negbinomial", "zero_inflated_negativebinomial"),
        ("y ~ 0 + b + b:x + (1 | g)", "student", "t"),
    ],
)
def test_bambis_defaults_are_those_of_the_same_model_in_bambi(formula, family, theirs):
    ours = bf.get_prior(formula, DATA, family, defaults="bambi")
    assert ours == bf.get_prior(bmb.Model(formula, DATA, family=theirs))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("rating ~ a + poly(x, 2)", "cumulative"),
        ("a ~ x + (1 | g)", "categorical"),
        (["time ~ a:b", "sigma ~ x + (1 | g)"], "exgaussian"),
        ("y ~ 0 + Intercept + scale(x)", "skew_normal"),
    ],
)
def test_bambis_defaults_are_all_proper(formula, family):
    table = bf.get_prior(formula, DATA, family, defaults="bambi")
    assert all(prior.is_proper for prior in table.resolve())
