"""Changes to one structure. Each returns raw coordinates, to be conditioned and relaxed."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from luciola.structures.cluster import Cluster, pair_distances
from luciola.structures.frame import Array

_MOST_TRIANGLES = 300


def _coordination(lengths: Array) -> Array:
    """A smooth count of neighbours, from distances in bond lengths along the last axis."""
    return (1 / (1 + np.exp(np.minimum(12 * (lengths - 1.3), 50)))).sum(-1)


def _draw_highest(scores: Array, spread: float, rng: Generator) -> int:
    return int(np.argmax(scores + spread * rng.gumbel(size=len(scores))))


def _sites(positions: Array, bonds: Array, reach: Array, rng: Generator) -> Array:
    """Points over each triangle of neighbours, and beside its edges in its plane."""
    contacts = (pair_distances(positions) < reach) & ~np.eye(len(positions), dtype=bool)
    corner, first = np.nonzero(contacts)
    edge, second = np.nonzero(contacts[corner] & (np.arange(len(positions)) != first[:, None]))
    triples = np.stack([corner[edge], first[edge], second], 1)
    # Buried triangles offer no site, and in a large cluster they are nearly all there is.
    exposure = -contacts.sum(1)[triples].sum(1) + 3 * rng.gumbel(size=len(triples))
    triples = triples[np.argsort(-exposure)[:_MOST_TRIANGLES]]
    a, b, c = positions[triples].transpose(1, 0, 2)
    length = bonds[triples].mean(1, keepdims=True)

    def above(base: Array, direction: Array) -> Array:
        height = np.sqrt(np.maximum(length**2 - ((a - base) ** 2).sum(1, keepdims=True), 0))
        return base + height * direction / (np.linalg.norm(direction, axis=1, keepdims=True) + 1e-9)

    normal = np.cross(b - a, c - a)
    hollows = [above((a + b + c) / 3, normal), above((b + c) / 2, normal)]
    return np.concatenate([*hollows, above((a + b) / 2, np.cross(b - a, normal))])


def move_surface_atoms(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Move one to three weakly bound atoms to well-coordinated free sites."""
    positions = positions.copy()
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        lengths = pair_distances(positions) / (cluster.radii[:, None] + cluster.radii)
        atom = _draw_highest(-_coordination(lengths), 0.7, rng)
        rest = np.arange(len(cluster)) != atom
        bonds = cluster.bonds[atom, rest]
        sites = _sites(positions[rest], bonds, cluster.reach[np.ix_(rest, rest)], rng)
        lengths = np.linalg.norm(sites[:, None] - positions[rest], axis=2) / bonds
        elsewhere = np.linalg.norm(sites - positions[atom], axis=1) > 0.6 * cluster.bond
        free = (lengths.min(1) > 0.75) & elsewhere
        if free.any():
            positions[atom] = sites[free][_draw_highest(_coordination(lengths[free]), 0.8, rng)]
    return positions


def swap_elements(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Exchange one or a few pairs of unlike atoms."""
    positions = positions.copy()
    unlike = np.argwhere(~cluster.alike)
    for i, j in rng.choice(unlike, rng.geometric(0.6)):
        positions[[i, j]] = positions[[j, i]]
    return positions


def twist(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Turn one half of the cluster against the other."""
    axis = rng.normal(size=3)
    axis /= np.linalg.norm(axis)
    centred = positions - positions.mean(0)
    turned = Rotation.from_rotvec(rng.uniform(0.4, np.pi) * axis).apply(centred)
    return np.where((centred @ axis > 0)[:, None], turned, centred)
