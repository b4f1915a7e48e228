"""Starting each measurement in a fresh process, with a cache that is empty or kept."""

import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np

import bayesformula as bf
from benchmarks.cases import Case
from benchmarks.with_ours import arguments

ROOT = Path(__file__).parents[1]
CORES = len(os.sched_getaffinity(0))
PATIENCE = 600
IN_R = ("brms", "stan", "estimate")

type Measured = dict[str, Any]


class Harness:
    """Runs jobs in ``folder``. R's are skipped unless an ``Rscript`` has every peer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.r_versions = _r_versions()

    def job(self, case: Case) -> Measured:
        """A case with its data on disk, and a compile cache of its own that starts empty."""
        folder = self.folder / uuid.uuid4().hex
        folder.mkdir()
        job = case.job() | {"csv": str(folder / "data.csv"), "pickle": str(folder / "data.pickle")}
        data = case.data()
        data.to_pickle(job["pickle"])
        data.to_csv(job["csv"], index=False)
        if "stan" in case.peers:
            job["stan_data"] = _stan_data(job)
        return job | {"folder": str(folder), "cores": CORES}

    def run(self, tool: str, task: str, job: Measured, **details: Any) -> Measured:
        """What one tool measures, or else why it was ``stopped``."""
        if tool in IN_R and not self.r_versions:
            return {"stopped": "skipped"}
        print(tool, task, job["formula"][:60], file=sys.stderr, flush=True)
        folder = Path(job["folder"])
        order, output = folder / "job.json", folder / "result.json"
        order.write_text(
            json.dumps(job | details | {"tool": tool, "task": task, "output": str(output)})
        )
        program = [sys.executable, "-m", "benchmarks.worker"]
        if tool in IN_R:
            program = ["Rscript", "benchmarks/worker.R"]
        caches = {
            "BAYESFORMULA_CACHE": str(folder / "ours"),
            "PYTENSOR_FLAGS": f"base_compiledir={folder / tool}",
            "MPLBACKEND": "Agg",
        }
        with (folder / "log").open("w+") as log:
            process = subprocess.Popen(
                [*program, order],
                cwd=ROOT,
                env=os.environ | caches,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            try:
                failed = process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                return {"stopped": f"stopped at {PATIENCE} s"}
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    # Stan's chains leave the process group, but name the folder that they write to.
                    subprocess.run(["pkill", "-KILL", "-f", str(folder)], check=False)
        if failed == -signal.SIGKILL:
            return {"stopped": "killed for want of memory"}
        if failed:
            raise RuntimeError(f"{tool} failed at {task}:\n{(folder / 'log').read_text()[-3000:]}")
        return json.loads(output.read_text())


def _r_versions() -> str:
    """R's peers with their versions, or nothing if any cannot be loaded."""
    if not shutil.which("Rscript"):
        return ""
    probe = (
        "invisible(loadNamespace('rstan')); names <- c('brms', 'lme4', 'ordinal', 'lavaan'); "
        "versions <- sapply(names, function(name) format(packageVersion(name))); "
        "cat(toString(paste(c(names, 'CmdStan'), c(versions, cmdstanr::cmdstan_version()))))"
    )
    command = ["Rscript", "-e", probe]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def _stan_data(job: Measured) -> Measured:
    """The inputs of ``cfa.stan``, with the scales of our own prior table."""
    given = arguments(job)
    table = bf.get_prior(**given)
    scales = {
        p.name: r.arguments[-1] for p, r in zip(table.parameters, table.resolve(), strict=True)
    }
    lines = (line.replace(" ", "").split("=~") for line in job["formula"].split(";"))
    factors = {name: items.split("+") for name, items in lines}
    pairs = [(name, item) for name, items in factors.items() for item in items]
    items = [item for _, item in pairs]
    markers = [items.index(own[0]) + 1 for own in factors.values()]
    return {
        "n": len(given["data"]),
        "p": len(items),
        "k": len(factors),
        "S": np.cov(given["data"][items].T).tolist(),
        "factor_of": [list(factors).index(name) + 1 for name, _ in pairs],
        "markers": markers,
        "others": [k + 1 for k in range(len(items)) if k + 1 not in markers],
        "standardised": int("std_lv" in job["sem"]),
        "minor": int("minor_factors" in job["sem"]),
        "loading_scale": [scales.get(f"{name}=~{item}", 1) for name, item in pairs],
        "sigma_scale": [scales[f"{item}~~{item}"] for item in items],
        "sd_scale": [scales.get(f"{name}~~{name}", 1) for name in factors],
        "eta": scales["{}~~{}".format(*factors)],
    }
