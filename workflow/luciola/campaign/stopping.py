"""When a search ends, when it is taken up again, and when a campaign has nothing left to do."""

import math
from dataclasses import replace
from typing import Any

from luciola.campaign.budget import search_calls_left
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.problem import Problem
from luciola.campaign.state import Campaign
from luciola.settings import Settings
from luciola.settings.model import Verification

TARGET_FAILED = "target_failed"
_SEARCH_LIMITS = {"patience", "patience_generations", "stop_below", "search_rounds"}


def why_ended(decision: Decision) -> str:
    """Why the search is over. A target that fails interrupts it, and so does an interlude."""
    if decision.reason == TARGET_FAILED:
        return decision.ended
    return "" if decision.action == "search" or decision.interlude else decision.reason


def _has_more_calls(settings: Settings, last: Decision) -> bool:
    return last.action != "search" and (
        settings.budget.target_calls > last.limits["budget"]["target_calls"]
    )


def _reopens(settings: Settings, last: Decision) -> bool:
    """Whether a search that had stopped goes on: it never ended, or the user has asked for more."""
    if last.action == "search":
        return False
    old, new = last.limits["budget"], settings.budget
    changed = {key for key in _SEARCH_LIMITS & old.keys() if getattr(new, key) != old[key]}
    if new.patience and old["patience"] and new.patience < old["patience"]:
        changed.remove("patience")  # as it is when a sweep grows
    why = why_ended(last)
    return not why or (why == "budget" and _has_more_calls(settings, last)) or bool(changed)


def _asks_the_same(settings: Settings, limits: dict[str, Any]) -> bool:
    """The budget aside. A key that the record lacks has its default."""
    then = limits | {"verification": Verification(**limits["verification"]).model_dump()}
    return then | {"budget": None} == settings.limits | {"budget": None}


def is_finished(settings: Settings, last: Decision) -> bool:
    """Whether it is a stop that has done all that a problem's settings ask."""
    if last.action != "stop" or last.reason == TARGET_FAILED:
        return False
    goes_on = _reopens(settings, last) or _has_more_calls(settings, last)
    return _asks_the_same(settings, last.limits) and not goes_on


def rests(problem: Problem, last: Decision, resumed: bool) -> bool:
    """Whether the rounds go on without it. One that kept failing waits for the next run."""
    failed = last.action == "stop" and last.reason == TARGET_FAILED
    return (failed and not resumed) or is_finished(problem.settings, last)


def has_ended(campaign: Campaign, resumed_at: int) -> bool:
    """Whether the run that began at plan `resumed_at` is over. A failure gets a try in each run."""
    index = campaign.folder.latest_round()
    if index < 0 or not (plan := campaign.plan(index)).reason:
        return False
    if plan.reason == TARGET_FAILED or plan.unfinished:
        return index > resumed_at
    return _asks_the_same(campaign.settings, plan.limits) and all(
        is_finished(problem.settings, plan.decision(problem.name))
        for problem in campaign.problems()
    )


def outlook(settings: Settings, last: Decision, ledger: Ledger, starting: bool = False) -> Decision:
    """What follows the round that `last` began. While `starting`, no model has been searched."""
    budget, reopened = settings.budget, _reopens(settings, last)
    afresh = reopened or last.reason == TARGET_FAILED or _has_more_calls(settings, last)
    ended = "" if reopened else why_ended(last)
    since = len(ledger) if afresh and not last.interlude else last.since
    decision = Decision(since=since, limits=settings.limits)
    if ledger.keeps_failing(budget.failures_in_a_row, since):
        return replace(decision, action="stop", reason=TARGET_FAILED, ended=ended)

    # A few leftover calls are not worth a wait in the queue; verification gets them.
    every_call = (reopened and not last.interlude) or math.isinf(ledger.lowest)
    smallest_round = 1 if every_call else settings.selection.batch
    most_rounds = math.inf if budget.search_rounds is None or starting else budget.search_rounds
    if budget.stop_below is not None and ledger.lowest <= budget.stop_below:
        return search_ended(decision, "stop_below", ledger)
    if ended and ended != "stop_below":
        return search_ended(decision, ended, ledger)
    if 2 * search_calls_left(settings, len(ledger), since) < smallest_round:
        return search_ended(decision, "budget", ledger)
    if ledger.rounds_searched(since) >= most_rounds:
        return search_ended(decision, "search_rounds", ledger)
    if not reopened and ledger.calls_without_gain(since) >= settings.patience:
        return search_ended(decision, "patience", ledger)
    return replace(decision, interlude=reopened)


def search_ended(decision: Decision, reason: str, ledger: Ledger) -> Decision:
    """On to verification, if there is a label to verify."""
    if ledger.candidates:
        return replace(decision, action="verify", reason=reason)
    failed = any(call.is_candidate for call in ledger.calls)
    return replace(decision, action="stop", reason=TARGET_FAILED if failed else reason)
