"""Changes to one structure. Each returns raw coordinates, to be conditioned and relaxed."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array
from luciola.structures.sites import coordination, draw_highest, good_site


def move_surface_atoms(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Move one to three weakly bound atoms to well-coordinated free sites."""
    positions, placed = positions.copy(), np.flatnonzero(cluster.placed)
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        lengths = cluster.distances(positions) / (cluster.radii[:, None] + cluster.radii)
        atom = int(placed[draw_highest(-coordination(lengths[placed]), 0.7, rng)])
        site = good_site(cluster, positions, atom, np.arange(len(cluster)) != atom, 0.8, rng)
        if site is not None:
            positions[atom] = site
    return positions


def resized(cluster: Cluster, source: Cluster, positions: Array, rng: Generator) -> Array:
    """From a structure of another formula: atoms change element, or are taken off and put on."""
    numbers, kept = source.numbers.copy(), source.placed.copy()
    lengths = source.distances(positions) / (source.radii[:, None] + source.radii)
    wanted = np.bincount(cluster.numbers[cluster.placed], minlength=119)
    while (surplus := np.bincount(numbers[kept], minlength=119) - wanted).max() > 0:
        atoms = np.flatnonzero(kept & (surplus[numbers] > 0))
        if surplus.min() < 0:
            numbers[rng.choice(atoms)] = surplus.argmin()
        else:
            bound = coordination(lengths[atoms][:, kept | ~source.placed])
            kept[atoms[draw_highest(-bound, 0.7, rng)]] = False

    result, present = np.zeros((len(cluster), 3)), ~cluster.placed
    result[present] = positions[~source.placed]
    for element in np.unique(numbers[kept]):
        atoms = np.flatnonzero(kept & (numbers == element))
        slots = np.flatnonzero(cluster.placed & (cluster.numbers == element))[: len(atoms)]
        result[slots], present[slots] = positions[atoms], True
    for atom in rng.permutation(np.flatnonzero(~present)).tolist():
        # Far off, which rules out no site. If there is none, conditioning brings it back.
        away = cluster.substrate.normal if cluster.substrate else rng.normal(size=3)
        result[atom] = positions.mean(0) + 10 * np.abs(positions).max() * away
        site = good_site(cluster, result, atom, present, 0.8, rng)
        if site is not None:
            result[atom], present[atom] = site, True
    return result


def swap_elements(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Exchange one or a few pairs of unlike placed atoms."""
    positions = positions.copy()
    unlike = np.argwhere(~cluster.alike & cluster.placed & cluster.placed[:, None])
    for i, j in rng.choice(unlike, rng.geometric(0.6)):
        positions[[i, j]] = positions[[j, i]]
    return positions


def twist(cluster: Cluster, positions: Array, rng: Generator) -> Array:
    """Turn one half of the cluster against the other, or move it against its substrate."""
    if cluster.substrate:
        return _slide(cluster, positions, cluster.substrate.axes, rng)
    axis = rng.normal(size=3)
    axis /= np.linalg.norm(axis)
    centred = positions - positions.mean(0)
    turned = Rotation.from_rotvec(rng.uniform(0.4, np.pi) * axis).apply(centred)
    return np.where((centred @ axis > 0)[:, None], turned, centred)


def _slide(cluster: Cluster, positions: Array, axes: Array, rng: Generator) -> Array:
    """Shift the placed atoms by about one site, and half of the time turn them too."""
    positions, placed = positions.copy(), positions[cluster.placed]
    pivot = placed[cluster.distances(placed).sum(1).argmin()]
    turn = Rotation.from_rotvec(rng.integers(2) * rng.uniform(-np.pi, np.pi) * axes[2])
    heading = rng.uniform(0, 2 * np.pi)
    shift = rng.uniform(0.4, 0.8) * cluster.bond * np.array([np.cos(heading), np.sin(heading)])
    positions[cluster.placed] = pivot + turn.apply(cluster.plane.shortest(placed - pivot))
    positions[cluster.placed] += shift @ axes[:2]
    return positions
