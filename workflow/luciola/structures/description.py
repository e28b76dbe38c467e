"""What a chemist says of a structure: its point group, how flat it is, and its pieces."""

from typing import Any

import numpy as np
from ase.symbols import Symbols
from scipy.sparse.csgraph import connected_components

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_TOLERANCE = 0.04  # bond lengths by which symmetry may be off
_BONDED = 1.35  # bond lengths
_FLAT = 0.05  # bond lengths, root mean square


def point_group(space: Space, positions: Array) -> str:
    """In Schoenflies' notation. On a substrate it is that of the whole slab."""
    tolerance = _TOLERANCE * space.bond
    if slab := space.substrate:
        import spglib

        found = slab.space_group(space.numbers, positions, tolerance)
        kind: Any = spglib.get_spacegroup_type(found.hall_number)
        return kind.pointgroup_schoenflies
    from pymatgen.core import Molecule
    from pymatgen.symmetry.analyzer import PointGroupAnalyzer

    molecule = Molecule(space.numbers.tolist(), positions.tolist())
    # The analyser branches on equal moments of inertia, and a wrong branch loses operations.
    trials = [PointGroupAnalyzer(molecule, tolerance, equal) for equal in (1e-4, 3e-3, 2e-2)]
    best = max(trials, key=lambda t: ("*" in t.sch_symbol, len(t.get_symmetry_operations())))
    return best.sch_symbol.replace("*", "∞")


def out_of_plane(space: Space, positions: Array) -> float:
    """Root mean square distance in Å of the placed atoms from their best plane, which on a
    substrate is parallel to the surface."""
    placed = positions[space.placed]
    if space.substrate:
        return float(space.substrate.heights(placed).std())
    return float(np.sqrt(max(np.linalg.eigvalsh(np.cov(placed.T, bias=True))[0], 0)))


def fragments(space: Space, positions: Array) -> tuple[str, ...]:
    """Formulas of the pieces that bonds hold together, the largest first."""
    bonded = space.distances(positions) < _BONDED * space.bonds
    bonded[np.ix_(~space.placed, ~space.placed)] = True
    count, piece = connected_components(bonded)
    found = []
    for atoms in (piece == index for index in range(count)):
        formula = Symbols(space.numbers[atoms & space.placed]).get_chemical_formula("hill")
        supported = (atoms & ~space.placed).any()
        name = (
            f"{formula} on the substrate" if formula and supported else formula or "the substrate"
        )
        found.append((-atoms.sum(), name))
    return tuple(name for _, name in sorted(found))


def is_planar(space: Space, positions: Array) -> bool:
    return out_of_plane(space, positions) < _FLAT * space.bond
