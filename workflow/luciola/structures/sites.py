"""Where one more atom would bind well."""

import numpy as np
from numpy.random import Generator

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_MOST_TRIANGLES = 300
_SKIN = 0.7  # bond lengths below a substrate's top atom down to which it offers sites


def coordination(lengths: Array) -> Array:
    """A smooth count of neighbours, from distances in bond lengths along the last axis."""
    return (1 / (1 + np.exp(np.minimum(12 * (lengths - 1.3), 50)))).sum(-1)


def draw_highest(scores: Array, spread: float, rng: Generator) -> int:
    return int(np.argmax(scores + spread * rng.gumbel(size=len(scores))))


def good_site(
    space: Space,
    positions: Array,
    atom: int,
    others: Array,
    spread: float,
    rng: Generator,
    near: Array | None = None,
) -> Array | None:
    """A new place for `atom` among the `others` (a mask): well coordinated, or `near` a point."""
    plane, heights = space.plane, space.elevation(positions) / space.bond
    others, corners = others & (heights > -_SKIN - 1), others & (heights > -_SKIN)
    sites = _sites(space, positions[corners], corners, space.bonds[atom, corners], rng)
    lengths = plane.between(sites, positions[others]) / space.bonds[atom, others]
    elsewhere = plane.between(sites, positions[[atom]])[:, 0] > 0.6 * space.bond
    free = (lengths.min(1) > 0.75) & elsewhere & space.admits(sites)
    if not free.any():
        return None
    scores = coordination(lengths[free])
    if near is not None:
        scores -= plane.between(sites[free], near[None])[:, 0]
    return sites[free][draw_highest(scores, spread, rng)]


def _sites(space: Space, positions: Array, atoms: Array, bonds: Array, rng: Generator) -> Array:
    """Points over each triangle of neighbours, and beside its edges in its plane."""
    contacts = space.distances(positions) < space.reach[np.ix_(atoms, atoms)]
    np.fill_diagonal(contacts, False)
    corner, first = np.nonzero(contacts)
    edge, second = np.nonzero(contacts[corner] & (np.arange(len(positions)) != first[:, None]))
    triples = np.stack([corner[edge], first[edge], second], 1)
    # Buried triangles offer no site, and in a large cluster they are nearly all there is.
    exposure = -contacts.sum(1)[triples].sum(1) + 3 * rng.gumbel(size=len(triples))
    # Cut off from the layers below, a terrace would look exposed too.
    exposure += 6 * (space.elevation(positions)[triples].max(1) > 0.4 * space.bond)
    triples = triples[np.argsort(-exposure)[:_MOST_TRIANGLES]]
    a, b, c = positions[triples].transpose(1, 0, 2)
    b, c = space.plane.nearest(b, a), space.plane.nearest(c, a)
    length = bonds[triples].mean(1, keepdims=True)

    def above(base: Array, direction: Array) -> Array:
        height = np.sqrt(np.maximum(length**2 - ((a - base) ** 2).sum(1, keepdims=True), 0))
        return base + height * direction / (np.linalg.norm(direction, axis=1, keepdims=True) + 1e-9)

    normal = np.cross(b - a, c - a)
    hollows = [above((a + b + c) / 3, normal), above((b + c) / 2, normal)]
    return np.concatenate([*hollows, above((a + b) / 2, np.cross(b - a, normal))])
