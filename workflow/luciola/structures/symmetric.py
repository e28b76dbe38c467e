"""Random structures with a point-group symmetry, which most ground states have."""

from functools import cache

import numpy as np
import scipy
from numpy.random import Generator

from luciola.structures.frame import Array
from luciola.structures.shapes import in_ellipsoid, random_thickness, semi_axes
from luciola.structures.spaces.base import Space

# Small groups come up most often: they are subgroups of the large ones.
_GROUPS = {
    "Cs": 5, "C2": 4, "C2v": 5, "C3": 3, "C3v": 3, "Ci": 1, "C2h": 1, "D2": 1, "S4": 1, "C4v": 1,
    "C5": 1, "C5v": 1, "C6v": 0.5, "D3": 1, "D3h": 1, "D5h": 0.5, "T": 1, "Td": 1, "O": 0.5,
    "I": 0.5,
}  # fmt: skip
_TRIALS = 24


@cache
def point_group(name: str) -> Array:
    """[order, 3, 3] operations, with the main axis along z."""
    improper = {
        "Cs": ("C1", np.diag([-1, 1, 1])),
        "Ci": ("C1", -np.eye(3)),
        "S4": ("C2", np.array([[0, -1, 0], [1, 0, 0], [0, 0, -1]])),
        "Td": ("T", np.array([[0, 1, 0], [1, 0, 0], [0, 0, 1]])),
    }
    if name in improper:
        proper, mirror = improper[name]
    elif name[-1] in "vh":
        proper, mirror = name[:-1], np.diag([-1, 1, 1] if name[-1] == "v" else [1, 1, -1])
    else:
        return scipy.spatial.transform.Rotation.create_group(name).as_matrix()
    rotations = point_group(proper)
    return np.concatenate([rotations, rotations @ mirror])


@cache
def _site_types(name: str) -> list[tuple[Array, int]]:
    """Per kind of site: [multiplicity, 3, 3] maps from any point to an orbit, and its freedom."""
    group = point_group(name)
    projectors = [group.mean(0)]
    for operation in group:
        _, singular, axes = np.linalg.svd(operation - np.eye(3))
        unmoved = axes[singular < 1e-6]
        projectors.append(unmoved.T @ unmoved)
    sites = {}
    for projector in projectors:
        images = group @ projector
        keys, first = np.unique(images.round(5) + 0.0, axis=0, return_index=True)
        sites[keys.tobytes()] = images[first], round(np.trace(projector))
    return list(sites.values())


def symmetric_start(
    space: Space, rng: Generator, name: str | None = None, swell: float = 1.0
) -> Array:
    """Fill a shape orbit by orbit. Atoms that fit no orbit are left on its surface.

    A shape that is larger by `swell` gives cages, and cores with caps that stand out.
    """
    if name is None:
        names = [name for name in _GROUPS if len(point_group(name)) <= 2 * len(space)]
        weights = np.array([_GROUPS[name] for name in names])
        name = str(rng.choice(names, p=weights / weights.sum()))
    axes = swell * semi_axes(space, 1.0, 1.0 if name[0] in "TOI" else random_thickness(rng))
    positions = np.zeros((len(space), 3))
    placed = np.zeros(len(space), bool)
    while not placed.all():
        atom = int(rng.choice(np.flatnonzero(~placed)))
        waiting = np.flatnonzero(~placed & space.alike[atom])
        bond, bonds = 2 * space.radii[atom], space.bonds[atom, placed]
        orbit = _roomy_orbit(name, axes, len(waiting), bond, positions[placed], bonds, rng)
        if orbit is None:
            direction = rng.normal(size=(1, 3))
            orbit = direction / np.linalg.norm(direction) * (axes + space.bond / 2)
        positions[waiting[: len(orbit)]] = orbit
        placed[waiting[: len(orbit)]] = True
    return positions


def _roomy_orbit(
    name: str, axes: Array, most: int, bond: float, others: Array, bonds: Array, rng: Generator
) -> Array | None:
    """At most `most` atoms that crowd neither each other nor the `others`, by their bonds."""
    sites = [(maps, freedom) for maps, freedom in _site_types(name) if len(maps) <= most]
    weights = np.array([1.0 + freedom for _, freedom in sites])
    best, best_room = None, 0.2
    for index in np.argsort(rng.exponential(size=len(sites)) / weights):
        orbits = np.einsum("oij,tj->toi", sites[index][0], in_ellipsoid(1.15 * axes, _TRIALS, rng))
        own = np.linalg.norm(orbits[:, 1:] - orbits[:, :1], axis=2) / bond
        apart = np.linalg.norm(others - orbits[:, :1], axis=2) / bonds
        room = np.hstack([own, apart]).min(1, initial=0.75)
        if room.max() > best_room:
            best, best_room = orbits[room.argmax()], room.max()
        if best_room >= 0.65:
            break
    return best
