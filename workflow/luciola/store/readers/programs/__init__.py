"""The output of other programs as labels.

ASE and dpdata read the numbers. Neither tells the charge, the method or whether an SCF loop
converged, and both can pair one step's energy with another's forces. So each module here cuts an
output into single steps, judges them, and hands them to the library one at a time.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from luciola.store.compression import head_of, whole_lines
from luciola.store.readers.programs import aims, cp2k, espresso, gaussian, orca
from luciola.store.readers.programs.steps import Steps
from luciola.store.readers.records import Remark, rejected
from luciola.structures.frame import Frame


@dataclass(frozen=True)
class Program:
    name: str
    banner: str  # a pattern that is found near the top of its output
    steps: Callable[[str], Steps]  # a frame for each SCF loop, with an `error` if it is no label


PROGRAMS = (
    Program("Gaussian", gaussian.BANNER, gaussian.read),
    Program("ORCA", orca.BANNER, orca.read),
    Program("Quantum ESPRESSO", espresso.BANNER, espresso.read),
    Program("CP2K", cp2k.BANNER, cp2k.read),
    Program("FHI-aims", aims.BANNER, aims.read),
)


def program_of(path: Path) -> Program | None:
    """By the file's first lines, since users name outputs as they like."""
    head = head_of(path)
    return next((each for each in PROGRAMS if re.search(each.banner, head, re.MULTILINE)), None)


def read_output(path: Path, program: Program, labelled: bool) -> Iterator[Frame | Remark]:
    """Unless it is to be `labelled`, a step needs only its structure."""
    count = 0
    for item in program.steps("".join(whole_lines(path))):
        if isinstance(item, Frame):
            error = item.error if labelled or not len(item.numbers) else ""
            yield replace(item, relaxation=str(path), step=count, error=error)
            count += 1
        elif labelled:
            yield item
    if not count:
        yield rejected(f"this {program.name} output prints no structure with an SCF loop")
