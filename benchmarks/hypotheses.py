"""Check that ``hypothesis`` takes no longer than a fit with NUTS, or a second.

Each model is asked about two of its parameters: near the draws, and eight SDs out in a tail.
"""

import argparse
import sys
import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit
from tabulate import tabulate

import bayesformula as bf
from benchmarks.cases import CALLS, CASES, Case


def accuracies() -> pd.DataFrame:
    """A 2 x 2 design, within 40 subjects and 32 items."""
    rng = np.random.default_rng(10)
    subject, item = np.divmod(np.arange(40 * 32), 32)
    a, b = (subject + item) % 2 - 0.5, (subject + item) // 2 % 2 - 0.5
    slopes = [1.2, -0.9, 0.3, 0.1] + rng.normal(0, [0.7, 0.3, 0.3, 0.2], (40, 4))[subject]
    slopes += rng.normal(0, [0.5, 0.2, 0.2, 0.2], (32, 4))[item]
    odds = (slopes * np.column_stack([np.ones(len(a)), a, b, a * b])).sum(axis=1)
    labels = {"subject": subject.astype(str), "item": item.astype(str)}
    return pd.DataFrame({"y": rng.binomial(1, expit(odds)), "A": a, "B": b, **labels})


MODELS = CASES | {
    "clinics": CALLS[-1],
    "maximal": Case(
        title="Maximal crossed logistic (simulated)",
        data=accuracies,
        formula="y ~ A * B + (A * B | subject) + (A * B | item)",
        family="bernoulli",
    ),
}


def fitter(case):
    given = {"data": case.data(), "defaults": case.defaults, "seed": 1, "progress": False}
    if case.sem is not None:
        return partial(bf.fit, bf.SEM(case.formula, **case.sem), **given)
    prior = bf.prior("student_t(3, 0, 10)")
    return partial(bf.fit, case.formula, family=case.family, prior=prior, **given)


def questions(fit):
    draws = fit.draws()
    a, b = [n for n in draws if (n.startswith("b_") or "=~" in n) and draws[n].std() > 1e-9][:2]

    def at(name, sds):
        return f"{draws[name].mean() + sds * draws[name].std():.6g}"

    gap = draws[a] - draws[b]
    order = {sds: f"{a} - {gap.mean() + sds * gap.std():.6g} > {b}" for sds in (-1, 8)}
    return {
        "one-sided": f"{b} > {at(b, -2)}",
        "one-sided, far": f"{b} > {at(b, -8)}",
        "equality": f"{b} = {at(b, -2)}",
        "equality, far": f"{b} = {at(b, -8)}",
        "ordering": f"{order[-1]} > {at(b, -1)}",
        "ordering, far": f"{order[8]} > {at(b, -1)}",
    }


def timed(call, clock):
    began = clock()
    value = call()
    return clock() - began, value


def described(weighed):
    """The error of the log Bayes factor against the complement, or that it is a bound."""
    if "bound" in weighed.to_frame()["method"].iloc[0]:
        return "bound"
    return f"{weighed.details()['log_bf_complement_error'].iloc[0]:.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", choices=list(MODELS))
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter

    warnings.simplefilter("ignore", bf.BayesFormulaWarning)
    rows, worst = [], 0.0
    for name in options.models or MODELS:
        # Nothing that is timed includes compiling or importing.
        refit = fitter(MODELS[name])
        refit(draws=25)
        seconds, fit = timed(partial(refit, target_accept=0.8), clock)[0], refit()
        asked = questions(fit)
        fit.hypothesis(asked["ordering, far"])
        row = {"model": name, "fit": f"{seconds:.2f} s"}
        for kind, text in asked.items():
            taken, weighed = timed(partial(fit.hypothesis, text), clock)
            worst = max(worst, taken / max(seconds, 1))
            row[kind] = f"{taken:.2f} s, {described(weighed)}"
        rows.append(row)
    print(tabulate(rows, "keys", "github"))
    print(f"\nThe slowest took {worst:.2f} of the fit's time or a second, whichever is longer.")
    sys.exit(worst > 1)
