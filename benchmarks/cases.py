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
    sem
        The options of a latent model, whose peers are plain PyMC and a Stan program.
    bambi
        Its formula and family, where they differ from ours.
    target
        The ratio of effective samples per second to reach.
    """

    title: str
    data: Callable[[], pd.DataFrame]
    formula: str
    family: str | None = None
    sem: dict[str, Any] | None = None
    defaults: str | None = None
    bambi: tuple[str, str] | None = None
    target: float = 10
    peers: tuple[str, ...] = ("bambi", "stan")

    def job(self) -> dict[str, Any]:
        formula, family = self.bambi or (self.formula, self.family)
        ours = {"formula": self.formula, "family": self.family, "defaults": self.defaults}
        return {**ours, "sem": self.sem, "bambi_formula": formula, "bambi_family": family}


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
    ),
    "sleep": Case(
        title="sleepstudy, correlated slopes",
        data=lambda: bf.datasets.load("sleepstudy"),
        formula="Reaction ~ Days + (Days | Subject)",
        family="gaussian",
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
        target=5,
        peers=("stan",),
    ),
    "sixty": factors(10, 6, 1000),
}
LARGE = crossed(200_000, 200, 2000)
