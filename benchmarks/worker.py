"""One measurement in a process of its own. Usage: python -m benchmarks.worker JOB.json

Nothing heavy is imported before the clock starts.
"""

import json
import statistics
import sys
import time
import warnings
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any

BEGAN = time.perf_counter()


def timed[T](call: Callable[[], T]) -> tuple[float, T]:
    start = time.perf_counter()
    value = call()
    return time.perf_counter() - start, value


def typical_seconds(call: Callable[[], object]) -> float:
    """The median time of a call, after a first one that may import or compile.

    A slow call is repeated once, and a very slow one not at all.
    """
    if (first := timed(call)[0]) > 30:
        return first
    return statistics.median(timed(call)[0] for _ in range(1 if first > 3 else 5))


def peak_megabytes() -> float:
    """This process's peak resident memory. ``ru_maxrss`` would count the parent's too."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def least_ess(draws: dict[str, Any]) -> float:
    """The smallest bulk ESS over arrays that run chain, draw and then anything."""
    from arviz_stats.base import array_stats

    return min(float(array_stats.ess(x, chain_axis=0, draw_axis=1).min()) for x in draws.values())


def median_run(runs: list[tuple[float, float]]) -> dict[str, float]:
    """Of several (seconds, ESS), the one with the median ratio."""
    seconds, ess = sorted(runs, key=lambda run: run[1] / run[0])[len(runs) // 2]
    return {"seconds": seconds, "ess": ess}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = json.loads(Path(sys.argv[1]).read_text())
    measure = getattr(import_module(f"benchmarks.with_{job['tool']}"), job["task"])
    result = measure(job, lambda: time.perf_counter() - BEGAN)
    Path(job["output"]).write_text(json.dumps({"megabytes": peak_megabytes()} | result))
