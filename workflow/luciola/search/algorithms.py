"""From `search` settings to the algorithm."""

from luciola.search.firefly import Firefly, PlainFirefly
from luciola.search.hopping import BasinHopping
from luciola.search.particles import ParticleSwarm
from luciola.search.population import THOROUGH, Surrogate
from luciola.search.searcher import Searcher
from luciola.settings.model import Search
from luciola.structures.cluster import Cluster


def make_searcher(
    cluster: Cluster, model: Surrogate, settings: Search, exploration: float = 0.0
) -> Searcher:
    if not settings.keeps_agents:
        return Firefly(cluster, model, settings, exploration)
    if settings.algorithm == "pso":
        return ParticleSwarm(cluster, model, settings, exploration)
    # A survivor is relaxed further in every round, but a walker leaves its minimum at once.
    kind = BasinHopping if settings.algorithm == "basin_hopping" else PlainFirefly
    return kind(cluster, model, settings, exploration, THOROUGH)
