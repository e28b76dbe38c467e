"""One VASP run, and the rules that say which of its steps are labels."""

import json
import math
import re
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from luciola.structures.frame import Array, Frame

# The tags that change the energy of a given structure.
PHYSICAL_TAGS = (
    *("ENCUT", "PREC", "LREAL", "LASPH", "ISMEAR", "SIGMA", "KPOINTS"),
    *("ISPIN", "NUPDOWN", "LSORBIT", "LNONCOLLINEAR", "LDIPOL", "IDIPOL", "EFIELD"),
    *("GGA", "METAGGA", "LHFCALC", "AEXX", "HFSCREEN", "IVDW", "LUSE_VDW"),
    *("LDAU", "LDAUTYPE", "LDAUL", "LDAUU", "LDAUJ"),
)
_MOST_ATOMS = 1_000_000  # more is a damaged count


@dataclass(frozen=True)
class VaspRun:
    frames: list[Frame]  # a rejected step is here too, with its `error`
    finished: bool  # VASP came to its normal end
    ionic_converged: bool  # a finished relaxation whose last step is a label and meets EDIFFG
    parameters: dict[str, Any]  # as VASP used them; KPOINTS is the mesh, if it generated one
    potcars: list[str]
    version: str


@dataclass
class Header:
    version: str = ""
    parameters: dict[str, Any] = field(default_factory=dict)
    potcars: list[str] = field(default_factory=list)
    counts: list[int] = field(default_factory=list)  # atoms of each POTCAR
    valences: list[float] = field(default_factory=list)
    fixed: Array | None = None


@dataclass
class Step:
    """What has been read of one ionic step; its energy comes last."""

    cell: Array | None = None
    positions: Array | None = None
    forces: Array | None = None
    energy: float | None = None
    moment: float = math.nan
    iterations: int = 0


def assemble(header: Header, steps: list[Step], finished: bool, relaxed: bool) -> VaspRun:
    parameters = header.parameters
    for tag in ("NELM", "NELECT"):
        if not isinstance(parameters.get(tag), int | float):
            raise ValueError(f"it gives no readable {tag}")
    if not len(header.potcars) == len(header.counts) == len(header.valences) > 0:
        raise ValueError("it does not give a POTCAR and a valence for each kind of atom")
    if min(header.counts) < 0 or not 0 < sum(header.counts) <= _MOST_ATOMS:
        raise ValueError("it gives no readable numbers of ions")
    if not math.isfinite(sum(header.valences) + parameters["NELECT"]):
        raise ValueError("it gives no readable valences or NELECT")
    numbers = np.repeat([_element(title) for title in header.potcars], header.counts)
    # OUTCAR rounds the valences to two decimals.
    charge = round(float(np.dot(header.counts, header.valences)) - parameters["NELECT"], 4) + 0.0
    settings = {tag: parameters[tag] for tag in PHYSICAL_TAGS if tag in parameters}
    theory = json.dumps({"code": "vasp", "potcars": header.potcars, **settings}, sort_keys=True)
    nowhere = np.full((len(numbers), 3), math.nan)
    frames = [
        Frame(
            numbers,
            nowhere if placed is None else placed,
            cell=np.zeros((3, 3)) if step.cell is None else step.cell,
            pbc=np.ones(3, bool),
            fixed=header.fixed,
            energy=math.nan if step.energy is None else step.energy,
            forces=step.forces if _readable(step.forces, len(numbers)) else None,
            charge=charge,
            moment=step.moment,
            theory=theory,
            step=index,
            error=_objection(step, len(numbers), parameters["NELM"]),
        )
        for index, step in enumerate(steps)
        if (placed := _placed(step, len(numbers))) is not None or step.energy is not None
    ]
    converged = finished and relaxed and bool(frames) and not frames[-1].error
    if converged:
        frames[-1] = replace(frames[-1], converged=True)
    return VaspRun(frames, finished, converged, parameters, header.potcars, header.version)


def _element(title: str) -> int:
    """From the title, since VASP garbles some symbols (Xe, Zr) in its list of atoms."""
    match = re.search(r"(?:^|\s)([A-Z][a-z]?)(?![A-Za-z])", title)
    if match is None or match[1] not in atomic_numbers:
        raise ValueError(f"the POTCAR title {title!r} names no element")
    return atomic_numbers[match[1]]


def _placed(step: Step, atoms: int) -> Array | None:
    """Its positions, if it has a cell and one for each atom."""
    whole = step.cell is not None and step.positions is not None and len(step.positions) == atoms
    return step.positions if whole else None


def _readable(vectors: Array | None, count: int) -> bool:
    return vectors is not None and len(vectors) == count and bool(np.isfinite(vectors).all())


def _objection(step: Step, atoms: int, nelm: int) -> str:
    if step.energy is None:
        return "the output is cut short in this step"
    # VASP 5 prints that EDIFF was reached even when it ran out of iterations.
    if step.iterations >= nelm:
        return f"the SCF loop reached NELM = {nelm}"
    if not math.isfinite(step.energy):
        return "asterisks or NaN stand in place of the free energy"
    if step.positions is None:
        return "its positions and forces are not written, as with NWRITE = 0"
    if step.forces is None:
        return "the step has no forces"
    if not _readable(step.forces, atoms):
        return "asterisks or NaN stand in place of a force"
    if not (_readable(step.positions, atoms) and _readable(step.cell, 3)):
        return "asterisks or NaN stand in place of a coordinate"
    if step.cell is None or np.linalg.matrix_rank(step.cell) < 3:
        return "its cell has no volume"
    return ""
