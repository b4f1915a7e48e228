"""A fit as one netCDF-4 file. ``docs/saving.md`` describes the format.

h5py writes it directly, since xarray takes several milliseconds for each variable.
"""

import io
import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from bayesformula.errors import BayesFormulaError, StorageError
from bayesformula.files import replacing
from bayesformula.posterior.export import OUR_NAMES, Group, groups
from bayesformula.posterior.result import Draws, Result
from bayesformula.posterior.settings import Settings
from bayesformula.priors.parameters import Address
from bayesformula.priors.rows import Row
from bayesformula.specification import rebuild_model
from bayesformula.storage.migration import FORMAT, migrate

_MARK = "bayesformula_format"
_OURS = "bayesformula"
# HDF5 checksums a chunk at a time, and takes none of 4 GB.
_CHUNK_BYTES = 2**26


def check_target(path: Path) -> None:
    """Refuse a place where saving would fail, or would overwrite anything but one of our fits."""
    if path.exists():
        with _open(path):
            pass
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StorageError(f"Cannot save to {path}: {folder} is not a folder that can be written.")


def write(result: Result, path: Path) -> None:
    """Save atomically: whatever happens, the path holds the earlier fit or this one."""
    check_target(path)
    try:
        content = _serialised(result)
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path.resolve()) as draft:
            draft.write_bytes(content)
    except Exception as error:
        cause = getattr(error, "strerror", None) or f"{type(error).__name__}: {error}"
        if isinstance(error, PermissionError):
            # Windows replaces no file that is open.
            cause += ". If ArviZ, xarray or another program has the file open, close it there"
        raise StorageError(
            f"Could not save to {path}: {cause}. Any earlier file is unchanged."
        ) from error


def read(path: Path) -> Result:
    """Load a fit, running nothing that the file holds."""
    with _open(path) as file:
        try:
            return _result(file)
        except BayesFormulaError:
            raise
        except (OSError, RuntimeError, LookupError, ValueError, TypeError) as error:
            raise StorageError(f"{path} is damaged, and was left alone: {error}") from error


@contextmanager
def _open(path: Path) -> Iterator[Any]:
    if not path.is_file():
        raise StorageError(f"There is no file at {path}.")
    alone = "It was left alone."
    with ExitStack() as stack:
        try:
            # Given a path, HDF5 would lock it, or clash with a handle that xarray has open.
            file = stack.enter_context(h5py.File(stack.enter_context(path.open("rb"))))
            version = file.attrs.get(_MARK)
        except (OSError, RuntimeError, KeyError) as error:
            cause = "is truncated or damaged" if h5py.is_hdf5(path) else "is not a bayesformula fit"
            raise StorageError(f"{path} {cause} ({error}). {alone}") from error
        if isinstance(version, np.integer) and 1 <= version <= FORMAT:
            yield file
            return
    if version is None:
        raise StorageError(f"{path} is not a bayesformula fit. {alone}")
    raise StorageError(
        f"{path} was saved in format {version}, by a newer bayesformula; this one reads formats "
        f"up to {FORMAT}. Upgrade to open it. {alone}"
    )


def _serialised(result: Result) -> memoryview:
    # Built in memory, because HDF5 does not recover from a full disk.
    buffer = io.BytesIO()
    exported = groups(result)
    with h5py.File(buffer, "w", track_order=True, libver=("v108", "v108")) as file:
        file.attrs[_MARK] = FORMAT
        for name, group in exported.items():
            _write_group(file, name, group)
        ours: dict[str, Any] = {
            "manifest": np.frombuffer(json.dumps(_manifest(result, exported)).encode(), np.uint8),
            "data": _to_arrow(result.model.data),
            **{f"data_{k}": _to_arrow(data) for k, data in enumerate(result.other_data, 2)},
        }
        for name, draws in (("posterior", result.posterior), ("prior", result.prior)):
            if draws is not None:
                ours[f"{name}_theta"] = draws.theta.ravel()
        sized: dict[str, Any] = {name: ((f"{name}_index",), array) for name, array in ours.items()}
        _write_group(file, _OURS, Group(sized, {}))
    return buffer.getbuffer()


def _write_group(file: Any, name: str, group: Group) -> None:
    node = file.create_group(name, track_order=True)
    scales = {}
    for dimension, labels in group.axes.items():
        is_text = labels.dtype.kind not in "iuf"
        stored = labels.astype(str).astype(h5py.string_dtype()) if is_text else labels
        scales[dimension] = node.create_dataset(dimension, data=stored, track_order=True)
        scales[dimension].make_scale(dimension)
    for key, (dimensions, array) in group.variables.items():
        checked = {"fletcher32": True, "chunks": _chunk(array)} if array.size else {}
        stored = array.view(np.int8) if array.dtype == bool else array
        variable = node.create_dataset(key, data=stored, **checked)
        if array.dtype == bool:
            variable.attrs["dtype"] = "bool"
        for axis, dimension in enumerate(dimensions):
            if dimension not in scales:
                # netCDF's mark for a dimension without labels.
                scales[dimension] = node.create_dataset(dimension, array.shape[axis], "f4")
                scales[dimension].make_scale(
                    f"This is a netCDF dimension but not a netCDF variable.{array.shape[axis]:10}"
                )
            h5py.h5ds.attach_scale(variable.id, scales[dimension].id, axis)


