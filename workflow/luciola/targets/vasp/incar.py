"""INCAR tags: the defaults, the user's overrides, and which of them are physics."""

import difflib
import importlib.util
import json
import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from luciola.errors import LuciolaError

DEFAULTS = {
    "PREC": "Accurate",
    "LREAL": False,  # real-space projection shifts energies
    "LASPH": True,
    "ISMEAR": 0,  # VASP's default is unsafe with a gap
    "SIGMA": 0.05,
    "ISPIN": 2,
    "ISYM": 0,
    "EDIFF": 1e-6,
    "ALGO": "Normal",
    "NELM": 200,
    "NELMIN": 5,
    "LCHARG": False,
}
# These change how the answer is reached, or what is printed. Any other tag is physics.
NUMERICAL = frozenset(
    """ALGO IALGO ISEARCH TIME NELM NELMIN NELMDL EDIFF NBANDS AMIX BMIX AMIX_MAG BMIX_MAG AMIN IMIX
    INIMIX MAXMIX WC WEIMIN ISTART ICHARG INIWAV MAGMOM NCORE NPAR KPAR NSIM LPLANE LSCALAPACK
    LSCALU IBRION POTIM NFREE EDIFFG NSW SYMPREC LWAVE LCHARG LORBIT LAECHG LELF LVTOT LVHAR NEDOS
    NWRITE SYSTEM""".split()  # noqa: SIM905
)
_OURS = {
    "NSW": "set selection.relax_steps",
    "NELECT": "set system.charge",
    "NUPDOWN": "set system.spin",
    "MAGMOM": "set target.options.moments",
    "KSPACING": "set target.options.kpoint_spacing",
    "ISIF": "the cell is fixed",
    "M_CONSTR": "it lists atoms, whose order and number vary",
    "ML_LMLFF": "labels must come from DFT",
}
# Of van der Waals functionals and spin-orbit coupling; pymatgen's table may lack them.
_UNLISTED = {"IVDW_NL", "ALPHA_VDW", "GAMMA_VDW", "LSPIN_VDW", "ZAB_VDW", "LVDW_ONECELL"}
_UNLISTED |= {"BPARAM", "CPARAM", "LORBMOM"}
_CHOICES = {"IBRION": (1, 2, 3), "ICHARG": (0, 1, 2), "ISPIN": (1, 2)}


def normal(value: Any) -> Any:
    """One spelling for each value, so that `.TRUE.` equals `true` and `"500"` equals 500."""
    if isinstance(value, list | tuple):
        return [normal(item) for item in value] if len(value) != 1 else normal(value[0])
    if isinstance(value, dict):
        return {name: normal(item) for name, item in value.items()}
    if not isinstance(value, str):
        return value
    if len(parts := value.split()) != 1:
        return normal(parts)
    for number in (int, float):
        with suppress(ValueError):
            return number(value)
    word, truths = parts[0].capitalize(), {"T": True, "True": True, "F": False, "False": False}
    return truths.get(word.strip(".").capitalize(), word)


def merged(cutoffs: Iterable[float], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """The tags that do not depend on the structure. A null override stays, as None."""
    tags = DEFAULTS | {"ENCUT": 10 * math.ceil(1.3 * max(cutoffs) / 10)} | dict(overrides)
    return {tag: normal(value) for tag, value in tags.items()}


def physical(tags: Mapping[str, Any]) -> dict[str, Any]:
    return {tag: normal(v) for tag, v in tags.items() if tag not in NUMERICAL and v is not None}


def check_overrides(overrides: Mapping[str, Any], new_tags: Iterable[str]) -> None:
    """VASP ignores a misspelt tag in silence."""
    # pymatgen's table, read without the seconds that importing it takes.
    spec = importlib.util.find_spec("pymatgen")
    assert spec is not None
    folders = spec.submodule_search_locations or ()
    tables = (Path(folder, "io/vasp/incar_parameters.json") for folder in folders)
    known = json.loads(next(filter(Path.exists, tables)).read_bytes())
    accepted = {*known, *NUMERICAL, *_UNLISTED, *map(str.upper, new_tags)}
    for tag, value in overrides.items():
        key = f"target.options.incar.{tag}"
        if tag in _OURS:
            raise LuciolaError(f"{key}: Luciola decides this tag; {_OURS[tag]}")
        if tag not in accepted and (close := difflib.get_close_matches(tag, known, 1, 0.75)):
            raise LuciolaError(
                f"{key}: unknown tag; did you mean `{close[0]}`? If it is right, list it in "
                "target.options.new_tags"
            )
        if value is None:
            continue
        if tag in _CHOICES and normal(value) not in _CHOICES[tag]:
            raise LuciolaError(f"{key}: must be one of {_CHOICES[tag]}, not {value!r}")
        numeric = known.get(tag, {}).get("type") in ("int", "float")
        if numeric and type(normal(value)) not in (int, float, dict):
            raise LuciolaError(f"{key}: {value!r} is not a value of this tag")
