"""Stopping fits that run in other threads or processes, where Ctrl-C does not reach."""

import atexit
import os
import secrets
import tempfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, wait
from contextvars import ContextVar
from pathlib import Path

_flag: ContextVar[Path | None] = ContextVar("flag", default=None)


class Cancellation:
    """A signal to some tasks. It is an empty file, since any process on this machine sees that."""

    def __init__(self) -> None:
        self._path = Path(tempfile.gettempdir(), f"bayesformula-cancel-{secrets.token_hex()}")

    def run[T](self, task: Callable[[], T]) -> T:
        """Call a task so that it ends at its first `raise_if_cancelled` after `cancel`."""
        with_flag = _flag.set(self._path)
        try:
            raise_if_cancelled()
            return task()
        finally:
            _flag.reset(with_flag)

    def cancel(self) -> None:
        self._path.touch()
        atexit.register(self._path.unlink, missing_ok=True)


def raise_if_cancelled() -> None:
    """For any long loop to call a few times a second, from the thread that runs the fit."""
    if (path := _flag.get()) and os.path.exists(path):
        raise CancelledError


def as_they_end[T](futures: Iterable[Future[T]], show: Callable[[], None]) -> Iterator[Future[T]]:
    """A wait with no timeout would sleep through a Ctrl-C that the system gave another thread."""
    pending = set(futures)
    while pending:
        done, pending = wait(pending, timeout=0.2)
        raise_if_cancelled()
        yield from done
        show()
