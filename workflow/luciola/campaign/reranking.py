"""The best isomers under second targets. Their jobs are label jobs of the last round."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from luciola.campaign.plan import Plan
from luciola.campaign.state import Campaign
from luciola.search.isomers import isomers
from luciola.structures.frame import RERANK, Frame


def chosen(campaign: Campaign, member: Campaign, through: int, others: list[str]) -> list[Frame]:
    """The isomers of one formula that are within the window."""
    rerank = campaign.settings.rerank
    listed = isomers(member.space, member.labels(member.calls(through)), others)
    found = sorted(listed, key=lambda isomer: isomer.energy)[: rerank.isomers]
    return [isomer for isomer in found if isomer.energy <= found[0].energy + rerank.window]


def _origin(campaign: Campaign, isomer: Frame) -> str:
    return f"{isomer.name}:{campaign.settings.rerank.relax_steps}"


def outcome(campaign: Campaign, name: str, isomer: Frame, calls: Sequence[Frame]) -> Frame | None:
    """The isomer's lowest label under that target; else a failed call, if there is one."""
    key = campaign.second_theories[name], _origin(campaign, isomer)
    own = [call for call in calls if (call.theory, call.parent) == key]
    labels = [call for call in own if not call.error]
    return min(labels, key=lambda call: call.energy) if labels else own[-1] if own else None


def plans(
    campaign: Campaign, members: Mapping[Campaign, list[str]], through: int, again: bool
) -> dict[str, Plan]:
    """For the isomers that have no call; with `again`, also for those whose calls failed.

    `members` holds the names of each formula's listed labels.
    """
    if not campaign.settings.rerank.targets:
        return {}
    calls, steps = campaign.folder.reranked(through), campaign.settings.rerank.relax_steps
    wanted = [f for m, others in members.items() for f in chosen(campaign, m, through, others)]
    parts = {}
    # Two names for one method share its calls.
    for theory, name in {theory: name for name, theory in campaign.second_theories.items()}.items():
        frames = [
            replace(
                Frame(f.numbers, f.positions, f.cell, f.pbc, f.fixed),
                purpose=RERANK,
                theory=theory,
                parent=_origin(campaign, f),
            )
            for f in wanted
            if (last := outcome(campaign, name, f, calls)) is None or (again and last.error)
        ]
        if frames:
            allotment = steps + campaign.settings.target.retries
            parts[f"rerank {name}"] = Plan(
                "search", allotment=allotment, steps=steps, frames=frames
            )
    return parts
