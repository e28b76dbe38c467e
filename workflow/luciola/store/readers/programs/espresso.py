"""The output of Quantum ESPRESSO's pw.x, through ASE."""

import io
import math
import re
from functools import partial

from ase import Atoms

from luciola.store.readers.labels import UnusableError
from luciola.store.readers.programs.steps import CUT_SHORT, UNCONVERGED, Steps, step, theory_of
from luciola.store.readers.programs.text import first, last, pieces
from luciola.store.readers.records import rejected

BANNER = r"^ *Program PWSCF +v"
_LOOP = r"Self-consistent Calculation|iteration #"
_CELL = r"^CELL_PARAMETERS.*\n(?:.*\n){3}"
_POSITIONS = r"^ATOMIC_POSITIONS.*\n(?: *[A-Za-z]\S*(?: +-?[\d.]+){3,6} *\n)*"
_ENERGY = r"^!+ +total energy += *(\S+) Ry"
_FORCES = r"Forces acting on atoms.*\n(?:\s*negative rho.*\n)?\s*\n((?: *atom +\d+ type.*\n)+)"
_SETTINGS = {
    "xc": r"Exchange-correlation *= *([^(\n]+)",
    "ecutwfc": r"kinetic-energy cutoff *= *(\S+)",
    "ecutrho": r"charge density cutoff *= *(\S+)",
    "smearing": r"number of k points= *\d+ +(.*width.*)",
    "dispersion": r"(DFT-D\d|Dispersion Correction|Tkatchenko|XDM)",
    "spin_orbit": r"(with spin-orbit)",
    "isolated": r"Assuming isolated system, (.*)",
}


def read(text: str) -> Steps:
    for run in pieces(text, BANNER)[1:]:
        header = re.split(_LOOP, run, maxsplit=1)[0]
        theory, charge = _theory(header), _charge(header)
        threshold = float(first(r"convergence threshold *= *([\d.]+E[-+]\d+)", header) or math.inf)
        # Without its k-points, which ASE fails to match with the bands of some runs.
        start = header.partition("number of k points")[0] + "\n"
        steps, cell = pieces(run[len(header) :], "^ATOMIC_POSITIONS"), ""
        if header == run:
            yield rejected("this run of pw.x has no SCF loop")
        for text in steps:
            # The last positions of a relaxation are printed twice.
            if re.search(_LOOP, text):
                moved = f"{cell}\n{last(_POSITIONS, text)}"
                end = text[max(text.rfind("iteration #"), 0) :]
                moment = last(r"total magnetization += *(-?\d+\.\d+) Bohr", end)
                objection = _objection(end, threshold, "JOB DONE" in end or text is not steps[-1])
                parse = partial(_parse, start + moved, end)
                yield step(parse, theory, charge, float(moment or math.nan), objection)
            cell = last(_CELL, text) or cell


def _objection(end: str, threshold: float, finished: bool) -> str:
    """`end` is a step's text from its last iteration on."""
    accuracy = last(r"estimated scf accuracy +< *(\d[\d.]*(?:E[-+]\d+)?) Ry", end)
    # With scf_must_converge off, pw.x reports convergence whatever it has reached.
    if "convergence NOT achieved" in end or (
        "convergence has been achieved" in end and float(accuracy or 0) > 1.5 * threshold
    ):
        return UNCONVERGED
    if not (finished or "Total force" in end):
        return CUT_SHORT
    if "convergence has been achieved" not in end or "go back to refine" in end:
        return UNCONVERGED
    return ""


def _parse(structure: str, end: str) -> Atoms:
    from ase.io.espresso import read_espresso_out

    if "positions (alat units)" not in structure:
        raise UnusableError("the output does not list its atoms")
    # ASE takes a step's first energy, which may be an early iteration's, and not a hybrid's own.
    energy, rows = last(_ENERGY, end), last(_FORCES, end)
    text = structure + f"\n!    total energy = {energy or 'nan'} Ry\n"
    text += f"Forces acting on atoms\n\n{rows}" if rows else ""
    return next(read_espresso_out(io.StringIO(text), slice(-1, None)))


def _charge(header: str) -> float | None:
    table = last(r"atomic species +valence +mass.*\n((?: *\S+ +\d+\.\d+ .*\n)+)", header)
    valences = dict(re.findall(r"^ *(\S+) +(\d+\.\d+)", table, re.MULTILINE))
    # With high verbosity they are listed again, in crystal coordinates.
    atoms = dict(re.findall(r"(\d+) +(\S+) +tau\(", header)).values()
    electrons = first(r"number of electrons += *(\d+\.\d+)", header)
    if not (electrons and atoms and valences.keys() >= {*atoms}):
        return None
    return round(sum(float(valences[name]) for name in atoms) - float(electrons), 2) + 0.0


def _theory(header: str) -> str:
    settings = {name: first(pattern, header) for name, pattern in _SETTINGS.items()}
    files = re.findall(r"PseudoPot\. # *\d+ for +(\w+) +read from file:?\s+(\S+)", header)
    elements = {element: file.rpartition("/")[2] for element, file in files}
    # From version 7.1 on, and before it.
    hubbard = re.findall(r"^ *U\(([A-Z][a-z]?)\S*\) *= *(\S+)", header, re.MULTILINE)
    table = last(r"atomic species +L +U .*\n((?: *\S+ +\d +\d.*\n)+)", header)
    for element, u in hubbard or re.findall(r"([A-Z][a-z]?)\S* +\d +(\S+)", table):
        elements[element] = f"{elements.get(element, '')} U={u}".strip()
    return theory_of("quantum espresso", {**settings, "elements": elements})
