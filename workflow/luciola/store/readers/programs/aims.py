"""The output of FHI-aims, through ASE."""

import math
import re
from dataclasses import replace
from functools import partial

from ase import Atoms

from luciola.store.readers.labels import UnusableError
from luciola.store.readers.programs.steps import CUT_SHORT, UNCONVERGED, Steps, step, theory_of
from luciola.store.readers.programs.text import first, last, pieces
from luciola.store.readers.records import Remark

_RUN = r"^ *Invoking FHI-aims"
BANNER = rf"{_RUN}|^ *The structure contains +\d+ atoms, +and a total"
_LOOP = r"Begin self-consistency loop"
_ROWS = r".*\n.*x \[A\].*\n(?:\s*(?:atom|lattice_vector|velocity) .*\n)+"
_NEXT = "Updated atomic structure" + _ROWS
_OWN = r"Atomic structure.* used in the preceding time step" + _ROWS
_RESULTS = r"Energy and forces in a compact form:\n(?: *\| .*\n)+"
_FORCES = r"Total atomic forces.*\n(?: *\| +\d+ .*\n)+"
# The SCF loops of strained cells.
_STRESS = re.compile(
    r"see comments in numerical_stress.*?(?:numerical stress completed|\Z)", re.DOTALL
)
_SETTINGS = {
    "xc": r"^ *XC: (?:Using )?(.*)",
    "relativity": r"^ *(Scalar relativistic treatment.*|Non-relativistic treatment.*)",
    "dispersion": r"^ *(vdw_correction_hirshfeld|many_body_dispersion\w*|d3)\b",
}


def read(text: str) -> Steps:
    for run in pieces(text, _RUN):
        header, *loops = pieces(_STRESS.sub("", run), _LOOP)
        theory = theory_of("fhi-aims", {k: first(v, header) for k, v in _SETTINGS.items()})
        asked = first(r"Charged system requested: Charge = *(\S+\d)", header)
        electrons = first(r"The structure contains.* total of +(\d+\.\d+) electrons", header)
        moved: str | None = ""  # the structure, if it is no longer the input; None if not known
        for loop in loops:
            if "restarting mixer to attempt" in loop and loop is not loops[-1]:
                continue  # the next loop goes on with this one
            # Dynamics prints a structure after its results, and a relaxation before them.
            own = last(_OWN, loop)
            parse = partial(_parse, header, own or moved, loop)
            moment = last(r"N = N_up - N_down.*: +(-?\d+\.\d+)", loop)
            objection = _objection(loop, "Have a nice day" in loop or loop is not loops[-1])
            frame = step(parse, theory, 0.0, float(moment or math.nan), objection)
            neutral = float(frame.numbers.sum())
            charge = float(asked) if asked else neutral - float(electrons or neutral)
            frame = replace(frame, charge=round(charge, 3) + 0.0)
            if frame.forces is not None and "relaxation constraints were applied" in loop:
                yield replace(frame, forces=None)
                yield Remark("kept without its forces, which FHI-aims zeroed on constrained atoms")
            else:
                yield frame
            moved = last(_NEXT, loop) or (None if own else moved)


def _objection(loop: str, finished: bool) -> str:
    if "Self-consistency cycle converged" not in loop:
        return UNCONVERGED if finished or "NOT CONVERGED" in loop else CUT_SHORT
    return "" if finished or last(_FORCES + r" *\n", loop) else CUT_SHORT


def _parse(header: str, structure: str | None, loop: str) -> Atoms:
    from ase.io.aims import AimsOutCalcChunk, AimsOutHeaderChunk

    if structure is None:
        raise UnusableError(CUT_SHORT)
    text = structure + last(_RESULTS, loop) + last(_FORCES, loop)
    start = AimsOutHeaderChunk([line.strip() for line in header.splitlines()])
    atoms = AimsOutCalcChunk([line.strip() for line in text.splitlines()], start).atoms
    if start.initial_cell and not atoms.pbc.any():  # dynamics does not repeat a fixed cell
        atoms.cell, atoms.pbc = start.initial_cell, True
    return atoms
