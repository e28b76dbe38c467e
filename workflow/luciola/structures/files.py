"""Every structure in a user's file, unless the file leaves open what its atoms are."""

import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.io.cif import parse_cif
from ase.io.formats import filetype, open_with_compression

from luciola.structures.cif import read_cifs
from luciola.structures.databases import ReadOnlyDatabase
from luciola.structures.poscar import read_poscars

_POSCAR = re.compile(r"(poscar|contcar)(?!.*\.(xyz|extxyz|cif|traj|db)\b)|\.vasp(\.gz)?$", re.I)
_BY_SUFFIX = {".cif": "cif", ".mcif": "cif", ".xyz": "extxyz", ".extxyz": "extxyz"}
_WHOLE = 0.99  # occupancy


def _between(separator: str) -> Callable[[str], list[str]]:
    return re.compile(rf"^{separator}[ \t]*$\n?", re.MULTILINE | re.IGNORECASE).split


def _gromacs_frames(text: str) -> Iterator[str]:
    lines, at = text.rstrip().split("\n"), 0
    while at < len(lines):
        yield "\n".join(lines[at : (at := at + abs(int(lines[at + 1])) + 3)])


# ASE reads only the first structure of these.
_PARTS = {
    "sdf": _between(r"\$\$\$\$"),
    "mol": _between(r"\$\$\$\$"),
    "gaussian-in": _between("--link1--"),
    "gromacs": _gromacs_frames,
}


def announced_atoms(path: Path) -> int:
    """At least so many are in its first structure, in the formats that ASE is slow to read."""
    # Its reader says what is wrong with a file.
    with suppress(Exception), open_with_compression(str(path), "rb") as stream:
        match filetype(str(path)):
            case "extxyz":
                return int(stream.readline().decode("utf-8-sig"))
            case "vasp":
                lines = (line.split() for line in islice(stream, 5, 7))
                return sum(map(int, next(words for words in lines if words[0].isdigit())))
            case "cif":
                return next(len(b.get_symbols()) for b in parse_cif(stream) if b.has_structure())
    return 0


def read_structures(path: Path) -> Iterator[Atoms]:
    """Raises `ValueError` for what is ambiguous, and whatever a damaged file leads ASE to."""
    for atoms in _read(path):
        _require_whole_atoms(atoms)
        yield atoms


def _read(path: Path) -> Iterator[Atoms]:
    kind = _BY_SUFFIX.get(path.suffix.lower()) or (
        "vasp" if _POSCAR.search(path.name) else filetype(str(path))
    )
    if kind == "cif":
        yield from read_cifs(_text(path))
    elif kind == "db":
        yield from (row.toatoms() for row in ReadOnlyDatabase(path).select())
    elif kind == "vasp":
        yield from read_poscars(_text(path), path.parent)
    elif kind == "extxyz":
        yield from ase.io.iread(io.StringIO(_text(path).rstrip() + "\n"), format=kind)
    elif kind in _PARTS:
        for part in filter(str.strip, _PARTS[kind](_text(path))):
            yield from ase.io.iread(io.StringIO(part.rstrip() + "\n"), format=kind)
    else:
        for atoms in ase.io.iread(path, do_not_split_by_at_sign=True):
            types = atoms.arrays.get("type", ())
            if kind.startswith("lammps") and np.array_equal(types, atoms.numbers):
                raise ValueError("it numbers its types of atoms, but names no elements or masses")
            yield atoms


def _text(path: Path) -> str:
    with open_with_compression(str(path), "rb") as stream:
        return io.TextIOWrapper(stream, "utf-8-sig", "replace").read()


def _require_whole_atoms(atoms: Atoms) -> None:
    sites = atoms.info.get("occupancy")
    sites = [*sites.values()] if isinstance(sites, dict) else []
    shares = [pair for site in sites for pair in site.items()]
    # Many programs write a zero into a PDB file's column for want of anything to say.
    column = zip(atoms.symbols, atoms.arrays.get("occupancy", ()), strict=False)
    for symbol, share in shares + [pair for pair in column if pair[1]]:
        if not isinstance(share, str) and share < _WHOLE:
            raise ValueError(
                f"a site of {symbol} has the partial occupancy {share:g}, and the file does not "
                "say which sites are filled; give one ordered structure"
            )
    if shared := [site for site in sites if len(site) > 1]:
        raise ValueError(f"{' and '.join(shared[0])} share one site; give one ordered structure")
