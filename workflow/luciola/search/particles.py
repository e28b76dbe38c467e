"""A particle swarm on the surrogate. Particles relax if the model has forces."""

from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from luciola.search.population import Population
from luciola.search.searcher import Searcher
from luciola.search.swarm import Swarm, lattice_starts
from luciola.search.trail import Parents
from luciola.structures.frame import Array


@dataclass
class _Flight:
    swarm: Swarm | None = None
    generation: int = 0
    fingerprints: set[int] = field(default_factory=set)
    discarded: Array = field(default_factory=lambda: np.zeros(0, bool))


@dataclass(frozen=True)
class ParticleSwarm(Searcher):
    """A particle that is broken, or has a fingerprint seen before, is discarded and starts anew.

    Each generation's population holds the others.
    """

    _flight: _Flight = field(default_factory=_Flight)

    def init(self, known: list[Array], rng: Generator) -> Population:
        known = known[: self.settings.agents // 2]
        fresh = lattice_starts(self.space, self.settings.agents - len(known), rng)
        return self._judged(Swarm.at(np.array([*known, *fresh]), rng), known)

    def step(self, population: Population, rng: Generator) -> Population:
        flight, swarm = self._flight, self._flight.swarm
        assert swarm is not None
        flight.generation += 1
        generations = self.settings.generations_for(len(self.space))
        progress, afresh = flight.generation / generations, flight.discarded
        parents = [None if new else x for x, new in zip(swarm.positions, afresh, strict=True)]
        swarm = swarm.advanced(self.space, self.settings, progress, afresh, rng)
        return self._judged(swarm, parents)

    def _judged(self, swarm: Swarm, parents: Parents) -> Population:
        (population, kept), flight = self.relaxed(swarm.positions, parents), self._flight
        for index in np.flatnonzero(kept):
            kept[index] = population.fingerprints[index] not in flight.fingerprints
            flight.fingerprints.add(population.fingerprints[index])
        bounds = np.where(kept, population.lower_confidence_bound(self.exploration), np.inf)
        positions = np.where(kept[:, None, None], population.positions, swarm.positions)
        flight.swarm, flight.discarded = swarm.told(positions, bounds), ~kept
        return population[kept]
