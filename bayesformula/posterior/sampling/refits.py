"""Running many fits on an executor, so that one failure loses none of the others."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import (
    BrokenExecutor,
    Executor,
    Future,
    ProcessPoolExecutor,
    ThreadPoolExecutor,
)
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayesformula.cores import available_cores
from bayesformula.engine.cancelling import Cancellation, as_they_end
from bayesformula.engine.progress import ProgressBar
from bayesformula.errors import SamplingError, SpecificationError, listing, warn


@dataclass(frozen=True, slots=True)
class Failure:
    """What stopped one task."""

    reason: str
    error: BaseException | None = None


def seeds(seed: int | None, count: int) -> list[int]:
    """A seed for each task, which depends on its position and not on how many there are."""
    children = np.random.SeedSequence(seed).spawn(count)
    return [int(child.generate_state(1)[0]) for child in children]


def run_all[T](
    tasks: Sequence[Callable[[], T]], *, executor: Any = None, progress: bool = True
) -> list[T | Failure]:
    """Each task's result or failure, in the tasks' order.

    Parameters
    ----------
    tasks
        Picklable calls, such as ``functools.partial(run, model, table, settings)``. Their
        settings should have ``cores=1``, since the tasks run side by side.
    executor
        A ``concurrent.futures.Executor`` or a Dask ``Client``. The default is a thread for each
        core: sampling releases the GIL, and threads share one copy of the compiled code.
    """
    outcomes: dict[int, T | Failure] = {}
    cancellation = Cancellation()
    with ExitStack() as stack:
        title = f"{len(tasks)} fits"
        bar = stack.enter_context(ProgressBar(len(tasks), shown=progress, title=title))

        def collect(pool: Executor, positions: Sequence[int]) -> None:
            futures: dict[Future[T], int] = {}
            try:
                with suppress(BrokenExecutor):
                    for position in positions:
                        futures[pool.submit(cancellation.run, tasks[position])] = position
                for future in as_they_end(futures, bar.show):
                    error = future.exception()
                    if not isinstance(error, BrokenExecutor):
                        outcomes[futures[future]] = _failure(error) if error else future.result()
                        bar.note(len(outcomes))
            except BaseException:
                for future in futures:
                    future.cancel()
                cancellation.cancel()
                raise

        if executor is None:
            executor = ThreadPoolExecutor(available_cores())
            stack.callback(executor.shutdown, wait=False)
        collect(_as_executor(executor), range(len(tasks)))
        # A killed worker breaks a whole process pool. One worker at a time shows whose fault it is.
        while lost := [k for k in range(len(tasks)) if k not in outcomes]:
            with ProcessPoolExecutor(1, getattr(executor, "_mp_context", None)) as pool:
                if not outcomes:
                    _require_workers(pool)
                collect(pool, lost)
            if (fatal := next((k for k in lost if k not in outcomes), None)) is not None:
                outcomes[fatal] = Failure("The worker process died while running this fit.")
    return [outcomes[k] for k in range(len(tasks))]


def report_failures[K](outcomes: Mapping[K, object], noun: str) -> dict[K, str]:
    """Warn of the tasks that failed, and give their reasons. If all failed, raise the first's."""
    failures = {key: each for key, each in outcomes.items() if isinstance(each, Failure)}
    if failures:
        first = next(iter(failures.values()))
        if len(failures) == len(outcomes):
            raise first.error or SamplingError(first.reason)
        warn(
            f"{len(failures)} of {len(outcomes)} fits failed ({noun} {listing(failures)}), and the "
            f"others are kept. The first: {first.reason}"
        )
    return {key: failure.reason for key, failure in failures.items()}


def _require_workers(pool: Executor) -> None:
    """Where even an empty task kills its worker, no fit is to blame."""
    if pool.submit(int).exception():
        raise SamplingError(
            "The executor's worker processes die as they start. Each imports your script, so put "
            'all that makes the executor or fits models under `if __name__ == "__main__":`. '
            "Or leave out executor=, to use threads."
        )


def _failure(error: BaseException) -> Failure:
    return Failure(f"{type(error).__name__}: {error}", error)


def _as_executor(executor: Any) -> Executor:
    if isinstance(executor, Executor):
        return executor
    if hasattr(executor, "get_executor"):
        return executor.get_executor(pure=False)
    raise SpecificationError(
        "executor= takes a concurrent.futures.Executor or a Dask Client, "
        f"not a {type(executor).__name__}."
    )
