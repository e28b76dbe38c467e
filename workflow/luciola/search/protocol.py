"""NARA's way of choosing what to label: a k-means start, then frozen agents."""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from scipy.cluster.vq import kmeans, vq

from luciola.search.population import THOROUGH, Population, Surrogate, relax_population
from luciola.search.searcher import Searcher
from luciola.structures.frame import Array
from luciola.structures.generation import uniform_starts
from luciola.structures.identity import Catalogue
from luciola.structures.spaces.base import Space

_NEW_RECORD = 0.01  # eV; less is the relaxation's own scatter


def representatives(
    space: Space, model: Surrogate, count: int, pool: int, fmax: float, rng: Generator
) -> Population:
    """Of `pool` random structures relaxed to `fmax`, the most typical of each k-means group."""
    relaxed = relax_population(space, model, uniform_starts(space, pool, rng), (fmax, THOROUGH[1]))
    relaxed = relaxed[np.array([space.is_intact(positions) for positions in relaxed.positions])]
    if len(relaxed) <= count:
        return relaxed
    fingerprints = relaxed.descriptors.sum(1)
    centres = kmeans(fingerprints, count, seed=rng)[0]
    return relaxed[np.unique(vq(centres, fingerprints)[0])]


def until_frozen(
    searcher: Searcher,
    agents: Population,
    record: float,
    is_wanted: Callable[[Array, float], bool],
    limits: tuple[int, int, int],
    rng: Generator,
) -> tuple[Population, list[int], int]:
    """The agents, the frozen ones among them, and the generations that it took.

    An agent freezes if its lower confidence bound beats the `record`, and takes no further part.
    `limits` are the most frozen agents, the longest wait of one, and the most generations.
    """
    most, longest_wait, generations = limits
    frozen, shapes, deadline = list[int](), Catalogue(searcher.space), math.inf
    for generation in range(1, generations + 1):
        bounds = agents.lower_confidence_bound(searcher.exploration)
        for index in np.argsort(bounds)[: (bounds < record - _NEW_RECORD).sum()].tolist():
            positions = agents.positions[index]
            wanted = len(frozen) < most and is_wanted(positions, agents.energies[index])
            if wanted and shapes.add_if_new(positions):
                frozen.append(index)
                record = min(record, bounds[index])
                deadline = min(deadline, generation + longest_wait)
        if len(frozen) in (most, len(agents)) or generation in (deadline, generations):
            return agents, frozen, generation
        active = np.delete(np.arange(len(agents)), frozen)
        order = np.argsort([*active, *frozen])
        agents = (searcher.step(agents[active], rng) + agents[frozen])[order]
    return agents, frozen, 0
