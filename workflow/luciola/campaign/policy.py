"""When to search, when to verify, when to stop, and how the budget is shared."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from luciola.campaign.plan import SAMPLED, Action, Plan
from luciola.settings import Settings
from luciola.structures.frame import Frame

TARGET_FAILED = "target_failed"
_CALLS_PER_ISOMER = 11  # what a verification usually takes
_SEARCH_LIMITS = {"patience", "patience_generations", "stop_below", "search_rounds"}
_LONGEST_RELAXATION = 200  # calls
_STALLED = 10  # calls without a gain
GAIN = 0.01  # eV that renew the patience


@dataclass(frozen=True)
class Outlook:
    action: Action
    reason: str
    since: int


def limits(settings: Settings) -> dict[str, Any]:
    """The settings that a decision to stop depends on."""
    asked = settings.model_dump(include={"budget", "verification"})
    if settings.rerank.targets:
        asked["rerank"] = settings.rerank.model_dump()
    if settings.system.is_sweep:
        asked |= {"formulas": [*settings.system.formulas], "references": settings.references}
    return asked


def _reopens(settings: Settings, plan: Plan) -> bool:
    """Whether a search that has ended goes on, because the user has asked for more."""
    if plan.action == "search":
        return False
    old, new = plan.limits["budget"], settings.budget
    changed = {key for key in _SEARCH_LIMITS & old.keys() if getattr(new, key) != old[key]}
    if new.patience and old["patience"] and new.patience < old["patience"]:
        changed.remove("patience")  # as it is when a sweep grows
    return plan.reason == TARGET_FAILED or new.target_calls > old["target_calls"] or bool(changed)


def is_settled(settings: Settings, plan: Plan) -> bool:
    """Whether `plan` is a stop that, the budget aside, has done all that these settings ask."""
    same = plan.limits | {"budget": None} == limits(settings) | {"budget": None}
    return plan.action == "stop" and same and not plan.unfinished


def is_finished(settings: Settings, plan: Plan) -> bool:
    return is_settled(settings, plan) and not _reopens(settings, plan)


def patience(settings: Settings) -> float:
    usual = max(40, 3 * len(settings.system.numbers), 4 * settings.selection.batch)
    return settings.budget.patience or (math.inf if settings.selection.freeze else usual)


def keeps_failing(settings: Settings, calls: Sequence[Frame], since: int) -> bool:
    most = settings.budget.failures_in_a_row
    # A job that has labels too shows that the target works.
    working = {call.relaxation for call in calls if not call.error}
    streak = sum(call.relaxation not in working for call in calls[since:][-most:]) == most
    # So does a large round, whatever became of its last few structures.
    return streak and all(call.error for call in calls if call.round == calls[-1].round)


def search_calls_left(settings: Settings, used: int, since: int) -> int:
    """Calls that the search may still use. The rest is held back for verification."""
    fresh = max(settings.budget.target_calls - since, 0)
    affordable = max(fresh // 3, min(_CALLS_PER_ISOMER, fresh // 2))
    reserve = min(settings.verification.isomers * _CALLS_PER_ISOMER, affordable)
    return settings.budget.target_calls - reserve - used


def search_steps(settings: Settings, used: int, since: int) -> tuple[int, int]:
    """How many structures the next round labels, and the calls for each."""
    left = search_calls_left(settings, used, since)
    steps = max(min(settings.selection.relax_steps, left), 1)
    return min(settings.selection.batch, left // steps), steps


def sampling_calls(settings: Settings) -> int:
    """The most that one generation on the target takes, isolated atoms included."""
    sampling = settings.sampling
    structures = max(len(sampling.formulas), 1) * sampling.particles + len(
        set(settings.system.numbers)
    )
    return structures * sampling.relax_steps


def is_sampling(settings: Settings, index: int, used: int) -> bool:
    """Whether round `index` is a generation on the target. It must fit the budget whole."""
    affordable = sampling_calls(settings) < search_calls_left(settings, used, 0)
    return index < settings.sampling.generations and affordable


def structures_per_job(settings: Settings, count: int) -> int:
    many_and_cheap = count > 32 and settings.target.calculator in ("emt", "xtb")
    return settings.target.structures_per_job or (math.ceil(count / 8) if many_and_cheap else 1)


def representative_steps(settings: Settings, used: int, count: int) -> tuple[int, int]:
    """Likewise for the full relaxations of a k-means start, which leave half of the calls."""
    left = search_calls_left(settings, used, 0)
    return min(count, left), max(min(left // (2 * count), _LONGEST_RELAXATION), 1)


def search_allotment(settings: Settings, used: int, jobs: int, steps: int = 1) -> int:
    """Each job's steps, and its retries as far as the budget covers them."""
    return min(
        steps + settings.target.retries, (settings.budget.target_calls - used) // max(jobs, 1)
    )


