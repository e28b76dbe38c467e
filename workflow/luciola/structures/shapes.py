"""Ellipsoids from flat to round, and random points in them."""

import numpy as np
from numpy.random import Generator

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space


def semi_axes(space: Space, width: float, thickness: float) -> Array:
    """An ellipsoid with axes 1 : width : thickness in which the atoms' centres just fit."""
    shape = np.array([1.0, width, thickness])
    # Half a bond of skin surrounds the centres. A single layer wastes less room than a ball.
    volume = (0.62 + 0.25 * thickness) * ((2 * space.radii) ** 3).sum()
    sizes = np.linspace(0, 30 * space.bond, 300)
    volumes = 4 / 3 * np.pi * (sizes[:, None] * shape + space.bond / 2).prod(1)
    return max(float(np.interp(volume, volumes, sizes)), space.bond / 2) * shape


def random_thickness(rng: Generator) -> float:
    """0 is a sheet and 1 a ball. Both ends are common among ground states."""
    return float(np.clip(rng.uniform(-0.25, 1.5), 0, 1))


def in_ellipsoid(axes: Array, count: int, rng: Generator) -> Array:
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * rng.random((count, 1)) ** (1 / 3) * axes


def random_shape(space: Space, thickness: float, rng: Generator) -> Array:
    return in_ellipsoid(semi_axes(space, rng.uniform(0.6, 1), thickness), len(space), rng)
