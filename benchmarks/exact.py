"""A target in a surrogate's place, to be searched and relaxed directly."""

from typing import Self

import numpy as np
import torch
from ase.calculators.calculator import CalculatorError
from torch import Tensor

from luciola.campaign.state import Campaign
from luciola.structures.frame import Array
from luciola.structures.lattice import Lattice
from luciola.structures.spaces.base import pair_distances


class Exact:
    has_forces = True

    def __init__(self, campaign: Campaign) -> None:
        campaign.target.check()
        self.campaign, self.calls = campaign, 0

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=torch.float64)

    def fast(self) -> Self:
        return self

    def _one(self, positions: Array) -> tuple[float, Array]:
        atoms = self.campaign.space.frame(positions).to_atoms()
        atoms.calc, self.calls = self.campaign.target.calculator(), self.calls + 1
        try:
            return atoms.get_potential_energy(), atoms.get_forces()
        except CalculatorError:
            return np.nan, np.zeros_like(positions)

    def energy_and_forces(self, _: Array, positions: Tensor, __: Lattice) -> tuple[Tensor, Tensor]:
        energies, forces = zip(*map(self._one, positions.numpy()), strict=True)
        return self.tensor(np.array(energies)), self.tensor(np.array(forces))

    def assess(self, _: Array, positions: Array, __: Lattice) -> dict[str, Array]:
        count = len(positions)
        return {
            "energies": np.array([self._one(p)[0] for p in positions]),
            "descriptors": np.sort(pair_distances(positions), axis=2),
            "uncertainties": np.zeros(count),
            "factors": np.zeros((count, 0)),
            "fingerprints": np.arange(count),
        }
