"""The step `select`, which makes the next round's plan of what the searches have decided."""

from dataclasses import replace

from luciola.campaign.folder import CANDIDATES, MODEL, PLAN
from luciola.campaign.ownership import require_room
from luciola.campaign.plan import Decision, Plan
from luciola.campaign.planning import planned
from luciola.campaign.state import Campaign
from luciola.store.hdf5 import read_arrays


def select(campaign: Campaign, index: int) -> None:
    plan, folder = next_plan(campaign, index), campaign.folder
    if plan.reason:  # Snakemake is about to delete the results, even if they were edited
        require_room(folder, campaign.settings.system)
        campaign.results.keep_changed()
    plan.save(folder.path(PLAN, index))
    # Only the latest are read again, and a long campaign would pile up gigabytes of them.
    for pattern in (MODEL, CANDIDATES):
        old = folder.path(pattern, index - 3)
        for path in old.parent.glob(f"**/{old.name}"):
            path.unlink()


def decided(campaign: Campaign, index: int, name: str) -> dict[str, Decision]:
    """By the search of a round. Candidates of format 1 hold no decision."""
    path = campaign.folder.path(CANDIDATES, index, problem=name)
    arrays, meta = read_arrays(path, "candidates") if path.exists() else ({}, {})
    return Plan.from_flat(arrays, meta).decisions if "decisions" in meta else {}


def next_plan(campaign: Campaign, index: int) -> Plan:
    """A problem that was not searched stays as it is."""
    last = campaign.plan(index - 1)
    decisions = {
        problem: decided(campaign, index - 1, problem.name).get(problem.name)
        or replace(last.decision(problem.name), requests=())
        for problem in campaign.problems()
    }
    return planned(campaign, index, decisions)
