"""The atoms of a campaign and the lengths that follow from their radii."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from ase.data import chemical_symbols, covalent_radii, vdw_radii
from numpy.random import Generator

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import FREE, Lattice
from luciola.structures.substrate import Substrate

_NOBLE_GASES = (2, 10, 18, 36, 54, 86)
COLLAPSED = 0.6  # bond lengths; below even the sextuple bond of Mo2
_PHYSISORBED = 1.0  # Å beyond a contact at which a substrate still holds an atom
_WEAKLY_BOUND = 0.5, 0.35  # Å or bond lengths beyond a contact: hydrogen bonds, and swollen ions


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
class Space:
    """The atoms to place, free or after those of a substrate.

    All structures list them in one order, so a batch is one array.
    """

    numbers: Array  # [atoms]
    radii: Array  # [atoms]
    region: Array | None = None  # [3], edges of the box for uniform starts
    min_distance: float = 0.8  # bond lengths
    span: float = math.inf  # the largest diameter that the target has room for
    substrate: Substrate | None = None
    heights: tuple[float, float] | None = None  # of uniform starts all over a substrate

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def placed(self) -> Array:
        """[atoms] whether each is one to place, and not the substrate's."""
        return np.arange(len(self)) >= len(self.substrate or ())

    @cached_property
    def free(self) -> Array:
        """[atoms] whether each may move."""
        free = np.ones(len(self), bool)
        if self.substrate:
            free[~self.placed] = ~self.substrate.fixed
        return free

    @cached_property
    def alone(self) -> Self:
        """The atoms to place, as a free cluster."""
        return type(self)(self.numbers[self.placed], self.radii[self.placed])

    @cached_property
    def lattice(self) -> Lattice:
        """The periodicity that the target sees."""
        return Lattice(self.substrate.cell, self.substrate.pbc) if self.substrate else FREE

    @property
    def plane(self) -> Lattice:
        """The periodicity that matters to geometry: none across the vacuum."""
        return self.substrate.plane if self.substrate else FREE

    @cached_property
    def bonds(self) -> Array:
        """[atoms, atoms] usual bond lengths, zero on the diagonal."""
        return (self.radii[:, None] + self.radii) * ~np.eye(len(self), dtype=bool)

    @cached_property
    def bond(self) -> float:
        """A typical bond length of the atoms to place."""
        placed = self.radii[self.placed] if self.placed.any() else self.radii
        return float(placed.mean() + self.radii.mean())

    @cached_property
    def reach(self) -> Array:
        """[atoms, atoms] longest contact that holds a cluster together, hydrogen bonds too."""
        return np.maximum(1.35 * self.bonds, self.bonds + 1.1)

    @cached_property
    def alike(self) -> Array:
        """[atoms, atoms] whether two atoms are of one element."""
        return self.numbers[:, None] == self.numbers

    @cached_property
    def interchangeable(self) -> Array:
        """[atoms, atoms] whether one may stand for the other: alike, and equally free."""
        return self.alike & (self.free[:, None] == self.free)

    def with_placed(self, placed: Sequence[int] | Array) -> Self:
        """Another formula, with the same radius for each element that both have."""
        numbers = np.array([*self.numbers[~self.placed], *placed])
        radii = dict(zip(numbers, atomic_radii(numbers, {}), strict=True))
        radii |= zip(self.numbers, self.radii, strict=True)
        return replace(self, numbers=numbers, radii=np.array([radii[z] for z in numbers]))

    @property
    def support_positions(self) -> Array:
        """[atoms, 3] of those that are not placed, as the user gave them."""
        return self.substrate.positions if self.substrate else np.zeros((0, 3))

    @property
    def support_name(self) -> str | None:
        """Words that change with any of the support's atoms."""
        return str(self.substrate) if self.substrate else None

    def has_support_of(self, frame: Frame) -> bool:
        """Whether a label of any formula was computed in this space."""
        if not (slab := self.substrate):
            return not frame.pbc.any()
        fixed = np.zeros(len(frame.numbers), bool) if frame.fixed is None else frame.fixed
        return (
            np.array_equal(frame.numbers[: len(slab)], slab.numbers)
            and np.array_equal(np.flatnonzero(fixed), np.flatnonzero(slab.fixed))
            and np.allclose(frame.cell, slab.cell, atol=1e-3)
            and np.allclose(frame.positions[fixed], slab.positions[slab.fixed], atol=1e-3)
        )

    def placed_in(self, frame: Frame) -> Array:
        """The atomic numbers, beyond the support's, of a frame of any formula in this space."""
        return frame.numbers[(~self.placed).sum() :]

    def frame(self, positions: Array, **fields: Any) -> Frame:
        fixed = None if self.free.all() else ~self.free
        return Frame(self.numbers, positions, self.lattice.cell, self.lattice.pbc, fixed, **fields)

    def distances(self, positions: Array) -> Array:
        """[atoms, atoms], to the nearest image."""
        if self.substrate:
            return self.plane.between(positions, positions)
        return pair_distances(positions)

    def pinned(self, positions: Array) -> Array:
        """[..., atoms, 3] with the fixed atoms exactly where the substrate has them."""
        if self.substrate:
            positions = positions.copy()
            positions[..., ~self.free, :] = self.substrate.positions[self.substrate.fixed]
        return positions

    def settled(self, positions: Array) -> Array:
        """[atoms, 3] pinned to the substrate, or else centred."""
        return self.pinned(positions) if self.substrate else positions - positions.mean(0)

    def shaken(self, positions: Array, spread: float, rng: Generator) -> Array:
        """With Gaussian noise of `spread` bond lengths."""
        return self.pinned(positions + rng.normal(0, spread * self.bond, positions.shape))

    def main_fragment(self, distances: Array, slack: float = 0.0) -> Array:
        """[atoms] whether each is connected to the substrate, or the atom with most contacts."""
        contacts = distances < self.reach
        if self.substrate:
            support = ~self.placed
            inside = support | (distances[support] < self.reach[support] + slack).any(0)
        else:
            inside = contacts[contacts.sum(1).argmax()]
        while (grown := inside | contacts[inside].any(0)).sum() > inside.sum():
            inside = grown
        return inside

    @property
    def _slack(self) -> float:
        return max(_WEAKLY_BOUND[0], _WEAKLY_BOUND[1] * self.bond)

    def is_whole(self, positions: Array, loosely: bool = False) -> bool:
        """Whether it is in one piece. A verification goes `loosely`, to find a weak complex."""
        distances = self.distances(positions) - self._slack * loosely
        return bool(self.main_fragment(distances, _PHYSISORBED).all())

    def is_intact(self, positions: Array, loosely: bool = False) -> bool:
        """Neither collapsed, fragmented nor too large: fit for the target."""
        if not np.isfinite(positions).all():
            return False
        distances = self.distances(positions)
        return (
            bool((distances >= COLLAPSED * self.bonds).all())
            and self._has_room(positions, distances - self._slack * loosely, distances.max())
            and self.is_whole(positions, loosely)
        )

    def _has_room(self, positions: Array, distances: Array, diameter: float) -> bool:
        if not self.substrate:
            return bool(diameter <= self.span)
        heights, thickness = self.substrate.heights(positions), self.substrate.thickness
        # An atom of the substrate may be lifted, but not into the vacuum.
        touching = (distances < self.reach + _PHYSISORBED).sum(1) > 1
        return bool(
            touching.all()
            and heights.max() <= self.substrate.headroom
            and heights[self.placed].min(initial=np.inf) > -thickness - 0.2 * self.bond
        )
