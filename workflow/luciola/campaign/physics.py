"""Whether the settings still ask for the physics of the labels. Their own records decide."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain
from typing import Any

from ase.symbols import Symbols

from luciola.campaign.ownership import calculation_folders
from luciola.campaign.state import ATOMS, Campaign
from luciola.errors import DamagedError, LuciolaError
from luciola.store.theory import CODE, changes, declaration, is_the_factorys
from luciola.structures.frame import RERANK, Frame

_OFF = {
    "system.substrate.moments": "false",
    "target.box": "fitted",
    "target.moments": "none",
    "target.options.spin_polarization": "null",
}


def require_same_physics(campaign: Campaign) -> None:
    if (changed := changed_physics(campaign)) and has_labels(campaign):
        advice = "Restore that, or run in another directory."
        physics = campaign.physics
        if steps := [*_without_new_defaults(changed)]:
            advice += (
                f"\nIf these are new defaults and not your own edit, `{'`, `'.join(steps)}` will "
                "continue the campaign with its own physics. To use the new physics, run in "
                "another directory and name this one in `data`."
            )
        if CODE in physics and any(is_the_factorys(key, physics) for key in changed):
            advice += (
                f"\nIf you have edited the factory or its files ({CODE}) in a way that leaves "
                f"every energy as it was, add `same_theory: {declaration(physics)}` to `target`."
            )
        raise LuciolaError(
            f"the labels in {campaign.folder.root} were computed with other physics:\n  "
            + "\n  ".join(_in_words(changed))
            + f"\n{advice}"
        )


def _without_new_defaults(changed: Mapping[str, tuple[Any, Any]]) -> Iterator[str]:
    """The settings that turn off what the labels were computed without."""
    for key, (old, _) in changed.items():
        if old is None and (key in _OFF or key.startswith("target.options.incar.")):
            yield f"{key}: {_OFF.get(key, 'null')}"


def require_recorded_physics(campaign: Campaign) -> None:
    """A job's guard against a POTCAR or a factory that was replaced while the campaign ran."""
    if changed := _in_words(changes(campaign.physics, campaign.present_physics())):
        raise LuciolaError(f"the physics has changed under the campaign: {'; '.join(changed)}")


def _in_words(changed: Mapping[str, tuple[Any, Any]]) -> list[str]:
    return [f"{key} was {old!r} and is now {new!r}" for key, (old, new) in changed.items()]


def has_labels(campaign: Campaign) -> bool:
    return any(latest_labels(campaign))


def latest_labels(campaign: Campaign) -> Iterator[Frame]:
    folder = campaign.folder
    computed = {int(path.name.partition("-")[0]) for path in calculation_folders(folder)}
    for index in sorted({*folder.rounds(), *computed}, reverse=True):
        calls = folder.surviving_calls(index)
        yield from (call for call in reversed(calls) if call.purpose != RERANK and not call.error)


def changed_physics(campaign: Campaign) -> dict[str, tuple[Any, Any]]:
    """Since the last label; or without one, since the last request."""
    witnesses = latest_labels(campaign)
    if not (last := next(witnesses, None)):
        witnesses = iter(_requests(campaign))
        last = next(witnesses, None)
    changed: dict[str, tuple[Any, Any]] = {}
    if last:
        changed = campaign.changes_since(last.theory)
        if candidate := next((f for f in chain([last], witnesses) if f.is_candidate), None):
            changed |= _changed_atoms(campaign, candidate)
    # No label tells where a substrate's free atoms began, or all the elements of a sweep.
    if recorded := campaign.folder.record_if_whole().get("physics"):
        changed |= changes(
            *({k: each.get(k) for k in ATOMS} for each in (recorded, campaign.physics))
        )
    return changed


def _requests(campaign: Campaign) -> list[Frame]:
    requests = []
    for index in campaign.folder.rounds():
        with suppress(DamagedError):
            requests += campaign.plan(index).requests
    return [request.frame for request in requests if request.is_charged]


def _changed_atoms(campaign: Campaign, frame: Frame) -> dict[str, tuple[Any, Any]]:
    space, system = campaign.space, campaign.settings.system
    if not space.has_support_of(frame):
        return {"system.substrate": ("another" if frame.pbc.any() else None, space.support_name)}
    if system.may_have_labelled(placed := space.placed_in(frame).tolist()):
        return {}
    return {"system.formula": (Symbols(placed).get_chemical_formula(), system.formula)}
