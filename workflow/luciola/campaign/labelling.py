"""The steps `label` and `collect`."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from luciola.campaign.driver import require_recorded_physics
from luciola.campaign.folder import CALLS, JOB
from luciola.campaign.journal import OutOfCallsError, open_journal
from luciola.campaign.state import Campaign
from luciola.search.verification import Verifier
from luciola.settings.model import Verification
from luciola.store.frames import read_frames, write_frames

_STIFFNESS = 10.0  # eV/Å², assumed at the start of a short relaxation


def label(campaign: Campaign, index: int, job: int, lost: str = "") -> None:
    """One structure through the target: a single point, a short relaxation or a verification.

    With `lost`, the job could not be run, and only what it left behind is recorded.
    """
    require_recorded_physics(campaign)
    plan, settings = campaign.plan(index), campaign.settings
    request, minimum = plan.frames[job], None
    # The budget may have been lowered since the plan was made.
    left = settings.budget.target_calls - plan.calls_before
    allotment = min(plan.allotment, left // len(plan.frames) + (job < left % len(plan.frames)))
    with open_journal(campaign, request, allotment, lost) as journal:
        verifying = plan.action == "verify"
        # A replay must take the same steps, so all of this comes from the plan.
        optimiser = Verifier(
            campaign.cluster,
            journal.evaluate,
            Verification(**plan.limits["verification"]),
            plan.hessians[job] if verifying else _STIFFNESS * np.eye(request.positions.size),
            np.random.default_rng(list(request.positions.tobytes())),
        )
        with suppress(OutOfCallsError):
            if verifying:
                minimum = optimiser.run(request.positions)
            elif plan.steps == 1 or campaign.target.relaxes:
                journal.evaluate(request.positions, request.purpose, plan.steps)
            else:
                optimiser.relax(request.positions, request.purpose, plan.steps)
        journal.close()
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
