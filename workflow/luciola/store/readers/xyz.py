"""Plain and extended XYZ.

ASE's reader drops a bare energy, and gives up on a whole file at one bad frame.
"""

import math
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from ase.data import atomic_numbers

from luciola.store.readers.labels import Keys, UnusableError, number
from luciola.store.readers.records import rejected, to_frame, too_large
from luciola.structures.frame import Array, Frame

_PAIR = re.compile(
    r"""([^\s=,;]+)\s*=(?:\s+(?=[^\s="]+\s*=)|\s*(?:"((?:[^"\\]|\\.)*)"|'([^']*)'|([\[{][^=]*[\]}])|([^\s;]*)))"""
)
# Not a whole number, which may count frames; and nothing beside it, which may be in other units.
_BARE_ENERGY = re.compile(
    r"(?:(?:energy|e)\s*[:=]?\s*)?([-+]?\d*\.\d+(?:[ed][-+]?\d+)?)\s*(?:ev)?", re.IGNORECASE
)
_OTHER_UNITS = re.compile(
    r"\b(hartrees?|ha|eh|a\.u|(?-i:au)|ry|kcal|kj|bohr|mev|ev/atom)\b", re.IGNORECASE
)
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
        if skipping and not line.strip().isdecimal():
            continue
        line = line.lstrip("\ufeff")  # files that were joined each bring their mark
        if count and comment is None:
            comment = line.strip()
        elif len(words := line.split()) == 1 and words[0].isdecimal():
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
        info = _info(comment)
        lower = {key.lower(): key for key in info}
        layout, lattice, flags = (
            info.pop(lower.get(k, ""), "") for k in ("properties", "lattice", "pbc")
        )
        arrays = _arrays(rows, layout)
        cell = np.array(_items(lattice) or ["0"] * 9, float).reshape(3, 3)
        pbc = [word.lower() in _TRUE for word in _items(flags)] or [bool(lattice)]
        structure: dict[str, Any] = {
            "numbers": arrays.pop("species"),
            "positions": arrays.pop("pos"),
            "cell": cell,
        }
        structure["pbc"] = np.resize(pbc, 3)
        if "move_mask" in arrays and (fixed := ~arrays.pop("move_mask").any(1)).any():
            structure["fixed"] = fixed
        if keys and {"i", "E"} <= info.keys():
            raise UnusableError("it is CP2K's, whose energies are in Hartree; units must be eV")
        units = " ".join(value for key, value in info.items() if "unit" in key.lower())
        if keys and (unit := _OTHER_UNITS.search(f"{units} {_PAIR.sub('', comment)}")):
            raise UnusableError(f"its comment speaks of {unit[0]}, but units must be eV and Å")
        return to_frame(structure, info, arrays, keys)
    except (UnusableError, ValueError) as error:
        return rejected(error)


def _items(text: str) -> list[str]:
    return re.findall(r"[^\s,\[\]{}]+", text)


def _info(comment: str) -> dict[str, str]:
    if bare := _BARE_ENERGY.fullmatch(comment):
        return {"energy": bare[1].lower().replace("d", "e")}
    pairs = {
        key: _unquoted(a) if a else b or c or d.rstrip(",")
        for key, a, b, c, d in _PAIR.findall(comment)
    }
    return pairs or ({f"the comment {comment[:60]!r}": ""} if comment else {})


@lru_cache(64)
def _unquoted(text: str) -> str:
    text = re.sub(r"\\(.)", r"\1", text)
    return "" if text == '_JSON ""' else text


@lru_cache(64)
def _columns(layout: str) -> tuple[Columns, int]:
    words, columns, width = layout.split(":"), Columns(), 0
    for name, kind, size in zip(words[::3], words[1::3], words[2::3], strict=True):
        usual = {"species": "species", "z": "species", "pos": "pos", "positions": "pos"}
        columns[usual.get(name.lower(), name)] = (
            kind.upper(),
            slice(width, width := width + int(size)),
        )
    if not {"species", "pos"} <= columns.keys():
        raise UnusableError(f"its Properties, {layout}, lack species or pos")
    return columns, width


def _arrays(rows: list[list[str]], layout: str) -> dict[str, Array]:
    if not layout and len(rows[0]) > 4:
        raise UnusableError("its atoms have more than four columns, and no Properties name them")
    columns, width = _columns(layout or "species:S:1:pos:R:3")
    if any(len(row) != width for row in rows):
        raise UnusableError(f"an atom's line does not have {width} columns")
    table, arrays = [*zip(*rows, strict=True)], dict[str, Array]()
    for name, (kind, part) in columns.items():
        if name == "species":
            if unknown := set(table[part.start]) - _ELEMENTS.keys():
                raise UnusableError(f"{unknown.pop()!r} is not an element")
            arrays[name] = np.array([_ELEMENTS[word] for word in table[part.start]])
        elif kind in "RI":
            arrays[name] = np.array([[*map(number, column)] for column in table[part]]).T.copy()
        elif kind == "L":
            arrays[name] = np.isin(np.char.lower(table[part]), [*_TRUE]).T
    return arrays
