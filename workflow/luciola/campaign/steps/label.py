"""The step `label`: one job's requests through the target, one after another."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from luciola.campaign.budget import allotment_now
from luciola.campaign.folder import JOB
from luciola.campaign.journal import OutOfCallsError, open_journal
from luciola.campaign.ledger import Ledger
from luciola.campaign.physics import require_recorded_physics
from luciola.campaign.plan import Plan
from luciola.campaign.requests import Job, Request
from luciola.campaign.state import Campaign
from luciola.settings.model import Verification
from luciola.store.frames import write_frames
from luciola.structures.frame import Frame


def label(campaign: Campaign, index: int, job: int, lost: str = "") -> None:
    """With `lost`, the job could not be run, and only what it left behind is recorded."""
    require_recorded_physics(campaign)
    plan, calls = campaign.plan(index), []
    for number, request in enumerate(plan.jobs[job]):
        begun = (campaign.folder.calculations / request.frame.relaxation).exists()
        # A lost job's death is on record once, and not for structures that it never came to.
        if begun or not (lost and number):
            calls += _calls(campaign, plan, request, lost)
    write_frames(campaign.folder.path(JOB, index, job), calls)


def _calls(campaign: Campaign, plan: Plan, request: Request, lost: str) -> list[Frame]:
    if not (assignment := request.assignment(campaign)):
        return []
    frame, end, asked = assignment.frame, None, Verification(**plan.limits["verification"])
    if frame.error:
        return [frame]

    def earlier() -> Ledger:
        ledger = replace(campaign.ledger(frame.round - 1), asked=asked)
        return ledger.only(lambda c: c.is_candidate and np.array_equal(c.numbers, frame.numbers))

    allotment = allotment_now(campaign.settings, plan, request)
    rng = np.random.default_rng(list(frame.positions.tobytes()))
    with open_journal(campaign, assignment, allotment, lost) as journal:
        with suppress(OutOfCallsError):
            end = request.carry_out(Job(assignment.space, journal, earlier, asked.fmax, rng))
        journal.close()
    return [
        end if end and end.name == call.name else replace(call, converged=False)
        for call in journal.calls
    ]
