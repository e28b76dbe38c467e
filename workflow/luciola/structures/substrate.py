"""The slab that atoms are placed on: which way is up, its room, and its symmetries."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy
from ase.symbols import Symbols

from luciola.structures.frame import Array
from luciola.structures.lattice import Lattice

CLEARANCE = 6.0  # Å of vacuum that always stay between the highest atom and the slab's image
PSEUDO_VALENCES = "pseudo_valences"  # the array of `Atoms` that holds them
_SYMMETRY_TOLERANCE = 0.05  # Å


def short_digest(*arrays: Array | None) -> str:
    parts = ((a.astype(float).round(4) + 0.0).tobytes() for a in arrays if a is not None)
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


@dataclass(frozen=True, eq=False)
class Substrate:
    numbers: Array  # [atoms]
    positions: Array  # [atoms, 3], in one piece across the vacuum
    cell: Array  # [3, 3]
    pbc: Array  # [3], as the target sees it
    fixed: Array  # [atoms] of bool
    normal: Array  # [3], a unit vector out of the upper face
    moments: Array | None = None  # [atoms] or [atoms, 3], if its file gives them
    pseudo_valences: Array | None = None  # [atoms]; zero but for a pseudo-hydrogen

    def record(self) -> dict[str, Any]:
        arrays = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return {name: array.tolist() for name, array in arrays.items() if array is not None}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        return cls(**{name: np.array(value) for name, value in record.items()})

    def __str__(self) -> str:
        """Its contents, in words that change with any of them."""
        arrays = (self.numbers, self.positions, self.cell, self.pbc, self.fixed)
        name = short_digest(*arrays, self.pseudo_valences)
        return f"{Symbols(self.numbers).get_chemical_formula()}, {self.fixed.sum()} fixed ({name})"

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def plane(self) -> Lattice:
        """The periodicity along the surface alone."""
        return Lattice(self.cell, np.arange(3) != np.abs(self.cell @ self.normal).argmax())

    @cached_property
    def axes(self) -> Array:
        """[3, 3] orthonormal rows: along the surface's first cell vector, across it, and up."""
        along = self.cell[self.plane.pbc][0]
        along = along / np.linalg.norm(along)
        return np.array([along, np.cross(self.normal, along), self.normal])

    @cached_property
    def area(self) -> float:
        return float(np.linalg.norm(np.cross(*self.plane.basis)))

    @cached_property
    def top(self) -> float:
        return float((self.positions @ self.normal).max())

    def heights(self, points: Array) -> Array:
        """Above the top atom."""
        return points @ self.normal - self.top

    @cached_property
    def thickness(self) -> float:
        return float(-self.heights(self.positions).min())

    @cached_property
    def vacuum(self) -> float:
        return float(np.abs(self.cell @ self.normal).max()) - self.thickness

    @property
    def headroom(self) -> float:
        return self.vacuum - CLEARANCE

    def above(self, fractions: Array, heights: Array | float) -> Array:
        """Points from [..., 2] fractions of the surface's cell vectors, and their heights."""
        lift = np.multiply.outer(self.top + np.asarray(heights), self.normal)
        return fractions @ self.cell[self.plane.pbc] + lift

    @cached_property
    def anchor(self) -> Array:
        """[atoms] of bool: those that say where the slab is. They are the fixed ones, if any."""
        return self.fixed if self.fixed.any() else ~self.fixed

    def space_group(self, numbers: Array, positions: Array, tolerance: float) -> Any:
        """spglib's dataset for atoms of this slab or on it, in the cell `upright`."""
        import spglib

        spglib.error.OLD_ERROR_HANDLING = False
        atoms: Any = (self.upright, positions @ np.linalg.inv(self.upright), numbers)
        return spglib.get_symmetry_dataset(atoms, tolerance)

    @cached_property
    def upright(self) -> Array:
        """A tall cell, so that neither a tilt nor the vacuum hides or adds a symmetry."""
        height = 3 * (self.thickness + self.vacuum)
        return np.vstack([self.plane.basis, height * self.normal])

    @cached_property
    def symmetries(self) -> tuple[Array, Array]:
        """[n, 3, 3] and [n, 3]: `x @ rotation + shift` keeps the anchor, and which side is up."""
        cell, anchor = self.upright, self.anchor
        found = self.space_group(self.numbers[anchor], self.positions[anchor], _SYMMETRY_TOLERANCE)
        kept = found.rotations[:, 2, 2] == 1
        rotations = np.linalg.inv(cell) @ found.rotations[kept].mT @ cell
        return rotations, found.translations[kept] @ cell

    def closest_rotations(self, wanted: Array) -> list[Array]:
        """The identity, and for each of [n, 3, 3] the closest rotation that the slab allows.

        Those are spglib's. If it finds only the identity, the fractional matrix is rounded instead,
        and kept if that is still a rotation.
        """
        if len(allowed := _unique(self.symmetries[0])) > 1:
            gaps = scipy.spatial.distance.cdist(wanted.reshape(-1, 9), allowed.reshape(-1, 9))
            snapped = allowed[gaps.argmin(1)]
        else:
            plane, up = self.plane, np.outer(self.normal, self.normal)
            snapped = plane.dual @ (plane.basis @ wanted @ plane.dual).round() @ plane.basis + up
            snapped = snapped[np.abs(snapped @ snapped.mT - np.eye(3)).max((1, 2)) < 1e-2]
        return [*_unique(np.array([np.eye(3), *snapped]))]


def _unique(rotations: Array) -> Array:
    return rotations[np.unique(rotations.round(3) + 0.0, axis=0, return_index=True)[1]]
