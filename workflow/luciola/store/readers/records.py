"""From the keys and columns of an ASE-like record to a frame."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from luciola.store.readers.labels import Keys, UnusableError, energy_in, forces_in, number
from luciola.structures.frame import Array, Frame

NOTHING = np.zeros(0, int), np.zeros((0, 3))


def rejected(reason: object) -> Frame:
    return Frame(*NOTHING, error=str(reason))


def too_large(count: int, most: float) -> Frame:
    return rejected(f"it has {count} atoms, and the limit is {most:.0f}")


def to_frame(
    structure: dict[str, Any],
    info: Mapping[str, Any],
    arrays: Mapping[str, Array],
    keys: Keys | None,
) -> Frame:
    """`structure` holds the geometric fields. Without `keys`, no labels are looked for."""
    numbers, cell, pbc = structure["numbers"], structure["cell"], structure["pbc"]
    if not len(numbers) or numbers.min() < 1:
        raise UnusableError("it has no atoms, or one that is no element")
    if not math.isfinite(structure["positions"].sum() + cell.sum()):
        raise UnusableError("a coordinate is not finite")
    if pbc.any() and abs(np.linalg.det(cell[pbc] @ cell[pbc].T)) < 1e-6:
        raise UnusableError("it is periodic, but has no cell")
    labels: dict[str, Any] = {}
    if keys:
        labels = {"energy": energy_in(info, arrays, keys), "forces": forces_in(arrays, keys)}
    for name in ("theory", "relaxation", "purpose"):
        labels[name] = str(info.get(name, ""))
    if abs(number(info.get("theory_applies_to", "nan")) - labels.get("energy", 0)) > 1e-6:
        labels["theory"] = ""
    charges = [value for key, value in info.items() if key.lower() in ("total_charge", "charge")]
    if not charges and "initial_charges" in arrays:
        charges = [round(arrays["initial_charges"].sum(), 2)]
    return Frame(
        **structure,
        **labels,
        charge=number(charges[0]) if charges else 0.0,
        moment=number(info.get("magmom", math.nan)),
        step=int(info["step"]) if str(info.get("step")).isdecimal() else 0,
    )
