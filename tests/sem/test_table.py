"""What is free and what is fixed, and the data that is used."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats

import bayesformula as bf
from bayesformula.sem.model import LatentModel
from tests import peers

TWO = "f =~ x1 + x2 + x3; g =~ x4 + x5 + x6"


def model_of(syntax, data, **options):
    return LatentModel(bf.SEM(syntax, **options), data)


def entries(model):
    return {entry.name: entry for entry in model.partable.entries}


def markers(model):
    return [model.parameters[marker.position].name for marker in model.partable.markers]


@pytest.mark.parametrize("case", peers.cases("lavaan_models", lambda c: c["estimator"] == "ML"))
def test_rows_are_lavaans_in_its_order(case):
    options = {name.replace(".", "_"): value for name, value in case["options"].items()}
    options["growth"] = options.pop("function", "") == "growth"
    model = model_of(case["syntax"], peers.load(case["data"]), **options)

    rows = [row for row in case["parameters"] if row["op"] != ":="]
    ours = model.partable.entries
    assert [(e.lhs, e.op, e.rhs, e.group + 1, not e.is_constant) for e in ours] == [
        (row["lhs"], row["op"], row["rhs"], row["group"], row["free"]) for row in rows
    ]
    assert [e.value for e in ours if e.is_constant] == pytest.approx(
        [row["est"] for row in rows if not row["free"]]
    )
    assert (len(model.parameters), model.sample.nobs) == (case["npar"], case["nobs"])


@pytest.mark.parametrize("case", peers.cases("lavaan_tables"))
def test_unusual_and_random_models_are_lavaans(case, hs):
    model = model_of(case["syntax"], hs, **dict(case["options"]))
    found = entries(model)
    assert {name for name, entry in found.items() if not entry.is_constant} == set(case["free"])
    assert {n: e.value for n, e in found.items() if e.kind == "fixed"} == dict(case["fixed"])
    assert len(model.parameters) == case["npar"]


def test_semopy_spelling_gives_the_same_table(hs):
    semopy = "DEFINE(latent) f\nx1, x2 ~ f\nx3 ~ a*f\nBOUND(0, 2) a\nSTART(1.5) a\nx4, x5 ~ x6"
    lavaan = "f =~ x1 + x2 + a*start(1.5)*x3\na > 0; a < 2\nx4 + x5 ~ x6"
    assert entries(model_of(semopy, hs)) == entries(model_of(lavaan, hs))
    assert bf.get_prior(semopy, hs) == bf.get_prior(lavaan, hs)


def test_effects_coding_is_solved_for_one_loading(hs):
    model = model_of("f =~ NA*a*x1 + b*x2 + c*x3; CONSTRAINT(a + b + c = 3)", hs)
    last = entries(model)["f=~x3"]
    assert (last.kind, last.value, dict(last.terms)) == ("linear", 3, {0: -1, 1: -1})
    assert not model.partable.markers


@pytest.mark.parametrize(
    ("syntax", "options", "expected"),
    [
        (TWO, {}, []),
        (TWO, {"std_lv": True}, ["f=~x1", "g=~x4"]),
        (TWO, {"std_lv": True, "markers": {"g": "x6"}}, ["g=~x6", "f=~x1"]),
        (TWO + "; f ~~ 0.3*g", {"std_lv": True}, ["f=~x1"]),
        ("f =~ a*x1 + x2 + x3; g =~ a*x4 + x5 + x6", {"std_lv": True}, ["f=~x1"]),
        ("f =~ x1 + a*x2 + x3; a > 0", {"std_lv": True}, ["f=~x2"]),
        ("f =~ x1 + x2 + x3", {"std_lv": True, "group": "sex"}, ["f=~x1", "f=~x1.g2"]),
        (TWO, {"std_lv": True, "group": "sex", "group_equal": "loadings"}, ["f=~x1", "g=~x4"]),
    ],
)
def test_each_free_sign_has_one_marker(hs, syntax, options, expected):
    assert markers(model_of(syntax, hs, **options)) == expected


def test_reversing_a_first_order_factor_keeps_the_other_markers_positive(hs):
    model = model_of(f"{TWO}; h =~ x7 + x8 + x9; top =~ f + g + h", hs, std_lv=True)
    flipped = {model.parameters[k].name for k in model.partable.markers[0].flipped}
    assert flipped == {"f=~x1", "f=~x2", "f=~x3", "top=~g", "top=~h"}


def test_where_all_load_on_all_each_factor_gets_a_marker_from_its_own_cluster(hs):
    model = model_of("f + g + h =~ " + "+".join(f"x{k}" for k in range(1, 10)), hs, std_lv=True)
    assert [(int(name[-1]) - 1) // 3 for name in markers(model)] == [0, 1, 2]


def test_markers_choose_the_fixed_loading_without_std_lv(hs):
    found = entries(model_of(TWO, hs, markers={"f": "x3"}))
    assert (found["f=~x1"].kind, found["f=~x3"].value) == ("free", 1)


def test_only_complete_sets_of_correlations_are_blocks(hs):
    syntax = f"{TWO}; h =~ x7 + x8 + x9"
    assert [block.size for block in model_of(syntax, hs).blocks] == [3]
    assert not model_of(f"{syntax}; f ~~ 0*h", hs).blocks


@pytest.mark.parametrize(
    ("syntax", "options", "message"),
    [
        ("x1 =~ x2 + x3 + x4", {}, "same name as a column"),
        ("f =~ x1 + x2 + X3", {}, "Did you mean 'x3'"),
        ("f =~ x1 + x2 + school", {}, "not a number"),
        ("f =~ x1 + c(a, b)*x2 + x3", {}, "one group"),
        ("f =~ x1 + a*x2 + b*x3; a == b^2", {}, "Non-linear"),
        ("f =~ x1 + a*x2 + x3; d := a*k", {}, "labelled 'k'"),
        ("f =~ x1 + a*x2 + x3; d := e; e := d", {}, "Circular"),
        ("f =~ x1 + a*x2 + x3; a > 1; a < 0", {}, "No value"),
        ("f =~ a*x1 + a*2*x2 + x3", {}, "contradicts"),
        ("f =~ prior('normal(1, 1)')*x1 + x2 + x3", {}, "takes no prior"),
        ("f =~ x1 + x2 + x3; x1 ~~ -1*x1", {}, "negative"),
        ("f =~ x1 + x2 + x3; x1 ~RF~ x2", {}, "cluster="),
        (TWO + "; f ~ g; g ~ f", {"std_lv": "total"}, "feedback loop"),
        (TWO, {"markers": {"f": "x4"}}, "not among its indicators"),
        (TWO, {"group": "school", "group_equal": ["loading"]}, "Did you mean 'loadings'"),
        (TWO, {"group_equal": ["loadings"]}, "needs group="),
        (TWO, {"std_lv": "yes"}, "must be one of"),
        (TWO, {"growth": True, "meanstructure": False}, "needs a mean structure"),
    ],
)
def test_mistakes_are_named(hs, syntax, options, message):
    with pytest.raises(bf.BayesFormulaError, match=message):
        model_of(syntax, hs, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(x2=1.0), "constant or missing throughout: x2"),
        (lambda d: d.assign(x2=np.nan), "constant or missing throughout: x2"),
        (lambda d: d.assign(x3=d.x1 + d.x2), "linear function of the others: x1, x2, x3"),
        (lambda d: d.assign(x2=d.x2.where(d.index > 0, np.inf)), "infinite"),
        (lambda d: d[:0], "no rows"),
        (lambda d: d.assign(x2=d.x2 * 1e160, x3=d.x3 * 1e-170), "too small .*: x2, x3"),
        (lambda d: d.filter(regex="^x").cov(), r"Pass bf\.Covariance"),
        (lambda d: d.filter(regex="^x").corr().round(2).reset_index(), r"Pass bf\.Covariance"),
    ],
)
def test_unusable_data_is_named(hs, change, message):
    with pytest.raises(bf.BayesFormulaError, match=message):
        model_of(TWO, change(hs))


def test_incomplete_rows_are_kept_unless_a_predictor_is_missing(hs):
    data = hs.assign(x1=hs.x1.where(hs.index >= 10))
    syntax = "f =~ x1 + x2 + x3; f ~ grade"
    kept, dropped = model_of(syntax, data), model_of(syntax, data, missing="listwise")
    assert (kept.sample.nobs, kept.partable.meanstructure) == (300, True)
    assert (dropped.sample.nobs, dropped.partable.meanstructure) == (290, False)
    assert "grade: 1" in kept.notes[0]
    assert "x1: 10" in kept.notes[1]
    with pytest.raises(bf.DataError, match="needs complete rows"):
        model_of(syntax, data, minor_factors="wb")


def test_saturated_moments_maximise_the_observed_data_likelihood(hs):
    data = hs.assign(x2=hs.x2.where(hs.x1 < 5.5))
    (group,) = model_of("x1 ~~ x2", data).sample.groups
    both, alone = data[["x1", "x2"]].dropna(), data.x1[data.x2.isna()]

    def deviance(p):
        lower = np.array([[p[2], 0], [p[3], p[4]]])
        joint = stats.multivariate_normal.logpdf(both, p[:2], lower @ lower.T)
        return -joint.sum() - stats.norm.logpdf(alone, p[0], p[2]).sum()

    best = optimize.minimize(deviance, [5, 6, 1, 0, 1]).x
    assert group.means == pytest.approx(best[:2], abs=1e-4)
    assert group.covariance[1, 0] == pytest.approx(best[2] * best[3], abs=1e-4)


def test_a_covariance_gives_the_moments_of_its_rows(hs):
    columns = hs.filter(regex=r"^x").iloc[:, ::-1]
    triangle = columns.cov().where(np.tri(9, dtype=bool))
    (summary,) = model_of(TWO, bf.Covariance(triangle, 301, columns.mean())).sample.groups
    (rows,) = model_of(TWO, hs).sample.groups
    np.testing.assert_allclose(summary.covariance, rows.covariance)
    np.testing.assert_allclose(summary.means, rows.means)


def test_bad_summaries_are_refused():
    frame = pd.DataFrame([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]], columns=list("abc"))
    with pytest.raises(bf.DataError, match="not positive definite"):
        model_of("f =~ a + b + c", bf.Covariance(frame, 100))
    with pytest.raises(bf.DataError, match="not symmetric"):
        bf.Covariance(frame.where(np.tri(3, dtype=bool), 0), 100)
    with pytest.raises(bf.DataError, match="names"):
        bf.Covariance(np.eye(3), 100)


def test_kinship_is_matched_by_label(hs):
    data = hs.assign(family=np.resize(["c", "a", "b"], len(hs)))
    kinship = pd.DataFrame(np.diag([1.0, 2, 3, 4]), index=list("abcd"), columns=list("abcd"))
    clusters = model_of(TWO, data, cluster="family", kinship=kinship).sample.clusters
    assert np.diag(clusters.kinship)[clusters.codes[:3]].tolist() == [3, 1, 2]
    with pytest.raises(bf.DataError, match="no labels"):
        model_of(TWO, data, cluster="family", kinship=np.eye(3))


def test_an_unlabelled_kinship_is_read_the_same_without_its_last_cluster(hs):
    data = hs.head(40).assign(family=1 + np.arange(40) // 10)
    options = {"cluster": "family", "kinship": np.diag([1.0, 2, 3, 4])}
    dropped = data.assign(x4=data["x4"].mask(data["family"] == 4))
    whole = model_of(TWO, data, **options)

    listwise = model_of(TWO, dropped, missing="listwise", **options)

    for model in (listwise, whole.on_rows(np.arange(30))):
        assert np.diag(model.sample.clusters.kinship).tolist() == [1, 2, 3]


def test_a_kinship_labelled_from_zero_out_of_order_survives_its_description():
    matrix = [[1.0, 0.5, 0.0], [0.5, 2.0, 0.25], [0.0, 0.25, 3.0]]
    kinship = pd.DataFrame(matrix, index=[2, 0, 1], columns=[2, 0, 1])
    described = bf.SEM(TWO, cluster="family", kinship=kinship).description()
    rebuilt = bf.SEM.from_description(json.loads(json.dumps(described))).kinship
    assert list(rebuilt.columns) == ["2", "0", "1"]
    assert rebuilt.to_numpy().tolist() == matrix


@pytest.mark.parametrize("kind", ["rows", "summaries", "kinship"])
def test_a_model_survives_its_description_and_pickling(hs, kind):
    parts = {name: part.filter(regex=r"^x") for name, part in hs.groupby("school")}
    summaries = {name: bf.Covariance(x.cov(), len(x), x.mean()) for name, x in parts.items()}
    options = {"group": "school", "group_equal": ["loadings"], "markers": {"f": "x2"}}
    if kind == "kinship":
        options = {"cluster": "agemo", "kinship": 0.5 + np.eye(12)}
    model = model_of(TWO, summaries if kind == "summaries" else hs, **options)
    described = json.loads(json.dumps(model.description()))
    for copy in (
        LatentModel.from_description(described, model.data),
        pickle.loads(pickle.dumps(model)),
    ):
        assert copy.description() == described
        assert copy.table(None) == model.table(None)


@pytest.mark.parametrize(
    ("syntax", "message"),
    [
        ("f =~ x1 + minor_residual*x2; g =~ x3 + x4", "reports minor_residual itself"),
        ("f =~ x1 + a*x2; g =~ x3 + x4; cross_loading := a", "reports cross_loading itself"),
        ("f =~ x1 + x2 + x2.g2; g =~ x3 + x4", "name 'f=~x2.g2'"),
    ],
)
def test_no_two_quantities_share_a_name(hs, syntax, message):
    with pytest.raises(bf.SpecificationError, match=message):
        model_of(syntax, hs.rename(columns={"x9": "x2.g2"}), group="school", cross_loadings=True)
