"""What a chemist says of a structure: its point group, how flat it is, and its pieces."""

import numpy as np
from ase.symbols import Symbols
from scipy.sparse.csgraph import connected_components

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_TOLERANCE = 0.04  # bond lengths by which symmetry may be off
_BONDED = 1.35  # bond lengths
_FLAT = 0.05  # bond lengths, root mean square


def point_group(space: Space, positions: Array) -> str:
    """In Schoenflies' notation."""
    return space.point_group(positions, _TOLERANCE * space.bond)


def out_of_plane(space: Space, positions: Array) -> float:
    """Of the placed atoms, in Å."""
    return space.out_of_plane(positions[space.placed])


def fragments(space: Space, positions: Array) -> tuple[str, ...]:
    """Formulas of the pieces that bonds hold together, the largest first."""
    bonded = space.distances(positions) < _BONDED * space.bonds
    bonded[np.ix_(~space.placed, ~space.placed)] = True
    count, piece = connected_components(bonded)
    found = []
    for atoms in (piece == index for index in range(count)):
        formula = Symbols(space.numbers[atoms & space.placed]).get_chemical_formula("hill")
        where = " on the substrate" * bool((atoms & ~space.placed).any())
        found.append((-atoms.sum(), formula + where if formula else "the substrate"))
    return tuple(name for _, name in sorted(found))


def is_planar(space: Space, positions: Array) -> bool:
    return out_of_plane(space, positions) < _FLAT * space.bond
