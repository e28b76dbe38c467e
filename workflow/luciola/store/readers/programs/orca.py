"""ORCA's output, through ASE."""

import io
import math
import re
from functools import partial

from ase import Atoms

from luciola.store.readers.labels import UnusableError
from luciola.store.readers.programs.steps import CUT_SHORT, UNCONVERGED, Steps, step, theory_of
from luciola.store.readers.programs.text import first, last, pieces
from luciola.store.readers.records import Remark

_RUN = r"\* O   R   C   A \*"
BANNER = rf"^ *{_RUN}"
_GEOMETRY = r"CARTESIAN COORDINATES \(ANGSTROEM\)"
_GRADIENT = r"^CARTESIAN GRADIENT.*\n-+\n\s*?((?: *\d+ +\w+ *:.*\n)+)"
_END = "ORCA TERMINATED NORMALLY"
_EXCITED = r"(% *(?:tddft|cis|rocis)\b|\b\w*eom-|\badc2\b)"
# Keywords that say what to do with a method, and leave it as it is.
_TASKS = re.compile(
    r"sp|energy|(?:en|num)grad|\w*opt(?:ts|h)?|(?:an|num)?freq|md|irc|nmr|pal\d+|r?[ru]o?(?:ks|hf)|"
    r"\w*scf(?:conv\d+)?(?<!casscf)|\w*conv|\w*diis|(?:no)?(?:trah|damp|lshift|usesym|autostart)|"
    r"\w*print\w*|moread|(?:no)?pop|(?:xyz|pdb)file|keep\w+|mulliken|loewdin|mayer|chelpg|"
    r"hirshfeld|uno|uco|angs|bohrs|hueckel|hcore|patom|pmodel"
)
_REPORTED = {
    "exchange": r"Exchange Functional +Exchange +\.+ +(\S+)",
    "correlation": r"Correlation Functional +Correlation +\.+ +(\S+)",
    "exact_exchange": r"Fraction HF Exchange +ScalHFX +\.+ +(\S+)",
}


def read(text: str) -> Steps:
    for run in pieces(text, _RUN)[1:]:
        echo = "\n".join(re.findall(r"^\| *\d+>([^#\n]*)", run, re.MULTILINE)).lower()
        inputs = echo.split("$new_job")
        for job in pieces(run, r"\$ +JOB NUMBER +\d|COMPOUND JOB +\d"):
            number = int(first(r"\A.*JOB NUMBER +(\d+)", job) or 1)
            given = inputs[min(number, len(inputs)) - 1]
            yield from _job(job, given, finished=_END in job or not run.endswith(job))


def _job(job: str, given: str, finished: bool) -> Steps:
    keywords = " ".join(re.findall(r"^ *!(.*)", given, re.MULTILINE)).replace("!", " ").split()
    settings = {name: first(pattern, job) for name, pattern in _REPORTED.items()}
    settings["keywords"] = " ".join(sorted({w for w in keywords if not _TASKS.fullmatch(w)}))
    settings["solvent"] = first(r'smdsolvent +"([^"]+)', given)
    settings["compound_step"] = first(r"\A.*COMPOUND JOB +(\d+)", job)
    theory, excited = theory_of("orca", settings), first(_EXCITED, given)
    # An optimisation states these in its first cycle only.
    charge = first(r"\* *(?:xyz|int|gzmt)\w* +([-+]?\d+)", given)
    multiplicity = first(r"\* *(?:xyz|int|gzmt)\w* +[-+]?\d+ +(\d+)", given)
    steps = pieces(job, _GEOMETRY)[1:]
    for text in steps:
        charge = first(r"Total Charge +Charge +\.+ +(-?\d+)", text) or charge
        multiplicity = first(r"Multiplicity +Mult +\.+ +(\d+)", text) or multiplicity
        if excited:
            objection = "the energy of a job with excited states is not read"
        else:
            objection = _objection(text, finished or text is not steps[-1])
        parse, moment = partial(_parse, text), float(multiplicity or math.nan) - 1
        frame = step(parse, theory, float(charge) if charge else None, moment, objection)
        yield frame
        if not frame.error and frame.forces is None and "MP2 gradient" in text:
            yield Remark("kept without its forces, since a gradient of MP2 is not read")


def _objection(text: str, finished: bool) -> str:
    verdict = last("SCF CONVERGED|SCF NOT CONVERGED|NOT FULLY CONVERGED|not fully converged", text)
    energies = text.count("FINAL SINGLE POINT ENERGY")
    if verdict not in ("", "SCF CONVERGED"):
        return UNCONVERGED
    if not (finished or (energies and re.search(_GRADIENT + r"\s*\n", text, re.MULTILINE))):
        return CUT_SHORT
    if energies != 1:
        return f"it has {energies or 'no'} final energies for one printed geometry"
    return "" if verdict else "the output does not say that an SCF loop converged"


def _parse(text: str) -> Atoms:
    from ase.io.orca import read_orca_output

    atoms = re.match(r".*\n-+\n((?: *\S+(?: +-?\d+\.\d+){3} *\n)+) *\n", text)
    if not atoms:
        raise UnusableError("its coordinates cannot be read")
    # ASE reads only whole outputs, and counts on lines that not every version prints.
    count = atoms[1].count("\n")
    parts = [f"Number of atoms ... {count}\n", atoms[0]]
    parts.append(last(r"^FINAL SINGLE POINT ENERGY +\S+$", re.sub(r" +\n", "\n", text)) + "\n")
    if (rows := last(_GRADIENT, text)) and "final MP2 gradient" not in text:
        if rows.count("\n") != count:
            raise UnusableError("its gradient is not one of all its atoms")
        parts.append(f"CARTESIAN GRADIENT\n\n\n{rows}")
    return read_orca_output(io.StringIO("".join([*parts, _END])), index=0)
