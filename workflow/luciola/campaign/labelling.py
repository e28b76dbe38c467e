"""The steps `label` and `collect`."""

from contextlib import suppress
from dataclasses import replace

from luciola.campaign.folder import CALLS, JOB
from luciola.campaign.journal import OutOfCallsError, open_journal
from luciola.campaign.state import Campaign
from luciola.search.verification import Verifier
from luciola.store.frames import read_frames, write_frames


def label(campaign: Campaign, index: int, job: int) -> None:
    """One structure through the target: a single point, or a whole verification."""
    plan, settings = campaign.plan(index), campaign.settings
    request, minimum = plan.frames[job], None
    # The budget may have been lowered since the plan was made.
    left = settings.budget.target_calls - plan.calls_before
    allotment = min(plan.allotment, left // len(plan.frames) + (job < left % len(plan.frames)))
    with open_journal(campaign, request, allotment) as journal:
        with suppress(OutOfCallsError):
            if plan.action == "verify":
                rng = campaign.rng(index, f"verify {job}")
                minimum = Verifier(
                    campaign.cluster,
                    journal.evaluate,
                    settings.verification,
                    plan.hessians[job],
                    rng,
                ).run(request.positions)
            else:
                journal.evaluate(request.positions, request.purpose)
        journal.catch_up()
    calls = [
        replace(call, converged=minimum is not None and call.step == minimum.step)
        for call in journal.calls
    ]
    write_frames(campaign.folder.path(JOB, index, job), calls)


def collect(campaign: Campaign, index: int) -> None:
    """Join the round's calls, failed ones too, in the order of the plan."""
    jobs = range(len(campaign.plan(index).frames))
    calls = [call for job in jobs for call in read_frames(campaign.folder.path(JOB, index, job))]
    write_frames(campaign.folder.path(CALLS, index), calls)
    for call in calls:
        if call.error:
            print(f"calculations/{call.relaxation}, call {call.step}: {call.error}")
