"""DeePMD-kit's systems, as arrays or as text, through dpdata. Their units are eV and Å."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from luciola.errors import LuciolaError
from luciola.store.readers.labels import Keys, UnusableError
from luciola.store.readers.records import rejected, to_frame
from luciola.structures.frame import Frame

TYPES = "type.raw"  # the file that stands for its folder
_CONDITIONS = ("fparam", "aparam", "charge_spin", "spin")


def read_deepmd(folder: Path, labelled: bool) -> Iterator[Frame]:
    import dpdata

    sets = [path for path in folder.glob("set.*") if path.is_dir()]

    def files(name: str) -> list[bool]:
        paths = [part / f"{name}.npy" for part in sets] or [folder / f"{name}.raw"]
        return [path.exists() for path in paths]

    if not (folder / "type_map.raw").exists():
        raise LuciolaError(f"{folder}: this DeePMD system has no type_map.raw to name its elements")
    if labelled and (extra := next((name for name in _CONDITIONS if any(files(name))), None)):
        raise LuciolaError(f"{folder}: its labels depend on `{extra}`, which a frame cannot keep")
    needed = ["coord", *["box"] * (not (folder / "nopbc").exists())]
    needed += ["energy", *["force"] * any(files("force"))] * labelled
    if lacking := [name for name in needed if not all(files(name))]:
        raise LuciolaError(f"{folder}: this DeePMD system, or a set of it, has no `{lacking[0]}`")
    kind = dpdata.LabeledSystem if labelled else dpdata.System
    data: Any = kind(str(folder), fmt="deepmd/npy" if sets else "deepmd/raw").data
    periodic = not data.get("nopbc")
    for index, positions in enumerate(data["coords"].astype(float)):
        # In the mixed layout each frame has its own types, and is padded with those below zero.
        types = data["real_atom_types"][index] if "real_atom_types" in data else data["atom_types"]
        real = types >= 0
        names = [data["atom_names"][int(number)] for number in types[real]]
        if unknown := sorted(set(names) - atomic_numbers.keys()):
            raise LuciolaError(f"{folder}: {unknown[0]!r} in type_map.raw is not an element")
        structure = {
            "numbers": np.array([atomic_numbers[name] for name in names]),
            "positions": positions[real],
            "cell": data["cells"][index].astype(float) * periodic,
            "pbc": np.full(3, periodic),
        }
        info = {"energy": data["energies"][index]} if labelled else {}
        arrays = {"forces": data["forces"][index][real]} if "forces" in data else {}
        try:
            yield to_frame(structure, info, arrays, Keys() if labelled else None)
        except UnusableError as error:
            yield rejected(error)
