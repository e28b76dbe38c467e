"""Starting and resuming: the recorded physics, and the claim on the folder."""

import atexit
from itertools import chain
from typing import Any

from luciola.campaign.journal import finished_calls
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.store.lease import Lease, acquire, holder, leases


def changed_physics(campaign: Campaign) -> list[str]:
    if not campaign.folder.settings.exists():
        return []
    return _differences(campaign.folder.record()["physics"], campaign.physics)


def require_recorded_physics(campaign: Campaign) -> None:
    """A job's guard against a POTCAR that was replaced while the campaign ran."""
    if changes := _differences(campaign.physics, campaign.present_physics()):
        raise LuciolaError(f"the physics has changed under the campaign: {'; '.join(changes)}")


def _differences(old: dict[str, Any], new: dict[str, Any]) -> list[str]:
    return [
        f"{key} was {old.get(key)!r} and is now {new.get(key)!r}"
        for key in sorted(old.keys() | new.keys())
        if old.get(key) != new.get(key)
    ]


def attempts(campaign: Campaign) -> int:
    """Of one job. Beyond the user's retries, one records the last death and two are spare."""
    settings = campaign.settings
    # Any of a job's structures may kill it.
    several = settings.sampling.generations or (settings.target.structures_per_job or 1) > 1
    return (settings.target.retries + 4) * (4 if several else 1)


def running_driver(campaign: Campaign) -> Lease | None:
    return holder(campaign.folder.drivers)


def already_running(campaign: Campaign) -> LuciolaError:
    owner = leases(campaign.folder.drivers)[-1].owner
    return LuciolaError(
        f"the campaign in {campaign.folder.root} is already running, as process {owner['pid']} "
        f"on {owner['host']}"
    )


def claim(campaign: Campaign) -> Lease:
    """Become the folder's one driver until this process ends."""
    lease = acquire(campaign.folder.drivers)
    if lease is None:
        raise already_running(campaign)
    atexit.register(lease.release)
    return lease


def set_aside_failures(campaign: Campaign) -> None:
    """If no call has succeeded, clear the way for a mended config to start from the top."""
    if has_labels(campaign):
        return
    lease = claim(campaign)
    aside = campaign.folder.root / "abandoned" / str(lease.number)
    aside.mkdir(parents=True)
    for name in ("results", "calculations", "rounds", "settings.json"):
        if (path := campaign.folder.root / name).exists():
            path.rename(aside / name)
    lease.release()


def has_labels(campaign: Campaign) -> bool:
    """Rounds count too: a user may have cleared out calculations/."""
    folder = campaign.folder
    return any(
        not call.error
        for call in chain(finished_calls(folder), folder.calls(folder.last_collected()))
    )
