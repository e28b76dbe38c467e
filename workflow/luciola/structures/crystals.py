"""Starts that are cut from body-centred and close-packed crystals."""

from functools import cache
from itertools import product

import numpy as np
import scipy
from numpy.random import Generator

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_ROOT3 = 3**0.5
# Cell vectors and sites, for nearest neighbours one unit apart.
_CRYSTALS = {
    "bcc": ((1 - 2 * np.eye(3)) / _ROOT3, [[0, 0, 0]]),
    "fcc": ((1 - np.eye(3)) / 2**0.5, [[0, 0, 0]]),
    "hcp": (
        np.array([[1, 0, 0], [0.5, _ROOT3 / 2, 0], [0, 0, (8 / 3) ** 0.5]]),
        [[0, 0, 0], [1 / 3, 1 / 3, 0.5]],
    ),
}


@cache
def _points(name: str, atoms: int) -> Array:
    vectors, sites = _CRYSTALS[name]
    reach = round(1.3 * atoms ** (1 / 3)) + 1
    cells = np.array([*product(range(-reach, reach + 1), repeat=3)])
    return (cells[:, None] + sites).reshape(-1, 3) @ vectors


def lattice_cut(space: Space, rng: Generator) -> Array:
    """The sites in a rough, random ellipsoid."""
    points = _points(str(rng.choice([*_CRYSTALS])), len(space)) + rng.uniform(-0.5, 0.5, 3)
    turned = scipy.spatial.transform.Rotation.random(rng=rng).apply(points)
    radii = np.linalg.norm(turned * rng.uniform(0.75, 1.33, 3), axis=1)
    inside = np.argsort(radii + rng.normal(0, 0.1, len(points)))[: len(space)]
    # A metal's bonds are up to a fifth longer than covalent radii say.
    positions = points[rng.permutation(inside)] * space.bond * rng.uniform(1, 1.2)
    return space.shaken(positions, 0.02, rng)
