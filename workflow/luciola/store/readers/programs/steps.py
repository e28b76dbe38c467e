"""What the readers of programs' output have in common."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from ase import Atoms

from luciola.store.readers.labels import UnusableError
from luciola.store.readers.records import Remark, rejected, structure_of, to_frame
from luciola.structures.frame import Frame

CUT_SHORT = "the output is cut short in this step"
UNCONVERGED = "the SCF loop did not converge"
NO_CHARGE = "the output does not state its charge"
type Steps = Iterator[Frame | Remark]


def theory_of(code: str, settings: Mapping[str, Any]) -> str:
    return json.dumps({"code": code} | {k: v for k, v in settings.items() if v}, sort_keys=True)


def step(
    parse: Callable[[], Atoms], theory: str, charge: float | None, moment: float, objection: str
) -> Frame:
    """The library's reading of one step, which is a label unless there is an objection to it."""
    try:
        atoms = parse()
        frame = to_frame(structure_of(atoms), {}, {}, None)
    except UnusableError as error:
        return rejected(objection or error)
    except Exception as error:  # the libraries raise whatever odd text leads them to
        return rejected(objection or f"it cannot be read ({type(error).__name__}: {error})"[:200])
    results = atoms.calc.results if atoms.calc else {}
    energy, forces = float(results.get("energy", math.nan)), results.get("forces")
    if not math.isfinite(energy):
        objection = objection or "it has no energy"
    if forces is not None and not (forces.shape == (len(atoms), 3) and np.isfinite(forces).all()):
        objection = objection or "its forces are cut short, or are not numbers"
    if objection or charge is None:
        return replace(frame, charge=charge or 0.0, error=objection or NO_CHARGE)
    return replace(frame, energy=energy, forces=forces, charge=charge, moment=moment, theory=theory)
