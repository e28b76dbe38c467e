"""The atoms of a campaign and the lengths that follow from their radii."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from ase.data import chemical_symbols, covalent_radii, vdw_radii

from luciola.settings import Settings
from luciola.structures.frame import Array

_NOBLE_GASES = (2, 10, 18, 36, 54, 86)
COLLAPSED = 0.6  # bond lengths; below even the sextuple bond of Mo2


def atomic_radii(numbers: Sequence[int] | Array, overrides: Mapping[str, float]) -> Array:
    """Half of each atom's usual bond length."""
    return np.array(
        [
            overrides.get(
                chemical_symbols[z], vdw_radii[z] if z in _NOBLE_GASES else covalent_radii[z]
            )
            for z in numbers
        ]
    )


def pair_distances(positions: Array) -> Array:
    """[..., atoms, 3] -> [..., atoms, atoms]"""
    squares = (positions**2).sum(-1)
    products = positions @ positions.swapaxes(-1, -2)
    distances = np.sqrt(np.maximum(squares[..., None] + squares[..., None, :] - 2 * products, 0))
    return distances * ~np.eye(positions.shape[-2], dtype=bool)


@dataclass(frozen=True, eq=False)
class Cluster:
    """All structures of a cluster list its atoms in one order, so a batch is one array."""

    numbers: Array  # [atoms]
    radii: Array  # [atoms]
    region: Array | None = None  # [3], edges of the box for uniform starts
    min_distance: float = 0.8  # bond lengths
    span: float = math.inf  # the largest diameter that the target has room for

    @classmethod
    def of(cls, numbers: Sequence[int] | Array) -> Self:
        return cls(np.asarray(numbers), atomic_radii(numbers, {}))

    @classmethod
    def from_settings(cls, settings: Settings) -> Self:
        system = settings.system
        return cls(
            np.array(system.numbers),
            atomic_radii(system.numbers, system.radii),
            None if system.region is None else np.array(system.region),
            settings.search.min_distance,
        )

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def bonds(self) -> Array:
        """[atoms, atoms] usual bond lengths, zero on the diagonal."""
        return (self.radii[:, None] + self.radii) * ~np.eye(len(self), dtype=bool)

    @cached_property
    def bond(self) -> float:
        """A typical bond length."""
        return float(2 * self.radii.mean())

    @cached_property
    def reach(self) -> Array:
        """[atoms, atoms] longest contact that holds a cluster together, hydrogen bonds too."""
        return np.maximum(1.35 * self.bonds, self.bonds + 1.1)

    @cached_property
    def alike(self) -> Array:
        """[atoms, atoms] whether two atoms are of one element."""
        return self.numbers[:, None] == self.numbers

    def main_fragment(self, positions: Array) -> Array:
        """[atoms] whether each is connected to the atom with the most contacts."""
        contacts = pair_distances(positions) < self.reach
        inside = contacts[contacts.sum(1).argmax()]
        while (grown := contacts[inside].any(0)).sum() > inside.sum():
            inside = grown
        return inside

    def is_intact(self, positions: Array) -> bool:
        """Neither collapsed, fragmented nor too long: fit for the target."""
        distances = pair_distances(positions)
        return bool(
            np.isfinite(positions).all()
            and (distances >= COLLAPSED * self.bonds).all()
            and distances.max() <= self.span
            and self.main_fragment(positions).all()
        )
