"""Time ordinal, product and two-level SEMs, the first two beside Stan programs that sample scores.

The programs are compiled once, and kept in the user's cache folder.
"""

import argparse
import tempfile
from dataclasses import replace
from functools import partial
from math import nan
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import stats

import bayesformula as bf
from benchmarks.cases import Case, questionnaire, simple_structure
from benchmarks.harness import Harness, Measured
from benchmarks.large_cases import ESTIMATED, classes
from benchmarks.terms import PROGRAMS, rate, speed
from benchmarks.verdicts import against, agrees, table
from benchmarks.with_ours import arguments

type Row = list[str]


def ratings() -> pd.DataFrame:
    cut = partial(np.digitize, bins=[-0.9, 0, 0.8])
    return questionnaire(2, 4, 400).apply(cut) + 1


def moderated() -> pd.DataFrame:
    rng = np.random.default_rng(10)
    x, z = rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], 500).T
    y = 0.4 * x + 0.3 * z + 0.3 * x * z + rng.normal(0, 0.7, 500)
    items = 3 + np.repeat([x, z, y], 3, axis=0).T * rng.uniform(0.7, 1, 9)
    return pd.DataFrame(items + rng.normal(0, 0.6, items.shape), columns=_items(9))


def _items(count: int) -> list[str]:
    return [f"x{k + 1}" for k in range(count)]


ORDINAL = Case(
    title="Ordinal, 8 items on 2 factors, 400 rows (simulated)",
    data=ratings,
    formula=simple_structure(2, 4),
    sem={"ordered": True, "std_lv": True},
)
PRODUCT = Case(
    title="A product of factors, 9 items, 500 rows (simulated)",
    data=moderated,
    formula=simple_structure(3, 3) + "; f3 ~ f1 + f2 + f1:f2",
    sem={},
)
BFI = replace(ESTIMATED["bfi"], title="bfi as ordinal, over continuous")
TWO_LEVELS = replace(ESTIMATED["levels"], title="Two levels, 20,000 rows over 2,000 (simulated)")


def _sum_scores(data: pd.DataFrame, factors: int) -> np.ndarray:
    return stats.zscore(data.to_numpy().reshape(len(data), factors, -1).sum(axis=2))


def _ordinal_inputs(data: pd.DataFrame, scales: list[float]) -> tuple[Measured, Measured]:
    start = {"marker": [1, 1], "threshold": [[-1, 0, 1]] * 8, "z": _sum_scores(data, 2).tolist()}
    return start, {
        "categories": 4,
        "factor_of": [1] * 4 + [2] * 4,
        "markers": [1, 5],
        "others": [2, 3, 4, 6, 7, 8],
        "loading_scale": scales[:8],
        "threshold_scale": np.reshape(scales[8:-1], (8, 3)).tolist(),
        "eta": scales[-1],
    }


def _product_inputs(data: pd.DataFrame, scales: list[float]) -> tuple[Measured, Measured]:
    start = {"b": [0] * 3, "size": [1] * 3, "sigma": [1] * 9, "intercept": data.mean().tolist()}
    return start | {"z": _sum_scores(data, 3).T.tolist()}, {
        "factor_of": [1] * 3 + [2] * 3 + [3] * 3,
        "others": [2, 3, 5, 6, 8, 9],
        "loading_scale": scales[:6],
        "b_scale": scales[6:9],
        "sigma_scale": scales[9:18],
        "sd_scale": scales[18:21],
        "eta": scales[21],
        "intercept_scale": scales[22:],
    }


def beside_stan(harness: Harness, case: Case) -> Row:
    """Stan has the scales of our prior table, and reports its parameters in that order."""
    job = harness.job(case)
    given = arguments(job)
    priors, data = bf.get_prior(**given), given["data"]
    scales = [prior.arguments[-1] for prior in priors.resolve()]
    name, inputs = ("ordinal", _ordinal_inputs) if case is ORDINAL else ("product", _product_inputs)
    sizes = {"n": len(data), "p": data.shape[1], "y": data.T.to_numpy().tolist()}
    start, own = inputs(data, scales)
    job |= {"program": f"{name}.stan", "programs": str(PROGRAMS), "start": start}
    job |= {"names": [p.name for p in priors.parameters], "stan_data": sizes | own}
    ours, stan = harness.run("ours", "fits", job, refits=5), harness.run("stan", "with_scores", job)
    verdict = against(rate(ours) / rate(stan), 20)
    if "summary" in ours and not agrees(case.formula, {"ours": ours, "stan": stan}):
        verdict = "**the posteriors differ**"
    return [f"{case.title}: ESS/s over Stan's", speed(ours), speed(stan), verdict]


def beside_simpler(harness: Harness, case: Case, simpler: Case, target: float, refits: int) -> Row:
    runs = [harness.run("ours", "fits", harness.job(c), refits=refits) for c in (case, simpler)]
    verdict = against(runs[0].get("seconds", nan) / runs[1]["seconds"], target, at_most=True)
    if not all(run.get("rhat", nan) < 1.01 for run in runs):
        verdict = "**not converged**"
    return [f"{case.title}: time", *map(speed, runs), verdict]


ROWS = {
    "ordinal": partial(beside_stan, case=ORDINAL),
    "product": partial(beside_stan, case=PRODUCT),
    "bfi": partial(
        beside_simpler,
        case=replace(BFI, sem={"std_lv": True, "ordered": True}),
        simpler=BFI,
        target=30,
        refits=1,
    ),
    "levels": partial(
        beside_simpler,
        case=replace(TWO_LEVELS, data=partial(classes, 100)),
        simpler=TWO_LEVELS,
        target=1.5,
        refits=5,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=ROWS, help=f"any of: {', '.join(ROWS)}")
    names = parser.parse_args().cases

    PROGRAMS.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        harness = Harness(Path(folder))
        rows = [ROWS[name](harness) for name in names]
    print(f"Seconds, effective samples and divergences, with {harness.r_versions or 'no Stan'}.")
    print(f"\n{table(['Model', 'bayesformula', 'Beside it', 'Ratio'], rows)}")
