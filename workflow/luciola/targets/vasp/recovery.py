"""custodian's remedies, as far as they leave the physics alone, and ours where that leaves none.

Its own loop is not used: each start of VASP is a call that the budget must count, and runs in a
folder of its own.
"""

import math
import re
import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from luciola.targets.program import STDOUT
from luciola.targets.vasp.incar import NUMERICAL, normal

_ERRORS = [
    "amin", "brmix", "eddiag", "edddav", "eddrmm", "grad_not_orth", "pdsyevx", "pssyevx", "zbrent",
    "zheev", "zpotrf",
]  # fmt: skip
_NEEDED = ("INCAR", "POSCAR", "KPOINTS", "POTCAR", "OUTCAR", "OSZICAR", STDOUT)
_FEW_BANDS = re.compile("highest band is occupied|TOO FEW BANDS|number of bands is not sufficient")
_SLOW_MIXING = {"IMIX": 1, "AMIX": 0.1, "BMIX": 0.01, "AMIX_MAG": 0.4, "BMIX_MAG": 0.01}
_PLAIN_ALGEBRA = {"LSCALAPACK": False, "NCORE": 1, "NPAR": None}


def _text(path: Path) -> str:
    return path.read_text("latin-1") if path.exists() else ""


def lacks_bands(workdir: Path) -> bool:
    """VASP only warns of it, and then gives a wrong energy."""
    return any(_FEW_BANDS.search(_text(workdir / name)) for name in (STDOUT, "OUTCAR"))


def remedy(failed: Path) -> dict[str, Any]:
    """Tags that may cure the error in the folder `failed`; None deletes one."""
    from custodian.vasp.handlers import VaspErrorHandler
    from pymatgen.io.vasp.inputs import Incar

    # Its own `check` passes over BRMIX in a charged cell, even when the run has failed.
    said, messages = _text(failed / STDOUT), VaspErrorHandler.error_msgs
    errors = {name for name in _ERRORS if any(message in said for message in messages[name])}
    cures = _more_bands(failed) if lacks_bands(failed) else {}
    if not errors:
        return cures
    before = Incar.from_file(failed / "INCAR")
    for tags in (_custodians(failed, errors), *_ours(errors, before)):
        useful = NUMERICAL if before.get("NSW", 0) > 1 else NUMERICAL - {"POTIM", "IBRION"}
        changes = {t: v for t, v in tags.items() if t in useful and v != normal(before.get(t))}
        if changes:
            return cures | changes
    return cures


def _more_bands(failed: Path) -> dict[str, Any]:
    used = re.search(r"number of bands\s+NBANDS=\s*(\d+)", _text(failed / "OUTCAR"))
    return {"NBANDS": math.ceil(1.25 * int(used[1])) + 4} if used else {}


def _custodians(failed: Path, errors: set[str]) -> dict[str, Any]:
    from custodian.vasp.handlers import VaspErrorHandler
    from pymatgen.io.vasp.inputs import Incar

    handler = VaspErrorHandler(STDOUT)
    # Its first answer to BRMIX needs a WAVECAR; the second changes the mixing.
    handler.errors, handler.error_count["brmix"] = errors, 1
    with tempfile.TemporaryDirectory() as copy, warnings.catch_warnings(action="ignore"):
        for name in _NEEDED:
            if (failed / name).exists():
                shutil.copy(failed / name, copy)
        with suppress(Exception):  # it reads outputs that an early crash leaves half written
            handler.correct(copy)
        after = Incar.from_file(Path(copy) / "INCAR")
    return {tag: normal(after.get(tag)) for tag in NUMERICAL}


def _ours(errors: set[str], before: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """In the order in which they are tried."""
    if "brmix" in errors:
        yield _SLOW_MIXING
    # All bands at once need no mixing and no Davidson steps, but cannot do with tetrahedra.
    direct = normal(before.get("ALGO")) != "All" and before.get("ISMEAR", 1) >= 0
    yield _PLAIN_ALGEBRA | {"ALGO": "All" if direct else "Normal"}
