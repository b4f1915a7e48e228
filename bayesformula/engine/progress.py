"""A progress bar of one line, which reads the same in a terminal, a notebook and a log."""

import sys
import time

_WIDTH = 30


class ProgressBar:
    """Counts towards ``total``. A log, which cannot be redrawn, gets only the finished line."""

    def __init__(self, total: int, *, shown: bool, title: str = "Sampling") -> None:
        self._total, self._shown, self._title = total, shown, title
        self._redrawn = shown and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        self._done, self._began = 0, time.monotonic()

    def __enter__(self) -> "ProgressBar":
        self.show()
        return self

    def __exit__(self, error: object, *details: object) -> None:
        self._done = self._done if error else self._total
        if self._shown:
            print(self._line(), file=sys.stderr, flush=True)

    def note(self, done: int) -> None:
        """Record progress. Any thread may."""
        self._done = done

    def advance(self, count: int) -> None:
        self._done += count

    def withdraw(self) -> None:
        """Print no finished line, since another bar will take this one's place."""
        self._shown = False

    def show(self) -> None:
        if self._redrawn:
            print(self._line(), end="", file=sys.stderr, flush=True)

    def _line(self) -> str:
        share, seconds = self._done / max(self._total, 1), time.monotonic() - self._began
        bar = ("#" * int(_WIDTH * share)).ljust(_WIDTH, ".")
        start = "\r" if self._redrawn else ""
        return f"{start}{self._title} [{bar}] {share:4.0%} {seconds:5.1f} s"
