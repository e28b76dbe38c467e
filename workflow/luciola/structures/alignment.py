"""Atom-to-atom displacement between two structures, guided by per-atom descriptors.

The method is NARA's (doi:10.20517/aiagent.2025.13): match the most similar atoms, extend the
match to a triangle, superpose the triangles with a proper or improper rotation, assign the
other atoms by the Hungarian method, and refine the superposition.
"""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array

_NEIGHBOUR_RANGE, _RANGE_STEP, _TRIANGLE_TOLERANCE = 3.0, 0.5, 0.5  # Å
_TRIANGLES = 6  # like environments tie, and only the whole structure can tell them apart
_FORBIDDEN = 1e9


def displacement(
    cluster: Cluster, a: Array, b: Array, descriptors_a: Array, descriptors_b: Array
) -> Array:
    """[atoms, 3] vectors that take each atom of `a` to its partner in the aligned `b`."""
    unlike = np.where(cluster.alike, cdist(descriptors_a, descriptors_b), _FORBIDDEN)
    i, j = (int(k) for k in np.unravel_index(unlike.argmin(), unlike.shape))
    a, b = a - a[i], b - b[j]
    rotations = [
        _triad(*b[in_b]).T @ np.diag([1, 1, hand]) @ _triad(*a[in_a])
        for in_a, in_b in _triangles(a, b, i, j, unlike)
        for hand in (1, -1)
    ]
    trials = [_assign(cluster, a, b @ rotation) for rotation in rotations or [np.eye(3)]]
    partner = min(trials, key=lambda trial: ((trial - a) ** 2).sum())
    a, partner = a - a.mean(0), partner - partner.mean(0)
    left, _, right = np.linalg.svd(partner.T @ a)
    return partner @ left @ right - a


def _neighbours(positions: Array, atom: int) -> Array:
    distances = np.linalg.norm(positions - positions[atom], axis=1)
    distances[atom] = np.inf
    reach = _NEIGHBOUR_RANGE
    while (distances < reach).sum() < min(3, len(positions) - 1):
        reach += _RANGE_STEP
    return np.argsort(distances)[: min((distances < reach).sum(), 14)]


def _triangles(a: Array, b: Array, i: int, j: int, unlike: Array) -> list[tuple[Array, Array]]:
    """Two neighbours of `i` and two of `j` that form like triangles, most similar first."""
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
    best = np.unravel_index(np.argsort(cost, axis=None)[:_TRIANGLES], cost.shape)
    return [(in_a[p], in_b[q]) for p, q in zip(*best, strict=True) if cost[p, q] < _FORBIDDEN]


def _triad(first: Array, second: Array) -> Array:
    """Orthonormal rows: along `first`, then in the plane of both vectors, then normal to it."""
    axes, triangle = np.linalg.qr(np.stack([first, second], 1), mode="complete")
    return (axes * [*np.copysign(1, triangle.diagonal()), 1]).T


def _assign(cluster: Cluster, a: Array, b: Array) -> Array:
    cost = np.where(cluster.alike, cdist(a, b, "sqeuclidean"), _FORBIDDEN)
    return b[linear_sum_assignment(cost)[1]]
