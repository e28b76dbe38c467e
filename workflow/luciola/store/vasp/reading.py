"""Chooses the parser by the file's name, and puts its failures into words."""

import gzip
import zlib
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.vasp.outcar import parse_outcar
from luciola.store.vasp.run import VaspRun
from luciola.store.vasp.vasprun import parse_vasprun

_PARSERS = {"vasprun": parse_vasprun, "outcar": parse_outcar}


def output_kind(path: Path) -> str | None:
    """Either "vasprun" or "outcar" if the name says so."""
    return next((kind for kind in _PARSERS if kind in path.name.lower()), None)


def read_vasp(path: Path) -> VaspRun:
    kind = output_kind(path)
    if kind is None:
        raise LuciolaError(
            f"{path} is not named like a vasprun.xml or an OUTCAR; VASP's other outputs "
            "(OSZICAR, stdout, stderr) hold no structure with forces"
        )
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as stream:
            return _PARSERS[kind](stream)
    except (OSError, ValueError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or error
        raise LuciolaError(f"cannot read {path}: {cause}") from None
