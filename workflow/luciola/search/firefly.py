"""The firefly search: an init/step pair over a population of relaxed structures.

Dim agents fly towards bright ones along the aligned displacement. Beside that move, agents
also shift surface atoms, swap elements, twist, or start afresh. The brightest distinct
structures among parents and children form the next generation.
"""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from luciola.search.population import Population, Surrogate, relax_population
from luciola.settings.model import Search
from luciola.structures import moves
from luciola.structures.alignment import displacement
from luciola.structures.cluster import Cluster
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array
from luciola.structures.generation import in_region, random_shape, random_thickness
from luciola.structures.identity import distinct
from luciola.structures.symmetric import symmetric_start

MOVES = {"fly": 0.2, "surface": 0.35, "twist": 0.1, "fresh": 0.35, "swap": 0.35}
_SYMMETRIC_SHARE = 0.75


def partners(brightness: Array, fingerprints: Array, absorption: float) -> Array:
    """For each agent, the one that looks brightest from where it is; perhaps itself."""
    distances = cdist(fingerprints, fingerprints)
    scaled = (brightness - brightness.min()) / (np.ptp(brightness) or 1)
    seen = scaled * np.exp(-absorption * (10 * distances / (distances.max() or 1)) ** 2)
    return seen.argmax(1)


def fly(positions: Array, towards: Array, settings: Search, rng: Generator) -> Array:
    """x + β₀ exp(−γ ‖Δx‖²) Δx + α U(−1, 1)"""
    attraction = settings.attraction * np.exp(-settings.absorption * (towards**2).sum())
    return (
        positions + attraction * towards + settings.random_step * rng.uniform(-1, 1, towards.shape)
    )


@dataclass(frozen=True)
class Firefly:
    cluster: Cluster
    model: Surrogate
    settings: Search
    exploration: float  # brightness is minus the lower confidence bound

    def init(self, known: list[Array], rng: Generator) -> Population:
        """Relax the `known` structures, and fresh ones to make up the numbers."""
        count = max(self.settings.agents - len(known), self.settings.agents // 2)
        fresh = condition(self.cluster, np.array([self._fresh(r) for r in rng.spawn(count)]))
        return self._survivors(self._relaxed(np.array([*known, *fresh])))

    def step(self, population: Population, rng: Generator) -> Population:
        if not len(population):
            return self.init([], rng)
        brightness = -population.lower_confidence_bound(self.exploration)
        partner = partners(brightness, population.descriptors.sum(1), self.settings.absorption)
        # One stream for each agent, so that its move does not depend on the others'.
        streams = rng.spawn(self.settings.agents)
        moved = [self._move(population, partner, stream) for stream in streams]
        children = self._relaxed(condition(self.cluster, np.array(moved)))
        return self._survivors(population + children)

    def polish(self, population: Population, count: int) -> Population:
        """Relax the `count` brightest tightly, as candidates for the target."""
        if not len(population):
            return population
        polished = self._relaxed(population.positions[:count], tight=True)
        return self._survivors(polished + population[count:])

    def _fresh(self, rng: Generator) -> Array:
        if rng.random() < _SYMMETRIC_SHARE:
            positions = symmetric_start(self.cluster, rng)
        elif self.cluster.region is not None:
            positions = in_region(self.cluster, self.cluster.region, rng)
        else:
            positions = random_shape(self.cluster, random_thickness(rng), rng)
        # Forces keep a symmetry exactly, even where it is a saddle point.
        return positions + rng.normal(0, 0.003 * self.cluster.bond, positions.shape)

    def _move(self, population: Population, partner: Array, rng: Generator) -> Array:
        shares = np.array([*MOVES.values()])
        shares[-1] *= not self.cluster.alike.all()
        move = rng.choice([*MOVES], p=shares / shares.sum())
        # Local moves favour the bright agents; any agent may fly.
        agent = int(len(population) * rng.random() ** (1 if move == "fly" else 2))
        positions = population.positions[agent]
        match move:
            case "fresh":
                return self._fresh(rng)
            case "fly":
                pair = [agent, partner[agent]]
                towards = displacement(
                    self.cluster, *population.positions[pair], *population.descriptors[pair]
                )
                return fly(positions, towards, self.settings, rng)
            case "surface":
                return moves.move_surface_atoms(self.cluster, positions, rng)
            case "twist":
                return moves.twist(self.cluster, positions, rng)
        return moves.swap_elements(self.cluster, positions, rng)

    def _relaxed(self, starts: Array, tight: bool = False) -> Population:
        return relax_population(self.cluster, self.model, starts, tight)

    def _survivors(self, population: Population) -> Population:
        order = np.argsort(population.lower_confidence_bound(self.exploration), kind="stable")
        order = order[[self.cluster.is_intact(population.positions[i]) for i in order]]
        return population[
            order[distinct(self.cluster, population.positions[order], self.settings.agents)]
        ]
