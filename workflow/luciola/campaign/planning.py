"""The steps `seed` and `select`, which decide what a round does."""

from dataclasses import replace

import numpy as np

from luciola.campaign import policy
from luciola.campaign.folder import CANDIDATES, MODEL, PLAN
from luciola.campaign.plan import REPRESENTATIVE, SAMPLED, Plan
from luciola.campaign.sampling import first_generation
from luciola.campaign.state import Campaign
from luciola.search.selection import Labelled, select_batch
from luciola.settings import Settings
from luciola.store.frames import from_tables
from luciola.store.hdf5 import read_arrays
from luciola.structures.frame import ATOM, Frame
from luciola.structures.generation import initial_structures


def first_structures(campaign: Campaign) -> list[Frame]:
    settings, cluster = campaign.settings, campaign.cluster
    if settings.sampling.generations:
        return first_generation(campaign)
    size = settings.selection.batch
    wanted = settings.selection.initial or max(2, min(size, 4), size // 4)
    count = min(wanted, policy.search_calls_left(settings, 0, 0))
    batch = initial_structures(cluster, count, campaign.rng(0, "seed"))
    return [cluster.frame(positions, purpose="initial") for positions in batch]


def needs_first_labels(settings: Settings) -> bool:
    """Not if there is nothing to learn, or data to begin with."""
    asked = settings.selection.initial or settings.sampling.generations
    return settings.surrogate.learn and bool(asked or not settings.data)


def seed(campaign: Campaign) -> None:
    """Plan round 0: random structures, and the isolated atoms that binding energies need."""
    settings, steps = campaign.settings, 1
    frames = first_structures(campaign) if needs_first_labels(settings) else []
    if settings.surrogate.model == "topology" and settings.surrogate.learn:
        missing = sorted(set(settings.system.numbers) - campaign.atom_energies([]).keys())
        frames += [Frame(np.array([z]), np.zeros((1, 3)), purpose=ATOM) for z in missing]
    frames = frames[: settings.budget.target_calls]
    if frames and frames[0].purpose in SAMPLED:
        steps = settings.sampling.relax_steps
    allotment = policy.search_allotment(settings, 0, len(frames), steps)
    plan = Plan("search", allotment=allotment, limits=policy.limits(settings), frames=frames)
    _publish(campaign, 0, replace(plan, steps=steps if frames else 0))


def select(campaign: Campaign, index: int) -> None:
    """Plan round `index` from the candidates of the round before."""
    settings, folder = campaign.settings, campaign.folder
    calls = folder.calls(index - 1)
    arrays, outlook = read_arrays(folder.path(CANDIDATES, index - 1), "candidates")
    plan, candidates = Plan(**outlook, calls_before=len(calls)), from_tables(arrays)
    if candidates and candidates[0].purpose in SAMPLED:
        steps = settings.sampling.relax_steps
        allotment = policy.search_allotment(settings, len(calls), len(candidates), steps)
        plan = replace(plan, frames=candidates, allotment=allotment, steps=steps)
    elif plan.action == "search":
        count, steps = policy.search_steps(settings, len(calls), plan.since)
        if candidates and candidates[0].purpose == REPRESENTATIVE:
            count, steps = policy.representative_steps(settings, len(calls), len(candidates))
        frames = select_batch(
            campaign.cluster,
            candidates,
            arrays["covariance"],
            Labelled(campaign.cluster, calls, settings.surrogate.learn),
            count,
            settings.selection.exploration,
            campaign.rng(index, "select"),
        )
        allotment = policy.search_allotment(settings, len(calls), len(frames), steps)
        plan = replace(plan, frames=frames, allotment=allotment, steps=steps)
    elif plan.action == "verify":
        jobs, allotment = policy.verification_shares(settings, calls, plan.since, len(candidates))
        plan = replace(plan, frames=candidates[:jobs], hessians=arrays["hessians"][:jobs])
        plan = replace(plan, allotment=allotment) if jobs else replace(plan, action="stop")
    _publish(campaign, index, plan)
    # Only the latest are read again, and a long campaign would pile up gigabytes of them.
    for pattern in (MODEL, CANDIDATES):
        folder.path(pattern, index - 3).unlink(missing_ok=True)


def _publish(campaign: Campaign, index: int, plan: Plan) -> None:
    frames = [
        replace(
            frame,
            round=index,
            relaxation=campaign.calculation_name(index, frame.numbers, frame.positions),
            charge=0 if frame.purpose == ATOM else campaign.settings.system.charge,
            theory=campaign.theory,
        )
        for frame in plan.frames
    ]
    per_job = policy.structures_per_job(campaign.settings, len(frames))
    replace(plan, frames=frames, per_job=per_job).save(campaign.folder.path(PLAN, index))
