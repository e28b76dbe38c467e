"""Makes again what is missing or damaged in a campaign's folder. The target is never called."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from luciola.campaign import driver
from luciola.campaign.folder import (
    CALLS,
    CANDIDATES,
    JOB,
    KEY,
    MODEL,
    PLAN,
    RESULTS,
    STUDY_MARK,
    VALIDATION_MARK,
    Folder,
)
from luciola.campaign.plan import Plan
from luciola.campaign.state import Campaign
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import first_plan
from luciola.campaign.steps.select import next_plan
from luciola.campaign.steps.train import train
from luciola.errors import DamagedError, LuciolaError
from luciola.store.frames import write_frames
from luciola.store.hdf5 import kind_if_whole, read_arrays


def repair(campaign: Campaign) -> None:
    """Afterwards every file that a step will read is whole, or is one that a rule makes."""
    folder = campaign.folder
    lease = driver.running_driver(campaign)
    if not folder.is_begun or (lease and lease.proves_alive()):
        return
    _repair_inputs(campaign)
    damaged = [path for path in _working_files(folder) if not kind_if_whole(path)]
    for path in damaged:
        _say(path, "is damaged, and will be made again")
        path.unlink()
    last = _last_round(campaign)
    trained = any(folder.path(pattern, last).exists() for pattern in (MODEL, CANDIDATES))
    for index in range(last + trained):
        _repair_calls(campaign, index)
    if last >= 0 and not _plan_if_whole(campaign, last):
        _plan_again(campaign, last)
    # Snakemake looks no further back than the candidates.
    candidates = folder.path(CANDIDATES, last)
    if not folder.path(MODEL, last).exists() or candidates.name in (p.name for p in damaged):
        candidates.unlink(missing_ok=True)
    for path in candidates.parent.glob(f"**/{candidates.name}"):
        if "decisions" not in read_arrays(path, "candidates")[1]:  # format 1 left them to `select`
            path.unlink()
    _repair_model(campaign)
    _repair_results(campaign)


def _say(path: Path, what: str) -> None:
    print(f"{path} {what}.", file=sys.stderr)


def _repair_inputs(campaign: Campaign) -> None:
    """A run writes them anew, but only if it has a job to do."""
    try:
        _ = Campaign.load(campaign.folder.root).givens
    except DamagedError as error:
        if campaign.recorded_physics:  # there is no config at hand
            raise
        campaign.save()
        print(f"{error}. It is written again from the config.", file=sys.stderr)


def _working_files(folder: Folder) -> Iterator[Path]:
    """Those of the last two rounds that rules make, and the runs of studies and validations."""
    for index in folder.rounds()[:2]:
        for pattern in (CALLS, MODEL, CANDIDATES):
            path = folder.path(pattern, index)
            yield from path.parent.glob(f"**/{path.name}")
        yield from folder.path(JOB, index).parent.glob("[0-9]*.h5")
    for name in ("study", "validation"):
        yield from folder.root.glob(f"{name}/{KEY}/*.h5")


def _plan_if_whole(campaign: Campaign, index: int) -> Plan | None:
    with suppress(DamagedError):
        return campaign.plan(index)
    return None


def _last_round(campaign: Campaign) -> int:
    """The last with a plan or a call. A later one, whose plan is damaged, is planned anew."""
    folder = campaign.folder
    for index in folder.rounds():
        if _plan_if_whole(campaign, index) or folder.surviving_calls(index):
            return index
        if (path := folder.path(PLAN, index)).exists():
            _say(path, "is damaged, and will be made again")
            path.unlink()
    return -1


def _repair_calls(campaign: Campaign, index: int) -> None:
    """Those of a finished round, from its jobs' files or else from their journals."""
    folder, path = campaign.folder, campaign.folder.path(CALLS, index)
    if kind_if_whole(path):
        return
    plan, lost = _plan_if_whole(campaign, index), []
    for job, requests in enumerate(plan.jobs if plan else ()):
        if kind_if_whole(folder.path(JOB, index, job)):
            continue
        if all(_has_journal(folder, request.frame.relaxation) for request in requests):
            # Only a replay tells which call was the verified minimum.
            label(campaign, index, job, lost="its record is damaged")
        else:
            lost.append(folder.path(JOB, index, job))
    calls = folder.surviving_calls(index)
    if lost or not (plan or calls):
        raise LuciolaError(
            f"{path} is missing or damaged, and so are {(lost or [folder.path(PLAN, index)])[0]} "
            "and the calculations that it could be rebuilt from. Restore it from a backup, or keep "
            f"the other labels by running in a new directory with `data: {folder.root}/"
            f"{CALLS.format(round='*')}`"
        )
    write_frames(path, calls)
    _say(path, f"was missing or damaged, and is rebuilt with {len(calls)} calls")


def _has_journal(folder: Folder, relaxation: str) -> bool:
    """Whether every run of the target that began there has left its record."""
    runs = {path.stem for path in (folder.calculations / relaxation).glob("**/call-[0-9]*")}
    records = (folder.calculations / relaxation / f"{name}.h5" for name in runs)
    return bool(runs) and all(map(kind_if_whole, records))


def _plan_again(campaign: Campaign, index: int) -> None:
    """As it was made, if that gives the round's calls. Else the round ends with them."""
    folder, path = campaign.folder, campaign.folder.path(PLAN, index)
    calls, before = folder.surviving_calls(index), folder.path(CANDIDATES, index - 1)
    earlier, plan = Campaign.load(folder.root), None
    with suppress(DamagedError):
        if not index or before.exists():
            plan = next_plan(earlier, index) if index else first_plan(earlier)
    if plan and {call.relaxation for call in calls} <= {r.frame.relaxation for r in plan.requests}:
        plan.save(path)
        _say(path, "was missing or damaged, and is made again")
    else:
        write_frames(folder.path(CALLS, index), calls)
        Plan({}, limits=campaign.settings.limits).save(path)
        _say(path, f"cannot be made again, so its round ends with the {len(calls)} calls it has")
    # Snakemake would run the round's jobs again if their plan were newer.
    oldest = min(file.stat().st_mtime for file in path.parent.rglob("*.h5")) - 1
    os.utime(path, (oldest, oldest))


def _repair_model(campaign: Campaign) -> None:
    """No rule makes the model of a campaign that has ended, and its map and its studies need it."""
    index, path = campaign.folder.latest_round(), campaign.folder.latest_model()
    if index > 0 and not path.exists() and campaign.plan(index).reason:
        _say(path, "is missing, and is being trained again")
        if not _plan_if_whole(campaign, index - 1):  # all that `train` asks of it is the action
            campaign.plan(index).save(campaign.folder.path(PLAN, index - 1))
        train(campaign, index - 1)


def _repair_results(campaign: Campaign) -> None:
    """Without its summary or its mark, a campaign writes all its results again."""
    files, root = campaign.results, campaign.folder.root
    # Those of a campaign without a register may show its secrets.
    unsafe = files.open_register() and campaign.settings.secrets
    summary = root / RESULTS["summary"]
    is_cut = summary.exists() and not summary.read_bytes().rstrip().endswith(b"\n}")
    if (missing := files.forget_missing()) and summary.exists():
        _say(missing[0], "is missing, so the results will be written again")
    if files.keep_changed() or missing or unsafe or is_cut:
        files.remove(summary)
        campaign.folder.unmark(VALIDATION_MARK, STUDY_MARK)
