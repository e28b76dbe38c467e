"""Makes raw coordinates physical: no overlaps, and one piece."""

from typing import TYPE_CHECKING

import numpy as np

from luciola.structures.frame import Array

if TYPE_CHECKING:
    from luciola.structures.spaces.base import Space

MAX_STEPS = 300
_SLACK = 1.02  # springs approach their rest length slowly, so they aim a little beyond it
_SUBSTRATE_GIVES = 0.3  # share of a placed atom's step that a substrate's free atom takes


def overlapping(space: Space, positions: Array, limit: float) -> bool:
    """Whether a placed atom is closer to any other than `limit` bond lengths."""
    return bool((space.distances(positions) < limit * space.bonds)[space.placed].any())


def tension(distances: Array, rest: Array, scale: float = 1.0) -> Array:
    """The force for each Å of length, in springs that only push."""
    return np.maximum(_SLACK * scale * rest - distances, 0) / (distances + 1e-9)


def push_apart(space: Space, batch: Array, limit: float, box: Array | None = None) -> Array:
    """Minimise ½ k Σ (r₀ − r)² over pairs with r < r₀ = `limit` bond lengths.

    `batch` is [structures, atoms, 3]. A `box` of two corners, along the space's axes, confines the
    placed atoms. Each structure stops on its own, and keeps any symmetry.
    """
    # The support's own bonds may be shorter than the radii suggest.
    rest, own = limit * space.bonds, np.ix_(~space.placed, ~space.placed)
    rest[own] = np.minimum(rest[own], 0.85 * space.distances(space.support_positions))
    mobility = 0.45 * np.where(space.placed, 1, _SUBSTRATE_GIVES) * space.free
    batch = space.pinned(batch.copy())
    for positions in batch:
        # Only an atom that has moved can have a new overlap, so each step looks at few pairs.
        moved = np.flatnonzero(space.free)
        for _ in range(MAX_STEPS):
            vectors = space.plane.shortest(positions[moved, None] - positions)
            distances = np.linalg.norm(vectors, axis=2)
            if not (crowded := distances < rest[moved]).any():
                break
            forces = tension(distances, rest[moved])[:, None] @ vectors
            positions[moved] += mobility[moved, None] * forces[:, 0]
            moved = np.union1d(moved[crowded.any(1)], np.flatnonzero(crowded.any(0) & space.free))
            if box is not None:
                local = positions[space.placed] @ space.axes.T
                positions[space.placed] = local.clip(*box) @ space.axes
    return batch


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
    batch = space.pushed_apart(batch, limit or space.min_distance)
    batch = np.array([join_fragments(space, positions) for positions in batch])
    batch[:, space.placed] = space.plane.wrapped(batch[:, space.placed])
    return space.settled(batch)
