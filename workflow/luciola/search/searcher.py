"""What all search algorithms share: one relaxer, and a record of where they have been."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from luciola.search.population import LOOSE, TIGHT, Limits, Population, Surrogate, relax_population
from luciola.search.trail import Parents, Trail
from luciola.settings.model import Search
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array
from luciola.structures.generation import uniform_starts
from luciola.structures.identity import distinct
from luciola.structures.spaces.base import Space

_BROKEN = 4


@dataclass(frozen=True)
class Searcher(ABC):
    """An init/step pair over a population of relaxed structures."""

    space: Space
    model: Surrogate
    settings: Search
    exploration: float = 0.0  # structures rank by their lower confidence bound
    limits: Limits = LOOSE
    trail: Trail = field(default_factory=Trail)
    broken: list[Population] = field(default_factory=list)  # the few lowest that were not intact

    @abstractmethod
    def init(self, known: list[Array], rng: Generator) -> Population:
        """Relax the `known` structures, and fresh ones to make up the numbers."""

    @abstractmethod
    def step(self, population: Population, rng: Generator) -> Population:
        """One generation."""

    def relaxed(
        self, starts: Array, parents: Parents = (), limits: Limits | None = None
    ) -> tuple[Population, Array]:
        """The minima, and which of them are intact. The first starts were made from `parents`."""
        population = relax_population(self.space, self.model, starts, limits or self.limits)
        intact = np.array([self.space.is_intact(p) for p in population.positions])
        intact &= np.isfinite(population.energies)
        lost = np.flatnonzero(~intact & np.isfinite(population.energies))
        self.broken.append(population[lost[np.argsort(population.energies[lost])[:_BROKEN]]])
        self.trail.add(population.positions, np.where(intact, population.energies, np.nan), parents)
        return population, intact

    def intact(
        self, starts: Array, parents: Parents = (), limits: Limits | None = None
    ) -> Population:
        population, intact = self.relaxed(starts, parents, limits)
        return population[intact]

    def best(self, population: Population, count: int) -> Population:
        """Up to `count` distinct structures, in order of their bounds."""
        order = np.argsort(population.lower_confidence_bound(self.exploration), kind="stable")
        return population[order[distinct(self.space, population.positions[order], count)]]

    def polish(self, population: Population, count: int) -> Population:
        """Relax the first `count` tightly, as candidates for the target."""
        if not len(population) or not self.model.has_forces:
            return population
        rough = population.positions[:count]
        return self.best(self.intact(rough, rough, TIGHT) + population[count:], len(population))

    def kick(self, rng: Generator) -> Array:
        """[atoms, 3] α U(−1, 1), for the atoms that may move."""
        steps = rng.uniform(-1, 1, (len(self.space), 3))
        return self.settings.random_step * steps * self.space.free[:, None]


class Walkers(Searcher):
    """Each agent keeps its place in the population, and goes from minimum to minimum."""

    @abstractmethod
    def moved(self, population: Population, streams: list[Generator]) -> list[Array]:
        """Each agent's next start, from its own stream of random numbers."""

    def accepts(self, rises: Array, rng: Generator) -> Array:
        """[agents] whether each goes on from its new minimum, which is `rises` eV higher."""
        return np.ones(len(rises), bool)

    def init(self, known: list[Array], rng: Generator) -> Population:
        known = known[: self.settings.agents]
        missing = self.settings.agents - len(known)
        fresh = uniform_starts(self.space, missing, rng) if missing else np.zeros(0)
        return self.intact(np.array([*known, *fresh]), known)

    def step(self, population: Population, rng: Generator) -> Population:
        if not (count := len(population)):
            return self.init([], rng)
        starts = condition(self.space, np.array(self.moved(population, rng.spawn(count))))
        children, intact = self.relaxed(starts, population.positions)
        taken = intact & self.accepts(children.energies - population.energies, rng)
        return (population + children)[np.arange(count) + count * taken]
