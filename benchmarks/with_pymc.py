"""A CFA as one would write it in plain PyMC, with the inputs of ``cfa.stan``."""

from collections.abc import Callable
from typing import Any

import numpy as np
import nutpie
import pymc as pm
import pytensor.tensor as pt

from benchmarks.worker import least_ess, median_run, timed


def fits(job: dict[str, Any], elapsed: Callable[[], float]) -> dict[str, Any]:
    given = {name: np.array(value) for name, value in job["stan_data"].items()}
    others, factor_of = given["others"] - 1, given["factor_of"] - 1
    with pm.Model() as model:
        loading = pm.Normal(
            "loading", 0, given["loading_scale"][others], initval=np.ones(len(others))
        )
        size = pm.HalfStudentT("size", nu=3, sigma=given["sd_scale"])
        sigma = pm.HalfStudentT("sigma", nu=3, sigma=given["sigma_scale"])
        factor = pm.LKJCorr("factor", n=int(given["k"]), eta=float(given["eta"]))
        weight = pt.ones(int(given["p"]))[others].set(loading) * size[factor_of]
        common = weight[:, None] * factor[factor_of]
        root = pt.linalg.cholesky(common @ common.T + pt.diag(sigma**2))
        whitened = pt.linalg.solve_triangular(root, np.linalg.cholesky(given["S"]), lower=True)
        misfit = pt.log(pt.diag(root)).sum() + (whitened**2).sum() / 2
        pm.Potential("wishart", -(given["n"] - 1) * misfit)
    compiled = nutpie.compile_pymc_model(model, jitter_rvs={size, sigma})
    runs, first = [], None
    for seed in range(max(job["refits"], 1)):
        settings = {"chains": 4, "cores": job["cores"], "seed": seed, "progress_bar": False}
        seconds, idata = timed(lambda settings=settings: nutpie.sample(compiled, **settings))
        first = first or elapsed()
        names = ("loading", "size", "sigma")
        runs.append((seconds, least_ess({name: idata.posterior[name].values for name in names})))
    return {"first": first, **median_run(runs)}
