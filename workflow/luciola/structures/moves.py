"""Changes to one structure. Each returns raw coordinates, to be conditioned and relaxed."""

import numpy as np
from numpy.random import Generator

from luciola.structures.frame import Array
from luciola.structures.sites import coordination, draw_highest, good_site
from luciola.structures.spaces.base import Space


def move_surface_atoms(space: Space, positions: Array, rng: Generator) -> Array:
    """Move one to three weakly bound atoms to well-coordinated free sites."""
    positions, placed = positions.copy(), np.flatnonzero(space.placed)
    for _ in range(rng.choice([1, 1, 1, 2, 2, 3])):
        lengths = space.distances(positions) / (space.radii[:, None] + space.radii)
        atom = int(placed[draw_highest(-coordination(lengths[placed]), 0.7, rng)])
        site = good_site(space, positions, atom, np.arange(len(space)) != atom, 0.8, rng)
        if site is not None:
            positions[atom] = site
    return positions


def resized(space: Space, source: Space, positions: Array, rng: Generator) -> Array:
    """From a structure of another formula: atoms change element, or are taken off and put on."""
    numbers, kept = source.numbers.copy(), source.placed.copy()
    lengths = source.distances(positions) / (source.radii[:, None] + source.radii)
    wanted = np.bincount(space.numbers[space.placed], minlength=119)
    while (surplus := np.bincount(numbers[kept], minlength=119) - wanted).max() > 0:
        atoms = np.flatnonzero(kept & (surplus[numbers] > 0))
        if surplus.min() < 0:
            numbers[rng.choice(atoms)] = surplus.argmin()
        else:
            bound = coordination(lengths[atoms][:, kept | ~source.placed])
            kept[atoms[draw_highest(-bound, 0.7, rng)]] = False

    result, present = np.zeros((len(space), 3)), ~space.placed
    result[present] = positions[~source.placed]
    for element in np.unique(numbers[kept]):
        atoms = np.flatnonzero(kept & (numbers == element))
        slots = np.flatnonzero(space.placed & (space.numbers == element))[: len(atoms)]
        result[slots], present[slots] = positions[atoms], True
    for atom in rng.permutation(np.flatnonzero(~present)).tolist():
        # Far off, which rules out no site. If there is none, conditioning brings it back.
        result[atom] = positions.mean(0) + 10 * np.abs(positions).max() * space.outwards(rng)
        site = good_site(space, result, atom, present, 0.8, rng)
        if site is not None:
            result[atom], present[atom] = site, True
    return result


def swap_elements(space: Space, positions: Array, rng: Generator) -> Array:
    """Exchange one or a few pairs of unlike placed atoms."""
    positions = positions.copy()
    unlike = np.argwhere(~space.alike & space.placed & space.placed[:, None])
    for i, j in rng.choice(unlike, rng.geometric(0.6)):
        positions[[i, j]] = positions[[j, i]]
    return positions
