"""The Gupta potential without a cutoff, whose minima the Cambridge Cluster Database lists."""

from typing import Any

import numpy as np
from ase.calculators.calculator import Calculator

# Cleri and Rosato, Phys. Rev. B 48, 22 (1993)
A, XI, P, Q, R0 = 0.2061, 1.79, 10.229, 4.036, 2.884


class Gold(Calculator):
    implemented_properties = ("energy", "forces")

    def calculate(self, *args: Any, **kwargs: Any) -> None:
        super().calculate(*args, **kwargs)
        vectors = self.atoms.positions[:, None] - self.atoms.positions
        lengths = np.linalg.norm(vectors, axis=2)
        np.fill_diagonal(lengths, np.inf)
        repulsion = A * np.exp(-P * (lengths / R0 - 1))
        hopping = XI**2 * np.exp(-2 * Q * (lengths / R0 - 1))
        bands = np.sqrt(hopping.sum(1))
        pushes = (2 * P * repulsion - Q * hopping * (1 / bands + 1 / bands[:, None])) / R0
        forces = ((pushes / lengths)[..., None] * vectors).sum(1)
        self.results = {"energy": repulsion.sum() - bands.sum(), "forces": forces}
