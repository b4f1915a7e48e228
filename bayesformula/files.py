"""Files that another process may be reading or replacing."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_IMPORTED_AT = time.time()


def changed_since_import(path: Path) -> bool:
    """Whether a source file may differ from the code that this process is running."""
    status = path.stat()
    # On Windows st_ctime is the time of creation. An archive may date a file in the future.
    return status.st_ctime > _IMPORTED_AT or _IMPORTED_AT < status.st_mtime <= time.time()


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft beside ``path`` that takes its place only if the block succeeds."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
