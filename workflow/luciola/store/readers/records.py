"""From the keys and columns of an ASE-like record to a frame."""

import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms

from luciola.store.readers.labels import Keys, UnusableError, energy_in, forces_in, number
from luciola.store.readers.units import energy_unit, forces_unit, length_unit
from luciola.structures.frame import Array, Frame

_FAR = 1e9  # Å
_CHARGE = re.compile(r"(?:total|net|molecular)?[_ ]?charge|chrg", re.IGNORECASE)


class Remark(str):
    """What was left out of the frame before it, which is kept."""


def rejected(reason: object) -> Frame:
    return Frame(np.zeros(0, int), np.zeros((0, 3)), error=str(reason))


def too_large(count: int, most: float) -> Frame:
    return rejected(f"it has {count} atoms, and the limit is {most:.0f}")


def structure_of(atoms: Atoms) -> dict[str, Any]:
    fixed = np.zeros(len(atoms), bool)
    for constraint in atoms.constraints:
        if isinstance(constraint, FixAtoms):
            fixed[constraint.index] = True
    return {
        "numbers": atoms.numbers,
        "positions": atoms.positions,
        "cell": atoms.cell.array,
        "pbc": atoms.pbc,
        "fixed": fixed if fixed.any() else None,
    }


def _charge(info: Mapping[str, Any], arrays: Mapping[str, Array], atoms: int) -> float:
    for key, value in info.items():
        if _CHARGE.fullmatch(key) or (key == "q" and re.fullmatch(r"[-+]?\d", str(value))):
            if not math.isfinite(charge := number(value)):
                raise UnusableError(f"its charge is {value}")
            return charge
    initial = arrays.get("initial_charges")
    if initial is not None and (charge := round(number(initial.sum()), 2)):
        return charge
    for name in {"charges", "charge"} & arrays.keys():
        # A calculation's partial charges. A larger sum counts electrons, as Bader's analysis does.
        total = number(arrays[name].sum()) if arrays[name].dtype.kind in "fi" else math.nan
        if abs(total) < max(atoms - 0.5, 1.5) and abs(total - round(total)) < 0.02:
            return float(round(total))
    return 0.0


def to_frame(
    structure: dict[str, Any],
    info: Mapping[str, Any],
    arrays: Mapping[str, Array],
    keys: Keys | None,
    in_ev: bool = True,
) -> Frame:
    """`structure` holds the geometric fields. Without `keys`, no labels are looked for.

    `in_ev` says that the format defines its unit of energy, so that none need be stated.
    """
    numbers, cell, pbc = structure["numbers"], structure["cell"], structure["pbc"]
    if not len(numbers) or numbers.min() < 1:
        raise UnusableError("it has no atoms, or one that is no element")
    if not (np.abs(structure["positions"]).max() < _FAR and np.abs(cell).max() < _FAR):
        raise UnusableError(f"a coordinate is not finite, or is beyond {_FAR:g} Å")
    if (length := length_unit(info, bool(keys))) != 1:
        structure = structure | {name: length * structure[name] for name in ("positions", "cell")}
    if pbc.any() and abs(np.linalg.det(cell[pbc] @ cell[pbc].T)) < 1e-6:
        raise UnusableError("it is periodic, but has no cell")
    labels: dict[str, Any] = {}
    if keys:
        name, energy = energy_in(info, arrays, keys)
        unit = energy_unit(info, name, keys, in_ev)
        labels["energy"] = energy * unit
        if found := forces_in(arrays, keys):
            labels["forces"] = found[1] * forces_unit(info, found[0], keys, unit == length == 1)
    for name in ("theory", "relaxation", "purpose"):
        labels[name] = str(info.get(name, ""))
    if abs(number(info.get("theory_applies_to", "nan")) - labels.get("energy", 0)) > 1e-6:
        labels["theory"] = ""
    return Frame(
        **structure,
        **labels,
        charge=_charge(info, arrays, len(numbers)),
        moment=number(info.get("magmom", math.nan)),
        step=int(info["step"]) if re.fullmatch(r"\d{1,18}", str(info.get("step"))) else 0,
    )
