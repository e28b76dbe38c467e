"""Atom-to-atom displacement between two structures, guided by per-atom descriptors.

The method is NARA's (doi:10.20517/aiagent.2025.13): match the most similar atoms, extend the
match to a triangle, superpose the triangles with a proper or improper rotation, assign the
other atoms by the Hungarian method, and refine the superposition. On a substrate the rotation
must be one that the lattice allows, and all distances are to the nearest image.
"""

import numpy as np
from scipy.spatial.distance import cdist

from luciola.structures.frame import Array
from luciola.structures.overlay import triads
from luciola.structures.spaces.base import Space

_NEIGHBOUR_RANGE, _RANGE_STEP, _TRIANGLE_TOLERANCE = 3.0, 0.5, 0.5  # Å
# Like environments tie, and only the whole structure can tell them apart.
_ANCHORS, _TRIANGLES = 3, 4
_FORBIDDEN = 1e9


def displacement(
    space: Space, a: Array, b: Array, descriptors_a: Array, descriptors_b: Array
) -> Array:
    """[atoms, 3] vectors that take each atom of `a` to its partner in the aligned `b`."""
    unlike = np.where(space.interchangeable, cdist(descriptors_a, descriptors_b), _FORBIDDEN)
    # A substrate's atoms are all much alike, and would match without bringing the rest along.
    anchors = np.where(space.placed[:, None], unlike, np.inf)
    trials = []
    for pair in np.argsort(anchors, axis=None)[:_ANCHORS].tolist():
        i, j = divmod(pair, len(b))
        around_a, around_b = space.plane.shortest(a - a[i]), space.plane.shortest(b - b[j])
        in_a, in_b = _triangles(around_a, around_b, i, j, unlike)
        from_b, to_a = triads(around_b[in_b]).mT, triads(around_a[in_a])
        rotations = [*(from_b @ to_a), *(from_b * [1, 1, -1] @ to_a)] or [np.eye(3)]
        allowed = space.allowed_rotations(rotations)
        trials += [space.matched(a, around_b @ rotation + a[i]) for rotation in allowed]
    return space.difference(a, min(trials, key=lambda trial: ((trial - a) ** 2).sum()))


def _neighbours(positions: Array, atom: int) -> Array:
    distances = np.linalg.norm(positions - positions[atom], axis=1)
    distances[atom] = np.inf
    reach = _NEIGHBOUR_RANGE
    while (distances < reach).sum() < min(3, len(positions) - 1):
        reach += _RANGE_STEP
    return np.argsort(distances)[: min((distances < reach).sum(), 14)]


def _triangles(a: Array, b: Array, i: int, j: int, unlike: Array) -> tuple[Array, Array]:
    """[matches, 2] neighbours of `i` and of `j` that form like triangles, most similar first."""
    in_a, in_b = (
        near[np.argwhere(~np.eye(len(near), dtype=bool))]
        for near in (_neighbours(a, i), _neighbours(b, j))
    )
    in_a = in_a[in_a[:, 0] < in_a[:, 1]]

    def sides(corners: Array) -> Array:
        edges = [corners[:, 0], corners[:, 1], corners[:, 0] - corners[:, 1]]
        return np.linalg.norm(edges, axis=2).T

    misfit = cdist(sides(a[in_a]), sides(b[in_b]), "chebyshev")
    cost = unlike[in_a[:, None], in_b].sum(2) + 1e-3 * misfit
    cost[misfit > _TRIANGLE_TOLERANCE] = _FORBIDDEN
    # Three atoms in a line fix no rotation, but are all that a chain offers.
    cost[np.linalg.norm(np.cross(a[in_a[:, 0]], a[in_a[:, 1]]), axis=1) < 0.3] += _FORBIDDEN / 2
    p, q = np.unravel_index(np.argsort(cost, axis=None)[:_TRIANGLES], cost.shape)
    allowed = cost[p, q] < _FORBIDDEN
    return in_a[p[allowed]], in_b[q[allowed]]
