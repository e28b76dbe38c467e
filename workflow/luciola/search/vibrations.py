"""A structure's vibrations, and coordinates for them that follow its bonds."""

import numpy as np
from scipy.sparse import csr_array

from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_SPRING, _SOFTENING = 15.0, 5.0  # eV per squared bond length, and per bond length
_MORSE = 3.0  # a bond's range parameter times its length
_LOOSE = 0.04  # stiffness, beside a bond's, with which a chart keeps to straight lines


def vibrations(space: Space, positions: Array) -> Array:
    """[coordinates, modes] orthonormal displacements of the free atoms, less any rigid motion."""
    if not space.free.all():
        return np.eye(positions.size)[:, space.free.repeat(3)]
    shifts = [np.tile(axis, len(positions)) for axis in np.eye(3)]
    basis, sizes, _ = np.linalg.svd(np.array([*shifts, *space.turns(positions)]).T)
    # A nearly straight chain has two bends, not one bend and a turn about its axis.
    return basis[:, (sizes > 0.05 * sizes[0]).sum() :]


def spring_hessian(space: Space, positions: Array) -> Array:
    """A guess where no model lends one: springs that soften with length, and a little sideways."""
    vectors = space.plane.shortest(positions[:, None] - positions)
    lengths = np.linalg.norm(vectors, axis=2) + np.eye(len(space))
    stretch = lengths / (space.radii[:, None] + space.radii) - 1
    stiffness = (
        _SPRING / space.bond**2 * np.exp(-_SOFTENING * stretch.clip(-0.2)) * (space.bonds > 0)
    )
    units = vectors / lengths[:, :, None]
    blocks = -stiffness[:, :, None, None] * (
        units[..., None] * units[..., None, :] + 0.1 * np.eye(3)
    )
    blocks[np.diag_indices(len(space))] = -blocks.sum(1)
    return blocks.transpose(0, 2, 1, 3).reshape(positions.size, -1)


class Chart:
    """Coordinates about one structure. To first order they are its `vibrations`.

    Along a straight line in them, bonds turn without stretching and stretch as Morse's do. So the
    energy is quadratic much further out than in Cartesian coordinates.
    """

    def __init__(self, space: Space, origin: Array) -> None:
        self.origin, self.basis = origin, vibrations(space, origin)
        vectors = space.plane.shortest(origin[:, None] - origin)
        lengths = np.linalg.norm(vectors, axis=2)
        stretch = lengths / (space.radii[:, None] + space.radii) - 1
        weights = np.exp(-_SOFTENING * stretch.clip(0))
        moving = space.free[:, None] | space.free
        self._pairs = i, j = np.nonzero(np.triu(moving & (weights > _LOOSE / 4), 1))
        self._images, self._lengths = vectors[i, j] - (origin[i] - origin[j]), lengths[i, j]
        self._slopes = self._bonds(origin)[1]
        weighted = (self._slopes @ self.basis).T * weights[i, j]
        metric = weighted @ (self._slopes @ self.basis) + _LOOSE * np.eye(len(weighted))
        self._from_bonds = np.linalg.solve(metric, weighted)

    def _bonds(self, positions: Array) -> tuple[Array, csr_array]:
        """[pairs] Morse coordinates, and their slopes [pairs, coordinates]."""
        i, j = self._pairs
        vectors = positions[i] - positions[j] + self._images
        lengths = np.linalg.norm(vectors, axis=1)
        decay = np.exp(_MORSE * (1 - lengths / self._lengths))
        slopes = vectors * (decay / lengths)[:, None]
        columns = 3 * np.column_stack([i, j]).repeat(3, axis=1) + [0, 1, 2] * 2
        parts = np.hstack([slopes, -slopes]).ravel(), columns.ravel(), 6 * np.arange(len(i) + 1)
        matrix = csr_array(parts, shape=(len(i), positions.size))
        return self._lengths * (1 - decay) / _MORSE, matrix

    def at(self, positions: Array) -> tuple[Array, Array]:
        """The [modes] coordinates of a structure that is laid on the origin, and their slopes
        [modes, coordinates]."""
        move, (bonds, slopes) = (positions - self.origin).ravel(), self._bonds(positions)
        place = move @ self.basis + self._from_bonds @ (bonds - self._slopes @ move)
        return place, self.basis.T + self._from_bonds @ (slopes - self._slopes)

    def structure(self, place: Array) -> Array:
        """The inverse of `at`, by Newton's method. Where that fails, the straight line."""
        positions = straight = self.origin + (self.basis @ place).reshape(-1, 3)
        for _ in range(4):
            reached, slopes = self.at(positions)
            step = self.basis @ np.linalg.solve(slopes @ self.basis, place - reached)
            positions = positions + step.reshape(-1, 3)
            if np.linalg.norm(positions - straight) > np.linalg.norm(place):
                return straight
        return positions
