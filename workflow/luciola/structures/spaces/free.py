"""A cluster on its own, which may turn and drift as it likes."""

import numpy as np
import scipy
from numpy.random import Generator

from luciola.settings.system import System
from luciola.structures.conditioning import MAX_STEPS, tension
from luciola.structures.crystals import lattice_cut
from luciola.structures.frame import Array, Frame
from luciola.structures.generation import in_region
from luciola.structures.overlay import Overlay, best_rotation, triads
from luciola.structures.shapes import random_shape, random_thickness
from luciola.structures.spaces.base import Space, pair_distances
from luciola.structures.substrate import Substrate
from luciola.structures.symmetric import symmetric_start

_SYMMETRIC_SHARE = 0.75


class FreeCluster(Space):
    @classmethod
    def suits(cls, support: Substrate | None, system: System | None) -> bool:
        return support is None

    def uniform_start(self, rng: Generator, thickness: float | None = None) -> Array:
        if self.region is not None:
            return in_region(self, np.zeros(3), rng)
        return random_shape(self, random_thickness(rng) if thickness is None else thickness, rng)

    def any_start(self, rng: Generator, swell: float) -> Array:
        if rng.random() < _SYMMETRIC_SHARE:
            return symmetric_start(self, rng, swell=swell)
        return self.uniform_start(rng)

    def crystal_start(self, rng: Generator) -> Array:
        return lattice_cut(self, rng)

    def pushed_apart(self, batch: Array, limit: float, box: Array | None = None) -> Array:
        """With no images and no fixed atoms, a whole batch takes each step at once."""
        batch, active = batch.copy(), np.arange(len(batch))
        for _ in range(MAX_STEPS):
            distances = pair_distances(batch[active])
            crowded = (distances < limit * self.bonds).any((1, 2))
            if not len(active := active[crowded]):
                break
            positions, pull = batch[active], tension(distances[crowded], self.bonds, limit)
            positions += 0.45 * (pull.sum(2, keepdims=True) * positions - pull @ positions)
            batch[active] = positions if box is None else positions.clip(*box)
        return batch

    def settled(self, positions: Array) -> Array:
        return positions - positions.mean(-2, keepdims=True)

    def turns(self, positions: Array) -> Array:
        arms = positions - positions.mean(0)
        return np.array([np.cross(axis, arms).ravel() for axis in np.eye(3)])

    def motions(self, reference: Array, positions: Array, limit: float) -> tuple[Array, Array]:
        """Those that take two atoms to two outer ones of `reference`, with their mirror images."""
        a, b = self.settled(reference), self.settled(positions)
        radii = np.linalg.norm(a, axis=1)
        first = radii.argmax()
        second = np.linalg.norm(np.cross(a, a[first]), axis=1).argmax()
        fits = self.interchangeable[[first, second]]
        fits &= np.abs(np.linalg.norm(b, axis=1) - radii[[first, second], None]) < limit
        misfit = scipy.spatial.distance.cdist(b, b) - np.linalg.norm(a[first] - a[second])
        pairs = np.argwhere(fits[0][:, None] & fits[1] & (np.abs(misfit) < 2 * limit))
        source, goal = triads(b[pairs]).mT, triads(a[None, [first, second]])
        turns = np.stack([source @ goal, source * [1, 1, -1] @ goal], 1).reshape(-1, 3, 3)
        return turns, reference.mean(0) - positions.mean(0) @ turns

    def refined(self, rough: Overlay, reference: Array, positions: Array) -> tuple[Array, Array]:
        moved = positions @ rough.rotation + rough.shifts
        turn = rough.rotation @ best_rotation(moved[rough.order], reference)
        return turn, reference.mean(0) - positions.mean(0) @ turn

    def laid(self, call: Frame, reference: Array) -> Frame:
        assert call.forces is not None
        turn = best_rotation(call.positions, reference)
        positions = self.settled(call.positions) @ turn + reference.mean(0)
        return Frame(call.numbers, positions, forces=call.forces @ turn)

    def allowed_rotations(self, wanted: list[Array]) -> list[Array]:
        return wanted

    def difference(self, a: Array, b: Array) -> Array:
        a, b = self.settled(a), self.settled(b)
        left, _, right = np.linalg.svd(b.T @ a)
        return b @ left @ right - a
