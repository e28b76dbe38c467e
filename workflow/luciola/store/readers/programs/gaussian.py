"""Gaussian's logs, through ASE."""

import io
import math
import re
from dataclasses import replace
from functools import partial

from ase import Atoms

from luciola.store.readers.programs.steps import CUT_SHORT, UNCONVERGED, Steps, step, theory_of
from luciola.store.readers.programs.text import first, last, pieces
from luciola.store.readers.records import Remark, rejected

BANNER = r"^ ?(?:Entering Gaussian System|Entering Link 1 =|Gaussian \d\d: +\S+-G\d\d)"
_JOB = r"^ ?(?:Entering Gaussian System|Entering Link 1 =|(?:Normal|Error) termination)"
_GEOMETRY = r"(?:Input|Z-Matrix|Standard) orientation: *$"
_FORCES = r"Atomic +Forces \(Hartrees/Bohr\).*\n.*\n.*\n(?: +\d.*\n)+"
_DUMMY = re.compile(r"^ +\d+ +-1 +(?:-?\d+ +)?(?:-?\d+\.\d+ *){3}\n", re.MULTILINE)
_WORD = r"(?<![^\s#/,])(?:ro|[ru])?({})(?![a-z\d])"  # in the route
_CORRELATED = _WORD.format(r"mp2|ccsd(?:[=(]+t\b\)?|-t)?")
# The lines from which ASE takes their energies, and which not every version prints.
_THEIR_ENERGY = {"mp2": "EUMP2", "ccsd": "amplitudes converged. E(Corr)", "ccsdt": " CCSD(T)= "}
# ASE would give these the energy of their SCF loop or of a lower order, or that of a part.
_UNREAD = _WORD.format(
    r"td|tda|cis|cisd|cid|qcisd|eom\w*|sac-?ci|zindo|cas|casscf|bd|ccd|mp[345]\w*|oniom|counterpoise|"
    r"g[1-4](?:mp2)?(?:b3)?|cbs-[\w-]+|w1\w*|external|enonly|numer\w*"
)
_OPTIONS = {
    "dispersion": r"\bem(?:p\w*)?[ =(]+(\w+)",
    "solvent": r"\b(scrf(?: ?=? ?\([^)]*\)|=\S+)?)",
    "field": r"\bfield[ =(]+([^\s)]+)",
    "relativity": r"\b(dkh\w*|douglaskroll\w*)",
}


def read(text: str) -> Steps:
    jobs, theory = pieces(text, _JOB), ""
    for job, following in zip(jobs, [*jobs[1:], ""], strict=True):
        header, *blocks = pieces(job, _GEOMETRY)
        # The route is broken into lines anywhere, and each begins with a space.
        route = re.search(r"^ ?#.*\n(?:(?! ?--).*\n){0,20}", header, re.MULTILINE)
        words = re.sub(r"\n ?", "", route[0].lower()) if route else ""
        finished = following.lstrip().startswith("Normal")
        if not blocks:
            if route:
                yield rejected("the job prints no geometry" if finished else CUT_SHORT)
            continue
        # The second half of `opt freq` takes its settings from the checkpoint file.
        theory = theory if theory and "genchk" in words else _theory(job, words)
        yield from _job(header, blocks, words, theory, finished)


def _job(header: str, blocks: list[str], route: str, theory: str, finished: bool) -> Steps:
    state = re.search(r"Charge *= *(-?\d+) +Multiplicity *= *(\d+)", header)
    charge, moment = (float(state[1]), int(state[2]) - 1.0) if state else (None, math.nan)
    unread = first(_UNREAD, route)
    steps: list[str] = []
    for block in blocks:
        turned = _is_turned(block)
        if turned and steps and not _is_turned(steps[-1]) and "SCF Done" not in steps[-1]:
            steps[-1] += block
        else:
            steps.append(block)
    # A geometry may be printed with no SCF loop to follow, as when an optimisation ends.
    solved = [text for text in steps if "SCF Done" in text]
    ended = solved and (finished or re.search("Optimization (?:completed|stopped)", solved[-1]))
    for text in solved if ended or steps[-1] in solved else [*solved, steps[-1]]:
        if unread:
            objection = f"the energy of a `{unread}` job is not read"
        else:
            objection = _objection(text, route, finished or text is not steps[-1])
        frame = step(partial(_parse, text), theory, charge, moment, objection)
        if frame.forces is not None and _is_turned(text):
            yield replace(frame, forces=None)
            yield Remark(
                "kept without its forces, which are in the axes of an input orientation that the "
                "log does not print; add Geom=PrintInputOrient to the route"
            )
        else:
            yield frame


def _is_turned(text: str) -> bool:
    return text.lstrip().startswith("Standard")


def _objection(text: str, route: str, finished: bool) -> str:
    verdicts = re.findall("SCF Done|Convergence criterion not met|Convergence failure", text)
    if verdicts[-1:] == ["Convergence failure"] or "Convergence criterion not met" in verdicts[-2:]:
        return UNCONVERGED
    # A test of stability and a second try repeat the loop, and the last one counts.
    several = verdicts.count("SCF Done") > 1 and not re.search("stable|qc", route)
    if several or re.search("Numerically differentiating|Numerical evaluation of force", text):
        return "it has several SCF loops, in fields or at geometries that are not printed"
    # Without forces or a normal end, the energy may be that of a method's first half.
    if not (finished or re.search(_FORCES + " ?--", text)):
        return CUT_SHORT
    if _THEIR_ENERGY.get(method := _correlation(route), "") not in text:
        return f"it has no {method.upper()} energy that can be read"
    return "" if verdicts else "it has no SCF energy"


def _correlation(route: str) -> str:
    return re.sub(r"\W", "", first(_CORRELATED, route))


def _parse(text: str) -> Atoms:
    from ase.io.gaussian import read_gaussian_out

    # Populations and dipoles are of no use here, and ASE fails on some of their tables.
    text = re.sub("Mulliken|Lowdin|Hirshfeld|Dipole", "", _DUMMY.sub("", text))
    return read_gaussian_out(io.StringIO(text))


def _theory(job: str, route: str) -> str:
    settings = {name: first(pattern, route) for name, pattern in _OPTIONS.items()}
    # Restricted or not, it is one method: clusters of odd and even sizes go together.
    settings["method"] = last(r"SCF Done: +E\((?:RO|R|U)?(\S+)\)", job)
    settings["correlation"] = _correlation(route)
    settings["basis"] = first(r"Standard basis: +(\S+)", job).lower()
    return theory_of("gaussian", settings)
