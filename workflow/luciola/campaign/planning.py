"""The steps `seed` and `select`, which decide what a round does."""

from dataclasses import replace

import numpy as np

from luciola.campaign import policy, references, reranking, sweep
from luciola.campaign.doubts import MOST_CHECKS
from luciola.campaign.folder import CANDIDATES, MODEL, PLAN
from luciola.campaign.ownership import require_room
from luciola.campaign.plan import REPRESENTATIVE, SAMPLED, Plan
from luciola.campaign.sampling import first_generation
from luciola.campaign.state import Campaign
from luciola.search.selection import Labelled, select_batch
from luciola.settings import Settings
from luciola.store.frames import from_tables
from luciola.store.hdf5 import read_arrays
from luciola.structures.frame import CHECK, OWN, REFERENCES, RERANK, Array, Frame
from luciola.structures.generation import initial_structures


def first_structures(campaign: Campaign) -> list[Frame]:
    settings, space = campaign.settings, campaign.space
    if settings.sampling.generations:
        return first_generation(campaign)
    size = settings.selection.batch
    wanted = settings.selection.initial or max(2, min(size, 4), size // 4)
    count = min(wanted, policy.search_calls_left(settings, 0, 0))
    batch = initial_structures(space, count, campaign.rng(0, "seed"))
    return [space.frame(positions, purpose="initial") for positions in batch]


def needs_first_labels(settings: Settings) -> bool:
    """Not if there is nothing to learn, or data to begin with."""
    asked = settings.selection.initial or settings.sampling.generations
    return settings.surrogate.learn and bool(asked or not settings.data)


def seed(campaign: Campaign) -> None:
    first_plan(campaign).save(campaign.folder.path(PLAN, 0))


def first_plan(campaign: Campaign) -> Plan:
    """Plan round 0: random structures, the user's own, and the references."""
    settings, members = campaign.settings, sweep.members(campaign)
    # One model serves a whole sweep, so a few formulas, spread evenly, give it enough to start.
    count = len(members) if settings.selection.initial else 2 + len(set(settings.system.numbers))
    starters = np.linspace(0, len(members) - 1, count).round()
    plans = {
        member: _own_first_plan(member, needs_first_labels(settings) and number in starters)
        for number, member in enumerate(members)
    }
    plan = sweep.joined(campaign, plans, [], 0) if settings.system.is_sweep else plans[campaign]
    return _ready(campaign, 0, replace(plan, parts=plan.parts | references.plans(campaign, [])))


def _own_first_plan(campaign: Campaign, random: bool) -> Plan:
    settings, steps = campaign.settings, 1
    frames = first_structures(campaign) if random else []
    if not settings.sampling.generations:
        frames += campaign.seeds[: max(policy.search_calls_left(settings, 0, 0) // 4, 1)]
    if settings.surrogate.model == "topology" and settings.surrogate.learn:
        missing = sorted(set(settings.system.numbers) - campaign.atom_energies([]).keys())
        frames += map(references.isolated_atom, missing)
    frames = frames[: settings.budget.target_calls]
    if frames and frames[0].purpose in SAMPLED:
        steps = settings.sampling.relax_steps
    allotment = policy.search_allotment(settings, 0, len(frames), steps)
    plan = Plan("search", allotment=allotment, limits=policy.limits(settings), frames=frames)
    return replace(plan, steps=steps if frames else 0)


def select(campaign: Campaign, index: int) -> None:
    plan, folder = next_plan(campaign, index), campaign.folder
    if plan.action == "stop":  # Snakemake is about to delete the results, even if they were edited
        require_room(folder, campaign.settings.system)
        campaign.results.keep_changed()
    plan.save(folder.path(PLAN, index))
    # Only the latest are read again, and a long campaign would pile up gigabytes of them.
    for pattern in (MODEL, CANDIDATES):
        old = folder.path(pattern, index - 3)
        for path in old.parent.glob(f"**/{old.name}"):
            path.unlink()


def next_plan(campaign: Campaign, index: int) -> Plan:
    """Plan round `index` from the candidates of the round before."""
    members, last = sweep.members(campaign), campaign.plan(index - 1)
    calls = campaign.calls(index - 1)
    plans = {member: _own_next_plan(member, index, member.own(calls)) for member in members}
    resumed = last.action == "stop"
    if campaign.settings.system.is_sweep:
        plan = sweep.joined(campaign, plans, calls, len(calls) if resumed else last.since)
    else:
        plan = plans[campaign]

    def plan_of(member: Campaign) -> Plan:
        return plan.parts.get(member.folder.formula, plan)

    def side_jobs(again: bool) -> dict[str, Plan]:
        if plan.action != "stop":
            return references.plans(campaign, calls, again)
        ends = {member: plan_of(member) for member in members}
        sound = {
            m: end.others or [] for m, end in ends.items() if end.reason != policy.TARGET_FAILED
        }
        parts = reranking.plans(campaign, sound, index - 1, again)
        return parts | references.plans(campaign, calls, again, ended=True)

    if parts := side_jobs(again=resumed):
        action = "verify" if plan.action == "stop" else plan.action
        plan = replace(plan, action=action, parts=plan.parts | parts)
    elif plan.action == "stop":
        plan = replace(plan, unfinished=bool(side_jobs(again=True)))
    return _ready(campaign, index, plan)


def _own_next_plan(campaign: Campaign, index: int, calls: list[Frame]) -> Plan:
    settings, path = campaign.settings, campaign.folder.path(CANDIDATES, index - 1)
    if not path.exists():  # a sweep's formula that rests, or that has only just been added
        last = campaign.plan(index - 1)
        return last if campaign.rests(index - 1) else Plan("search", since=last.since, steps=0)
    arrays, outlook = read_arrays(path, "candidates")
    plan, candidates = Plan(**outlook, calls_before=len(calls)), from_tables(arrays)
    if candidates and candidates[0].purpose in SAMPLED:
        steps = settings.sampling.relax_steps
        allotment = policy.search_allotment(settings, len(calls), len(candidates), steps)
        return replace(plan, frames=candidates, allotment=allotment, steps=steps)
    if plan.action == "search":
        checks = _checks(arrays)[
            : max(policy.search_calls_left(settings, len(calls), plan.since) // 3, 0)
        ]
        count, steps = policy.search_steps(settings, len(calls) + 2 * len(checks), plan.since)
        if candidates and candidates[0].purpose == REPRESENTATIVE:
            count, steps = policy.representative_steps(settings, len(calls), len(candidates))
        frames = select_batch(
            campaign.space,
            candidates,
            arrays["covariance"],
            Labelled(campaign.space, calls, settings.surrogate.learn),
            count,
            policy.exploration(settings, index - 1, calls),
            campaign.rng(index, "select"),
        )
        frames = _with_true_predictions(campaign, frames, calls, index) + checks
        allotment = policy.search_allotment(settings, len(calls), len(frames), steps)
        return replace(plan, frames=frames, allotment=allotment, steps=steps)
    if plan.action == "verify":
        last, left = campaign.plan(index - 1), settings.budget.target_calls - len(calls)
        idle = last.action == "verify" and last.frames and calls[-1].round < index - 1
        if idle or not (frames := candidates[: max(left, 0)]):
            return replace(plan, action="stop", reason=plan.reason or "budget", interlude=False)
        allotment = policy.verification_allotment(settings, len(calls), len(frames))
        if frames[0].purpose == CHECK:
            allotment = min(allotment, MOST_CHECKS)
        hessians = arrays["hessians"][: len(frames)]
        return replace(plan, frames=frames, hessians=hessians, allotment=allotment)
    return plan


def _checks(arrays: dict[str, Array]) -> list[Frame]:
    if "check frames" not in arrays:
        return []
    return from_tables({name: arrays[f"check {name}"] for name in ("frames", "atoms")})


def _with_true_predictions(
    campaign: Campaign, frames: list[Frame], calls: list[Frame], index: int
) -> list[Frame]:
    """Without one for a random structure, or if the model has another method's zero of energy."""
    own = any(f.purpose == OWN for f in campaign.data) or any(not call.error for call in calls)
    informed = own or not campaign.settings.surrogate.learn or campaign.neighbours(index - 1)
    return [
        f
        if informed and f.purpose != "initial"
        else replace(f, predicted=np.nan, uncertainty=np.nan)
        for f in frames
    ]


def _ready(campaign: Campaign, index: int, plan: Plan) -> Plan:
    def named(frame: Frame) -> Frame:
        return replace(
            frame,
            round=index,
            relaxation=campaign.calculation_name(
                index, frame.numbers, frame.positions, frame.theory
            ),
            charge=0 if frame.purpose in REFERENCES else campaign.settings.system.charge,
            theory=frame.theory or campaign.theory,
        )

    def ready(plan: Plan) -> Plan:
        alone = any(frame.purpose == RERANK for frame in plan.frames)
        return replace(
            plan,
            frames=[*map(named, plan.frames)],
            per_job=1 if alone else policy.structures_per_job(campaign.settings, len(plan.frames)),
            parts={name: ready(part) for name, part in plan.parts.items()},
        )

    return ready(plan)
