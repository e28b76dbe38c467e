"""How the budget is shared: among problems, between search and verification, and within a round."""

import math
import statistics
from collections.abc import Sequence

from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Plan
from luciola.campaign.requests import Request
from luciola.settings import Settings

_CALLS_PER_ISOMER = 11  # held back for a verification; most take far fewer, and a floppy one more
_FEWEST, _USUAL, _PLENTY = 3, 8, 30  # calls of a verification


def equal_share(calls: int, spent: Sequence[int]) -> int:
    """Each problem's share of `calls`. What one has `spent` beyond that is taken off all."""
    spent = sorted(spent)
    while spent and spent[-1] > calls // len(spent):
        calls -= spent.pop()
    return calls // len(spent) if spent else 0


def search_calls_left(settings: Settings, used: int, since: int = 0) -> int:
    """Calls that the search may still use. The rest is held back for verification."""
    fresh = max(settings.budget.target_calls - since, 0)
    affordable = max(fresh // 3, min(_CALLS_PER_ISOMER, fresh // 2))
    reserve = min(settings.verification.isomers * _CALLS_PER_ISOMER, affordable)
    return settings.budget.target_calls - reserve - used


def search_allotment(settings: Settings, used: int, jobs: int, steps: int = 1) -> int:
    """Each job's steps, and its retries as far as the budget covers them."""
    left = settings.budget.target_calls - used
    return min(steps + settings.target.retries, left // max(jobs, 1))


def most_wasted(settings: Settings, lowest: bool) -> int:
    """Verifications without a minimum. A target that defeats them does not get the whole budget."""
    return 1 + math.ceil(settings.verification.isomers / 3) + 3 * lowest


def verifications_now(settings: Settings, ledger: Ledger, waiting: int, lowest: bool) -> int:
    """How many of the waiting isomers to begin. `lowest` says that the first is the best so far.

    That one has the calls to itself unless there are plenty for all. Another is begun only with
    calls enough to finish it, going by the verifications so far.
    """
    left = settings.budget.target_calls - len(ledger)
    if lowest and left < waiting * _PLENTY:
        return int(left >= _FEWEST)
    lengths = [*map(len, ledger.verifications())]
    needed = max(_USUAL, math.ceil(1.25 * statistics.median(lengths or [0])))
    return max(min(waiting, left // needed), int(lowest), 0)


def verification_allotment(settings: Settings, used: int, jobs: int) -> int:
    most = 40 + len(settings.system.numbers) + 2 * settings.verification.probes
    return min((settings.budget.target_calls - used) // max(jobs, 1), most)


def checks_now(left: int, spare: bool = False) -> int:
    """How many labels can be checked; with `spare`, leaving enough for a verification."""
    return max((left + 1) // 2 if not spare else (left - _CALLS_PER_ISOMER) // 2, 0)


def allotment_now(settings: Settings, plan: Plan, request: Request) -> int:
    """What the plan reserved, unless the budget has been lowered since it was made."""
    left = settings.budget.target_calls - plan.calls_before
    charged = [each for each in plan.requests if each.is_charged]
    if not request.is_charged or sum(each.calls for each in charged) <= left:
        return request.calls
    each, more = divmod(left, len(charged))
    return min(request.calls, each + (charged.index(request) < more))
