"""Frames in HDF5: one table with a row per frame, and one with a row per atom."""

from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame

_TYPES: dict[Any, Any] = {float: "f8", int: "i8", bool: "?", str: h5py.string_dtype()}
_SCALARS = [(field.name, _TYPES[field.type]) for field in fields(Frame) if field.type in _TYPES]
_FRAME = np.dtype([("atoms", "i8"), ("cell", "f8", (3, 3)), ("pbc", "?", 3), *_SCALARS])
_ATOM = np.dtype([("number", "u1"), ("position", "f8", 3), ("force", "f8", 3), ("fixed", "?")])


def _storable(value: Any) -> Any:
    """A calculator's message may hold bytes that HDF5's strings cannot."""
    return value.replace("\0", " ").encode(errors="replace") if isinstance(value, str) else value


def to_tables(frames: Sequence[Frame]) -> dict[str, Array]:
    rows = [
        (len(f.numbers), f.cell, f.pbc, *(_storable(getattr(f, name)) for name, _ in _SCALARS))
        for f in frames
    ]
    table = np.array(rows, _FRAME)
    atoms = np.zeros(table["atoms"].sum(), _ATOM)
    for frame, part in zip(frames, _by_frame(table, atoms), strict=True):
        part["number"], part["position"] = frame.numbers, frame.positions
        part["force"] = np.nan if frame.forces is None else frame.forces
        part["fixed"] = False if frame.fixed is None else frame.fixed
    return {"frames": table, "atoms": atoms}


def from_tables(arrays: dict[str, Array]) -> list[Frame]:
    table = arrays["frames"]
    columns: dict[str, list[Any]] = {
        name: [v.decode() if isinstance(v, bytes) else v for v in table[name].tolist()]
        for name, _ in _SCALARS
    }
    return [
        Frame(
            numbers=part["number"].astype(int),
            positions=part["position"].copy(),
            cell=table["cell"][index].copy(),
            pbc=table["pbc"][index].copy(),
            fixed=part["fixed"].copy() if part["fixed"].any() else None,
            forces=None if np.isnan(part["force"]).all() else part["force"].copy(),
            **{name: column[index] for name, column in columns.items()},
        )
        for index, part in enumerate(_by_frame(table, arrays["atoms"]))
    ]


def _by_frame(table: Array, atoms: Array) -> list[Array]:
    return np.split(atoms, np.cumsum(table["atoms"]))[:-1]


def write_frames(path: Path, frames: Sequence[Frame]) -> None:
    write_arrays(path, "frames", to_tables(frames))


def read_frames(path: Path) -> list[Frame]:
    return from_tables(read_arrays(path, "frames")[0])
