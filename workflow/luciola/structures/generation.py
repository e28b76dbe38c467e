"""Random starts: uniform in a region, of a random shape or symmetry, or grown on a substrate."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from luciola.errors import LuciolaError
from luciola.structures.cluster import Cluster
from luciola.structures.conditioning import condition, overlapping, push_apart
from luciola.structures.frame import Array
from luciola.structures.shapes import random_shape, random_thickness
from luciola.structures.sites import good_site
from luciola.structures.substrate import Substrate
from luciola.structures.symmetric import symmetric_start

_TRIES = 10
_SYMMETRIC_SHARE = 0.75
_GROWN_SHARE, _LANDED_SHARE = 0.4, 0.3  # on a substrate
_FLOOR = 0.6  # bond lengths above a substrate's top atom at which starts begin


def uniform_start(cluster: Cluster, rng: Generator, thickness: float | None = None) -> Array:
    """Uniform in the user's region; else all over the substrate, or in an ellipsoid."""
    if cluster.region is not None or cluster.heights:
        return _in_region(cluster, rng)
    if substrate := cluster.substrate:
        volume = 0.7 * ((2 * cluster.alone.radii) ** 3).sum()
        low, depth = _FLOOR * cluster.bond, max(volume / substrate.area, 0.5 * cluster.bond)
        return _overlayer(cluster, substrate, (low, low + depth), rng)
    return random_shape(cluster, random_thickness(rng) if thickness is None else thickness, rng)


def uniform_starts(cluster: Cluster, count: int, rng: Generator) -> Array:
    return condition(cluster, np.array([uniform_start(cluster, r) for r in rng.spawn(count)]))


def varied_start(cluster: Cluster, rng: Generator, swell: float = 1.0) -> Array:
    """One of all the kinds of start."""
    substrate, draw = cluster.substrate, rng.random()
    if not substrate and draw < _SYMMETRIC_SHARE:
        positions = symmetric_start(cluster, rng, swell=swell)
    elif substrate and draw < _GROWN_SHARE:
        positions = _grown(cluster, substrate, rng)
    elif substrate and draw < _GROWN_SHARE + _LANDED_SHARE:
        positions = landed(cluster, substrate, varied_start(cluster.alone, rng), rng)
    else:
        positions = uniform_start(cluster, rng)
    # Forces keep a symmetry exactly, even where it is a saddle point.
    return cluster.shaken(positions, 0.003, rng)


def _overlayer(
    cluster: Cluster, substrate: Substrate, heights: tuple[float, float], rng: Generator
) -> Array:
    count = len(cluster.alone)
    placed = substrate.above(rng.random((count, 2)), rng.uniform(*heights, count))
    return np.vstack([substrate.positions, placed])


def _box(cluster: Cluster) -> Array:
    """[2, 3] corners of the user's region, along the substrate's axes if there is one."""
    substrate = cluster.substrate
    if substrate and cluster.heights:
        low, high = substrate.top + np.array(cluster.heights)
        return np.array([[-np.inf, -np.inf, low], [np.inf, np.inf, high]])
    assert cluster.region is not None
    box = np.array([-cluster.region, cluster.region]) / 2
    if substrate:
        middle = substrate.above(np.full(2, 0.5), _FLOOR * cluster.bond + cluster.region[2] / 2)
        box += substrate.axes @ middle
    return box


def _in_region(cluster: Cluster, rng: Generator) -> Array:
    """Uniform in the region, then pushed apart without leaving it."""
    box, substrate = _box(cluster), cluster.substrate
    for _ in range(_TRIES):
        if substrate and cluster.heights:
            drawn = _overlayer(cluster, substrate, cluster.heights, rng)
        else:
            drawn = rng.uniform(box[0], box[1], (len(cluster.alone), 3))
            drawn = np.vstack([substrate.positions, drawn @ substrate.axes]) if substrate else drawn
        positions = push_apart(cluster, drawn[None], cluster.min_distance, box)[0]
        if not overlapping(cluster, positions, cluster.min_distance):
            return positions
    key, sizes = ("heights", cluster.heights) if cluster.heights else ("region", box[1] - box[0])
    raise LuciolaError(
        f"{len(cluster.alone)} atoms did not fit the {key} [{', '.join(f'{e:g}' for e in sizes)}] "
        f"in {_TRIES} tries; enlarge system.{key} or lower search.min_distance"
    )


def _spot(cluster: Cluster, substrate: Substrate, rng: Generator) -> Array:
    """Where an island begins: anywhere, or about the middle of the user's region."""
    if cluster.region is None:
        return substrate.above(rng.random(2), 0.8 * cluster.bond)
    aside = (rng.uniform(-0.25, 0.25, 2) * cluster.region[:2]) @ substrate.axes[:2]
    return substrate.above(np.full(2, 0.5), 0.8 * cluster.bond) + aside


def landed(cluster: Cluster, substrate: Substrate, free: Array, rng: Generator) -> Array:
    """A free cluster, set down on its flat side."""
    free = condition(cluster.alone, free[None], 0.95)[0]
    free = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).apply(free)
    free[:, 2] -= free[:, 2].min()
    return np.vstack([substrate.positions, free @ substrate.axes + _spot(cluster, substrate, rng)])


def _grown(cluster: Cluster, substrate: Substrate, rng: Generator) -> Array:
    """Atom by atom on well-coordinated sites, which keeps in registry with the substrate."""
    positions, present = uniform_start(cluster, rng), ~cluster.placed
    spread, near = rng.choice([0.15, 0.4, 1.0]), _spot(cluster, substrate, rng)
    for count, atom in enumerate(rng.permutation(np.flatnonzero(cluster.placed)).tolist()):
        site = good_site(cluster, positions, atom, present, spread, rng, None if count else near)
        if site is not None:
            positions[atom], present[atom] = site, True
    return positions


def _unrelaxed(cluster: Cluster, index: int, thickness: float, rng: Generator) -> Array:
    substrate = cluster.substrate
    if not substrate or cluster.region is not None or cluster.heights or index % 3 == 1:
        return uniform_start(cluster, rng, thickness)
    if index % 3 == 0:
        return _grown(cluster, substrate, rng)
    return landed(cluster, substrate, random_shape(cluster.alone, 1.1 - thickness, rng), rng)


def initial_structures(cluster: Cluster, count: int, rng: Generator) -> Array:
    """[count, atoms, 3] for the target to label unrelaxed, so with bonds of a usual length."""
    batch, thickness = np.zeros((count, len(cluster), 3)), np.linspace(1, 0.1, count)
    missing = np.arange(count)
    for attempt in range(_TRIES if cluster.substrate else 5 * _TRIES):
        drawn = [_unrelaxed(cluster, int(i) + attempt, thickness[i], rng) for i in missing]
        packed = condition(cluster, np.array(drawn), 0.95)
        # The springs leave many bonds of one length, from which a model learns no stiffness.
        batch[missing] = condition(cluster, cluster.shaken(packed, 0.015, rng))
        missing = missing[[not cluster.is_intact(positions) for positions in batch[missing]]]
        if not len(missing):
            return batch
        thickness = np.minimum(thickness + 0.1, 1)
    if cluster.substrate:
        raise LuciolaError(
            f"no random structure was within the {cluster.substrate.headroom:.1f} Å that there is "
            "room for above the substrate; raise system.substrate.vacuum, or enlarge the cell"
        )
    raise LuciolaError(
        f"no random structure was within the {cluster.span:g} Å that the target has room for; "
        "enlarge target.options.box or shrink system.region"
    )
