"""Eigenvalues of the Coulomb matrix (Rupp and others, 2012)."""

import numpy as np
from ase.units import Bohr

from luciola.structures.frame import Array
from luciola.structures.spaces.base import pair_distances


def eigenvalues(numbers: Array, positions: Array, length: int) -> Array:
    """Of ½ Z^2.4 on the diagonal and Z Z′ / r beside it, in atomic units; falling, then zeros."""
    matrix = np.outer(numbers, numbers) * Bohr / np.maximum(pair_distances(positions), 1e-3)
    np.fill_diagonal(matrix, 0.5 * numbers**2.4)
    return np.pad(np.linalg.eigvalsh(matrix)[::-1], (0, length - len(numbers)))
