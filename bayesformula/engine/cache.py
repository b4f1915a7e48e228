"""Machine code, compiled once and kept on disk.

Numba's own cache keys on a file's timestamp, shares an index between processes without a lock
and loads whatever it finds. Here each function has one file, named by a digest of all that went
into it, written atomically and checked on reading. A cache that cannot be read or written only
costs a compile.
"""

import contextlib
import hashlib
import os
import pickle
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
import platformdirs
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from bayesformula.engine.special import link_special_functions
from bayesformula.files import changed_since_import, replacing

# Infinities and NaN keep their meaning: they mark points of zero density.
OPTIONS = {"fastmath": {"reassoc", "contract", "arcp", "nsz"}, "error_model": "numpy"}

_CHECKSUM_BYTES = hashlib.sha256().digest_size
_loaded: dict[str, tuple[int, object]] = {}
_lock = threading.RLock()
_announce: ContextVar[Callable[[], None] | None] = ContextVar("announce", default=None)


def directory() -> Path:
    """Where compiled code is kept: ``BAYESFORMULA_CACHE``, or the user's cache folder."""
    return Path(os.environ.get("BAYESFORMULA_CACHE") or platformdirs.user_cache_dir("bayesformula"))


@contextlib.contextmanager
def announcing(announce: Callable[[], None]) -> Iterator[None]:
    """Call ``announce`` before each compile that this thread starts."""
    token = _announce.set(announce)
    try:
        yield
    finally:
        _announce.reset(token)


def address(
    identity: str,
    sources: Iterable[Path],
    signature: Any,
    make: Callable[[], FunctionType],
    *,
    persistent: bool = True,
) -> int:
    """The address of a C function, compiled from ``make()`` unless it is already known.

    ``identity`` and the contents of ``sources`` must between them determine the function.
    """
    digest = hashlib.sha256(repr((identity, _platform())).encode())
    for source in sorted({*sources, Path(__file__)}):
        digest.update(_file_digest(source))
    key = digest.hexdigest()[:32]
    path = directory() / f"{key}.bin"
    with _lock:
        if key not in _loaded:
            library, symbol = _read(path) or _compile(key, signature, make, path, persistent)
            _loaded[key] = library.get_pointer_to_function(symbol), library
        return _loaded[key][0]


@cache
def _file_digest(path: Path) -> bytes:
    content = path.read_bytes()
    # After an upgrade under a running process, the file no longer describes that process's code.
    return (
        os.urandom(_CHECKSUM_BYTES)
        if changed_since_import(path)
        else hashlib.sha256(content).digest()
    )


@cache
def _platform() -> tuple[object, ...]:
    """Ready this process for compiled code, and say what such code depends on."""
    with global_compiler_lock:
        context = cpu_target.target_context
        rtsys.initialize(context)
        link_special_functions()
        return sys.version, numba.__version__, context.codegen().magic_tuple()


def _read(path: Path) -> tuple[Any, str] | None:
    try:
        content = path.read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    if hashlib.sha256(path.name.encode() + payload).digest() != checksum:
        return None
    code, symbol = pickle.loads(payload)
    with global_compiler_lock:
        return cpu_target.target_context.codegen().unserialize_library(code), symbol


def _compile(
    key: str, signature: Any, make: Callable[[], FunctionType], path: Path, persistent: bool
) -> tuple[Any, str]:
    if announce := _announce.get():
        announce()
    function = make()
    # Symbols are global to a process, and Numba derives them from this name.
    function.__qualname__ = f"{function.__name__}_{key}"
    compiled = numba.cfunc(signature, **OPTIONS)(function)
    library = compiled._library
    with global_compiler_lock:
        payload = pickle.dumps((library.serialize_using_object_code(), compiled.native_name))
    calls_python = b"missing Environment" in payload
    if persistent and not calls_python and not library.has_dynamic_globals:
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with replacing(path) as draft:
                draft.write_bytes(hashlib.sha256(path.name.encode() + payload).digest() + payload)
    return library, compiled.native_name
