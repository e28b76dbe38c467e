"""Reading what VASP wrote: vasprun.xml and OUTCAR, whole or cut short."""

import re
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.compression import READ_ERRORS, head_of, opened
from luciola.store.vasp.outcar import parse_outcar
from luciola.store.vasp.run import VaspRun
from luciola.store.vasp.vasprun import parse_vasprun

_PARSERS = {"vasprun": parse_vasprun, "outcar": parse_outcar}
_STARTS = {"vasprun": r"<\?xml.*\s*<modeling>", "outcar": r"\s*vasp\.\d(?s:.*)\n POTCAR: "}


def output_kind(path: Path) -> str | None:
    """Either "vasprun" or "outcar" if the name says so, or else the first lines."""
    if named := next((kind for kind in _PARSERS if kind in path.name.lower()), None):
        return named
    head = "" if "stdout" in path.name.lower() else head_of(path)  # it may begin alike
    return next((kind for kind, start in _STARTS.items() if re.match(start, head)), None)


def read_vasp(path: Path) -> VaspRun:
    """Chooses the parser, and puts its failures into words."""
    kind = output_kind(path)
    if kind is None:
        raise LuciolaError(
            f"{path} is not named like a vasprun.xml or an OUTCAR; VASP's other outputs "
            "(OSZICAR, stdout, stderr) hold no structure with forces"
        )
    try:
        if path.stat().st_size == 0:
            raise ValueError("the file is empty")
        with opened(path, "rb") as stream:
            return _PARSERS[kind](stream)
    except (*READ_ERRORS, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LuciolaError(f"cannot read {path}: {cause}") from None
