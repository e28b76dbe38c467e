"""Random structures, uniform in a box or in an ellipsoid from flat to round."""

import numpy as np
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.structures.cluster import Cluster
from luciola.structures.conditioning import condition, overlapping, push_apart
from luciola.structures.frame import Array

_TRIES = 10


def semi_axes(cluster: Cluster, width: float, thickness: float) -> Array:
    """An ellipsoid with axes 1 : width : thickness in which the atoms' centres just fit."""
    shape = np.array([1.0, width, thickness])
    # Half a bond of skin surrounds the centres. A single layer wastes less room than a ball.
    volume = (0.62 + 0.25 * thickness) * ((2 * cluster.radii) ** 3).sum()
    sizes = np.linspace(0, 30 * cluster.bond, 300)
    volumes = 4 / 3 * np.pi * (sizes[:, None] * shape + cluster.bond / 2).prod(1)
    return max(float(np.interp(volume, volumes, sizes)), cluster.bond / 2) * shape


def random_thickness(rng: Generator) -> float:
    """0 is a sheet and 1 a ball. Both ends are common among ground states."""
    return float(np.clip(rng.uniform(-0.25, 1.5), 0, 1))


def in_ellipsoid(axes: Array, count: int, rng: Generator) -> Array:
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    return directions * rng.random((count, 1)) ** (1 / 3) * axes


def in_region(cluster: Cluster, box: Array, rng: Generator) -> Array:
    """Uniform in the box, then pushed apart without leaving it."""
    for _ in range(_TRIES):
        drawn = rng.uniform(-box / 2, box / 2, (1, len(cluster), 3))
        positions = push_apart(cluster, drawn, cluster.min_distance, box)[0]
        if not overlapping(cluster, positions, cluster.min_distance):
            return positions
    raise LuciolaError(
        f"{len(cluster)} atoms did not fit a region of {' × '.join(f'{e:g}' for e in box)} Å in "
        f"{_TRIES} tries; enlarge system.region or lower search.min_distance"
    )


def random_shape(cluster: Cluster, thickness: float, rng: Generator) -> Array:
    return in_ellipsoid(semi_axes(cluster, rng.uniform(0.6, 1), thickness), len(cluster), rng)


def initial_structures(cluster: Cluster, count: int, rng: Generator) -> Array:
    """[count, atoms, 3] for the target to label unrelaxed, so with bonds of a usual length."""
    batch, thickness = np.zeros((count, len(cluster), 3)), np.linspace(1, 0.1, count)
    missing = np.arange(count)
    for _ in range(5 * _TRIES):
        if cluster.region is not None:
            drawn = [in_region(cluster, cluster.region, rng) for _ in missing]
        else:
            drawn = [random_shape(cluster, t, rng) for t in thickness[missing]]
        packed = condition(cluster, np.array(drawn), 0.95)
        # The springs leave many bonds of one length, from which a model learns no stiffness.
        shaken = packed + rng.normal(0, 0.015 * cluster.bond, packed.shape)
        batch[missing] = condition(cluster, shaken)
        missing = missing[[not cluster.is_intact(positions) for positions in batch[missing]]]
        if not len(missing):
            return batch
        thickness = np.minimum(thickness + 0.1, 1)
    raise LuciolaError(
        f"no random structure was within the {cluster.span:g} Å that the target has room for; "
        "enlarge target.options.box or shrink system.region"
    )
