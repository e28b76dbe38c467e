"""The first rounds of a campaign, if they are particle swarms on the target itself."""

from dataclasses import asdict

import numpy as np

from luciola.campaign.plan import SWARM
from luciola.campaign.state import Campaign
from luciola.search.swarm import Swarm, lattice_starts
from luciola.settings.formulas import numbers_of
from luciola.store.frames import to_tables
from luciola.structures.frame import TRAINING, Array, Frame
from luciola.structures.spaces.base import Space


def _spaces(campaign: Campaign) -> dict[str, Space]:
    formulas = campaign.settings.sampling.formulas or [campaign.settings.system.formula]
    return {formula: campaign.space.with_placed(numbers_of(formula)) for formula in formulas}


def _frames(campaign: Campaign, formula: str, space: Space, batch: Array) -> list[Frame]:
    purpose = SWARM if formula == campaign.settings.system.formula else TRAINING
    return [space.frame(positions, purpose=purpose) for positions in batch]


def _mended(space: Space, batch: Array, rng: np.random.Generator) -> Array:
    """With a fresh start for each that is not fit for the target, as far as one can be found."""
    for _ in range(20):
        unfit = np.array([not space.is_intact(positions) for positions in batch])
        if not unfit.any():
            break
        batch[unfit] = lattice_starts(space, int(unfit.sum()), rng)
    return batch


def first_generation(campaign: Campaign) -> list[Frame]:
    frames, rng = [], campaign.rng(0, "seed")
    for formula, space in _spaces(campaign).items():
        starts = lattice_starts(space, campaign.settings.sampling.particles, rng)
        frames += _frames(campaign, formula, space, _mended(space, starts, rng))
    return frames


def next_generation(
    campaign: Campaign, index: int, labels: list[Frame], earlier: dict[str, Array]
) -> dict[str, Array]:
    """The particles for the round after `index`, and the swarms' state."""
    settings, rng = campaign.settings, campaign.rng(index, "search")
    ends = {
        label.relaxation: label
        for label in sorted(labels, key=lambda f: -f.energy)
        if label.round == index
    }
    planned, frames, state = campaign.plan(index).frames, [], dict[str, Array]()
    for formula, space in _spaces(campaign).items():
        asked = [frame for frame in planned if np.array_equal(frame.numbers, space.numbers)]
        starts = np.array([frame.positions for frame in asked])
        stored = {name: earlier.get(f"{formula} {name}") for name in Swarm.__dataclass_fields__}
        if len(asked) != settings.sampling.particles:  # the settings have changed
            swarm = Swarm.at(lattice_starts(space, settings.sampling.particles, rng), rng)
        else:
            swarm = Swarm.at(starts, rng) if stored["positions"] is None else Swarm(**stored)  # type: ignore[arg-type]
            reached = [ends.get(frame.relaxation, frame) for frame in asked]
            energies = np.nan_to_num([frame.energy for frame in reached], nan=np.inf)
            swarm = swarm.told(np.array([frame.positions for frame in reached]), energies)
            progress = (index + 1) / settings.sampling.generations
            swarm = swarm.advanced(space, settings.search, progress, np.isinf(energies), rng)
        frames += _frames(campaign, formula, space, _mended(space, swarm.positions, rng))
        state |= {f"{formula} {name}": value for name, value in asdict(swarm).items()}
    return to_tables(frames) | state
