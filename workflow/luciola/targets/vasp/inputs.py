"""The four input files for one structure."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from luciola.structures.frame import Array, Frame
from luciola.targets.vasp.potcars import Potcar

REMEDIES = "remedies.json"


@dataclass(frozen=True)
class Inputs:
    """Arrays are in POSCAR's order: atom k there is atom `order[k]` of the request."""

    order: Array
    numbers: Array
    positions: Array
    cell: Array
    fixed: Array | None
    mesh: tuple[int, int, int]
    tags: dict[str, Any]
    potcars: list[Potcar]
    remedies: dict[str, Any]  # among the tags; the job's later runs keep them

    def write(self, folder: Path) -> None:
        from pymatgen.core import Structure
        from pymatgen.io.vasp.inputs import Incar, Kpoints, Poscar

        symbols = [chemical_symbols[z] for z in self.numbers]
        structure = Structure(self.cell, symbols, self.positions, coords_are_cartesian=True)
        free = None if self.fixed is None else [[not fixed] * 3 for fixed in self.fixed]
        Poscar(structure, selective_dynamics=free).write_file(folder / "POSCAR")
        Incar(self.tags).write_file(folder / "INCAR")
        if self.remedies:
            (folder / REMEDIES).write_text(json.dumps(self.remedies))
        Kpoints.gamma_automatic(self.mesh).write_file(folder / "KPOINTS")
        (folder / "POTCAR").write_bytes(b"".join(p.content.rstrip() + b"\n" for p in self.potcars))


def mesh_for(frame: Frame, spacing: float) -> tuple[int, int, int]:
    """Like KSPACING, except that vacuum gets one point."""
    if not frame.pbc.any():
        return 1, 1, 1
    lengths = 2 * np.pi * np.linalg.norm(np.linalg.inv(frame.cell), axis=0)
    a, b, c = (
        max(math.ceil(length / spacing - 1e-9), 1) if periodic else 1
        for length, periodic in zip(lengths, frame.pbc, strict=True)
    )
    return a, b, c


def slab_tags(frame: Frame) -> dict[str, Any]:
    """The dipole correction across a slab's vacuum."""
    if frame.pbc.sum() != 2:
        return {}
    middle = np.linalg.solve(frame.cell.T, frame.positions.mean(0)) % 1
    return {
        "LDIPOL": True,
        "IDIPOL": int(frame.pbc.argmin()) + 1,
        "DIPOL": middle.round(4).tolist(),
    }
