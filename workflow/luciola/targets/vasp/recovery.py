"""custodian's remedies, as far as they leave the physics alone.

Its own loop is not used: each start of VASP is a call that the budget must count, and runs in a
folder of its own.
"""

import shutil
import tempfile
import warnings
from pathlib import Path
from typing import Any

from luciola.targets.program import STDOUT
from luciola.targets.vasp.incar import MEANS

_ERRORS = [
    "amin", "brmix", "eddiag", "edddav", "eddrmm", "nbands_not_sufficient", "pdsyevx", "pssyevx",
    "too_few_bands", "zbrent", "zheev", "zpotrf",
]  # fmt: skip
_NEEDED = ("INCAR", "POSCAR", "KPOINTS", "POTCAR", "OUTCAR", "OSZICAR", STDOUT)


def remedy(failed: Path) -> dict[str, Any]:
    """Tags that may cure the error in the folder `failed`; None deletes one."""
    from custodian.vasp.handlers import VaspErrorHandler
    from pymatgen.io.vasp.inputs import Incar

    handler = VaspErrorHandler(STDOUT, errors_subset_to_catch=_ERRORS)
    if not (failed / STDOUT).exists() or not handler.check(str(failed)):
        return {}
    # Its first answer to BRMIX needs a WAVECAR; the second changes the mixing.
    handler.error_count["brmix"] = 1
    with tempfile.TemporaryDirectory() as copy, warnings.catch_warnings(action="ignore"):
        for name in _NEEDED:
            if (failed / name).exists():
                shutil.copy(failed / name, copy)
        try:
            handler.correct(copy)
        except Exception:  # it reads outputs that an early crash leaves half written
            return {"ALGO": "All"}
        before, after = (Incar.from_file(Path(folder) / "INCAR") for folder in (failed, copy))
    return {tag: after.get(tag) for tag in MEANS if after.get(tag) != before.get(tag)}
