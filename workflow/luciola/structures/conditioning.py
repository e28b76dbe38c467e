"""Makes raw coordinates physical: no overlaps, and one piece."""

import numpy as np

from luciola.structures.cluster import Cluster, pair_distances
from luciola.structures.frame import Array

_MAX_STEPS = 300
_SLACK = 1.02  # springs approach their rest length slowly, so they aim a little beyond it


def overlapping(cluster: Cluster, positions: Array, limit: float) -> bool:
    """Whether any pair is closer than `limit` bond lengths."""
    return bool((pair_distances(positions) < limit * cluster.bonds).any())


def push_apart(cluster: Cluster, batch: Array, limit: float, box: Array | None = None) -> Array:
    """Minimise ½ k Σ (r₀ − r)² over pairs with r < r₀ = `limit` bond lengths.

    `batch` is [structures, atoms, 3]. A `box` of three edges, centred on the origin, confines
    the atoms. Each structure stops on its own, and keeps any symmetry that it has.
    """
    batch = batch.copy()
    active = np.arange(len(batch))
    for _ in range(_MAX_STEPS):
        distances = pair_distances(batch[active])
        crowded = (distances < limit * cluster.bonds).any((1, 2))
        active, distances = active[crowded], distances[crowded]
        if not len(active):
            break
        tension = np.maximum(_SLACK * limit * cluster.bonds - distances, 0) / (distances + 1e-9)
        positions = batch[active]
        positions += 0.45 * (tension.sum(2, keepdims=True) * positions - tension @ positions)
        batch[active] = positions if box is None else positions.clip(-box / 2, box / 2)
    return batch


def join_fragments(cluster: Cluster, positions: Array) -> Array:
    """Slide whatever is detached towards the main fragment until it touches."""
    positions = positions.copy()
    while not (inside := cluster.main_fragment(positions)).all():
        distances = pair_distances(positions)
        gaps = np.where(inside[:, None] & ~inside, distances - cluster.bonds, np.inf)
        i, j = np.unravel_index(gaps.argmin(), gaps.shape)
        positions[~inside] += gaps[i, j] * (positions[i] - positions[j]) / distances[i, j]
    return positions


def condition(cluster: Cluster, batch: Array, limit: float | None = None) -> Array:
    """Centred, connected and free of overlaps. Follows every generation and move."""
    batch = push_apart(cluster, batch, limit or cluster.min_distance)
    batch = np.array([join_fragments(cluster, positions) for positions in batch])
    return batch - batch.mean(1, keepdims=True)
