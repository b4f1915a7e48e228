"""What a model that the data cannot identify is told, and when."""

import warnings

import pytest

import bayesformula as bf
from bayesformula.posterior.sampling.sampler import Sampler
from bayesformula.sem.structure.identification import check
from tests.sem.densities import HS, prepared

PUPILS = bf.datasets.load("holzinger_swineford")
WAVES = range(1, 5)
PANEL = PUPILS.rename(columns={f"x{k + 4}": f"y{k}" for k in WAVES})
CROSS_LAGGED = "\n".join(
    [
        *(f"ri{v} =~ " + " + ".join(f"1*{v}{k}" for k in WAVES) for v in "xy"),
        *(f"w{v}{k} =~ 1*{v}{k}; w{v}{k} ~~ w{v}{k}" for v in "xy" for k in WAVES),
        *(f"wx{k} + wy{k} ~ wx{k - 1} + wy{k - 1}" for k in WAVES[1:]),
        *(f"wx{k} ~~ wy{k}" for k in WAVES),
        "rix ~~ rix + riy; riy ~~ riy",
    ]
)
EVERY_LOADING = "f + g =~ x1 + x2 + x3 + x4 + x5 + x6"


def findings(sem, data=PUPILS, prior=None):
    model, priors = prepared(sem, data, prior)
    return check(model.structure, priors)


def test_a_model_written_for_lavaan_is_told_what_was_added_before_it_samples(monkeypatch):
    def stop(*arguments, **options):
        raise InterruptedError

    monkeypatch.setattr(Sampler, "run", stop)
    added = [f"{v}{k}~~{v}{k}" for v in "xy" for k in WAVES]
    added += [f"ri{v}~~w{w}1" for v in "xy" for w in "xy"]

    with pytest.warns(match="not identified") as told, pytest.raises(InterruptedError):
        bf.fit(CROSS_LAGGED, PANEL, progress=False)

    listed = str(told[0].message).split("these 12 were added to the syntax: ")[1].split(". ")[0]
    assert sorted(listed.split(", ")) == sorted(added)
    assert "auto=False" in str(told[0].message)


@pytest.mark.parametrize(
    ("syntax", "options", "count"),
    [
        # 3 for the random intercepts, 12 paths, and 3 (co)variances in each of 4 waves.
        (CROSS_LAGGED, {}, 27),
        (CROSS_LAGGED, {"group": "school"}, 2 * (27 + 8)),
        ("i =~ 1*x1 + 1*x2; i ~ 1; i ~~ i; x1 ~~ x1; x2 ~~ x2", {}, 4),
    ],
    ids=["cross-lagged", "groups", "means"],
)
def test_the_line_that_is_offered_gives_lavaans_model(syntax, options, count):
    (caution,) = findings(bf.SEM(syntax, **options), PANEL).cautions
    mended = bf.SEM(f"{syntax}\n{caution.splitlines()[-1]}", **options)

    assert not any(findings(mended, PANEL))
    assert len(prepared(mended, PANEL)[0].parameters) == count


def test_variances_that_the_model_needs_are_not_offered_for_removal():
    (caution,) = findings(bf.SEM(f"{HS}; pair =~ ageyr + agemo", orthogonal=True)).cautions

    assert "0*" not in caution
    assert caution.endswith("added to the syntax: ageyr~~ageyr, agemo~~agemo, pair~~pair.")


def test_small_variance_priors_get_a_note_and_no_warning():
    sem = bf.SEM(EVERY_LOADING, std_lv=True, markers={"f": "x1", "g": "x4"})
    cross = ["f=~x4", "f=~x5", "f=~x6", "g=~x1", "g=~x2", "g=~x3"]
    narrow = bf.prior("normal(0, 0.1)", "loading", coef=cross)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*identified")
        fit = bf.fit(sem, PUPILS, prior=narrow, seed=1, progress=False)

    assert "Identified by the small-variance priors on f=~x4" in str(fit)
    # In units a tenth the size, the same prior is no longer small.
    assert findings(sem, PUPILS.filter(like="x") / 10, narrow).cautions


def test_small_variance_priors_do_not_hide_another_fault():
    sem = bf.SEM("f =~ x1 + x2; g =~ x4 + x5", orthogonal=True)

    (caution,) = findings(sem, prior=bf.prior("normal(1, 0.1)", "loading", coef="f=~x2")).cautions

    assert "g=~x5" in caution
    assert "f=~x2" not in caution
