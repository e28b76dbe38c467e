"""A sweep: formulas that share the rounds, the target and the model of one campaign.

Each is a `Member`, which the steps treat like a campaign of its own.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from functools import cache, cached_property
from statistics import mode

import numpy as np

from luciola.campaign import policy
from luciola.campaign.ownership import ResultFiles
from luciola.campaign.plan import Action, Plan
from luciola.campaign.state import Campaign
from luciola.settings import Settings
from luciola.settings.formulas import numbers_of
from luciola.structures.frame import Frame
from luciola.structures.spaces.base import Space
from luciola.targets.base import Target

_UNBEGUN = Plan("search", steps=0)
_TEACHERS = 4  # formulas beyond which more do not shorten the default patience


class _Shared:
    """Reads each file once for all members."""

    def __init__(self, campaign: Campaign) -> None:
        self.campaign, self.plan, self.calls = campaign, cache(campaign.plan), cache(campaign.calls)


@dataclass(frozen=True, eq=False, kw_only=True)
class Member(Campaign):
    shared: _Shared

    @cached_property
    def space(self) -> Space:
        return self.shared.campaign.space.with_placed(self.settings.system.numbers)

    @cached_property
    def target(self) -> Target:
        return self.shared.campaign.target

    @cached_property
    def data(self) -> list[Frame]:
        return self.shared.campaign.data

    @cached_property
    def seeds(self) -> list[Frame]:
        return self.own(self.shared.campaign.seeds)

    @cached_property
    def results(self) -> ResultFiles:
        return self.shared.campaign.results

    def own(self, frames: list[Frame]) -> list[Frame]:
        key = self.space.numbers.tobytes()
        return [frame for frame in frames if frame.is_candidate and frame.numbers.tobytes() == key]

    def calls(self, through: int) -> list[Frame]:
        return self.own(self.shared.calls(through))

    def neighbours(self, through: int) -> list[Frame]:
        calls, own = self.shared.calls(through), set(self.calls(through))
        return [label for label in self.labels(calls) if label.is_candidate and label not in own]

    def plan(self, index: int) -> Plan:
        return self.shared.plan(index).parts.get(self.folder.formula, _UNBEGUN)

    def rests(self, index: int) -> bool:
        """A formula that kept failing is tried again only by the next run."""
        plan, running = self.plan(index), self.shared.plan(index).action != "stop"
        failed = plan.action == "stop" and plan.reason == policy.TARGET_FAILED
        return (failed and running) or policy.is_finished(self.settings, plan)

    def rng(self, index: int, step: str) -> np.random.Generator:
        return super().rng(index, f"{step} {self.folder.formula}")


def members(campaign: Campaign) -> list[Campaign]:
    """One for each formula. A campaign of one formula is its own."""
    if not campaign.settings.system.is_sweep:
        return [campaign]
    shared = _Shared(campaign)
    share = _share(campaign, shared.calls(campaign.folder.last_collected()))
    return [
        Member(
            replace(campaign.folder, formula=formula),
            _settings_of(campaign.settings, formula, share),
            campaign.physics,
            campaign.substrate_record,
            shared=shared,
        )
        for formula in campaign.settings.system.formulas
    ]


def _share(campaign: Campaign, calls: list[Frame]) -> int:
    """Each formula's budget. What an earlier config has spent beyond that is taken off all."""
    settings = campaign.settings
    used = Counter(call.numbers.tobytes() for call in calls if call.is_candidate)
    spent = [
        used.pop(campaign.space.with_placed(numbers_of(formula)).numbers.tobytes(), 0)
        for formula in settings.system.formulas
    ]
    references = sum(not call.is_candidate for call in calls)
    reserve = max(sum(reference.calls for reference in settings.references_to_compute), references)
    left = settings.budget.target_calls - reserve - used.total()
    spent.sort()
    while spent and spent[-1] > left // len(spent):
        left -= spent.pop()
    return left // len(spent) if spent else 0


def _settings_of(settings: Settings, formula: str, share: int) -> Settings:
    count, selection = len(settings.system.formulas), settings.selection
    initial = selection.initial and math.ceil(selection.initial / count)
    own = settings.model_copy(
        update={
            "system": settings.system.model_copy(update={"formula": formula}),
            "selection": selection.model_copy(
                update={"batch": math.ceil(selection.batch / count), "initial": initial}
            ),
            "rerank": type(settings.rerank)(),
        }
    )
    patience = own.budget.patience
    if not patience and not selection.freeze:  # the others' labels teach its model too
        usual = policy.patience(own) / min(count, _TEACHERS)
        patience = max(math.ceil(usual), 4 * own.selection.batch)
    budget = own.budget.model_copy(update={"target_calls": share, "patience": patience})
    return own.model_copy(update={"budget": budget})


def joined(campaign: Campaign, plans: dict[Campaign, Plan], calls: list[Frame], since: int) -> Plan:
    """The sweep's plan, from its members'."""
    settings, reason = campaign.settings, ""
    if policy.keeps_failing(settings, calls, since):
        plans = {
            member: plan
            if policy.is_finished(member.settings, plan)
            else Plan("stop", policy.TARGET_FAILED, limits=policy.limits(member.settings))
            for member, plan in plans.items()
        }
    reasons = [plan.reason for plan in plans.values()]
    if all(plan.action == "stop" for plan in plans.values()):
        reason = policy.TARGET_FAILED if policy.TARGET_FAILED in reasons else mode(reasons)
    parts = {member.folder.formula: plan for member, plan in plans.items()}
    action: Action = "stop" if reason else "search"
    return Plan(action, reason, since, len(calls), limits=policy.limits(settings), parts=parts)


def is_finished(campaign: Campaign, index: int) -> bool:
    """Whether running the campaign again, after plan `index`, has nothing to add."""
    return policy.is_settled(campaign.settings, campaign.plan(index)) and all(
        policy.is_finished(member.settings, member.plan(index)) for member in members(campaign)
    )
