"""How many atoms a structure file announces, for formats that ASE is slow to read when large."""

from contextlib import suppress
from itertools import islice
from pathlib import Path

from ase.io.cif import parse_cif
from ase.io.formats import filetype, open_with_compression


def announced_atoms(path: Path) -> int:
    """At least so many are in its first structure. Its reader says what is wrong with a file."""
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
