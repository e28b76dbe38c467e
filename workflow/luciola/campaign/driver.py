"""Starting and resuming: the checks before any job, and the claim on the folder."""

import atexit
import json
from itertools import chain
from typing import Any

from ase.data import chemical_symbols

from luciola.campaign import policy
from luciola.campaign.earlier import OWN
from luciola.campaign.journal import finished_calls
from luciola.campaign.planning import needs_first_labels
from luciola.campaign.state import Campaign
from luciola.campaign.validation import sorted_out
from luciola.errors import LuciolaError
from luciola.settings.system import numbers_of
from luciola.store.hdf5 import read_arrays, require_known_version
from luciola.store.lease import Lease, acquire, holder, leases
from luciola.structures.generation import initial_structures
from luciola.surrogates import topology
from luciola.surrogates.models import model_kind


def check(campaign: Campaign) -> None:
    """Raise for anything that is bound to fail. Nothing is written."""
    _check_model(campaign)
    campaign.target.check()
    _check_first_labels(campaign)
    initial_structures(campaign.cluster, 1, campaign.rng(0, "check"))
    if (changes := changed_physics(campaign)) and has_labels(campaign):
        raise LuciolaError(
            f"the labels in {campaign.folder.root} were computed with other physics:\n  "
            + "\n  ".join(changes)
            + "\nRestore that, or run in another directory."
        )


def _check_model(campaign: Campaign) -> None:
    settings, numbers = campaign.settings, campaign.cluster.numbers
    if settings.surrogate.model == "topology" and len(numbers) > topology.MAX_ATOMS:
        raise LuciolaError(f"surrogate.model: topology takes up to {topology.MAX_ATOMS} atoms")
    if path := settings.surrogate.file:
        spec = read_arrays(path, model_kind(path))[1]["spec"]
        if missing := sorted(chemical_symbols[z] for z in set(numbers) - set(spec["elements"])):
            raise LuciolaError(f"surrogate.file: {path} was not trained on {', '.join(missing)}")
        if (kind := spec.get("model", "gnn")) != settings.surrogate.model:
            raise LuciolaError(f"surrogate.file: {path} needs surrogate.model `{kind}`")
        if kind == "coulomb" and not settings.surrogate.learn and len(numbers) not in spec["sizes"]:
            raise LuciolaError(f"surrogate.file: {path} knows no cluster of {len(numbers)} atoms")


def _check_first_labels(campaign: Campaign) -> None:
    settings, data = campaign.settings, campaign.data
    if settings.sampling.generations and not policy.is_sampling(settings, 0, 0):
        raise LuciolaError(
            f"one generation of sampling takes up to {policy.sampling_calls(settings)} calls; "
            "raise budget.target_calls"
        )
    if settings.validation.models:
        sorted_out(campaign)
    elif settings.surrogate.model != "gnn" and settings.surrogate.learn:
        # These models cannot judge an element, nor `coulomb` a size, that they have not seen.
        first = [frame.numbers.tolist() for frame in data if frame.purpose == OWN]
        if needs_first_labels(settings):
            sampled = settings.sampling.generations and settings.sampling.formulas
            first += map(numbers_of, sampled or [settings.system.formula])
        first = first or [frame.numbers.tolist() for frame in data]
        unseen = settings.surrogate.model == "coulomb" and len(campaign.cluster) not in map(
            len, first
        )
        if unseen or not set(chain(*first)).issuperset(settings.system.numbers):
            raise LuciolaError(
                f"the {settings.surrogate.model} model's first labels do not cover system.formula; "
                "add it to sampling.formulas, or set selection.initial"
            )


def changed_physics(campaign: Campaign) -> list[str]:
    path = campaign.folder.settings
    if not path.exists():
        return []
    record = json.loads(path.read_bytes())
    if "physics" not in record:
        raise LuciolaError(f"{path} is not Luciola's; run in another directory")
    require_known_version(record["format_version"], path)
    return _differences(record["physics"], campaign.physics)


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
