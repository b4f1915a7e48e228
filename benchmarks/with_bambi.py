"""Measurements of bambi, sampling with nutpie."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import bambi

from benchmarks.worker import least_ess, median_run, timed, typical_seconds

type Job = dict[str, Any]


def _model(job: Job, data: Any, **options: Any) -> Any:
    return bambi.Model(job["bambi_formula"], data, family=job["bambi_family"], **options)


def _fit(job: Job, data: Any, seed: int) -> tuple[Any, Any]:
    model = _model(job, data)
    settings = {"chains": 4, "cores": job["cores"], "random_seed": seed, "progressbar": False}
    return model, model.fit(inference_method="nutpie", **settings)


def _population(idata: Any) -> dict[str, Any]:
    variables = idata.posterior.data_vars
    return {n: v.values for n, v in variables.items() if "|" not in n or n.endswith("_sigma")}


def _summary(idata: Any) -> dict[str, tuple[float, float]]:
    scalars = {name: x for name, x in _population(idata).items() if x.ndim == 2}
    return {f"b_{name}": (x.mean(), x.std()) for name, x in scalars.items()}


def _data(job: Job) -> Any:
    import pandas as pd

    return pd.read_pickle(job["pickle"])


def imports(job: Job, elapsed: Callable[[], float]) -> Job:
    return {"seconds": elapsed()}


def fits(job: Job, elapsed: Callable[[], float]) -> Job:
    import arviz as az

    data = _data(job)
    seconds, (_, idata) = timed(lambda: _fit(job, data, 0))
    str(az.summary(idata, var_names=list(_population(idata))))
    first = elapsed()
    runs = []
    for seed in range(1, job["refits"] + 1):
        seconds, (_, idata) = timed(lambda seed=seed: _fit(job, data, seed))
        runs.append((seconds, least_ess(_population(idata))))
    runs = runs or [(seconds, least_ess(_population(idata)))]
    return {"first": first, "summary": _summary(idata), **median_run(runs)}


def many(job: Job, elapsed: Callable[[], float]) -> Job:
    data = _data(job)
    _fit(job, data, 0)
    samples = [data.sample(frac=1, replace=True, random_state=k) for k in range(job["count"])]
    return {"seconds": timed(lambda: [_fit(job, sample, 1) for sample in samples])[0]}


def calls(job: Job, elapsed: Callable[[], float]) -> Job:
    import arviz as az
    import matplotlib.pyplot as plt
    import xarray as xr

    data, path = _data(job), Path(job["folder"], "bambi.nc")
    model, idata = _fit(job, data, 0)
    widths = iter(range(1, 100))

    def prior_predictive(draws: int = 4000) -> None:
        changed = _model(job, data, priors={"sigma": bambi.Prior("HalfNormal", sigma=next(widths))})
        changed.build()
        changed.prior_predictive(draws=draws)

    def draw(plot: Callable[[], object]) -> None:
        plot()
        plt.gcf().canvas.draw()
        plt.close("all")

    def predicted(kind: str) -> Any:
        return model.predict(idata, kind=kind, inplace=False)

    def check() -> None:
        few = idata.isel(chain=[0], draw=slice(50))
        az.plot_ppc_dist(model.predict(few, kind="response", inplace=False), num_samples=50)

    timings = {
        "get_prior": lambda: str(_model(job, data)),
        "prior predictive": prior_predictive,
        "prior predictive, 500 draws": lambda: prior_predictive(500),
        "summary": lambda: str(az.summary(idata, var_names=list(_population(idata)))),
        "posterior_epred": lambda: predicted("response_params"),
        "posterior_predict": lambda: predicted("response"),
        "conditional_effects": lambda: bambi.interpret.predictions(model, idata, job["effect"]),
        "pp_check": lambda: draw(check),
        "loo": lambda: az.loo(model.compute_log_likelihood(idata, inplace=False)),
        "save": lambda: idata.to_netcdf(path),
        "load": lambda: (_model(job, data), xr.load_datatree(path)),
    }
    seconds = {name: typical_seconds(call) for name, call in timings.items()}
    return {"calls": seconds, "summary": _summary(idata)}
