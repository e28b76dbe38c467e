"""Model potentials whose global minima are published (Cambridge Cluster Database)."""

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator


class Gupta(Calculator):
    """Σ_{i<j} 2A exp(−p (r/r₀ − 1)) − Σ_i √(Σ_j ξ² exp(−2q (r/r₀ − 1))), with no cutoff."""

    implemented_properties = ("energy", "forces")

    def __init__(self, a: float, xi: float, p: float, q: float, r0: float) -> None:
        super().__init__()
        self.constants = a, xi, p, q, r0

    def calculate(self, atoms: Atoms, *_: object) -> None:
        super().calculate(atoms)
        a, xi, p, q, r0 = self.constants
        vectors = atoms.positions[:, None] - atoms.positions
        lengths = np.linalg.norm(vectors, axis=2)
        np.fill_diagonal(lengths, np.inf)
        repulsion = a * np.exp(-p * (lengths / r0 - 1))
        density = xi**2 * np.exp(-2 * q * (lengths / r0 - 1))
        band = np.sqrt(density.sum(1))
        slopes = (q * density * (1 / band + 1 / band[:, None]) - 2 * p * repulsion) / r0
        forces = -((slopes / lengths)[:, :, None] * vectors).sum(1)
        self.results = {"energy": repulsion.sum() - band.sum(), "forces": forces}
