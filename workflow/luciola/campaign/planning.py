"""From the problems' decisions to a round's plan: whether it goes on, its side work and jobs."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import batched, groupby
from statistics import mode

from luciola.campaign import references, reranking
from luciola.campaign.plan import Decision, Plan
from luciola.campaign.problem import Problem
from luciola.campaign.requests import Request
from luciola.campaign.state import Campaign
from luciola.campaign.stopping import TARGET_FAILED, is_finished, why_ended
from luciola.settings import Settings


def planned(campaign: Campaign, index: int, decisions: Mapping[Problem, Decision]) -> Plan:
    settings, ledger = campaign.settings, campaign.ledger(index - 1)
    last = campaign.plan(index - 1) if index else Plan({})
    resumed = bool(last.reason)
    since = len(ledger) if resumed else last.since
    if ledger.keeps_failing(settings.budget.failures_in_a_row, since):
        decisions = {problem: _given_up(problem, each) for problem, each in decisions.items()}
    over = all(each.action == "stop" for each in decisions.values())

    def side_work(again: bool) -> list[Request]:
        reranked = reranking.requests(campaign, ledger, decisions, again) if over else []
        return reranked + references.requests(campaign, ledger, again, over)

    def named(requests: Sequence[Request]) -> list[Request]:
        return [replace(each, frame=campaign.named(index, each.frame)) for each in requests]

    side, reasons = named(side_work(again=resumed)), [each.reason for each in decisions.values()]
    own = {p.name: replace(d, requests=named(d.requests)) for p, d in decisions.items()}
    groups = [decision.requests for decision in own.values()]
    groups += [[*group] for _, group in groupby(side, lambda r: (r.frame.parent, r.frame.theory))]
    sizes = [size for group in groups for size in _job_sizes(settings, len(group))]
    plan = Plan(own, side, sizes, since=since, calls_before=len(ledger), limits=settings.limits)
    if side or not over:
        return plan
    reason = TARGET_FAILED if TARGET_FAILED in reasons else mode(reasons)
    return replace(plan, reason=reason, unfinished=bool(side_work(again=True)))


def _given_up(problem: Problem, decision: Decision) -> Decision:
    if is_finished(problem.settings, decision):
        return decision
    ended, limits = why_ended(decision), problem.settings.limits
    return Decision("stop", TARGET_FAILED, decision.since, ended, limits=limits)


def _job_sizes(settings: Settings, count: int) -> Iterator[int]:
    many_and_cheap = count > 32 and settings.target.calculator in ("emt", "xtb")
    size = settings.target.structures_per_job or (math.ceil(count / 8) if many_and_cheap else 1)
    return map(len, batched(range(count), size, strict=False))
