"""How many frames a file holds, found in a small part of the time that reading them takes."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Set
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.settings.system import MAX_SLAB_ATOMS
from luciola.store.frames import numbers_in


def count_xyz(lines: Iterator[bytes], elements: Set[int], most: int) -> int:
    names = {name.encode() for z in elements for name in (chemical_symbols[z], str(z))}
    names |= {spelt for name in names for spelt in (name.lower(), name.upper())}
    count = 0
    for line in lines:
        if (size := line.strip()).isdigit() and len(size) < 10:
            rows = islice(lines, 1, int(size) + 1)
            if int(size) > MAX_SLAB_ATOMS:  # it will be rejected
                deque(rows, 0)
            elif elements:
                count += {(row.split(None, 1) or [b""])[0] for row in rows} <= names
            else:
                count += bool([*rows])
        if count > most:
            break
    return count


def count_stored(path: Path, elements: Set[int]) -> int:
    """Zero where that cannot be told. Whatever is wrong with the file, its reader will say."""
    suffix = path.suffix.lower()
    with suppress(LuciolaError, OSError, sqlite3.Error):
        if suffix == ".h5":
            return _suitable(numbers_in(path), elements)
        if suffix == ".db":
            from luciola.structures.databases import ReadOnlyDatabase

            wanted = ", ".join(map(str, elements or range(len(chemical_symbols))))
            others = f"SELECT id FROM species WHERE Z NOT IN ({wanted})"
            query = f"SELECT COUNT(*) FROM systems WHERE id NOT IN ({others})"
            return ReadOnlyDatabase(path).number(query)
        if suffix == ".traj":
            from ase.io import ulm

            with suppress(AttributeError), ulm.open(path) as frames:
                return len(frames) * _suitable([frames.numbers], elements)
    return 0


def _suitable(frames: Iterable[np.ndarray], elements: Set[int]) -> int:
    return sum(not elements or elements >= {*numbers.tolist()} for numbers in frames)
