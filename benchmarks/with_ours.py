"""Measurements of bayesformula, through the calls that users make."""

import json
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesformula as bf
from benchmarks.worker import least_ess, median_run, peak_megabytes, timed, typical_seconds

type Job = dict[str, Any]


def arguments(job: Job) -> Job:
    """What ``get_prior`` and ``fit`` both take, and a reference case's priors."""
    if case := job.get("case"):
        from tests import brms_terms

        return brms_terms.model(case) | {"prior": brms_terms.priors(case)}
    formula = job["formula"] if job["sem"] is None else bf.SEM(job["formula"], **job["sem"])
    data = pd.read_pickle(job["pickle"])
    return {"formula": formula, "data": data, "family": job["family"], "defaults": job["defaults"]}


def _fit(given: Job, seed: int, **changes: Any) -> bf.Fit:
    return bf.fit(**given | changes, seed=seed, progress=False)


def _ess(fit: bf.Fit) -> float:
    names = fit.summary().to_frame().query("sd > 1e-9").index
    return least_ess({name: fit.idata.posterior[name].values for name in names})


def _described(fit: bf.Fit) -> Job:
    frame = fit.summary().to_frame().query("sd > 1e-9")
    return {
        "summary": {name: (row["mean"], row["sd"]) for name, row in frame.iterrows()},
        "rhat": frame["rhat"].max(),
        "least_ess": frame[["ess_bulk", "ess_tail"]].min(axis=None),
    }


def table(job: Job, elapsed: Callable[[], float]) -> Job:
    str(bf.get_prior(**arguments(job)))
    return {"seconds": elapsed()}


def fits(job: Job, elapsed: Callable[[], float]) -> Job:
    given = arguments(job)
    seconds, fit = timed(lambda: _fit(given, 0))
    str(fit)
    first = elapsed()
    runs = []
    for seed in range(1, job["refits"] + 1):
        seconds, fit = timed(lambda seed=seed: _fit(given, seed))
        runs.append((seconds, _ess(fit)))
    divergences = int(fit.idata.sample_stats["diverging"].sum())
    typical = median_run(runs or [(seconds, _ess(fit))])
    return {"first": first, "divergences": divergences, **_described(fit), **typical}


def plain(job: Job, elapsed: Callable[[], float]) -> Job:
    """NUTS, which a target acceptance asks for."""
    fit = _fit(arguments(job), 10, target_accept=0.8)
    return {**_described(fit), "ess": _ess(fit)}


def once(job: Job, elapsed: Callable[[], float]) -> Job:
    given = arguments(job)
    seconds, fit = timed(lambda: _fit(given, 1))
    return {"seconds": seconds, **_described(fit)}


def many(job: Job, elapsed: Callable[[], float]) -> Job:
    given = arguments(job)
    _fit(given, 0)
    data = given.pop("data")
    samples = [data.sample(frac=1, replace=True, random_state=k) for k in range(job["count"])]
    seconds, _ = timed(lambda: bf.fit_many(datasets=samples, seed=1, progress=False, **given))
    return {"seconds": seconds}


def calls(job: Job, elapsed: Callable[[], float]) -> Job:
    fit, each = _calls(job, 1000)
    seconds = {name: typical_seconds(call) for name, call in each.items()}
    return {"calls": seconds, "ess": _ess(fit), **_described(fit)}


def costs(job: Job, elapsed: Callable[[], float]) -> Job:
    """Each call's time, and the most memory that Python and NumPy hold for it."""
    found = {}
    for name, call in _calls(job, job["draws"])[1].items():
        seconds = typical_seconds(call)
        tracemalloc.start()
        call()
        found[name] = seconds, tracemalloc.get_traced_memory()[1] / 2**20
        tracemalloc.stop()
    return {"costs": found}


def _calls(job: Job, draws: int) -> tuple[bf.Fit, dict[str, Callable[[], object]]]:
    import matplotlib.pyplot as plt

    given, path = arguments(job), Path(job["folder"], "ours.nc")
    proper = bf.prior(job["proper"])
    fit = _fit(given, 0, prior=proper, draws=draws)
    widths = iter(range(1, 100))

    def prior_predictive(ndraws: int | None = None) -> None:
        changed = [proper, bf.prior(f"normal(0, {next(widths)})", "sigma")]
        _fit(given, 0, prior=changed, sample_prior="only", draws=draws).posterior_predict(
            ndraws=ndraws
        )

    def check() -> None:
        fit.pp_check(ndraws=50).canvas.draw()
        plt.close("all")

    return fit, {
        "get_prior": lambda: str(bf.get_prior(**given)),
        "prior predictive": prior_predictive,
        "prior predictive, 500 draws": lambda: prior_predictive(500),
        "summary": lambda: str(fit),
        "posterior_epred": fit.posterior_epred,
        "posterior_predict": fit.posterior_predict,
        "conditional_effects": lambda: fit.conditional_effects(job["effect"]).to_frame(),
        "pp_check": check,
        "loo": fit.loo,
        "hypothesis": lambda: fit.hypothesis(job["hypothesis"]),
        "save": lambda: fit.save(path),
        "load": lambda: bf.load(path),
    }


def size(job: Job, elapsed: Callable[[], float]) -> Job:
    """One fit's time, and the memory that it adds to a process that has already fitted."""
    given = arguments(job)
    _fit(given, 0, data=given["data"].head(2000), draws=20)
    added, fit = _added_megabytes(lambda: _fit(given, 1, draws=job["draws"]))
    seconds = typical_seconds(lambda: _fit(given, 1, draws=job["draws"]))
    steps = int(fit.idata.sample_stats["n_steps"].sum())
    return {"seconds": seconds, "added": added, "steps": steps}


def million(job: Job, elapsed: Callable[[], float]) -> Job:
    rng = np.random.default_rng(0)
    names = [f"x{k}" for k in range(20)]
    data = pd.DataFrame({name: rng.normal(size=1_000_000) for name in names})
    data["y"] = np.exp(0.1 * data.sum(axis=1) + rng.normal(size=len(data)))
    given = {"formula": f"y ~ {' + '.join(names)}", "data": data, "family": "lognormal"}
    small = typical_seconds(lambda: _fit(given, 1, data=data.head(3000)))
    added, _ = _added_megabytes(lambda: _fit(given, 1))
    seconds = typical_seconds(lambda: _fit(given, 1))
    design = np.column_stack([np.ones(len(data)), data[names]])
    qr = typical_seconds(lambda: np.linalg.qr(design))
    memory = {"added": added, "design": design.nbytes / 2**20}
    return {"seconds": seconds, "small": small, "qr": qr, **memory}


def hypotheses(job: Job, elapsed: Callable[[], float]) -> Job:
    """Each reference hypothesis's time, in refits of its model."""
    ratios = {}
    for case in json.loads(Path(job["references"]).read_text()):
        priors = [bf.prior(p["prior"], p["class"], coef=p.get("coef", "")) for p in case["priors"]]
        given = {"formula": case["formula"], "data": pd.DataFrame(case["data"]), "prior": priors}
        fit, text = _fit(given, 1), case["hypothesis"]
        refit = typical_seconds(lambda given=given: _fit(given, 1))
        ratios[case["id"]] = typical_seconds(lambda f=fit, t=text: f.hypothesis(t, seed=1)) / refit
    return {"ratios": ratios}


def _added_megabytes[T](call: Callable[[], T]) -> tuple[float, T]:
    Path("/proc/self/clear_refs").write_text("5")  # Resets this process's peak to its present size.
    before = peak_megabytes()
    value = call()
    return peak_megabytes() - before, value
