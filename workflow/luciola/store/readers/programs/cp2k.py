"""CP2K's output, through dpdata."""

import math
import re
import tempfile
from functools import partial
from pathlib import Path

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.data import chemical_symbols

from luciola.store.readers.labels import UnusableError
from luciola.store.readers.programs.steps import CUT_SHORT, UNCONVERGED, Steps, step, theory_of
from luciola.store.readers.programs.text import first, last, pieces
from luciola.store.readers.records import rejected

BANNER = r"^ *(?:CP2K\| version string|DBCSR\| .*driver)"
_RUN = r"PROGRAM STARTED AT"
_LOOP = r"^ *SCF WAVEFUNCTION OPTIMIZATION"
_ATOMS = r"(?i)ATOMIC COORDINATES IN angstrom\s+(Atom +Kind +Element.*\n\s*\n?(?: *\d+ +\d+ .*\n)+)"
_KIND_AND_NUMBER = r"^ *\d+ +(\d+) +\S+ +(\d+) "
_ENERGY = r"^ *ENERGY\| Total FORCE_EVAL \( QS \) energy [\[(](?:a\.u\.|hartree)[\])]:? +(\S+)"
_FORCES = (
    r"ATOMIC FORCES in \[a\.u\.\]\s+# Atom.*\n((?: *\d+ +\d+ .*\n)+)",
    r"FORCES\| Atomic forces \[hartree/bohr\]\s+FORCES\| +Atom.*\n((?:\s*FORCES\| +\d.*\n)+)",
)
_VERDICT = r"SCF run converged|SCF run NOT converged|FAILED to converge|Leaving inner SCF loop"
# The runs that begin with the printed structure, as it is.
_READ = ("ENERGY", "ENERGY_FORCE", "GEO_OPT", "CELL_OPT", "MD")
_SETTINGS = {
    "method": r"QS\| Method: +(\S+)",
    "cutoff": r"QS\| Density cutoff.*: +(\S+)",
    "dispersion": r"vdW POTENTIAL\| +(DFT-D\S+|Non-local)",
    "damping": r"vdW POTENTIAL\| +(\w+) Damping",
    "exact_exchange": r"HFX_INFO\| Exchange fraction.*?(\S+)$",
}


def read(text: str) -> Steps:
    for run in pieces(text, _RUN)[1:] or [text]:
        kind = first(r"GLOBAL\| Run type +(\S+)", run)
        header, *loops = pieces(run, _LOOP)
        if kind and kind not in _READ:
            yield rejected(f"CP2K's run type {kind} is not read")
        if not (loops and kind in _READ):
            continue
        verdict, loop = last(_VERDICT, loops[0]), loops[0]
        objection = "" if verdict == "SCF run converged" else UNCONVERGED if verdict else CUT_SHORT
        if not (len(loops) > 1 or re.search(r"PROGRAM ENDED|SUM OF ATOMIC|FORCES\| Sum", loop)):
            objection = objection or CUT_SHORT
        charge = first(r"DFT\| Charge +(-?\d+)", header)
        # With smearing the moment may drift from the multiplicity that was asked for.
        moment = float(first(r"DFT\| Multiplicity +(\d+)", header) or math.nan) - 1
        parse = partial(_parse, header, loop)
        yield step(parse, _theory(header), float(charge) if charge else None, moment, objection)
        for _ in loops[1:]:
            yield rejected("CP2K's output has the positions of a run's first step only")


def _parse(header: str, loop: str) -> Atoms:
    from dpdata import LabeledSystem

    table = last(_ATOMS, header + loop)
    if not table:
        raise UnusableError("it has no coordinates in Å; set CP2K's PRINT_LEVEL to MEDIUM")
    kinds = re.findall(_KIND_AND_NUMBER, table, re.MULTILINE)
    if re.search(r" 0\.0+ +\S+ *$", table, re.MULTILINE):  # Z(eff), before the mass
        raise UnusableError("it has ghost atoms")
    rows = [row for pattern in _FORCES for row in last(pattern, loop).splitlines() if row.strip()]
    if not rows and re.search(r"ATOMIC FORCES in|FORCES\| Atomic forces", loop):
        raise UnusableError("its forces are cut short, or are not in hartree/bohr")
    if rows and len(rows) != len(kinds):
        raise UnusableError("its forces are not those of all its atoms")
    # dpdata knows two versions' layouts whole, and needs forces. This is the older one.
    forces = [row.split()[2:5] if "|" in row else row.split()[3:6] for row in rows]
    lines = [
        "Multiplication driver\nSCF run converged",
        *re.findall(r"CELL\| Vector [abc] \[angstrom\].*", header)[:3],
        *(f"{kind}. Atomic kind: X{kind}" for kind in range(1, 1 + max(int(k) for k, _ in kinds))),
        "Atom Kind Element",
        *filter(str.strip, table.splitlines()[1:]),
        f"\nENERGY| Total FORCE_EVAL ( QS ) energy (a.u.): {last(_ENERGY, loop) or 'nan'}",
        "# Atom   Kind ",
        *(f"1 1 X {' '.join(row)}" for row in forces or [["0"] * 3] * len(kinds)),
        "SUM OF ATOMIC FORCES",
    ]
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "step")).write_text("\n".join(lines))
        data = LabeledSystem(str(path), fmt="cp2k/output").data
    periodic = first(r"CELL\| Periodicity +(\S+)", header) or "XYZ"
    # A kind's name is the user's, and need not be its element.
    atoms = Atoms([int(number) for _, number in kinds], data["coords"][0], cell=data["cells"][0])
    atoms.pbc = [axis in periodic for axis in "XYZ"]
    atoms.calc = SinglePointCalculator(
        atoms, energy=data["energies"][0], forces=data["forces"][0] if rows else None
    )
    return atoms


def _theory(header: str) -> str:
    settings = {name: first(pattern, header) for name, pattern in _SETTINGS.items()}
    settings["xc"] = " ".join(re.findall(r"FUNCTIONAL\| (\S+):$", header, re.MULTILINE))
    numbers = dict(re.findall(_KIND_AND_NUMBER, last(_ATOMS, header), re.MULTILINE))
    elements = {}
    for kind in pieces(header, r"\d\. Atomic kind:")[1:]:
        number = int(numbers.get(first(r"(\d+)\. Atomic", kind), 0))
        names = (first(rf"{key} +(\S+)", kind) for key in ("Orbital Basis Set", "information for"))
        if (text := " ".join(filter(None, names))) and 0 < number < len(chemical_symbols):
            elements[chemical_symbols[number]] = text
    return theory_of("cp2k", {**settings, "elements": elements})
