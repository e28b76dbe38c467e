"""Basin hopping. Several agents are parallel walkers, which never communicate."""

from ase.units import kB
from numpy.random import Generator

from luciola.search.population import Population
from luciola.search.searcher import Walkers
from luciola.structures.frame import Array


class BasinHopping(Walkers):
    def moved(self, population: Population, streams: list[Generator]) -> list[Array]:
        return [p + self.kick(r) for p, r in zip(population.positions, streams, strict=True)]

    def accepts(self, rises: Array, rng: Generator) -> Array:
        """Metropolis: with the probability exp(−ΔE / kT)."""
        return rises < kB * self.settings.temperature * rng.exponential(size=len(rises))
