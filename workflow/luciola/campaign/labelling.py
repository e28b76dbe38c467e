"""The steps `label` and `collect`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from luciola.campaign.doubts import BESIDE
from luciola.campaign.folder import CALLS, JOB
from luciola.campaign.journal import Journal, OutOfCallsError, open_journal
from luciola.campaign.physics import require_recorded_physics
from luciola.campaign.plan import Plan
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.search.descent import Descent
from luciola.search.isomers import accepted
from luciola.search.verification import Verifier
from luciola.search.vibrations import spring_hessian
from luciola.settings.model import Verification
from luciola.store.frames import read_frames, write_frames
from luciola.structures.frame import ATOM, BULK, CHECK, MOLECULE, RERANK, VERIFY, Frame
from luciola.structures.spaces import space_of
from luciola.structures.spaces.base import Space
from luciola.targets.plausibility import judge


def label(campaign: Campaign, index: int, job: int, lost: str = "") -> None:
    """The job's structures through the target, one after another.

    With `lost`, the job could not be run, and only what it left behind is recorded.
    """
    require_recorded_physics(campaign)
    whole = campaign.plan(index)
    plan, numbers = whole.jobs[job]
    calls = [call for number in numbers for call in _label(campaign, whole, plan, number, lost)]
    write_frames(campaign.folder.path(JOB, index, job), calls)


def _allotment(campaign: Campaign, whole: Plan, plan: Plan, request: Frame) -> int:
    """The plan's, unless the budget has been lowered since it was made."""
    left = campaign.settings.budget.target_calls - whole.calls_before
    charged = {
        frame: part.allotment
        for part in (whole, *whole.parts.values())
        for frame in part.frames
        if frame.purpose != RERANK
    }
    if request not in charged or sum(charged.values()) <= left:
        return plan.allotment
    each, more = divmod(left, len(charged))
    return min(plan.allotment, each + ([*charged].index(request) < more))


def _space_of(campaign: Campaign, request: Frame) -> Space:
    if request.purpose in (ATOM, MOLECULE, BULK):
        return space_of(request.numbers)
    return campaign.space.with_placed(request.numbers[len(campaign.substrate or ()) :])


def _label(campaign: Campaign, whole: Plan, plan: Plan, number: int, lost: str) -> list[Frame]:
    """A single point, a check of one, a short relaxation or a verification."""
    request, end = plan.frames[number], None
    allotment = _allotment(campaign, whole, plan, request)
    if request.purpose == RERANK:
        if not (second := campaign.second_target(request.theory)):  # no longer asked for
            return []
        if second.changes_since(request.theory):
            raise LuciolaError("the physics of a target of `rerank` has changed under the campaign")
        campaign = second
    else:  # an earlier run may have planned it, under a factory's earlier code
        request = replace(request, theory=campaign.theory)
    space = _space_of(campaign, request)
    if request.purpose == RERANK and not space.is_intact(request.positions, loosely=True):
        return [replace(request, error="it is too long for this target's box; set options.box")]
    begun = (campaign.folder.calculations / request.relaxation).exists()
    if lost and not begun and number % plan.per_job:
        return []  # the job never came this far, and its first structure has its death on record
    steps = 1 if request.purpose == ATOM else plan.steps
    with open_journal(campaign, request, allotment, lost) as journal:
        # A replay must take the same steps, so all of this comes from the plan and earlier rounds.
        limits = Verification(**(plan.limits or whole.limits)["verification"])
        rng = np.random.default_rng(list(request.positions.tobytes()))
        with suppress(OutOfCallsError):
            if request.purpose == CHECK:
                _check(space, journal, request, _earlier(campaign, request), rng)
            elif request.purpose == VERIFY:
                descent = Descent(space, journal.evaluate, plan.hessians[number], rng)
                earlier = judge(_earlier(campaign, request))
                end = Verifier(descent, limits, accepted(earlier, limits)).run(request.positions)
            elif steps == 1 or campaign.target.relaxes:
                journal.evaluate(request.positions, request.purpose, steps)
            else:
                springs = spring_hessian(space, request.positions)
                descent = Descent(space, journal.evaluate, springs, rng)
                descent.relax(request.positions, request.purpose, steps, limits.fmax)
        journal.close()
    return [
        end if end and end.name == call.name else replace(call, converged=False)
        for call in journal.calls
    ]


def _earlier(campaign: Campaign, request: Frame) -> list[Frame]:
    """The calls of earlier rounds on the same atoms, as they were stored."""
    return [
        call
        for call in campaign.folder.unjudged(request.round - 1)
        if call.is_candidate and np.array_equal(call.numbers, request.numbers)
    ]


def _check(
    space: Space, journal: Journal, request: Frame, earlier: list[Frame], rng: Generator
) -> None:
    """Calls right beside a label, until its energy is borne out or refuted."""
    index = min(
        range(len(earlier)), key=lambda i: np.abs(earlier[i].positions - request.positions).max()
    )
    while True:
        journal.evaluate(space.shaken(request.positions, BESIDE, rng), CHECK)
        verdicts = judge([*earlier, *journal.calls])
        # A target that has been caught out may make the same error twice.
        needed = 2 + any(call.votes < 0 for call in verdicts)
        if not 0 <= verdicts[index].votes < needed:
            return


def collect(campaign: Campaign, index: int) -> None:
    """Join the round's calls, failed ones too, in the order of the plan."""
    jobs = range(len(campaign.plan(index).jobs))
    calls = [call for job in jobs for call in read_frames(campaign.folder.path(JOB, index, job))]
    write_frames(campaign.folder.path(CALLS, index), calls)
    for call in calls:
        if call.error:
            print(f"calculations/{call.relaxation}, call {call.step}: {call.error}")
