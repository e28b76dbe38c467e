"""From `search` settings to the algorithm."""

from luciola.search.firefly import Firefly, PlainFirefly
from luciola.search.hopping import BasinHopping
from luciola.search.population import Surrogate
from luciola.search.searcher import Searcher
from luciola.settings.model import Search
from luciola.structures.cluster import Cluster


def make_searcher(
    cluster: Cluster, model: Surrogate, settings: Search, exploration: float = 0.0
) -> Searcher:
    if settings.algorithm == "basin_hopping":
        return BasinHopping(cluster, model, settings, exploration)
    return (Firefly if settings.extra_moves else PlainFirefly)(
        cluster, model, settings, exploration
    )
