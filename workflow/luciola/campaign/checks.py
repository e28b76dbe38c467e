"""Finds what is bound to fail, before any job."""

import json
from itertools import chain

from ase.data import chemical_symbols

from luciola.campaign import policy, sweep
from luciola.campaign.ownership import require_room
from luciola.campaign.physics import changed_physics, require_same_physics
from luciola.campaign.planning import needs_first_labels
from luciola.campaign.repair import repair
from luciola.campaign.state import Campaign
from luciola.errors import DamagedError, LuciolaError
from luciola.settings.formulas import numbers_of
from luciola.store.hdf5 import read_arrays
from luciola.store.theory import changes
from luciola.structures.frame import OWN
from luciola.structures.generation import initial_structures
from luciola.studies.validation import sorted_out
from luciola.surrogates import topology
from luciola.surrogates.models import model_kind, require_label_count

_MAX_SWARM_ATOMS = 1_000_000


def check(campaign: Campaign, mend: bool = False) -> None:
    """Raise for anything that is bound to fail.

    Nothing is written, except that with `mend` the folder's damaged files are made again.
    """
    _check_model(campaign)
    campaign.target.check()
    _check_first_labels(campaign)
    for name, second in campaign.second_targets.items():
        try:
            second.target.check()
            if not changes(json.loads(second.theory), json.loads(campaign.theory)):
                raise LuciolaError("it does not differ from the campaign's target in any physics")
        except LuciolaError as error:
            raise LuciolaError(f"rerank.targets ({name}): {error}") from None
    _ = campaign.seeds  # reading them checks them
    require_room(campaign.folder, campaign.settings.system)
    require_same_physics(campaign)
    if mend and not changed_physics(campaign):
        repair(campaign)
    _check_second_boxes(campaign)
    last = campaign.folder.last_collected()
    members = sweep.members(campaign)
    for member in members:
        if not (member.settings.budget.target_calls or member.calls(last)):
            raise LuciolaError(
                f"budget.target_calls: after the references, and the calls that are spent, it "
                f"leaves none for {member.folder.formula}"
            )
    # If the bulkiest formula has room, so have the others.
    bulkiest = max(members, key=lambda member: (member.space.radii**3).sum())
    initial_structures(bulkiest.space, 1, campaign.rng(0, "check"))


def _check_second_boxes(campaign: Campaign) -> None:
    """A default box that grew with a sweep would have every re-ranking computed again."""
    folder, key = campaign.folder, "target.options.box"
    done = folder.reranked(folder.last_collected()) if campaign.second_targets else []
    theories = {call.theory for call in done if not call.error}
    for name, second in campaign.second_targets.items():
        new = json.loads(second.theory)
        if second.theory in theories or key not in new or "box" in second.settings.target.options:
            continue
        for old in map(json.loads, theories):
            if old | {key: new[key]} == new:
                raise LuciolaError(
                    f"rerank.targets ({name}): its labels have a box of {old[key]:g} Å, and the "
                    f"default is now {new[key]:g}. Set its options.box; a new one labels all again"
                )


def _check_model(campaign: Campaign) -> None:
    settings, numbers = campaign.settings, campaign.space.numbers
    if settings.surrogate.model == "topology" and len(numbers) > topology.MAX_ATOMS:
        raise LuciolaError(f"surrogate.model: topology takes up to {topology.MAX_ATOMS} atoms")
    particles = settings.sampling.particles * bool(settings.sampling.generations)
    swarms = {
        "search.agents": settings.search.agents,
        "study.agents": settings.study.agents,
        "sampling.particles": particles * max(len(settings.sampling.formulas), 1),
    }
    for key, count in swarms.items():
        if (atoms := count * len(numbers)) > _MAX_SWARM_ATOMS:
            raise LuciolaError(
                f"{key}: together they hold {atoms:,} atoms; the limit is {_MAX_SWARM_ATOMS:,}"
            )
    require_label_count(lambda most: len(campaign.data) > most, settings.surrogate)
    if path := settings.surrogate.file:
        try:
            spec = read_arrays(path, model_kind(path))[1]["spec"]
        except DamagedError as error:
            raise LuciolaError(f"surrogate.file: {error}; restore it, or fit it again") from None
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
        sizes = {len(numbers) for numbers in first}
        unseen = settings.surrogate.model == "coulomb" and len(campaign.space) not in sizes
        if unseen or not set(chain(*first)).issuperset(settings.system.numbers):
            raise LuciolaError(
                f"the {settings.surrogate.model} model's first labels do not cover system.formula; "
                "add it to sampling.formulas, or set selection.initial"
            )
