"""Whether labels come from one level of theory."""

import json
from collections.abc import Sequence
from typing import Any

from luciola.structures.frame import Frame

_BY_ELEMENT = "target.options.variants."
_BY_CELL = ("KPOINTS", "target.options.box", "target.options.kpoint_spacing")


def _settings(theory: str) -> dict[str, Any]:
    try:
        settings = dict(json.loads(theory))
    except ValueError, TypeError:
        return {"theory": theory or "not recorded"}
    for title in settings.pop("potcars", ()):
        settings[_BY_ELEMENT + title.split()[min(1, len(title.split()) - 1)].split("_")[0]] = title
    return settings


def difference(first: str, second: str, any_cell: bool = False) -> str:
    """The first setting in which two records disagree, in words; empty if there is none."""
    a, b = _settings(first), _settings(second)
    if ("theory" in a) != ("theory" in b):
        return "the settings of one are not recorded"
    if not a.keys() & b.keys():
        return "their settings were recorded by different programs"
    for key in sorted(a.keys() | b.keys()):
        absent = key.startswith(_BY_ELEMENT) and (key not in a or key not in b)
        if a.get(key) != b.get(key) and not absent and not (any_cell and key in _BY_CELL):
            return f"{key} is {a.get(key)!r} and {b.get(key)!r}"
    return ""


def first_conflict(frames: Sequence[Frame]) -> tuple[int, int, str] | None:
    """Two frames that one model should not learn together, and why."""
    kinds = {(f.theory, f.charge): index for index, f in reversed([*enumerate(frames)])}
    for (theory, charge), index in kinds.items():
        for (other, other_charge), earlier in kinds.items():
            charges = f"the charge is {other_charge:g} and {charge:g}" * (charge != other_charge)
            if earlier < index and (why := charges or difference(other, theory, any_cell=True)):
                return earlier, index, why
    return None
