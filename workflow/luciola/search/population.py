"""What a search needs from a model, and batches of structures relaxed and judged by one."""

from dataclasses import dataclass, fields
from functools import partial
from typing import Protocol, Self

import numpy as np
from torch import Tensor

from luciola.search.relaxation import relax
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array

_LOOSE, _TIGHT = (0.04, 50), (0.005, 100)  # eV/Å and steps


class Surrogate(Protocol):
    """Batches are [structures, atoms, 3] with one list of atomic numbers."""

    def tensor(self, array: Array) -> Tensor: ...

    def energy_and_forces(
        self, numbers: Array, positions: Tensor
    ) -> tuple[Tensor, Tensor]: ...

    def assess(self, numbers: Array, positions: Array) -> dict[str, Array]:
        """The fields of `Population`, less the positions."""

    def fast(self) -> Self:
        """A copy that trades digits for speed."""


@dataclass(frozen=True)
class Population:
    positions: Array  # [structures, atoms, 3]
    energies: Array  # [structures]
    descriptors: Array  # [structures, atoms, descriptor]
    factors: Array  # [structures, rank]; covariance = factors @ factors.T + diag(novelty)
    novelty: Array  # [structures]

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Array | list[int] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def uncertainties(self) -> Array:
        return np.sqrt((self.factors**2).sum(1) + self.novelty)

    @property
    def covariance(self) -> Array:
        return self.factors @ self.factors.T + np.diag(self.novelty)

    def lower_confidence_bound(self, exploration: float) -> Array:
        return self.energies - exploration * self.uncertainties


def relax_population(cluster: Cluster, model: Surrogate, starts: Array, tight: bool = False) -> Population:
    fast = model.fast()
    potential = partial(fast.energy_and_forces, cluster.numbers)
    relaxed = relax(potential, fast.tensor(starts), *(_TIGHT if tight else _LOOSE))
    positions = relaxed.positions.double().cpu().numpy()
    return Population(positions, **model.assess(cluster.numbers, positions))


def hessian(model: Surrogate, numbers: Array, positions: Array) -> Array:
    """[coordinates, coordinates], by central differences of the forces."""
    steps = 0.005 * np.eye(positions.size).reshape(-1, *positions.shape)
    behind, ahead = (
        model.energy_and_forces(numbers, model.tensor(positions + sign * steps))[1] for sign in (-1, 1)
    )
    slopes = (behind - ahead).flatten(1).cpu().numpy() / 0.01
    return (slopes + slopes.T) / 2
