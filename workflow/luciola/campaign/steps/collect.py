"""The step `collect`, which joins a round's calls, failed ones too, in the order of the plan."""

from luciola.campaign.folder import CALLS, JOB
from luciola.campaign.state import Campaign
from luciola.store.frames import read_frames, write_frames


def collect(campaign: Campaign, index: int) -> None:
    jobs = range(len(campaign.plan(index).job_sizes))
    calls = [call for job in jobs for call in read_frames(campaign.folder.path(JOB, index, job))]
    write_frames(campaign.folder.path(CALLS, index), calls)
    for call in calls:
        if call.error:
            print(f"calculations/{call.relaxation}, call {call.step}: {call.error}")
