"""A look at the first job before the whole campaign is queued."""

from pathlib import Path

from luciola.campaign import driver
from luciola.campaign.folder import JOB, round_name
from luciola.campaign.state import Campaign
from luciola.campaign.strategies import strategy_for
from luciola.errors import LuciolaError
from luciola.launcher.jobs import ranks
from luciola.launcher.profiles import Profile
from luciola.launcher.run import Launch
from luciola.store.frames import read_frames
from luciola.targets.base import Run


def write_first_inputs(campaign: Campaign, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise LuciolaError(f"{folder} is not empty; name a new folder for the inputs")
    first = strategy_for(campaign.problems()[0], campaign.givens).first_structures()[0]
    campaign.target.write_inputs(Run(first, folder))


def try_first_job(campaign: Campaign, profile: Profile, options: list[str]) -> str:
    """Run it, unless it has run. It is the campaign's own first call, so nothing is wasted."""
    path = campaign.folder.path(JOB, 0)
    if not strategy_for(campaign.problems()[0], campaign.givens).needs_first_labels:
        raise LuciolaError(
            "with `data`, or learning off, no job comes before the search; use `luciola run`"
        )
    if path.exists() and read_frames(path)[-1].error:
        driver.set_aside_failures(campaign)
    if not path.exists():
        Launch(campaign, profile, options, [JOB.format(round=round_name(0), job=0)]).run()
    call = read_frames(path)[-1]
    if call.error:
        folder = campaign.folder.calculations / call.relaxation
        raise LuciolaError(f"the first job failed: {call.error}\nIts output is in {folder}")
    resources, calls = profile.resources("label"), campaign.settings.budget.target_calls
    each = 1 if resources.get("mpi") else profile.threads("label")
    cores = ranks(resources) * resources.get("cpus_per_task", each)
    return (
        f"The first call gave {call.energy:.4f} eV in {call.seconds:.1f} s on {cores} cores.\n"
        f"At that rate {calls} calls take {calls * cores * call.seconds / 3600:.3g} core-hours."
    )
