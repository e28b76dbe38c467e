"""Plain and extended XYZ.

ASE's reader drops a bare energy, and gives up on a whole file at one bad frame.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from ase.data import atomic_numbers

from luciola.store.readers.comments import info_in
from luciola.store.readers.labels import Keys, UnusableError, number
from luciola.store.readers.records import rejected, to_frame, too_large
from luciola.structures.frame import Array, Frame

_COUNT = re.compile(r"\d{1,18}")
_RESERVED = "properties", "lattice", "pbc"
_USUAL = {"species": "species", "z": "species", "pos": "pos", "positions": "pos"}
_TRUE = {"t", "true", "1"}
_ELEMENTS = {
    spelling: z
    for symbol, z in atomic_numbers.items()
    for spelling in (symbol, symbol.lower(), symbol.upper(), str(z))
}
Columns = dict[str, tuple[str, slice]]


def read_xyz(lines: Iterable[str], keys: Keys | None, most: float = math.inf) -> Iterator[Frame]:
    """A frame runs from one line that holds only a count to the next; a bad one costs no other."""
    count, comment, rows = 0, None, list[list[str]]()
    skipping = False
    for line in lines:
        if skipping and not _COUNT.fullmatch(line.strip()):
            continue
        line = line.lstrip("\ufeff")  # files that were joined each bring their mark
        if count and comment is None:
            comment = line.strip()
        elif len(words := line.split()) == 1 and _COUNT.fullmatch(words[0]):
            if count:
                yield _frame(count, comment or "", rows, keys)
            count, comment, rows = int(words[0]), None, []
            if skipping := count > most:
                yield too_large(count, most)
                count = 0
        elif words and count:
            rows.append(words)
        elif len(words) > 3 and words[0] in _ELEMENTS and not rows:
            rows.append(words)
            yield rejected("its atoms follow no line that holds only their count")
    if count:
        yield _frame(count, comment or "", rows, keys)


def _frame(count: int, comment: str, rows: list[list[str]], keys: Keys | None) -> Frame:
    try:
        if len(rows) != count:
            raise UnusableError(f"it announces {count} atoms, but has {len(rows)} lines of them")
        info = info_in(comment, keys)
        lower = {key.lower(): key for key in info}
        layout, lattice, flags = (info.pop(lower.get(key, ""), "") for key in _RESERVED)
        arrays = _arrays(rows, layout, bool(keys))
        if len(vectors := _items(lattice) or ["0"] * 9) != 9:
            raise UnusableError(f"its Lattice has {len(vectors)} numbers, not 9")
        cell = np.array([*map(number, vectors)]).reshape(3, 3)
        pbc = [word.lower() in _TRUE for word in _items(flags)] or [bool(lattice)]
        structure = {"numbers": arrays.pop("species"), "positions": arrays.pop("pos")}
        structure |= {"cell": cell, "pbc": np.resize(pbc, 3)}
        if "move_mask" in arrays and (fixed := ~arrays.pop("move_mask").any(1)).any():
            structure["fixed"] = fixed
        if keys and {"round", "purpose", "converged"} <= info.keys():  # Luciola's own, in eV
            keys = Keys(keys.energy, keys.forces)
        return to_frame(structure, info, arrays, keys, in_ev=bool(layout or lattice or flags))
    except (UnusableError, ValueError) as error:
        return rejected(error)


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]{}]+", text)


@lru_cache(64)
def _columns(layout: str) -> tuple[Columns, int]:
    words, columns, width = layout.strip().split(":"), Columns(), 0
    if len(words) % 3 or not all(re.fullmatch(r"[1-9]\d{0,5}", size) for size in words[2::3]):
        raise UnusableError(f"its Properties, {layout[:80]}, are not all name:type:count")
    for name, kind, size in zip(words[::3], words[1::3], words[2::3], strict=True):
        columns[_USUAL.get(name.lower(), name)] = kind.upper(), slice(width, width + int(size))
        width += int(size)
    if not {"species", "pos"} <= columns.keys():
        raise UnusableError(f"its Properties, {layout[:80]}, lack species or pos")
    kind, part = columns["pos"]
    if kind not in ("R", "I") or part.stop - part.start != 3:
        raise UnusableError(f"its Properties, {layout[:80]}, do not give pos as three numbers")
    return columns, width


def _plain(rows: list[list[str]], labelled: bool) -> list[list[str]]:
    """Elements and positions, without what follows them, such as a partial charge."""
    if labelled and len(rows[0]) > 6:  # they may be forces, which a label must not lose
        raise UnusableError("its atoms have more than six columns, and no Properties name them")
    # GAMESS and its kin put the nuclear charge after the element.
    nuclear = (len(r) > 4 and r[1].removesuffix(".0") == str(_ELEMENTS.get(r[0])) for r in rows)
    if all(nuclear):
        return [[row[0], *row[2:5]] for row in rows]
    return [row[:4] for row in rows]


def _arrays(rows: list[list[str]], layout: str, labelled: bool) -> dict[str, Array]:
    if not layout:
        rows = _plain(rows, labelled)
    columns, width = _columns(layout or "species:S:1:pos:R:3")
    if any(len(row) != width for row in rows):
        raise UnusableError(f"an atom's line does not have {width} columns")
    table, arrays = [*zip(*rows, strict=True)], dict[str, Array]()
    for name, (kind, part) in columns.items():
        if name == "species":
            if unknown := set(table[part.start]) - _ELEMENTS.keys():
                raise UnusableError(f"{unknown.pop()[:40]!r} is not an element")
            arrays[name] = np.array([_ELEMENTS[word] for word in table[part.start]])
        elif kind in ("R", "I"):
            arrays[name] = np.array([[*map(number, column)] for column in table[part]]).T.copy()
        elif kind == "L":
            arrays[name] = np.isin(np.char.lower(table[part]), [*_TRUE]).T
    return arrays
