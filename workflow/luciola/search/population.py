"""What a search needs from a model, and batches of structures relaxed and judged by one."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Protocol, Self, cast

import numpy as np

from luciola.search.vibrations import spring_hessian
from luciola.structures.frame import Array
from luciola.structures.lattice import Lattice
from luciola.structures.spaces.base import Space

if TYPE_CHECKING:
    from torch import Tensor

    from luciola.search.relaxation import Relaxed

Limits = tuple[float, int]  # of a relaxation: its force threshold in eV/Å, and its steps
LOOSE, THOROUGH, TIGHT = (0.04, 50), (0.04, 150), (0.005, 100)


class Surrogate(Protocol):
    """Batches are [structures, atoms, 3] with one list of atomic numbers and one lattice."""

    @property
    def has_forces(self) -> bool:
        """Whether it is a `Potential`. Without forces, structures are judged as they are."""

    def assess(self, numbers: Array, positions: Array, lattice: Lattice) -> dict[str, Array]:
        """The fields of `Population`, less the positions."""


class Potential(Surrogate, Protocol):
    def tensor(self, array: Array) -> Tensor: ...

    def energy_and_forces(
        self, numbers: Array, positions: Tensor, lattice: Lattice
    ) -> tuple[Tensor, Tensor]: ...

    def fast(self) -> Self:
        """A copy that trades digits for speed."""


@dataclass(frozen=True)
class Population:
    positions: Array  # [structures, atoms, 3]
    energies: Array  # [structures]
    descriptors: Array  # [structures, atoms, descriptor]
    uncertainties: Array  # [structures]
    factors: Array  # [structures, rank]; the errors correlate as these do, and not at all without
    fingerprints: Array  # [structures] of int, equal where the model cannot tell two apart

    def __len__(self) -> int:
        return len(self.positions)

    def __getitem__(self, index: Array | list[int] | slice) -> Self:
        return type(self)(*(getattr(self, field.name)[index] for field in fields(self)))

    def __add__(self, other: Self) -> Self:
        names = [field.name for field in fields(self)]
        return type(self)(*(np.concatenate([getattr(self, n), getattr(other, n)]) for n in names))

    @property
    def covariance(self) -> Array:
        if not self.factors.shape[1]:
            return np.diag(self.uncertainties**2)
        factors = (
            self.factors * (self.uncertainties / np.linalg.norm(self.factors, axis=1))[:, None]
        )
        return factors @ factors.T

    def lower_confidence_bound(self, exploration: float) -> Array:
        return self.energies - exploration * self.uncertainties


def relax_batch(space: Space, model: Surrogate, starts: Array, limits: Limits = LOOSE) -> Relaxed:
    from luciola.search.relaxation import relax_in_blocks  # it loads torch

    fast = cast(Potential, model).fast()
    batch, free = fast.tensor(starts), fast.tensor(space.free[:, None])

    def potential(positions: Tensor) -> tuple[Tensor, Tensor]:
        energies, forces = fast.energy_and_forces(space.numbers, positions, space.lattice)
        return energies, forces * free

    return relax_in_blocks(potential, batch, *limits)


def assessed(space: Space, model: Surrogate, positions: Array) -> Population:
    return Population(positions, **model.assess(space.numbers, positions, space.lattice))


def relax_population(
    space: Space, model: Surrogate, starts: Array, limits: Limits = LOOSE
) -> Population:
    if not model.has_forces:
        return assessed(space, model, starts)
    positions = relax_batch(space, model, starts, limits).positions.double().numpy()
    # Single precision has rounded even the atoms that stood still.
    return assessed(space, model, space.pinned(positions))


def hessian(space: Space, model: Surrogate, positions: Array) -> Array:
    """[coordinates, coordinates], by central differences of the forces; zero for fixed atoms."""
    if not model.has_forces:
        return spring_hessian(space, positions)
    model = cast(Potential, model)
    free, matrix = space.free.repeat(3), np.zeros((positions.size, positions.size))
    steps = 0.005 * np.eye(positions.size)[free].reshape(-1, *positions.shape)
    behind, ahead = (
        model.energy_and_forces(space.numbers, model.tensor(moved), space.lattice)[1]
        for moved in (positions - steps, positions + steps)
    )
    slopes = (behind - ahead).flatten(1).cpu().numpy()[:, free] / 0.01
    matrix[np.ix_(free, free)] = (slopes + slopes.T) / 2
    return matrix
