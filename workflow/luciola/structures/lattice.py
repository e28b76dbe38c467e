"""Periodicity: the shortest cell vectors, and nearest images."""

from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from ase.geometry import minkowski_reduce

from luciola.structures.frame import Array


@dataclass(frozen=True, eq=False)
class Lattice:
    cell: Array  # [3, 3] rows
    pbc: Array  # [3] of bool

    @cached_property
    def periodic(self) -> bool:
        return bool(self.pbc.any())

    @cached_property
    def basis(self) -> Array:
        """[periodic axes, 3]. In the shortest basis, a very oblique cell needs no more images."""
        return np.array(minkowski_reduce(self.cell, self.pbc)[0])[self.pbc]

    @cached_property
    def dual(self) -> Array:
        """[3, periodic axes]; `points @ dual` are fractional coordinates."""
        return np.linalg.pinv(self.basis)

    @cached_property
    def own_dual(self) -> Array:
        """Likewise for the periodic vectors as they were given."""
        return np.linalg.pinv(self.cell[self.pbc])

    @cached_property
    def _adjacent(self) -> Array:
        return np.array([*product((0, -1, 1), repeat=len(self.basis))]) @ self.basis

    def shortest(self, vectors: Array) -> Array:
        """[..., 3] under the minimum image convention. Rounding alone errs in an oblique cell."""
        if not self.periodic:
            return vectors
        flat, shifts = vectors.reshape(-1, 3), self._adjacent
        flat = flat - (flat @ self.dual).round() @ self.basis
        best = (flat @ (2 * shifts.T) + (shifts**2).sum(1)).argmin(1)
        return (flat + shifts[best]).reshape(vectors.shape)

    def nearest(self, points: Array, to: Array) -> Array:
        """The image of each point that is closest to `to`."""
        return to + self.shortest(points - to) if self.periodic else points

    def between(self, a: Array, b: Array) -> Array:
        """[len(a), len(b)] distances to the nearest image."""
        vectors = self.shortest(b - a[:, None])
        return np.sqrt(np.einsum("ijk,ijk->ij", vectors, vectors))

    def wrapped(self, points: Array) -> Array:
        """Into the cell as it was given."""
        return points - np.floor(points @ self.own_dual) @ self.cell[self.pbc]


def widest_gaps(fractions: Array) -> tuple[Array, Array]:
    """The widest empty share of each axis, and [atoms, axes] which cell each atom is in if the
    cells begin there."""
    ordered = np.sort(fractions % 1, axis=0)
    gaps = np.diff(ordered, axis=0, append=ordered[:1] + 1)
    starts = ordered[gaps.argmax(0), np.arange(fractions.shape[1])]
    return gaps.max(0), np.floor(fractions - starts - 1e-6)


FREE = Lattice(np.zeros((3, 3)), np.zeros(3, bool))
