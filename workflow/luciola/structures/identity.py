"""Whether two structures are the same, whatever their orientation, handedness and atom order."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space, pair_distances
from luciola.structures.substrate import Substrate

SAME_ISOMER = 0.04  # bond lengths: one basin, relaxed more or less well
SAME_GEOMETRY = 0.002  # bond lengths: a second call would tell nothing new
_FURTHEST = 2.5  # tolerances by which one atom on a substrate may be out of place
_SHELL = 12  # neighbours


class _FreeShapes:
    """An atom is described by its sorted distances to the atoms of each element.

    Two structures are the same if their atoms pair off, element by element, with every root mean
    square difference within the limit. Unlike one sorted list of all distances, this notices a
    single moved atom in a large cluster.
    """

    def __init__(self, space: Space) -> None:
        self._space = space
        self._elements = [np.flatnonzero(space.numbers == z) for z in np.unique(space.numbers)]

    def _rows(self, positions: Array) -> Array:
        distances = pair_distances(positions)
        return np.hstack([np.sort(distances[:, atoms], axis=1) for atoms in self._elements])

    def outline(self, positions: Array) -> Array:
        # Means differ by no more than the root mean square, so no true match is screened out.
        means = self._rows(positions).mean(1)
        return np.hstack([np.sort(means[atoms]) for atoms in self._elements])

    def same(self, a: Array, b: Array, limit: float) -> bool:
        # Imported here, since most commands compare no structures and should start quickly.
        from scipy.optimize import linear_sum_assignment
        from scipy.spatial.distance import cdist

        differences = cdist(self._rows(a), self._rows(b)) / np.sqrt(len(a))
        unfit = (differences > limit) | ~self._space.alike
        return not unfit[linear_sum_assignment(unfit)].any()


@dataclass(frozen=True)
class _SupportedShapes:
    """The same if a symmetry of the substrate takes each free atom close to one of its element.

    Distances alone would not do: among the substrate's many, those that matter are few.
    """

    space: Space
    substrate: Substrate

    def _free_atoms(self, positions: Array) -> Array:
        if not self.substrate.fixed.any():  # then the whole slab can drift
            moved = positions[~self.space.placed] - self.substrate.positions
            positions = positions - np.median(self.space.plane.shortest(moved), axis=0)
        return positions[self.space.free]

    def outline(self, positions: Array) -> Array:
        """Sorted heights and neighbour distances, scaled to move by no more than the limit."""
        free = self._free_atoms(positions)
        shells = np.sort(self.space.distances(free), axis=1)[:, 1 : 1 + _SHELL] / 2
        columns = np.column_stack([self.substrate.heights(free), shells]) / _FURTHEST
        numbers = self.space.numbers[self.space.free]
        return np.vstack([np.sort(columns[numbers == z], axis=0) for z in set(numbers)]).ravel()

    def same(self, a: Array, b: Array, limit: float) -> bool:
        a, b, limit = self._free_atoms(a), self._free_atoms(b), _FURTHEST * limit
        numbers = self.space.numbers[self.space.free]
        rotations, shifts = self.substrate.symmetries
        in_a, in_b = self.substrate.heights(a), self.substrate.heights(b)
        # From the top down, since the first few atoms rule out nearly every symmetry.
        for atom in np.argsort(-in_b):
            partners = a[(numbers == numbers[atom]) & (np.abs(in_a - in_b[atom]) <= limit)]
            gaps = self.space.plane.between(b[atom] @ rotations + shifts, partners)
            fits = (gaps <= limit).any(1)
            if not fits.any():
                return False
            rotations, shifts = rotations[fits], shifts[fits]
        return True


class Catalogue:
    """Structures of one cluster, to be looked up by shape."""

    def __init__(self, space: Space, structures: Iterable[Array] = ()) -> None:
        substrate, self._bond = space.substrate, space.bond
        self._shapes = _SupportedShapes(space, substrate) if substrate else _FreeShapes(space)
        self._structures = list(structures)
        self._outlines = [self._shapes.outline(positions) for positions in self._structures]

    def add(self, positions: Array) -> None:
        self._structures.append(positions)
        self._outlines.append(self._shapes.outline(positions))

    def matches(self, positions: Array, tolerance: float = SAME_ISOMER) -> list[int]:
        """Indices of the entries that are the same as `positions`."""
        if not self._structures:
            return []
        limit = tolerance * self._bond
        near = np.abs(np.array(self._outlines) - self._shapes.outline(positions)).max(1) <= limit
        return [
            index
            for index in np.flatnonzero(near).tolist()
            if self._shapes.same(positions, self._structures[index], limit)
        ]

    def add_if_new(self, positions: Array) -> bool:
        if new := not self.matches(positions):
            self.add(positions)
        return new


def distinct(space: Space, structures: Iterable[Array], most: int | None = None) -> list[int]:
    """Indices of the first structure of each isomer, up to `most` of them."""
    catalogue, kept = Catalogue(space), list[int]()
    for index, positions in enumerate(structures):
        if len(kept) == most:
            break
        if catalogue.add_if_new(positions):
            kept.append(index)
    return kept
