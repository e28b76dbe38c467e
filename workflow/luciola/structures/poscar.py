"""POSCAR and CONTCAR, by VASP's rules.

ASE's reader knows only a capital F, guesses elements from the title, and stops at one structure.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixScaled
from ase.data import atomic_numbers
from ase.io.formats import open_with_compression

from luciola.structures.substrate import PSEUDO_VALENCES

_REAL = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[ed][-+]?\d+)?", re.IGNORECASE | re.ASCII)
_PSEUDO = re.compile(r"H_?(\d?\.\d+)")
Rows = Sequence[list[str]]


def read_poscars(text: str, folder: Path) -> Iterator[Atoms]:
    """Each structure of the text. A POTCAR or OUTCAR in `folder` supplies missing names."""
    rows = [re.findall(r"[^\s,]+", re.split("[!#]", line)[0]) for line in text.split("\n")]
    start: int | None = 0
    while start is not None:
        atoms, end = _structure(rows, start, folder)
        yield atoms
        start = next((at for at in range(end, len(rows)) if _begins(rows[at : at + 6])), None)


def _reals(row: list[str]) -> list[float]:
    return [float(word.lower().replace("d", "e")) for word in takewhile(_REAL.fullmatch, row)]


def _begins(rows: Rows) -> bool:
    """Unlike the velocities that may follow a structure, a header ends in names or counts."""
    sizes = [len(_reals(row)) for row in rows[1:5]]
    named = len(rows) == 6 and bool(rows[5]) and (rows[5][0].isdecimal() or rows[5][0][0].isalpha())
    lattice = sizes[:1] == [1] and sizes[1:] == [3, 3, 3]
    return named and (lattice or (sizes == [3] * 4 and len(_reals(rows[0])) != 3))


def _vectors(rows: Rows, first: int, count: int, what: str) -> np.ndarray:
    found = [_reals(row)[:3] for row in rows[first : first + count]]
    for index, row in enumerate([*found, []][:count]):
        if len(row) < 3:
            raise ValueError(f"line {first + index + 1} should hold {what}, as three numbers")
    return np.array(found)


def _structure(rows: Rows, start: int, folder: Path) -> tuple[Atoms, int]:
    """And the row after it."""
    cell = _vectors(rows, start + 2, 3, "a cell vector")
    scale, volume = np.array(_reals(rows[start + 1])[:3]), abs(np.linalg.det(cell))
    if len(scale) == 1 and scale[0] < 0 < volume:
        scale = np.cbrt(-scale / volume)
    if len(scale) not in (1, 3) or scale.min() <= 0:
        raise ValueError(f"line {start + 2} should hold a scale, three of them, or minus a volume")
    names, counts, at = list[str](), list[int](), start + 5
    while at < len(rows) and rows[at] and rows[at][0][0].isalpha():  # twenty fit a line
        names, at = names + rows[at], at + 1
    while at < len(rows) and rows[at] and rows[at][0].isdecimal():
        counts, at = [*counts, *map(int, takewhile(str.isdecimal, rows[at]))], at + 1
    kinds = len(names)
    if not sum(counts) or (names and kinds != len(counts)):
        raise ValueError(f"below the cell it should count the atoms of each of {kinds} species")
    first = ["".join(row)[:1].lower() for row in rows[at : at + 2]] + ["", ""]
    selective = first[0] == "s"
    at += 1 + selective
    positions = _vectors(rows, at, sum(counts), "a position")
    positions = positions * scale if first[selective] in ("c", "k") else positions @ (cell * scale)
    numbers, valences = zip(*map(_species, _named(names, len(counts), folder)), strict=True)
    atoms = Atoms(np.repeat(numbers, counts), positions, cell=cell * scale, pbc=True)
    if any(valences):
        atoms.new_array(PSEUDO_VALENCES, np.repeat(valences, counts))
    if selective:
        fixed = np.array([_fixed(rows, index) for index in range(at, at + len(atoms))])
        partly = np.flatnonzero(fixed.any(1) & ~fixed.all(1))
        atoms.constraints = [FixAtoms(mask=fixed.all(1)), *(FixScaled(i, fixed[i]) for i in partly)]
    return atoms, at + len(atoms)


def _fixed(rows: Rows, index: int) -> list[bool]:
    """Fortran goes by the first letter, after an optional dot."""
    flags = [word.removeprefix(".")[:1].upper() for word in rows[index][3:6]]
    if len(flags) < 3 or not set(flags) <= {"T", "F"}:
        raise ValueError(f"line {index + 1} should have three flags, T or F, after its position")
    return [flag == "F" for flag in flags]


def _named(names: list[str], count: int, folder: Path) -> list[str]:
    """VASP itself goes by the POTCAR, which alone may tell that a hydrogen is a pseudo-hydrogen."""
    if names and not any(re.match("H(?![A-Za-z])", name) for name in names):
        return names
    titles = _titles_beside(folder)
    if len(titles) == count and all(
        name[0] == title[0] and (name[0] == "H" or _species(name) == _species(title))
        for name, title in zip(names, titles, strict=False)
    ):
        return [n if _PSEUDO.match(n) else t for n, t in zip(names or titles, titles, strict=True)]
    if not names:
        raise ValueError(
            f"it names no elements, and no POTCAR of {count} species lies beside it. A title is no "
            "proof, so add a line of symbols above the counts"
        )
    return names


def _titles_beside(folder: Path) -> list[str]:
    paths = (folder / f"{name}{end}" for name in ("POTCAR", "OUTCAR") for end in ("", ".gz"))
    if not (path := next(filter(Path.is_file, paths), None)):
        return []
    with open_with_compression(str(path), "rb") as lines:
        header = takewhile(lambda line: b"ions per type" not in line, lines)
        titles = (re.search(rb"TITEL\s*=\s*\S+\s+(\S+)", line) for line in header)
        return [title[1].decode("latin-1") for title in titles if title]


def _species(name: str) -> tuple[int, float]:
    """The atomic number and the pseudo-valence of a name such as Fe, Fe2, Na_pv/6a2f or H1.25."""
    if pseudo := _PSEUDO.match(name):
        return 1, float(pseudo[1])
    if re.match(r"H\d?\.", name):
        raise ValueError(
            f"{name!r} is a pseudo-hydrogen's name cut short; write it out, as in H.75"
        )
    symbol = re.split("[^A-Za-z]", name)[0].capitalize()
    if not atomic_numbers.get(symbol):
        raise ValueError(f"{name[:20]!r} among its species is no element")
    return atomic_numbers[symbol], 0.0
