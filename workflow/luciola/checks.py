"""Finds what is bound to fail, before any job."""

import json
from itertools import chain

from ase.data import chemical_symbols

from luciola.campaign.driver import set_aside_failures
from luciola.campaign.ownership import require_room
from luciola.campaign.physics import changed_physics, latest_labels, require_same_physics
from luciola.campaign.repair import repair
from luciola.campaign.state import Campaign
from luciola.campaign.strategies import strategy_for
from luciola.campaign.strategies.base import Strategy
from luciola.errors import DamagedError, LuciolaError
from luciola.settings.formulas import numbers_of
from luciola.store.hdf5 import read_arrays
from luciola.store.theory import changes
from luciola.structures.generation import initial_structures
from luciola.studies.validation import sorted_out
from luciola.surrogates.models import model_kind, require_label_count
from luciola.surrogates.regression import topology

_MAX_SWARM_ATOMS = 1_000_000


def check(campaign: Campaign, mend: bool = False) -> None:
    """Raise for anything that is bound to fail.

    Nothing is written, except that with `mend` the folder's damaged files are made again.
    """
    campaign.target.check()
    campaign.target.confirm(label for label in latest_labels(campaign) if label.is_candidate)
    _check_model(campaign)
    for name, second in campaign.second_targets.items():
        try:
            second.target.check()
            if not changes(json.loads(second.theory), json.loads(campaign.theory)):
                raise LuciolaError("it does not differ from the campaign's target in any physics")
        except LuciolaError as error:
            raise LuciolaError(f"rerank.targets ({name}): {error}") from None
    require_room(campaign.folder, campaign.settings.system)
    require_same_physics(campaign)
    if mend and not changed_physics(campaign):
        repair(campaign)
    _check_second_boxes(campaign)
    if campaign.settings.validation.models:
        sorted_out(campaign)
    problems = campaign.problems()
    for problem in problems:
        if not (problem.settings.budget.target_calls or campaign.ledger().only(problem.owns)):
            raise LuciolaError(
                f"budget.target_calls: after the references, and the calls that are spent, it "
                f"leaves none for {problem.name}"
            )
    _check_first_labels(strategy_for(problems[0], campaign.givens))
    # If the bulkiest formula has room, so have the others.
    bulkiest = max((problem.space for problem in problems), key=lambda each: (each.radii**3).sum())
    initial_structures(bulkiest, 1, campaign.rng(0, "check"))


def prepare(campaign: Campaign) -> None:
    """Check and mend it for a run. While it has no label, other physics means a new start."""
    check(campaign, mend=True)
    if changed_physics(campaign):
        set_aside_failures(campaign)


def _check_second_boxes(campaign: Campaign) -> None:
    """A default box that grew with a sweep would have every re-ranking computed again."""
    done, key = (
        campaign.ledger().second_calls if campaign.second_targets else [],
        "target.options.box",
    )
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
    require_label_count(lambda most: len(campaign.givens.data) > most, settings.surrogate)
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


def _check_first_labels(strategy: Strategy) -> None:
    settings, data = strategy.settings, strategy.givens.data
    strategy.check()
    if (
        settings.surrogate.model != "gnn"
        and settings.surrogate.learn
        and not settings.validation.models
    ):
        # These models cannot judge an element, nor `coulomb` a size, that they have not seen.
        first = [frame.numbers.tolist() for frame in strategy.givens.labels]
        if strategy.needs_first_labels:
            sampled = settings.sampling.generations and settings.sampling.formulas
            first += map(numbers_of, sampled or [settings.system.formula])
        first = first or [frame.numbers.tolist() for frame in data]
        sizes = {len(numbers) for numbers in first}
        unseen = settings.surrogate.model == "coulomb" and len(strategy.space) not in sizes
        if unseen or not set(chain(*first)).issuperset(settings.system.numbers):
            raise LuciolaError(
                f"the {settings.surrogate.model} model's first labels do not cover system.formula; "
                "add it to sampling.formulas, or set selection.initial"
            )