def _chunk(array: NDArray[Any]) -> tuple[int, ...]:
    """The array's shape, halved along its leading axes until it is small enough."""
    shape = list(array.shape)
    for axis in range(array.ndim):
        while shape[axis] > 1 and prod(shape) * array.itemsize > _CHUNK_BYTES:
            shape[axis] = -(-shape[axis] // 2)
    return tuple(shape)


def _manifest(result: Result, exported: dict[str, Group]) -> dict[str, Any]:
    draws = result.draws
    stored = exported["prior" if result.prior_only else "posterior"].variables
    variables = dict(zip(draws.values, stored, strict=True))
    return {
        "model": result.model.description(),
        "parameters": [parameter.name for parameter in result.model.parameters],
        "scalars": {name: variables[name] for name in draws.scalars},
        "effects": {name: variables[name] for name in draws.effects},
        "given_rows": [_row_fields(row) for row in result.table.given],
        "user_rows": [_row_fields(row) for row in result.table.overrides.values()],
        "defaults": result.defaults,
        "settings": asdict(result.settings),
        "requested": asdict(result.requested),
        "cautions": result.cautions,
        "notes": result.notes,
        "doubts": result.doubts,
        "plug_in": result.plug_in,
        "imputations": result.imputations,
        "versions": result.versions,
    }


def _result(file: Any) -> Result:
    ours = file[_OURS]
    manifest = json.loads(_array(ours, "manifest").tobytes())
    migrate(manifest, file.attrs[_MARK])
    model = rebuild_model(manifest["model"], _from_arrow(_array(ours, "data")))
    others = (f"data_{k + 1}" for k in range(1, manifest.get("imputations", 1)))
    settings = Settings(**manifest["settings"])
    overrides = {row.address: row for row in map(_row, manifest["user_rows"])}
    table = model.table_of(
        [_row(fields) for fields in manifest["given_rows"]], manifest["defaults"]
    )
    table = replace(table, overrides=overrides)
    position = {name: k for k, name in enumerate(manifest["parameters"])}

    def draws(group: str) -> Draws | None:
        if group not in file:
            return None
        node = file[group]
        theta = _array(ours, f"{group}_theta").reshape(settings.chains * settings.draws, -1)
        scalars, effects = (
            {name: _flat(node, key) for name, key in manifest[kind].items() if key in node}
            for kind in ("scalars", "effects")
        )
        stats = file["sample_stats"] if group == "posterior" else {}
        return Draws(
            chains=settings.chains,
            imputations=manifest.get("imputations", 1),
            theta=theta[:, [position[parameter.name] for parameter in table.unknowns]],
            scalars=scalars,
            effects=effects,
            stats={
                OUR_NAMES.get(name, name): _flat(stats, name)
                for name in stats
                if name not in ("chain", "draw")
            },
        )

    return Result(
        model=model,
        table=table,
        settings=settings,
        requested=Settings(**manifest["requested"]),
        defaults=manifest["defaults"],
        posterior=draws("posterior"),
        prior=draws("prior"),
        cautions=tuple(manifest["cautions"]),
        notes=tuple(manifest["notes"]),
        doubts=tuple(manifest["doubts"]),
        plug_in=manifest["plug_in"],
        other_data=tuple(_from_arrow(_array(ours, name)) for name in others if name in ours),
        versions=manifest["versions"],
    )


def _array(node: Any, name: str) -> Any:
    # h5py's Dataset objects cost more to make than a small fit's arrays do to read.
    variable = h5py.h5d.open(node.id, name.encode())
    array = np.empty(variable.shape, variable.dtype)
    variable.read(h5py.h5s.ALL, h5py.h5s.ALL, array)
    return array


def _flat(node: Any, name: str) -> Any:
    array = _array(node, name)
    flat = array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
    return flat.view(bool) if array.dtype == np.int8 else flat


def _row_fields(row: Row) -> dict[str, Any]:
    return asdict(row) | {"address": row.address._asdict()}


def _row(fields: dict[str, Any]) -> Row:
    return replace(Row(**fields), address=Address(**fields["address"]))


def _to_arrow(data: pd.DataFrame) -> Any:
    try:
        table = pa.Table.from_pandas(data)
    except (pa.ArrowException, OverflowError):
        # Arrow has no type for row labels of mixed or arbitrary objects.
        table = pa.Table.from_pandas(data.set_axis(data.index.map(str)))
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as stream:
        stream.write_table(table)
    return np.frombuffer(sink.getvalue(), np.uint8)


def _from_arrow(stored: Any) -> Any:
    return pa.ipc.open_stream(stored.tobytes()).read_pandas(use_threads=False)
