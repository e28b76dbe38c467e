"""Frames in HDF5: one table with a row per frame, and one with a row per atom."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from luciola.errors import DamagedError
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame

# The stored schema. A column is never renamed or retyped. One may be added: in the files that
# lack it, the field of `Frame` then has its default.
_TEXT = h5py.string_dtype()
_SCALARS = [
    ("energy", "f8"),
    ("charge", "f8"),
    ("moment", "f8"),
    ("theory", _TEXT),
    ("relaxation", _TEXT),
    ("step", "i8"),
    ("parent", _TEXT),
    ("round", "i8"),
    ("purpose", _TEXT),
    ("converged", "?"),
    ("predicted", "f8"),
    ("uncertainty", "f8"),
    ("error", _TEXT),
    ("seconds", "f8"),
    ("ending", _TEXT),
    ("to_gain", "f8"),
    ("force_noise", "f8"),
]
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
        if name in (table.dtype.names or ())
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


def write_frames(path: Path, frames: Sequence[Frame], room: Path | None = None) -> None:
    write_arrays(path, "frames", to_tables(frames), room=room)


def read_frames(path: Path) -> list[Frame]:
    return from_tables(read_arrays(path, "frames")[0])


def numbers_in(path: Path) -> list[Array]:
    """Each frame's atomic numbers."""
    arrays = read_arrays(path, "frames")[0]
    return _by_frame(arrays["frames"], arrays["atoms"]["number"])


def frames_if_whole(path: Path) -> list[Frame] | None:
    try:
        return read_frames(path)
    except DamagedError:
        return None
