"""Whether two structures are the same, whatever their orientation, handedness and atom order."""

from collections.abc import Iterable

import numpy as np

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

SAME_ISOMER = 0.04  # bond lengths: one basin, relaxed more or less well
SAME_GEOMETRY = 0.002  # bond lengths: a second call would tell nothing new


class Catalogue:
    """Structures of one cluster, to be looked up by shape."""

    def __init__(self, space: Space, structures: Iterable[Array] = ()) -> None:
        self._space, self._structures = space, list(structures)
        self._outlines = [space.outline(positions) for positions in self._structures]

    def add(self, positions: Array) -> None:
        self._structures.append(positions)
        self._outlines.append(self._space.outline(positions))

    def matches(self, positions: Array, tolerance: float = SAME_ISOMER) -> list[int]:
        """Indices of the entries that are the same as `positions`."""
        if not self._structures:
            return []
        limit = tolerance * self._space.bond
        gaps = np.abs(np.array(self._outlines) - self._space.outline(positions)).max(1)
        near = np.flatnonzero(gaps <= limit).tolist()
        return [i for i in near if self._space.same(positions, self._structures[i], limit)]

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
