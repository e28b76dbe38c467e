"""Labelled frames as extended XYZ, for other programs."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from ase.io.extxyz import write_extxyz as write_atoms

from luciola.store.atomic import write_atomically
from luciola.structures.frame import Frame

# ASE would write a bare `key=`, and read the next key as its value.
_EMPTY = '_JSON ""'


def write_extxyz(path: Path, frames: Sequence[Frame]) -> None:
    text = io.StringIO()
    for frame in frames:
        atoms = frame.to_atoms()
        if frame.fixed is not None:
            atoms.set_constraint(FixAtoms(mask=frame.fixed))
        moment = {"magmom": frame.moment} if math.isfinite(frame.moment) else {}
        if math.isfinite(frame.energy):
            labels = {"energy": frame.energy, "forces": frame.forces, **moment}
            atoms.calc = SinglePointCalculator(atoms, **labels)
        else:
            atoms.info["predicted_energy"] = frame.predicted
        for name in ("round", "purpose", "relaxation", "step", "converged", "max_force"):
            value = getattr(frame, name)
            atoms.info[name] = _EMPTY if value == "" else value
        atoms.info["total_charge"] = frame.charge
        write_atoms(text, atoms)
    write_atomically(path, text.getvalue())
