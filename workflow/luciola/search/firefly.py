"""The firefly search: dim agents fly towards bright ones along the aligned displacement."""

from dataclasses import dataclass
from itertools import compress, islice

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from luciola.search.population import Population
from luciola.search.searcher import Searcher, Walkers
from luciola.search.selection import Labelled
from luciola.settings.model import Search
from luciola.structures.alignment import displacement
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array
from luciola.structures.generation import varied_start
from luciola.structures.moves import move_surface_atoms, swap_elements

MOVES = {"fly": 0.2, "surface": 0.35, "twist": 0.1, "fresh": 0.35, "swap": 0.35}
_SCOUTS, _SWELL = 4, (1.0, 1.6)  # starts for each agent, and their size


def partners(brightness: Array, fingerprints: Array, absorption: float) -> Array:
    """For each agent, the one that looks brightest from where it is; perhaps itself."""
    distances = cdist(fingerprints, fingerprints)
    scaled = (brightness - brightness.min()) / (np.ptp(brightness) or 1)
    seen = scaled * np.exp(-absorption * (10 * distances / (distances.max() or 1)) ** 2)
    return seen.argmax(1)


def attraction(towards: Array, settings: Search) -> Array:
    """β₀ exp(−γ ‖Δx‖²) Δx"""
    return settings.attraction * np.exp(-settings.absorption * (towards**2).sum()) * towards


def _fly(searcher: Searcher, population: Population, pair: list[int], rng: Generator) -> Array:
    """x + β₀ exp(−γ ‖Δx‖²) Δx + α U(−1, 1). An agent that is its own partner walks at random."""
    positions = population.positions[pair[0]]
    if pair[0] != pair[1]:
        structures = (*population.positions[pair], *population.descriptors[pair])
        positions = positions + attraction(
            displacement(searcher.space, *structures), searcher.settings
        )
    return positions + searcher.kick(rng)


class PlainFirefly(Walkers):
    """NARA's: brightness is minus the energy, and every move is accepted."""

    def moved(self, population: Population, streams: list[Generator]) -> list[Array]:
        fingerprints = population.descriptors.sum(1)
        partner = partners(-population.energies, fingerprints, self.settings.absorption)
        return [_fly(self, population, [i, partner[i]], r) for i, r in enumerate(streams)]


class Firefly(Searcher):
    """Agents also shift surface atoms, swap elements, twist, or start afresh.

    Brightness is minus the lower confidence bound, and the brightest distinct structures among
    parents and children form the next generation.
    """

    def init(self, known: list[Array], rng: Generator) -> Population:
        count = max(self.settings.agents - len(known), self.settings.agents // 2)
        fresh = np.array([varied_start(self.space, stream) for stream in rng.spawn(count)])
        starts = np.array([*known, *condition(self.space, fresh)])
        return self.best(self.intact(starts, known), self.settings.agents)

    def step(self, population: Population, rng: Generator) -> Population:
        if not len(population):
            return self.init([], rng)
        brightness = -population.lower_confidence_bound(self.exploration)
        partner = partners(brightness, population.descriptors.sum(1), self.settings.absorption)
        # One stream for each agent, so that its move does not depend on the others'.
        streams = rng.spawn(self.settings.agents)
        moved, parents = zip(*(self._move(population, partner, s) for s in streams), strict=True)
        children = self.intact(condition(self.space, np.array(moved)), parents)
        return self.best(population + children, self.settings.agents)

    def _move(
        self, population: Population, partner: Array, rng: Generator
    ) -> tuple[Array, Array | None]:
        """A start, and the structure that it was made from."""
        shares = np.array([*MOVES.values()])
        shares[-1] *= not self.space.alone.alike.all()
        move = rng.choice([*MOVES], p=shares / shares.sum())
        # Local moves favour the bright agents; any agent may fly.
        agent = int(len(population) * rng.random() ** (1 if move == "fly" else 2))
        positions = population.positions[agent]
        if move == "fresh":
            return varied_start(self.space, rng), None
        if move == "fly":
            return _fly(self, population, [agent, partner[agent]], rng), positions
        if move == "twist":
            return self.space.twisted(positions, rng), positions
        local = move_surface_atoms if move == "surface" else swap_elements
        return local(self.space, positions, rng), positions


@dataclass(frozen=True)
class Scouts(Firefly):
    """For a search that has stalled: a flock that starts afresh, and shuns what is labelled."""

    labelled: Labelled | None = None

    def init(self, known: list[Array], rng: Generator) -> Population:
        streams = rng.spawn(_SCOUTS * self.settings.agents)
        fresh = np.array([varied_start(self.space, s, s.uniform(*_SWELL)) for s in streams])
        return self.best(self.intact(condition(self.space, fresh)), self.settings.agents)

    def best(self, population: Population, count: int) -> Population:
        assert self.labelled
        ranked = super().best(population, len(population))
        is_open = map(self.labelled.leaves_open, ranked.positions, ranked.energies, strict=False)
        return ranked[[*islice(compress(range(len(ranked)), is_open), count)]]
