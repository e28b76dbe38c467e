"""The process that drives a campaign: its claim on the folder, and a new start."""

import atexit
import os
import signal
import threading
import time

from luciola.campaign.folder import PLAN
from luciola.campaign.ownership import calculation_folders
from luciola.campaign.physics import has_labels
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.store.lease import Lease, acquire, holder, leases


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
        f"on {owner['host']}; `luciola stop` ends it"
    )


def claim(campaign: Campaign) -> Lease:
    """Become the folder's one driver until this process ends."""
    lease = acquire(campaign.folder.drivers)
    if lease is None:
        raise already_running(campaign)
    atexit.register(lease.release)
    return lease


def obey_stop(lease: Lease) -> None:
    """From now on, and while the lease is held, `luciola stop` is a Ctrl-C."""

    def watch() -> None:
        while not (lease.is_given_up or lease.should_stop):
            time.sleep(1)
        if not lease.is_given_up:
            os.kill(os.getpid(), signal.SIGINT)

    threading.Thread(target=watch, daemon=True).start()


def set_aside_failures(campaign: Campaign) -> None:
    """If no call has succeeded, clear the way for a mended config to start from the top."""
    if has_labels(campaign):
        return
    lease = claim(campaign)
    folder = campaign.folder
    aside = folder.root / "abandoned" / str(lease.number)
    aside.mkdir(parents=True)
    rounds = [folder.path(PLAN, index).parent for index in folder.rounds()]
    campaign.results.open_register()
    results = campaign.results.made()
    for path in (*results, *calculation_folders(folder), *rounds, folder.settings):
        if path.exists():
            moved = aside / path.relative_to(folder.root)
            moved.parent.mkdir(parents=True, exist_ok=True)
            path.rename(moved)
    lease.release()
