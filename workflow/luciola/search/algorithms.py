"""From `search` settings to the algorithm."""

from luciola.search.firefly import Firefly, PlainFirefly
from luciola.search.hopping import BasinHopping
from luciola.search.particles import ParticleSwarm
from luciola.search.population import THOROUGH, Surrogate
from luciola.search.searcher import Searcher
from luciola.settings.model import Search
from luciola.structures.spaces.base import Space


def make_searcher(
    space: Space, model: Surrogate, settings: Search, exploration: float = 0.0
) -> Searcher:
    if not settings.keeps_agents:
        return Firefly(space, model, settings, exploration)
    if settings.algorithm == "pso":
        return ParticleSwarm(space, model, settings, exploration)
    # A survivor is relaxed further in every round, but a walker leaves its minimum at once.
    kind = BasinHopping if settings.algorithm == "basin_hopping" else PlainFirefly
    return kind(space, model, settings, exploration, THOROUGH)
