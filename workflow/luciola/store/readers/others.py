"""ASE's trajectories and databases, and the rows of the published lithium set."""

import json
import math
import re
from collections.abc import Iterable, Iterator
from itertools import dropwhile
from pathlib import Path

import numpy as np
from ase import Atoms

from luciola.errors import LuciolaError
from luciola.store.readers.labels import Keys, UnusableError, number
from luciola.store.readers.records import rejected, structure_of, to_frame, too_large
from luciola.structures.frame import Frame

_BINDING = json.dumps({"code": "lithium rows", "zero": "isolated atoms"})
# Of ASE's formats, those that keep a label's charge and hold only finished calculations.
_WITH_LABELS = {"traj", "json", "db", "aselmdb", "extxyz", "gpaw-out", "gpw"}


def read_ase(path: Path, keys: Keys | None, most: float = math.inf) -> Iterator[Frame]:
    from ase.io.formats import filetype

    from luciola.structures.databases import ReadOnlyDatabase
    from luciola.structures.files import announced_atoms, read_structures

    if path.suffix.lower() == ".db":
        for row in ReadOnlyDatabase(path).select():
            atoms = row.toatoms()
            atoms.info |= {**row.key_value_pairs, **row.data}
            if atoms.calc:
                atoms.calc.parameters = row.get("calculator_parameters") or {}
            yield _frame(atoms, keys)
    elif most < math.inf and (count := announced_atoms(path)) > most:
        yield too_large(count, most)
    else:
        for atoms in read_structures(path):
            if keys and atoms.calc and (kind := filetype(str(path))) not in _WITH_LABELS:
                raise LuciolaError(
                    f"{path}: the format {kind} is no source of labels, since its reader does not "
                    "tell the charge, or whether the SCF converged; export the frames that you "
                    "trust as extended XYZ"
                )
            if path.suffix.lower() == ".traj":
                atoms.info.setdefault("relaxation", str(path))
            yield _frame(atoms, keys)


def _frame(atoms: Atoms, keys: Keys | None) -> Frame:
    # The stored results, since `get_forces` zeroes those on fixed atoms.
    results = atoms.calc.results if atoms.calc else {}
    given = {**atoms.info, **atoms.arrays}
    if (charge := getattr(atoms.calc, "parameters", {}).get("charge")) is not None:
        given = {"total_charge": charge} | given
    for name in ("energy", "forces") if keys else ():
        if name in given and name in results and not np.allclose(given[name], results[name]):
            return rejected(f"its own {name} and its calculator's differ")
    values, rows = given | results, (len(atoms),)
    arrays = {k: v for k, v in values.items() if isinstance(v, np.ndarray) and v.shape[:1] == rows}
    del arrays["positions"]
    if keys and (keys.energy or "energy") in results:  # a calculator's are in eV and Å
        keys = Keys(keys.energy, keys.forces)
    info = {k: v for k, v in values.items() if np.isscalar(v)}
    try:
        return to_frame(structure_of(atoms), info, arrays, keys)
    except UnusableError as error:
        return rejected(error)


def _is_heading(words: list[str]) -> bool:
    return len(words) <= 4 or not re.fullmatch(r"\d+(\.0*(e\+\d+)?)?", words[0])


def read_lithium_rows(lines: Iterable[str]) -> Iterator[Frame]:
    """Each row is n, then 3n coordinates, then the binding energy in eV per atom."""
    rows = filter(None, (re.findall(r'[^\s,;"]+', line) for line in lines))
    for words in dropwhile(_is_heading, rows):
        try:
            count, *values = map(number, words)
            if len(values) != 3 * count + 1 or not np.isfinite(values).all() or count < 1:
                raise UnusableError(
                    f"{count:g} atoms need {3 * count + 1:g} finite numbers, not {len(values)}"
                )
            positions, energy = np.reshape(values[:-1], (-1, 3)), count * values[-1]
            yield Frame(np.full(len(positions), 3), positions, energy=energy, theory=_BINDING)
        except UnusableError as error:
            yield rejected(error)
