"""Makes raw coordinates physical: no overlaps, and one piece."""

import numpy as np

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space, pair_distances
from luciola.structures.substrate import Substrate

_MAX_STEPS = 300
_SLACK = 1.02  # springs approach their rest length slowly, so they aim a little beyond it
_SUBSTRATE_GIVES = 0.3  # share of a placed atom's step that a substrate's free atom takes


def overlapping(space: Space, positions: Array, limit: float) -> bool:
    """Whether a placed atom is closer to any other than `limit` bond lengths."""
    return bool((space.distances(positions) < limit * space.bonds)[space.placed].any())


def push_apart(space: Space, batch: Array, limit: float, box: Array | None = None) -> Array:
    """Minimise ½ k Σ (r₀ − r)² over pairs with r < r₀ = `limit` bond lengths.

    `batch` is [structures, atoms, 3]. A `box` of two corners, along the substrate's axes if there
    is one, confines the placed atoms. Each structure stops on its own, and keeps any symmetry.
    """
    if substrate := space.substrate:
        # The substrate's own bonds may be shorter than the radii suggest.
        rest, own = limit * space.bonds, np.s_[: len(substrate), : len(substrate)]
        rest[own] = np.minimum(rest[own], 0.85 * space.distances(substrate.positions))
        return np.array([_push_apart_on(substrate, space, p, rest, box) for p in batch])
    batch = batch.copy()
    active = np.arange(len(batch))
    for _ in range(_MAX_STEPS):
        distances = pair_distances(batch[active])
        crowded = (distances < limit * space.bonds).any((1, 2))
        active, distances = active[crowded], distances[crowded]
        if not len(active):
            break
        tension = np.maximum(_SLACK * limit * space.bonds - distances, 0) / (distances + 1e-9)
        positions = batch[active]
        positions += 0.45 * (tension.sum(2, keepdims=True) * positions - tension @ positions)
        batch[active] = positions if box is None else positions.clip(*box)
    return batch


def _push_apart_on(
    substrate: Substrate, space: Space, positions: Array, rest: Array, box: Array | None
) -> Array:
    """Only an atom that has moved can have a new overlap, so each step looks at few pairs."""
    positions, moved = space.pinned(positions), np.flatnonzero(space.free)
    mobility = 0.45 * np.where(space.placed, 1, _SUBSTRATE_GIVES) * space.free
    for _ in range(_MAX_STEPS):
        vectors = space.plane.shortest(positions[moved, None] - positions)
        distances = np.linalg.norm(vectors, axis=2)
        crowded = distances < rest[moved]
        if not crowded.any():
            break
        tension = np.maximum(_SLACK * rest[moved] - distances, 0) / (distances + 1e-9)
        positions[moved] += mobility[moved, None] * (tension[:, None] @ vectors)[:, 0]
        moved = np.union1d(moved[crowded.any(1)], np.flatnonzero(crowded.any(0) & space.free))
        if box is not None:
            local = positions[space.placed] @ substrate.axes.T
            positions[space.placed] = local.clip(*box) @ substrate.axes
    return positions


def join_fragments(space: Space, positions: Array, barely: bool = False) -> Array:
    """Slide whatever is detached towards the main fragment until it is bonded, or `barely` held."""
    positions, contact = positions.copy(), 0.97 * space.reach if barely else space.bonds
    while not (inside := space.main_fragment(distances := space.distances(positions))).all():
        gaps = np.where(inside[:, None] & ~inside, distances - contact, np.inf)
        i, j = np.unravel_index(gaps.argmin(), gaps.shape)
        towards = space.plane.shortest(positions[i] - positions[j])
        positions[~inside] += gaps[i, j] * towards / distances[i, j]
    return positions


def condition(space: Space, batch: Array, limit: float | None = None) -> Array:
    """Connected, free of overlaps, and centred or in the cell. Follows every start and move."""
    batch = push_apart(space, batch, limit or space.min_distance)
    batch = np.array([join_fragments(space, positions) for positions in batch])
    if not space.substrate:
        return batch - batch.mean(1, keepdims=True)
    batch[:, space.placed] = space.plane.wrapped(batch[:, space.placed])
    return batch
