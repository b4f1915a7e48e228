"""The models that are timed, and their data."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesformula as bf

HOLZINGER = "visual =~ x1 + x2 + x3; textual =~ x4 + x5 + x6; speed =~ x7 + x8 + x9"


@dataclass(frozen=True, kw_only=True)
class Case:
    """One model as each tool spells it.

    Attributes
    ----------
    formula
        Its text, or a list with one for each distributional parameter.
    sem
        The options of a latent model, whose peers are plain PyMC and a Stan program.
    bambi
        Its formula and family, where they differ from ours.
    effect, hypothesis
        What ``conditional_effects`` and ``hypothesis`` are asked.
    """

    title: str
    data: Callable[[], pd.DataFrame]
    formula: Any
    family: str | None = None
    sem: dict[str, Any] | None = None
    defaults: str | None = None
    bambi: tuple[str, str] | None = None
    peers: tuple[str, ...] = ("bambi", "brms")
    effect: str = ""
    hypothesis: str = ""

    def job(self) -> dict[str, Any]:
        formula, family = self.bambi or (self.formula, self.family)
        ours = {"formula": self.formula, "family": self.family, "defaults": self.defaults}
        asked = {"effect": self.effect, "hypothesis": self.hypothesis, "proper": "normal(0, 100)"}
        return {**ours, **asked, "sem": self.sem, "bambi_formula": formula, "bambi_family": family}


def unshipped(name: str) -> pd.DataFrame | None:
    """A real data set that the project may not hold, if ``BAYESFORMULA_REFERENCE`` has it."""
    path = Path(os.environ.get("BAYESFORMULA_REFERENCE", "."), "data", f"{name}.csv")
    return pd.read_csv(path) if path.exists() else None


def lexical_decisions() -> pd.DataFrame:
    real = unshipped("mald")
    data = bf.datasets.load("lexical_decision") if real is None else real
    return data.astype({"Subject": str}).assign(IsWord=np.where(data["IsWord"], "word", "pseudo"))


def seizures() -> pd.DataFrame:
    if (real := unshipped("epilepsy")) is not None:
        return real.astype({"patient": str})
    rng, patient = np.random.default_rng(1), np.repeat(np.arange(59), 4)
    age, base, effect = rng.normal(size=(3, 59))[:, patient]
    data = pd.DataFrame({"zAge": age, "zBase": base, "Trt": patient % 2, "patient": patient})
    rate = np.exp(1.8 + 0.7 * base - 0.3 * data["Trt"] + 0.58 * effect)
    return data.astype({"patient": str}).assign(count=rng.poisson(rate))


def crossed_answers() -> pd.DataFrame:
    rng = np.random.default_rng(2)
    person, item = np.divmod(np.arange(316 * 24), 24)
    anger, male = rng.normal(size=316)[person], rng.integers(2, size=316)[person]
    kind = np.array(["curse", "scold", "shout"])[item % 3]
    odds = 0.6 + 0.3 * anger + 0.3 * male - 0.9 * (item % 3)
    odds += rng.normal(0, 1.3, 316)[person] + rng.normal(0, 0.5, 24)[item]
    labels = {"person": person.astype(str), "item": item.astype(str)}
    answers = (rng.random(len(odds)) < expit(odds)).astype(int)
    return pd.DataFrame({"y": answers, "anger": anger, "male": male, "kind": kind, **labels})


def reaction_times(rows: int, subjects: int, items: int) -> pd.DataFrame:
    rng = np.random.default_rng(3)
    subject, item = rng.integers(subjects, size=rows), rng.integers(items, size=rows)
    word, distance = item % 2, rng.normal(size=items)[item]
    own = rng.multivariate_normal([0, 0], [[0.01, 0.002], [0.002, 0.0025]], subjects)[subject]
    mean = 6.9 - 0.1 * word + 0.03 * distance + own[:, 0] + own[:, 1] * word
    log_time = mean + rng.normal(0, 0.06, items)[item] + rng.normal(0, 0.25, rows)
    columns = {"RT": np.exp(log_time), "RT_log": log_time, "word": word, "distance": distance}
    return pd.DataFrame({**columns, "Subject": subject.astype(str), "Item": item.astype(str)})


def pupils() -> pd.DataFrame:
    rng = np.random.default_rng(4)
    room = rng.integers(160, size=3200)
    school, income = room // 4, rng.normal(size=3200)
    score = 50 + 3 * income + rng.normal(0, 4, 40)[school] + rng.normal(0, 3, 160)[room]
    labels = {"school": school.astype(str), "room": room.astype(str)}
    return pd.DataFrame({"score": score + rng.normal(0, 9, 3200), "income": income, **labels})


def visits() -> pd.DataFrame:
    rng = np.random.default_rng(5)
    x = rng.normal(size=(5000, 6)) + rng.normal(size=(5000, 1))
    mean = np.exp(1 + x @ np.linspace(-0.2, 0.3, 6))
    data = pd.DataFrame(x, columns=[f"x{k}" for k in range(6)])
    return data.assign(y=rng.negative_binomial(2, 2 / (2 + mean)))


def proportions() -> pd.DataFrame:
    rng = np.random.default_rng(7)
    site, dose = rng.integers(35, size=1400), rng.uniform(0, 40, 1400)
    age = rng.normal(45, 12, 1400)
    mean = expit(-1.5 + 0.04 * dose + 0.01 * age + rng.normal(0, 0.4, 35)[site])
    share = rng.beta(12 * mean, 12 * (1 - mean))
    return pd.DataFrame({"share": share, "dose": dose, "age": age, "site": site.astype(str)})


def diaries() -> pd.DataFrame:
    rng = np.random.default_rng(8)
    person, day = np.divmod(np.arange(90 * 14), 14)
    stress, own = rng.normal(size=len(day)), rng.normal(0, [0.8, 0.3], (90, 2))[person]
    mood = 5 - 0.02 * day + own[:, 0] + (own[:, 1] - 0.4) * stress + rng.standard_t(4, len(day))
    return pd.DataFrame({"mood": mood, "day": day, "stress": stress, "person": person.astype(str)})


def stays() -> pd.DataFrame:
    rng = np.random.default_rng(9)
    clinic, age = rng.integers(200, size=20_000), rng.normal(size=20_000)
    treated = rng.integers(2, size=20_000)
    log_days = 1 + 0.2 * age - 0.02 * treated + rng.normal(0, 0.1, 200)[clinic]
    columns = {"age": age, "treated": treated, "clinic": clinic.astype(str)}
    return pd.DataFrame({"log_days": log_days + rng.normal(0, 0.8, 20_000), **columns})


def questionnaire(factors: int, each: int, rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(6)
    scores = 0.55 * rng.normal(size=(rows, 1)) + 0.83 * rng.normal(size=(rows, factors))
    items = np.repeat(scores, each, axis=1) * rng.uniform(0.5, 0.9, factors * each)
    items += rng.normal(0, 0.7, items.shape)
    return pd.DataFrame(items, columns=[f"x{k + 1}" for k in range(factors * each)])


def simple_structure(factors: int, each: int) -> str:
    items = [[f"x{f * each + k + 1}" for k in range(each)] for f in range(factors)]
    return "; ".join(f"f{f + 1} =~ {' + '.join(names)}" for f, names in enumerate(items))


def crossed(rows: int, subjects: int, items: int) -> Case:
    effects = "word * distance + (word | Subject) + (1 | Item)"
    return Case(
        title=f"Lognormal, {rows:,} rows, {subjects} subjects x {items:,} items (simulated)",
        data=lambda: reaction_times(rows, subjects, items),
        formula=f"RT ~ {effects}",
        family="lognormal",
        bambi=(f"RT_log ~ {effects}", "gaussian"),
        effect="distance",
        hypothesis="distance > 0",
    )


def factors(count: int, each: int, rows: int, **options: Any) -> Case:
    return Case(
        title=f"CFA, {count * each} items on {count} factors, {rows:,} rows (simulated)",
        data=lambda: questionnaire(count, each, rows),
        formula=simple_structure(count, each),
        sem={},
        **{"peers": ("stan",), **options},
    )


_MALD = "MALD" if unshipped("mald") is not None else "Simulated lexical decisions"
_EPILEPSY = "Epilepsy" if unshipped("epilepsy") is not None else "Simulated seizures"

CASES = {
    "mald": Case(
        title=f"{_MALD}, lognormal, 4 coefficients",
        data=lexical_decisions,
        formula="RT ~ 0 + IsWord + IsWord:PhonLev_c",
        family="lognormal",
        bambi=("RT_log ~ 0 + IsWord + IsWord:PhonLev_c", "gaussian"),
        effect="PhonLev_c",
        hypothesis="IsWordword < IsWordpseudo",
    ),
    "sleep": Case(
        title="sleepstudy, correlated slopes",
        data=lambda: bf.datasets.load("sleepstudy"),
        formula="Reaction ~ Days + (Days | Subject)",
        family="gaussian",
        effect="Days",
        hypothesis="Days > 10; Days = 10",
    ),
    "mald_subjects": Case(
        title=f"{_MALD}, slopes by subject",
        data=lexical_decisions,
        formula="RT ~ IsWord * PhonLev_c + (IsWord | Subject)",
        family="lognormal",
        bambi=("RT_log ~ IsWord * PhonLev_c + (IsWord | Subject)", "gaussian"),
    ),
    "epilepsy": Case(
        title=f"{_EPILEPSY}, Poisson, by patient",
        data=seizures,
        formula="count ~ zAge + zBase * Trt + (1 | patient)",
        family="poisson",
    ),
    "logistic": Case(
        title="Logistic, 316 x 24 crossed (simulated)",
        data=crossed_answers,
        formula="y ~ anger + male + kind + (1 | person) + (1 | item)",
        family="bernoulli",
    ),
    "nested": Case(
        title="Pupils in rooms in schools, 3,200 rows (simulated, not tuned to)",
        data=pupils,
        formula="score ~ income + (1 | school) + (1 | room)",
        family="gaussian",
    ),
    "counts": Case(
        title="Negative binomial, 5,000 rows (simulated, not tuned to)",
        data=visits,
        formula="y ~ x0 + x1 + x2 + x3 + x4 + x5",
        family="negbinomial",
        bambi=("y ~ x0 + x1 + x2 + x3 + x4 + x5", "negativebinomial"),
    ),
    "beta": Case(
        title="Beta, 1,400 rows in 35 sites (simulated, not tuned to)",
        data=proportions,
        formula="share ~ dose + age + (1 | site)",
        family="beta",
    ),
    "diaries": Case(
        title="Student t, slopes by 90 people (simulated, not tuned to)",
        data=diaries,
        formula="mood ~ day + stress + (stress | person)",
        family="student",
        bambi=("mood ~ day + stress + (stress | person)", "t"),
    ),
    "cfa": Case(
        title="Holzinger-Swineford CFA",
        data=lambda: bf.datasets.load("holzinger_swineford"),
        formula=HOLZINGER,
        sem={},
        peers=("pymc", "stan"),
    ),
    "minor": Case(
        title="The same with minor factors",
        data=lambda: bf.datasets.load("holzinger_swineford"),
        formula=HOLZINGER,
        sem={"std_lv": "total", "minor_factors": "normal"},
        defaults="minorbsem",
        peers=("stan",),
    ),
    "sixty": factors(10, 6, 1000),
}
CALLS = (
    CASES["sleep"],
    CASES["mald"],
    Case(
        title="Gaussian, 20,000 rows in 200 clinics (simulated)",
        data=stays,
        formula="log_days ~ age + treated + (1 | clinic)",
        family="gaussian",
        effect="age",
        hypothesis="treated < 0; treated = 0",
    ),
)
