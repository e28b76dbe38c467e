"""Versioned HDF5 files of named arrays and JSON metadata. Nothing is pickled or locked."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py

from luciola.errors import LuciolaError
from luciola.store.atomic import write_atomically
from luciola.structures.frame import Array

FORMAT_VERSION = 1


def require_known_version(version: int, path: Path) -> None:
    if version > FORMAT_VERSION:
        raise LuciolaError(
            f"{path} has format version {version}, and this Luciola reads up to "
            f"{FORMAT_VERSION}; upgrade it"
        )


def write_arrays(
    path: Path, kind: str, arrays: Mapping[str, Array], meta: Mapping[str, Any] | None = None
) -> None:
    # Built in memory: the HDF5 library then takes no lock, and never meets a full disk.
    image = io.BytesIO()
    with h5py.File(image, "w") as file:
        file.attrs.update(format_version=FORMAT_VERSION, kind=kind, meta=json.dumps(meta or {}))
        for name, array in arrays.items():
            file[name] = array
    write_atomically(path, image.getvalue())


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    try:
        with h5py.File(path, "r", locking=False) as file:
            yield file
    except OSError as error:
        raise LuciolaError(f"cannot read {path}: {error}") from None


def kind_of(path: Path) -> str:
    with _opened(path) as file:
        return file.attrs.get("kind", "")


def read_arrays(path: Path, kind: str) -> tuple[dict[str, Array], dict[str, Any]]:
    with _opened(path) as file:
        if file.attrs.get("kind") != kind:
            raise LuciolaError(f"{path} is not a Luciola {kind} file")
        require_known_version(file.attrs["format_version"], path)
        return {name: data[()] for name, data in file.items()}, json.loads(file.attrs["meta"])
