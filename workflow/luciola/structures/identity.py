"""Whether two structures are the same, whatever their orientation, handedness and atom order."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from luciola.structures.cluster import Cluster, pair_distances
from luciola.structures.frame import Array

SAME_ISOMER = 0.04  # bond lengths: one basin, relaxed more or less well
SAME_GEOMETRY = 0.002  # bond lengths: a second call would tell nothing new


class Catalogue:
    """Structures of one cluster, to be looked up by shape.

    An atom is described by its sorted distances to the atoms of each element. Two structures
    are the same if their atoms pair off, element by element, with every root mean square
    difference within the tolerance. Unlike one sorted list of all distances, this notices a
    single moved atom in a large cluster.
    """

    def __init__(self, cluster: Cluster, structures: Iterable[Array] = ()) -> None:
        self._cluster = cluster
        self._elements = [np.flatnonzero(cluster.numbers == z) for z in np.unique(cluster.numbers)]
        self._structures = list(structures)
        self._outlines = [self._outline(self._rows(p)) for p in self._structures]

    def add(self, positions: Array) -> None:
        self._structures.append(positions)
        self._outlines.append(self._outline(self._rows(positions)))

    def matches(self, positions: Array, tolerance: float = SAME_ISOMER) -> list[int]:
        """Indices of the entries that are the same as `positions`."""
        if not self._structures:
            return []
        limit = tolerance * self._cluster.bond
        rows = self._rows(positions)
        near = np.abs(np.array(self._outlines) - self._outline(rows)).max(1) <= limit
        return [i for i in np.flatnonzero(near).tolist() if self._pair_off(rows, i, limit)]

    def add_if_new(self, positions: Array) -> bool:
        if new := not self.matches(positions):
            self.add(positions)
        return new

    def _rows(self, positions: Array) -> Array:
        distances = pair_distances(positions)
        return np.hstack([np.sort(distances[:, atoms], axis=1) for atoms in self._elements])

    def _outline(self, rows: Array) -> Array:
        # Means differ by no more than the root mean square, so no true match is screened out.
        return np.hstack([np.sort(rows[atoms].mean(1)) for atoms in self._elements])

    def _pair_off(self, rows: Array, index: int, limit: float) -> bool:
        differences = cdist(rows, self._rows(self._structures[index])) / np.sqrt(len(rows))
        unfit = (differences > limit) | ~self._cluster.alike
        return not unfit[linear_sum_assignment(unfit)].any()


def distinct(cluster: Cluster, structures: Iterable[Array], most: int | None = None) -> list[int]:
    """Indices of the first structure of each isomer, up to `most` of them."""
    catalogue, kept = Catalogue(cluster), list[int]()
    for index, positions in enumerate(structures):
        if len(kept) == most:
            break
        if catalogue.add_if_new(positions):
            kept.append(index)
    return kept
