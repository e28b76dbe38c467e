"""All the ways to lay one structure on another that it resembles. On itself: its symmetries."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from luciola.structures.frame import Array, Frame
from luciola.structures.spaces.base import Space


@dataclass(frozen=True)
class Overlay:
    """An order of the atoms and a motion, under which the energy stays exactly as it is."""

    order: Array  # [atoms]
    rotation: Array  # [3, 3], proper or improper
    shifts: Array  # [3], or [atoms, 3] where lattice vectors are among them

    @property
    def is_identity(self) -> bool:
        in_order = (self.order == np.arange(len(self.order))).all()
        return bool(in_order) and np.allclose(self.rotation, np.eye(3), atol=1e-6)

    def points(self, positions: Array) -> Array:
        return positions[self.order] @ self.rotation + self.shifts

    def of(self, call: Frame) -> Frame:
        assert call.forces is not None
        forces = call.forces[self.order] @ self.rotation
        return replace(call, positions=self.points(call.positions), forces=forces)


def overlays(
    space: Space, reference: Array, positions: Array, limit: float, most: int
) -> list[Overlay]:
    """Up to `most` that bring each atom within `limit` Å of one like it in `reference`."""
    motions = zip(*space.motions(reference, positions, limit), strict=True)
    trials = (_fitted(space, reference, positions, *motion, limit) for motion in motions)
    return [*islice(filter(None, trials), most)]


def triads(pairs: Array) -> Array:
    """[n, 2, 3] -> [n, 3, 3] rows: along the first vector, in the plane of both, and normal."""
    axes, triangles = np.linalg.qr(pairs.mT, mode="complete")
    axes[:, :, :2] *= np.copysign(1, triangles.diagonal(0, 1, 2))[:, None]
    return axes.mT


def _fitted(
    space: Space, reference: Array, positions: Array, turn: Array, shift: Array, limit: float
) -> Overlay | None:
    moved = positions @ turn + shift
    # The last atom rules out most of a substrate's many symmetries.
    if space.plane.between(moved[-1:], reference[space.interchangeable[-1]]).min() > 2 * limit:
        return None
    order = np.where(space.interchangeable, space.plane.between(reference, moved), np.inf).argmin(1)
    if len(set(order.tolist())) < len(order):
        return None
    overlay = Overlay(order, *space.refined(Overlay(order, turn, shift), reference, positions))
    gaps = np.linalg.norm(overlay.points(positions) - reference, axis=1)
    return overlay if gaps.max() <= limit else None


def best_rotation(positions: Array, reference: Array) -> Array:
    """The proper one, by Kabsch's method. About a chain's axis it does not turn."""
    overlap = (positions - positions.mean(0)).T @ (reference - reference.mean(0))
    left, _, right = np.linalg.svd(overlap + 1e-3 * np.linalg.norm(overlap) * np.eye(3))
    return left * [1, 1, np.linalg.det(left @ right)] @ right
