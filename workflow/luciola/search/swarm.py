"""Particle swarm optimisation. The same swarm flies on a surrogate, or on the target itself."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.random import Generator

from luciola.settings.model import Search
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space


def lattice_starts(space: Space, count: int, rng: Generator) -> Array:
    starts = [space.crystal_start(rng) for _ in range(count)]
    return condition(space, np.array(starts)) if count else np.zeros((0, len(space), 3))


@dataclass(frozen=True)
class Swarm:
    positions: Array  # [particles, atoms, 3]
    velocities: Array
    own_best: Array  # each particle's lowest structure so far
    own_lowest: Array  # [particles] and its energy

    @classmethod
    def at(cls, positions: Array, rng: Generator) -> Self:
        """Already moving a little, or the best particle would only repeat itself."""
        velocities = rng.uniform(-0.3, 0.3, positions.shape)
        return cls(positions, velocities, positions, np.full(len(positions), np.inf))

    def told(self, positions: Array, energies: Array) -> Self:
        """Where the particles have ended up after any relaxation; infinite if one has failed."""
        better = energies < self.own_lowest
        own_best = np.where(better[:, None, None], positions, self.own_best)
        own_lowest = np.minimum(energies, self.own_lowest)
        return replace(self, positions=positions, own_best=own_best, own_lowest=own_lowest)

    def advanced(
        self, space: Space, settings: Search, progress: float, afresh: Array, rng: Generator
    ) -> Self:
        """v ← w v + c₁ r₁ (swarm's best − x) + c₂ r₂ (own best − x), and x ← x + v.

        The inertia w halves after two thirds of the generations. Particles `afresh` start anew.
        """
        leader = self.own_best[self.own_lowest.argmin()]
        pulls = [
            [space.matched(x, goal) - x for x, goal in zip(self.positions, goals, strict=True)]
            for goals in ([leader] * len(self.positions), self.own_best)
        ]
        inertia = settings.inertia / (2 if progress > 2 / 3 else 1)
        velocities = inertia * self.velocities + (
            settings.acceleration * rng.random(np.shape(pulls)) * pulls
        ).sum(0)
        velocities = velocities.clip(-settings.top_speed, settings.top_speed) * space.free[:, None]
        positions = self.positions + velocities
        positions[afresh] = lattice_starts(space, afresh.sum(), rng)
        return replace(self, positions=condition(space, positions), velocities=velocities)
