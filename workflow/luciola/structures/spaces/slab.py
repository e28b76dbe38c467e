"""Atoms on the upper face of a periodic slab."""

from collections import Counter
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import product
from typing import Any, Self

import numpy as np
import scipy
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.settings.system import System
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array, Frame
from luciola.structures.generation import confined, in_region, varied_start
from luciola.structures.lattice import Lattice
from luciola.structures.shapes import random_shape
from luciola.structures.sites import good_site
from luciola.structures.spaces.base import PHYSISORBED, Space, principal_axes
from luciola.structures.substrate import Substrate

_GROWN_SHARE, _LANDED_SHARE = 0.4, 0.3
_FLOOR = 0.6  # bond lengths above the top atom at which starts begin
_FURTHEST = 2.5  # tolerances by which one atom of an isomer may be out of place
_SHELL = 12  # neighbours
_RELAXED = 0.5  # bond lengths that a substrate's atom may be from its place
_SMALL_CELL = 12.0  # Å along which a surface is shown twice, so that its pattern can be seen


@dataclass(frozen=True, eq=False)
class OnSlab(Space):
    substrate: Substrate = field(kw_only=True)
    heights: tuple[float, float] | None = None  # of uniform starts all over the surface

    tries, footing = 10, 0
    seed_formulas = "system.formula, with or without the substrate's atoms"

    @classmethod
    def suits(cls, support: Substrate | None, system: System | None) -> bool:
        return support is not None

    def configured(self, system: System) -> Self:
        return replace(self, heights=system.heights)

    @property
    def plane(self) -> Lattice:
        return self.substrate.plane

    @property
    def axes(self) -> Array:
        return self.substrate.axes

    def elevation(self, points: Array) -> Array:
        return self.substrate.heights(points)

    def admits(self, sites: Array) -> Array:
        return self.elevation(sites) > -min(0.5 * self.bond, self.substrate.thickness)

    def has_room(self, positions: Array, distances: Array, slack: float) -> bool:
        slab, heights = self.substrate, self.elevation(positions)
        # An atom of the substrate may be lifted, but not into the vacuum.
        touching = (distances - slack < self.reach + PHYSISORBED).sum(1) > 1
        above = heights[self.placed] > -slab.thickness - 0.2 * self.bond
        return bool(touching.all() and above.all() and heights.max() <= slab.headroom)

    def room(self) -> str:
        return (
            f"the {self.substrate.headroom:.1f} Å that there is room for above the substrate; "
            "raise system.substrate.vacuum, or enlarge the cell"
        )

    # Starts and moves

    def uniform_start(self, rng: Generator, thickness: float | None = None) -> Array:
        slab, low = self.substrate, _FLOOR * self.bond
        if self.heights:
            box = np.array([[-np.inf, -np.inf, 0], [np.inf, np.inf, 0]])
            box[:, 2] = slab.top + np.array(self.heights)
            draw = partial(self._overlayer, *self.heights, rng)
            return confined(self, box, draw, "heights", self.heights)
        if self.region is not None:
            return in_region(self, slab.above(np.full(2, 0.5), low + self.region[2] / 2), rng)
        volume = 0.7 * ((2 * self.alone.radii) ** 3).sum()
        return self._overlayer(low, low + max(volume / slab.area, 0.5 * self.bond), rng)

    def any_start(self, rng: Generator, swell: float) -> Array:
        if (draw := rng.random()) < _GROWN_SHARE:
            return self._grown(rng)
        if draw < _GROWN_SHARE + _LANDED_SHARE:
            return self._landed(varied_start(self.alone, rng), rng)
        return self.uniform_start(rng)

    def first_start(self, index: int, thickness: float, rng: Generator) -> Array:
        if self.region is not None or self.heights or index % 3 == 1:
            return self.uniform_start(rng)
        if index % 3 == 0:
            return self._grown(rng)
        return self._landed(random_shape(self.alone, 1.1 - thickness, rng), rng)

    def _overlayer(self, low: float, high: float, rng: Generator) -> Array:
        count = len(self.alone)
        placed = self.substrate.above(rng.random((count, 2)), rng.uniform(low, high, count))
        return np.vstack([self.support_positions, placed])

    def _spot(self, rng: Generator) -> Array:
        """Where an island begins: anywhere, or about the middle of the user's region."""
        if self.region is None:
            return self.substrate.above(rng.random(2), 0.8 * self.bond)
        aside = (rng.uniform(-0.25, 0.25, 2) * self.region[:2]) @ self.axes[:2]
        return self.substrate.above(np.full(2, 0.5), 0.8 * self.bond) + aside

    def _landed(self, free: Array, rng: Generator) -> Array:
        """A free cluster, set down on its flat side."""
        turn = scipy.spatial.transform.Rotation.from_euler("z", rng.uniform(0, 2 * np.pi))
        free = turn.apply(condition(self.alone, free[None], 0.95)[0])
        free[:, 2] -= free[:, 2].min()
        return np.vstack([self.support_positions, free @ self.axes + self._spot(rng)])

    def _grown(self, rng: Generator) -> Array:
        """Atom by atom on well-coordinated sites, which keeps in registry with the substrate."""
        positions, present = self.uniform_start(rng), ~self.placed
        spread, near = rng.choice([0.15, 0.4, 1.0]), self._spot(rng)
        for count, atom in enumerate(rng.permutation(np.flatnonzero(self.placed)).tolist()):
            site = good_site(self, positions, atom, present, spread, rng, None if count else near)
            if site is not None:
                positions[atom], present[atom] = site, True
        return positions

    def _middle(self, positions: Array) -> Array:
        """The placed atom about which an island is whole."""
        placed = positions[self.placed]
        return placed[self.distances(placed).sum(1).argmin()]

    def twisted(self, positions: Array, rng: Generator) -> Array:
        """Shift the placed atoms by about one site, and half of the time turn them too."""
        positions, pivot = positions.copy(), self._middle(positions)
        angle, heading = rng.integers(2) * rng.uniform(-np.pi, np.pi), rng.uniform(0, 2 * np.pi)
        turn = scipy.spatial.transform.Rotation.from_rotvec(angle * self.axes[2])
        shift = rng.uniform(0.4, 0.8) * self.bond * np.array([np.cos(heading), np.sin(heading)])
        island = turn.apply(self.plane.shortest(positions[self.placed] - pivot))
        positions[self.placed] = pivot + island + shift @ self.axes[:2]
        return positions

    def outwards(self, rng: Generator) -> Array:
        return self.substrate.normal

    # Comparing structures

    def _free_atoms(self, positions: Array) -> Array:
        if self.free.all():  # then the whole slab can drift
            moved = positions[~self.placed] - self.support_positions
            positions = positions - np.median(self.plane.shortest(moved), axis=0)
        return positions[self.free]

    def outline(self, positions: Array) -> Array:
        """Sorted heights and neighbour distances, scaled to move by no more than the limit."""
        free, numbers = self._free_atoms(positions), self.numbers[self.free]
        shells = np.sort(self.distances(free), axis=1)[:, 1 : 1 + _SHELL] / 2
        columns = np.column_stack([self.elevation(free), shells]) / _FURTHEST
        return np.vstack([np.sort(columns[numbers == z], axis=0) for z in set(numbers)]).ravel()

    def same(self, a: Array, b: Array, limit: float) -> bool:
        """If a symmetry of the substrate takes each free atom close to one of its element.

        Distances alone would not do: among the substrate's many, those that matter are few.
        """
        a, b, limit = self._free_atoms(a), self._free_atoms(b), _FURTHEST * limit
        numbers, (rotations, shifts) = self.numbers[self.free], self.substrate.symmetries
        in_a, in_b = self.elevation(a), self.elevation(b)
        # From the top down, since the first few atoms rule out nearly every symmetry.
        for atom in np.argsort(-in_b):
            partners = a[(numbers == numbers[atom]) & (np.abs(in_a - in_b[atom]) <= limit)]
            fits = (self.plane.between(b[atom] @ rotations + shifts, partners) <= limit).any(1)
            if not fits.any():
                return False
            rotations, shifts = rotations[fits], shifts[fits]
        return True

    def motions(self, reference: Array, positions: Array, limit: float) -> tuple[Array, Array]:
        return self.substrate.symmetries

    def allowed_rotations(self, wanted: list[Array]) -> list[Array]:
        return self.substrate.closest_rotations(np.array(wanted))

    def matched(self, a: Array, b: Array) -> Array:
        """Also shifted into registry, and to the near image."""
        for _ in range(3):
            b = self.plane.nearest(b[self.paired(self.plane.between(a, b) ** 2)], a)
            b -= (shift := (b - a)[~self.placed][self.substrate.anchor].mean(0))
            if np.linalg.norm(shift) < 0.05 * self.bond:
                break
        return b

    # Describing one

    def point_group(self, positions: Array, tolerance: float) -> str:
        """That of the whole slab."""
        import spglib

        found = self.substrate.space_group(self.numbers, positions, tolerance)
        kind: Any = spglib.get_spacegroup_type(found.hall_number)
        return kind.pointgroup_schoenflies

    def out_of_plane(self, points: Array) -> float:
        return float(self.elevation(points).std())

    def view(self, positions: Array, flat: bool) -> Array:
        """From above. An island stays whole, with the substrate's nearest images around it."""
        positions, basis = self.plane.nearest(positions, self._middle(positions)), self.plane.basis
        repeats = [range(1 + (np.linalg.norm(edge) < _SMALL_CELL)) for edge in basis]
        shifts = np.array([*product(*repeats)]) @ basis
        return (shifts[:, None] + positions).reshape(-1, 3) @ self.axes.T

    # Structures from elsewhere

    def formula_of(self, frame: Frame) -> tuple[int, ...]:
        slab, along = self.substrate, self.plane.pbc
        atoms, beneath = Counter(frame.numbers.tolist()), Counter(slab.numbers.tolist())
        alike = atoms >= beneath and np.allclose(frame.cell[along], slab.cell[along], atol=0.02)
        return tuple(sorted((atoms - beneath).elements())) if alike else ()

    def taken_in(self, frame: Frame) -> Array | None:
        """However the frame lists its atoms, and wherever its origin lies."""
        slab, heights = self.substrate, self.elevation(frame.positions)
        lowest = self.elevation(slab.positions).argmin()
        unlike = slab.numbers[:, None] != frame.numbers
        bottom = (heights < heights.min() + 0.5) & ~unlike[lowest]
        for shift in (np.zeros(3), *(slab.positions[lowest] - frame.positions[bottom])):
            moved = frame.positions + shift
            gaps = self.lattice.between(slab.positions, moved) + 1e3 * unlike
            rows, own = scipy.optimize.linear_sum_assignment(gaps**2)
            if gaps[rows, own][slab.anchor].max() < _RELAXED * self.bond:
                others = np.setdiff1d(np.arange(len(moved)), own)
                others = others[np.argsort(frame.numbers[others], kind="stable")]
                placed = self.lattice.nearest(moved[others], slab.above(np.full(2, 0.5), 0.0))
                beneath = self.lattice.nearest(moved[own], slab.positions)
                return self.pinned(np.vstack([beneath, self.plane.wrapped(placed)]))
        return None

    def received(self, cluster: Array) -> Array:
        """With its widest face down."""
        if not self.alone.is_intact(cluster):
            raise LuciolaError("as a free cluster, it has overlapping or detached atoms")
        return self._landed(cluster @ principal_axes(cluster), np.random.default_rng(0))