def verification_shares(
    settings: Settings, calls: Sequence[Frame], since: int, waiting: int
) -> tuple[int, int]:
    """How many of the waiting isomers to relax now, and the calls for each.

    A few converged minima are worth more than many half-relaxed ones. A target too noisy to
    converge gets three tries for each isomer, not the whole budget.
    """
    left = settings.budget.target_calls - len(calls)
    tries = len({call.relaxation for call in calls[since:] if call.parent})
    affordable = max(left // _CALLS_PER_ISOMER, min(left, 1))
    jobs = max(min(waiting, affordable, 3 * settings.verification.isomers - tries), 0)
    most = 40 + len(settings.system.numbers) + 2 * settings.verification.probes
    return jobs, min(left // max(jobs, 1), most)


def _calls_without_gain(calls: Sequence[Frame], since: int) -> int:
    best, last_gain = math.inf, since
    for count, call in enumerate(calls, 1):
        gains = call.is_candidate and not call.error and call.energy < best - GAIN
        best = call.energy if gains else best
        if gains or call.purpose in SAMPLED:
            last_gain = max(count, since)
    return len(calls) - last_gain


def is_scouting(settings: Settings, index: int, calls: Sequence[Frame]) -> bool:
    """Once the default search has stalled, every other round looks for other families."""
    stalled = _calls_without_gain(calls, 0) >= _STALLED and index % 2 == 0
    return stalled and settings.surrogate.learn and not settings.search.keeps_agents


def exploration(settings: Settings, index: int, calls: Sequence[Frame]) -> float:
    return settings.selection.exploration * (2 if is_scouting(settings, index, calls) else 1)


def outlook(settings: Settings, plan: Plan, calls: Sequence[Frame]) -> Outlook:
    """What follows the round that `plan` began; `calls` includes that round's."""
    budget, reopened = settings.budget, _reopens(settings, plan)
    since = len(calls) if reopened else plan.since
    if keeps_failing(settings, calls, since):
        return Outlook("stop", TARGET_FAILED, since)

    lowest = min((c.energy for c in calls if c.is_candidate and not c.error), default=math.inf)
    searched = len({call.round for call in calls[since:] if call.purpose == "search"})
    sampling = bool(calls) and is_sampling(settings, calls[-1].round + 1, len(calls))
    # A few leftover calls are not worth a wait in the queue; verification gets them.
    smallest_round = 1 if reopened or math.isinf(lowest) else settings.selection.batch
    if budget.stop_below is not None and lowest <= budget.stop_below:
        reason = "stop_below"
    elif plan.action != "search" and not reopened and plan.reason != "stop_below":
        reason = plan.reason
    elif 2 * search_calls_left(settings, len(calls), since) < smallest_round:
        reason = "budget"
    elif budget.search_rounds is not None and searched >= budget.search_rounds and not sampling:
        reason = "search_rounds"
    elif _calls_without_gain(calls, since) >= patience(settings):
        reason = "patience"
    elif plan.action == "search" and plan.steps and not plan.frames:
        reason = "exhausted"
    else:
        return Outlook("search", "", since)
    if math.isinf(lowest):
        failed = any(call.error and call.is_candidate for call in calls)
        return Outlook("stop", TARGET_FAILED if failed else reason, since)
    return Outlook("verify", reason, since)
