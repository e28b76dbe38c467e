"""What every space has, and the hooks by which one kind differs from another."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import scipy
from ase.data import chemical_symbols, covalent_radii, vdw_radii
from numpy.random import Generator

from luciola.settings.system import System
from luciola.structures.conditioning import push_apart
from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import FREE, Lattice
from luciola.structures.substrate import Substrate

if TYPE_CHECKING:
    from luciola.structures.overlay import Overlay

_NOBLE_GASES = (2, 10, 18, 36, 54, 86)
COLLAPSED = 0.6  # bond lengths; below even the sextuple bond of Mo2
PHYSISORBED = 1.0  # Å beyond a contact at which a substrate still holds an atom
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


def principal_axes(centred: Array) -> Array:
    """[3, 3] columns, the longest first."""
    return np.linalg.eigh(centred.T @ centred)[1][:, ::-1]


@dataclass(frozen=True, eq=False)
class Space(ABC):
    """Where the atoms may be. Those to place come after those of the support, if there is one.

    All structures list them in one order, so a batch is one array. A kind must say when it
    `suits`, and draw a `uniform_start`. The other hooks' defaults are those of a finite system.
    """

    numbers: Array  # [atoms]
    radii: Array  # [atoms]
    region: Array | None = None  # [3], edges of the box for uniform starts
    min_distance: float = 0.8  # bond lengths
    span: float = math.inf  # the largest diameter that the target has room for
    substrate: Substrate | None = None

    tries: ClassVar = 50  # at a first structure that is intact
    footing: ClassVar = 3  # placed atoms that a new one needs to stand on
    seed_formulas: ClassVar = "system.formula"  # for a message

    @classmethod
    @abstractmethod
    def suits(cls, support: Substrate | None, system: System | None) -> bool:
        """Whether it is the kind for this support, and for these settings if they are known."""

    def configured(self, system: System) -> Self:
        """With the settings that only this kind has."""
        return self

    def __len__(self) -> int:
        return len(self.numbers)

    @cached_property
    def placed(self) -> Array:
        """[atoms] whether each is one to place, and not the substrate's."""
        return np.arange(len(self)) >= len(self.support_positions)

    @cached_property
    def free(self) -> Array:
        """[atoms] whether each may move."""
        fixed = np.flatnonzero(self.substrate.fixed if self.substrate else [])
        return ~np.isin(np.arange(len(self)), fixed)

    @cached_property
    def alone(self) -> Space:
        """The atoms to place, as a free cluster."""
        from luciola.structures.spaces.free import FreeCluster

        return FreeCluster(self.numbers[self.placed], self.radii[self.placed])

    @cached_property
    def lattice(self) -> Lattice:
        """The periodicity that the target sees."""
        return Lattice(self.substrate.cell, self.substrate.pbc) if self.substrate else FREE

    @property
    def plane(self) -> Lattice:
        """The periodicity that matters to geometry: none across the vacuum."""
        return self.lattice

    @property
    def axes(self) -> Array:
        """[3, 3] rows, along which the user's region lies."""
        return np.eye(3)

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
        if self.plane.periodic:
            return self.plane.between(positions, positions)
        return pair_distances(positions)

    def pinned(self, positions: Array) -> Array:
        """[..., atoms, 3] with whatever may not move put back exactly."""
        if self.substrate:
            positions = positions.copy()
            positions[..., ~self.free, :] = self.substrate.positions[self.substrate.fixed]
        return positions

    def settled(self, positions: Array) -> Array:
        """[..., atoms, 3] in the one place where such a structure is kept."""
        return self.pinned(positions)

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

    def _slack(self, loosely: bool) -> float:
        return loosely * max(_WEAKLY_BOUND[0], _WEAKLY_BOUND[1] * self.bond)

    def is_whole(self, positions: Array, loosely: bool = False) -> bool:
        """Whether it is in one piece. A verification goes `loosely`, to find a weak complex."""
        distances = self.distances(positions) - self._slack(loosely)
        return bool(self.main_fragment(distances, PHYSISORBED).all())

    def is_intact(self, positions: Array, loosely: bool = False) -> bool:
        """Neither collapsed, fragmented nor too large: fit for the target."""
        return (
            bool(np.isfinite(positions).all())
            and bool(((distances := self.distances(positions)) >= COLLAPSED * self.bonds).all())
            and self.has_room(positions, distances, self._slack(loosely))
            and self.is_whole(positions, loosely)
        )

    def has_room(self, positions: Array, distances: Array, slack: float) -> bool:
        """Whether all atoms are where they may be, if contacts are longer by `slack` Å."""
        return bool(distances.max() <= self.span)

    def room(self) -> str:
        """In words, with the way to get more."""
        return (
            f"the {self.span:g} Å that the target has room for; "
            "enlarge target.options.box or shrink system.region"
        )

    # Starts and moves. They give raw coordinates, which are then conditioned.

    @abstractmethod
    def uniform_start(self, rng: Generator, thickness: float | None = None) -> Array:
        """Uniform in the user's region, or else in a shape from flat (0) to round (1)."""

    def any_start(self, rng: Generator, swell: float) -> Array:
        """One of all the kinds of start. A `swell` above one asks for a more open one."""
        return self.uniform_start(rng)

    def first_start(self, index: int, thickness: float, rng: Generator) -> Array:
        """One of a series that the target labels unrelaxed."""
        return self.uniform_start(rng, thickness)

    def crystal_start(self, rng: Generator) -> Array:
        """A piece of a crystal, unless a support dictates its own registry."""
        return self.uniform_start(rng)

    def pushed_apart(self, batch: Array, limit: float, box: Array | None = None) -> Array:
        """With no pair closer than `limit` bond lengths. It follows every start and move."""
        return push_apart(self, batch, limit, box)

    def twisted(self, positions: Array, rng: Generator) -> Array:
        """A move of many atoms as one: half of the cluster turns against the other."""
        axis, centred = rng.normal(size=3), positions - positions.mean(0)
        axis /= np.linalg.norm(axis)
        turn = scipy.spatial.transform.Rotation.from_rotvec(rng.uniform(0.4, np.pi) * axis)
        return np.where((centred @ axis > 0)[:, None], turn.apply(centred), centred)

    def outwards(self, rng: Generator) -> Array:
        """[3] a direction that leads away from all atoms."""
        return rng.normal(size=3)

    def elevation(self, points: Array) -> Array:
        """[points] Å above the support's surface. Atoms far below it offer no sites."""
        return np.zeros(len(points))

    def admits(self, sites: Array) -> Array:
        """[sites] whether an atom may be put on each."""
        return np.ones(len(sites), bool)

    # Comparing structures

    @cached_property
    def _elements(self) -> list[Array]:
        return [np.flatnonzero(self.numbers == z) for z in np.unique(self.numbers)]

    def _rows(self, positions: Array) -> Array:
        """For each atom, its sorted distances to the atoms of each element."""
        distances = self.distances(positions)
        return np.hstack([np.sort(distances[:, atoms], axis=1) for atoms in self._elements])

    def outline(self, positions: Array) -> Array:
        """A few numbers, which are within the limit for structures that are the `same`."""
        means = self._rows(positions).mean(1)  # they differ by no more than the root mean square
        return np.hstack([np.sort(means[atoms]) for atoms in self._elements])

    def same(self, a: Array, b: Array, limit: float) -> bool:
        """Whether like atoms pair off with rows whose root mean square difference is within it.

        Unlike one sorted list of all distances, this notices one moved atom in a large cluster.
        """
        differences = scipy.spatial.distance.cdist(self._rows(a), self._rows(b)) / np.sqrt(len(a))
        unfit = (differences > limit) | ~self.alike
        return not unfit[scipy.optimize.linear_sum_assignment(unfit)].any()

    def paired(self, costs: Array) -> Array:
        """[atoms] for each atom an interchangeable one, at the least sum of `costs`."""
        return scipy.optimize.linear_sum_assignment(np.where(self.interchangeable, costs, 1e9))[1]

    def matched(self, a: Array, b: Array) -> Array:
        """`b` in the order of `a`."""
        return b[self.paired(scipy.spatial.distance.cdist(a, b, "sqeuclidean"))]

    # Rigid motions that leave the energy as it is. By default no rotation does.

    def turns(self, positions: Array) -> Array:
        """[n, coordinates] the infinitesimal rotations."""
        return np.zeros((0, positions.size))

    def motions(self, reference: Array, positions: Array, limit: float) -> tuple[Array, Array]:
        """[n, 3, 3] and [n, 3] that may bring `positions` within `limit` Å of `reference`."""
        return np.eye(3)[None], np.zeros((1, 3))

    def refined(self, rough: Overlay, reference: Array, positions: Array) -> tuple[Array, Array]:
        """The best rotation and shifts near one of the `motions`, once atoms are paired."""
        moved, turn = positions @ rough.rotation + rough.shifts, rough.rotation
        nearest = self.plane.nearest(moved[rough.order], reference)
        return turn, nearest - positions[rough.order] @ turn

    def laid(self, call: Frame, reference: Array) -> Frame:
        """A call close to `reference`, less the small rigid motion between them."""
        return call

    def allowed_rotations(self, wanted: list[Array]) -> list[Array]:
        return [np.eye(3)]

    def difference(self, a: Array, b: Array) -> Array:
        """[atoms, 3] from `a` to a `matched` structure, less any rigid motion."""
        return (b - a) * self.free[:, None]

    # Describing a structure

    def point_group(self, positions: Array, tolerance: float) -> str:
        from pymatgen.core import Molecule
        from pymatgen.symmetry.analyzer import PointGroupAnalyzer

        molecule = Molecule(self.numbers.tolist(), positions.tolist())
        # The analyser branches on equal moments of inertia, and a wrong branch loses operations.
        trials = [PointGroupAnalyzer(molecule, tolerance, equal) for equal in (1e-4, 3e-3, 2e-2)]
        best = max(trials, key=lambda t: ("*" in t.sch_symbol, len(t.get_symmetry_operations())))
        return best.sch_symbol.replace("*", "∞")

    def out_of_plane(self, points: Array) -> float:
        """Root mean square distance from the best plane that the space allows."""
        return float(np.sqrt(max(np.linalg.eigvalsh(np.cov(points.T, bias=True))[0], 0)))

    def view(self, positions: Array, flat: bool) -> Array:
        """[copies × atoms, 3] to draw, with z towards the eye."""
        axes = principal_axes(centred := positions - positions.mean(0))
        positions = centred @ (axes * np.sign(np.linalg.det(axes)))
        # Seen along an axis, atoms hide each other.
        tilt = scipy.spatial.transform.Rotation.from_euler("xy", [20, 15], degrees=True)
        return positions if flat else tilt.apply(positions)

    # Structures from elsewhere

    def formula_of(self, frame: Frame) -> tuple[int, ...]:
        """Its atomic numbers beside the support's; none if it has no such cell or support."""
        return () if frame.pbc.any() else tuple(frame.numbers.tolist())

    def taken_in(self, frame: Frame) -> Array | None:
        """The positions, in this order, of a frame of this formula. None if it does not fit."""
        return frame.positions

    def received(self, cluster: Array) -> Array:
        """A structure from the placed atoms alone, which are centred."""
        return cluster
