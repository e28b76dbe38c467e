"""Versioned HDF5 files of named arrays and JSON metadata. Nothing is pickled or locked."""

import io
import json
import os
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from luciola.errors import DamagedError, LuciolaError
from luciola.store.atomic import write_atomically
from luciola.structures.frame import Array

FORMAT_VERSION = 1


def require_known_version(version: int, path: Path, known: int = FORMAT_VERSION) -> None:
    if version > known:
        raise LuciolaError(
            f"{path} has format version {version}, and this Luciola reads up to {known}; upgrade it"
        )


def write_arrays(
    path: Path,
    kind: str,
    arrays: Mapping[str, Array],
    meta: Mapping[str, Any] | None = None,
    room: Path | None = None,
) -> None:
    # Built in memory: the HDF5 library then takes no lock, and never meets a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, kind=kind, meta=json.dumps(meta or {}))
        file.attrs["checksum"] = _checksum(arrays)
        for name, array in arrays.items():
            file[name] = array
    write_atomically(path, image.getvalue(), room=room)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except (OSError, KeyError, ValueError, TypeError, RuntimeError) as error:
        if isinstance(error, FileNotFoundError):
            raise DamagedError(f"cannot read {path}: it does not exist") from None
        if code := getattr(error, "errno", None):  # the system's fault, and not the file's
            raise LuciolaError(f"cannot read {path}: {os.strerror(code)}") from None
        raise DamagedError(f"cannot read {path}: it is damaged, or no HDF5 file") from None


def kind_of(path: Path) -> str:
    with _opened(path) as file:
        return file.attrs.get("kind", "")


def kind_if_whole(path: Path) -> str:
    """Empty unless there is a file of Luciola's that can be read to its end."""
    with suppress(DamagedError):
        read_arrays(path, kind := kind_of(path))
        return kind
    return ""


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    with _opened(path) as file:
        if file.attrs.get("kind") != kind:
            raise DamagedError(f"{path} is not a Luciola {kind} file")
        require_known_version(file.attrs["format_version"], path)
        arrays = {name: data[()] for name, data in file.items()}
        if "checksum" in file.attrs and file.attrs["checksum"] != _checksum(arrays):
            raise DamagedError(f"cannot read {path}: it is damaged, and fails its checksum")
        return arrays, json.loads(file.attrs["meta"])


def _checksum(arrays: Mapping[str, Array]) -> int:
    """Of the numbers, in which HDF5 itself notices no damage."""
    total = 0
    for name in sorted(arrays):
        array = np.asarray(arrays[name])
        for column in [array[key] for key in array.dtype.names or ()] or [array]:
            if not column.dtype.hasobject:
                total = zlib.crc32(column.tobytes(), total)
    return total


def arrays_if_whole(path: Path | None, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    """For a file that only saves time: nothing, if it is missing or damaged."""
    with suppress(DamagedError):
        if path:
            return read_arrays(path, kind)
    return {}, {}
