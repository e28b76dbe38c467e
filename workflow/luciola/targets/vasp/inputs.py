"""The four input files for one structure."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols

from luciola.structures.frame import Array
from luciola.structures.substrate import Substrate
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


def right_handed(substrate: Substrate) -> Array:
    """The same lattice as VASP needs it."""
    cell = substrate.cell.copy()
    cell[substrate.plane.pbc.argmax()] *= np.sign(np.linalg.det(cell))
    return cell


def slab_tags(substrate: Substrate) -> dict[str, Any]:
    """The dipole correction. Its step lies opposite DIPOL: in the vacuum that no atom enters."""
    middle = substrate.above(np.full(2, 0.5), (substrate.headroom - substrate.thickness) / 2)
    return {
        "LDIPOL": True,
        "IDIPOL": int(substrate.plane.pbc.argmin()) + 1,
        "DIPOL": (np.linalg.solve(substrate.cell.T, middle) % 1).round(4).tolist(),
    }
