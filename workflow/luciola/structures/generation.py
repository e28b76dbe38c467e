"""Random starts: uniform in a region, of a random shape or symmetry, or grown on a substrate."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.transform import Rotation

from luciola.errors import LuciolaError
from luciola.structures.conditioning import condition, overlapping, push_apart
from luciola.structures.frame import Array
from luciola.structures.shapes import random_shape, random_thickness
from luciola.structures.sites import good_site
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate
from luciola.structures.symmetric import symmetric_start

_TRIES = 10
_SYMMETRIC_SHARE = 0.75
_GROWN_SHARE, _LANDED_SHARE = 0.4, 0.3  # on a substrate
_FLOOR = 0.6  # bond lengths above a substrate's top atom at which starts begin


def uniform_start(space: Space, rng: Generator, thickness: float | None = None) -> Array:
    """Uniform in the user's region; else all over the substrate, or in an ellipsoid."""
    if space.region is not None or space.heights:
        return _in_region(space, rng)
    if substrate := space.substrate:
        volume = 0.7 * ((2 * space.alone.radii) ** 3).sum()
        low, depth = _FLOOR * space.bond, max(volume / substrate.area, 0.5 * space.bond)
        return _overlayer(space, substrate, (low, low + depth), rng)
    return random_shape(space, random_thickness(rng) if thickness is None else thickness, rng)


def uniform_starts(space: Space, count: int, rng: Generator) -> Array:
    return condition(space, np.array([uniform_start(space, r) for r in rng.spawn(count)]))


def varied_start(space: Space, rng: Generator, swell: float = 1.0) -> Array:
    """One of all the kinds of start."""
    substrate, draw = space.substrate, rng.random()
    if not substrate and draw < _SYMMETRIC_SHARE:
        positions = symmetric_start(space, rng, swell=swell)
    elif substrate and draw < _GROWN_SHARE:
        positions = _grown(space, substrate, rng)
    elif substrate and draw < _GROWN_SHARE + _LANDED_SHARE:
        positions = landed(space, substrate, varied_start(space.alone, rng), rng)
    else:
        positions = uniform_start(space, rng)
    # Forces keep a symmetry exactly, even where it is a saddle point.
    return space.shaken(positions, 0.003, rng)


def _overlayer(
    space: Space, substrate: Substrate, heights: tuple[float, float], rng: Generator
) -> Array:
    count = len(space.alone)
    placed = substrate.above(rng.random((count, 2)), rng.uniform(*heights, count))
    return np.vstack([substrate.positions, placed])


def _box(space: Space) -> Array:
    """[2, 3] corners of the user's region, along the substrate's axes if there is one."""
    substrate = space.substrate
    if substrate and space.heights:
        low, high = substrate.top + np.array(space.heights)
        return np.array([[-np.inf, -np.inf, low], [np.inf, np.inf, high]])
    assert space.region is not None
    box = np.array([-space.region, space.region]) / 2
    if substrate:
        middle = substrate.above(np.full(2, 0.5), _FLOOR * space.bond + space.region[2] / 2)
        box += substrate.axes @ middle
    return box


def _in_region(space: Space, rng: Generator) -> Array:
    """Uniform in the region, then pushed apart without leaving it."""
    box, substrate = _box(space), space.substrate
    for _ in range(_TRIES):
        if substrate and space.heights:
            drawn = _overlayer(space, substrate, space.heights, rng)
        else:
            drawn = rng.uniform(box[0], box[1], (len(space.alone), 3))
            drawn = np.vstack([substrate.positions, drawn @ substrate.axes]) if substrate else drawn
        positions = push_apart(space, drawn[None], space.min_distance, box)[0]
        if not overlapping(space, positions, space.min_distance):
            return positions
    key, sizes = ("heights", space.heights) if space.heights else ("region", box[1] - box[0])
    raise LuciolaError(
        f"{len(space.alone)} atoms did not fit the {key} [{', '.join(f'{e:g}' for e in sizes)}] "
        f"in {_TRIES} tries; enlarge system.{key} or lower search.min_distance"
    )


def _spot(space: Space, substrate: Substrate, rng: Generator) -> Array:
    """Where an island begins: anywhere, or about the middle of the user's region."""
    if space.region is None:
        return substrate.above(rng.random(2), 0.8 * space.bond)
    aside = (rng.uniform(-0.25, 0.25, 2) * space.region[:2]) @ substrate.axes[:2]
    return substrate.above(np.full(2, 0.5), 0.8 * space.bond) + aside


def landed(space: Space, substrate: Substrate, free: Array, rng: Generator) -> Array:
    """A free cluster, set down on its flat side."""
    free = condition(space.alone, free[None], 0.95)[0]
    free = Rotation.from_euler("z", rng.uniform(0, 2 * np.pi)).apply(free)
    free[:, 2] -= free[:, 2].min()
    return np.vstack([substrate.positions, free @ substrate.axes + _spot(space, substrate, rng)])


def _grown(space: Space, substrate: Substrate, rng: Generator) -> Array:
    """Atom by atom on well-coordinated sites, which keeps in registry with the substrate."""
    positions, present = uniform_start(space, rng), ~space.placed
    spread, near = rng.choice([0.15, 0.4, 1.0]), _spot(space, substrate, rng)
    for count, atom in enumerate(rng.permutation(np.flatnonzero(space.placed)).tolist()):
        site = good_site(space, positions, atom, present, spread, rng, None if count else near)
        if site is not None:
            positions[atom], present[atom] = site, True
    return positions


def _unrelaxed(space: Space, index: int, thickness: float, rng: Generator) -> Array:
    substrate = space.substrate
    if not substrate or space.region is not None or space.heights or index % 3 == 1:
        return uniform_start(space, rng, thickness)
    if index % 3 == 0:
        return _grown(space, substrate, rng)
    return landed(space, substrate, random_shape(space.alone, 1.1 - thickness, rng), rng)


def initial_structures(space: Space, count: int, rng: Generator) -> Array:
    """[count, atoms, 3] for the target to label unrelaxed, so with bonds of a usual length."""
    batch, thickness = np.zeros((count, len(space), 3)), np.linspace(1, 0.1, count)
    missing = np.arange(count)
    for attempt in range(_TRIES if space.substrate else 5 * _TRIES):
        drawn = [_unrelaxed(space, int(i) + attempt, thickness[i], rng) for i in missing]
        packed = condition(space, np.array(drawn), 0.95)
        # The springs leave many bonds of one length, from which a model learns no stiffness.
        batch[missing] = condition(space, space.shaken(packed, 0.015, rng))
        missing = missing[[not space.is_intact(positions) for positions in batch[missing]]]
        if not len(missing):
            return batch
        thickness = np.minimum(thickness + 0.1, 1)
    if space.substrate:
        raise LuciolaError(
            f"no random structure was within the {space.substrate.headroom:.1f} Å that there is "
            "room for above the substrate; raise system.substrate.vacuum, or enlarge the cell"
        )
    raise LuciolaError(
        f"no random structure was within the {space.span:g} Å that the target has room for; "
        "enlarge target.options.box or shrink system.region"
    )
