"""Whether labels come from one level of theory."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

from luciola.settings.secrets import HIDDEN, concealed
from luciola.structures.frame import Frame

OPTION, DEFAULT, CODE = "target.options.", "target.defaults.", "target.code"
OBJECT = "target.object"  # a calculator's class, and a digest of its code, arguments and weights
_BY_ELEMENT, _OF_ELEMENT = "target.options.variants.", "the description of "
_WHO = ("code", "target.calculator")  # if these differ, the rest is beside the point
_BY_CELL = ("KPOINTS", "target.box", "target.options.box", "target.options.kpoint_spacing")


def shareable(physics: Mapping[str, Any]) -> dict[str, Any]:
    """Without what may be a secret."""
    return {
        key: concealed(value, key.split(".", 2)[2]) if key.startswith((OPTION, DEFAULT)) else value
        for key, value in physics.items()
    }


@lru_cache(64)
def shareable_theory(theory: str) -> str:
    try:
        record = dict(json.loads(theory))
    except ValueError, TypeError:
        return theory
    shown = shareable(record)
    return theory if shown == record else json.dumps(shown, sort_keys=True)


def _comparable(physics: Mapping[str, Any], other: Mapping[str, Any]) -> dict[str, Any]:
    """A factory's defaults count as options, and its code counts, where both record them."""
    physics = shareable(physics)
    defaults = {k: physics.pop(k) for k in [*physics] if k.startswith(DEFAULT)}
    if CODE in physics and CODE in other:
        physics = {k.replace(DEFAULT, OPTION): v for k, v in defaults.items()} | physics
    else:
        physics.pop(CODE, None)
    return {key: value for key, value in physics.items() if value != HIDDEN}


def changes(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, tuple[Any, Any]]:
    """The settings in which two records disagree, with both values."""
    a, b = _comparable(old, new), _comparable(new, old)
    keys = sorted(a.keys() | b.keys())
    return {key: (a.get(key), b.get(key)) for key in keys if a.get(key) != b.get(key)}


def declaration(physics: Mapping[str, Any]) -> str:
    """Names a factory's code and defaults, for `target.same_theory`."""
    own = sorted((key, value) for key, value in physics.items() if key.startswith((DEFAULT, CODE)))
    return "v" + hashlib.sha256(json.dumps(own, sort_keys=True).encode()).hexdigest()[:8]


def is_the_factorys(key: str, *records: Mapping[str, Any]) -> bool:
    """Whether a key of `changes` is its code or a default, and so was set in no config."""
    return key == CODE or not any(key in record for record in records)


def of_one_theory(calls: Sequence[Frame]) -> list[Frame]:
    """A campaign's calls, with an error on any that are not of its last label's theory.

    Records of a factory's code are left alone: the user may have declared two of them alike.
    """
    theories = dict.fromkeys(call.theory for call in reversed(calls) if not call.error)
    plain = [theory for theory in theories if CODE not in _settings(theory)]
    why = {theory: difference(theory, plain[0]) for theory in plain[1:]}
    return [
        replace(call, error=f"of another level of theory: {reason}", converged=False)
        if not call.error and (reason := why.get(call.theory))
        else call
        for call in calls
    ]


def _settings(theory: str) -> dict[str, Any]:
    try:
        settings = dict(json.loads(theory))
    except ValueError, TypeError:
        return {"theory": theory or "not recorded"}
    for title in settings.pop("potcars", ()):
        settings[_BY_ELEMENT + title.split()[min(1, len(title.split()) - 1)].split("_")[0]] = title
    if isinstance(settings.get("elements"), dict):  # pseudopotentials and basis sets
        settings |= {_OF_ELEMENT + name: value for name, value in settings.pop("elements").items()}
    return settings


def difference(first: str, second: str, any_cell: bool = False) -> str:
    """The first setting in which two records disagree, in words; empty if there is none."""
    a, b = _settings(first), _settings(second)
    if ("theory" in a) != ("theory" in b):
        return "the settings of one are not recorded"
    if not a.keys() & b.keys():
        return "their settings were recorded by different programs"
    for key, (one, other) in sorted(changes(a, b).items(), key=lambda item: item[0] not in _WHO):
        absent = key.startswith((_BY_ELEMENT, _OF_ELEMENT)) and (key not in a or key not in b)
        if not absent and not (any_cell and key in _BY_CELL):
            return f"{key} is {one!r} and {other!r}"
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
