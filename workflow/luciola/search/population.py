"""What a search needs from a model, and batches of structures relaxed and judged by one."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from typing import Protocol, Self, cast

import numpy as np
import torch
from torch import Tensor

from luciola.parallel import spread
from luciola.search.relaxation import Relaxed, relax
from luciola.search.vibrations import spring_hessian
from luciola.structures.frame import Array
from luciola.structures.lattice import Lattice
from luciola.structures.spaces.base import Space

Limits = tuple[float, int]  # of a relaxation: its force threshold in eV/Å, and its steps
LOOSE, THOROUGH, TIGHT = (0.04, 50), (0.04, 150), (0.005, 100)
_BLOCK_ATOMS = 250, 900  # a block has about enough work to outweigh the interpreter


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
    """Relax in blocks, which ranks and then threads share out.

    The blocks do not depend on the number of either. Round-off differs between batch sizes, and a
    relaxation can magnify it into another minimum.
    """
    fast, threads = cast(Potential, model).fast(), torch.get_num_threads()
    batch, free = fast.tensor(starts), fast.tensor(space.free[:, None])

    def potential(positions: Tensor) -> tuple[Tensor, Tensor]:
        energies, forces = fast.energy_and_forces(space.numbers, positions, space.lattice)
        return energies, forces * free

    def one(block: Tensor) -> Relaxed:
        return relax(potential, block, *limits).cpu()

    def share(blocks: Sequence[Tensor]) -> list[Relaxed]:
        workers = 1 if batch.is_cuda else min(threads, len(blocks))
        if workers < 2:
            return [one(block) for block in blocks]
        torch.set_num_threads(threads // workers)  # small tensors thread badly
        try:
            with ThreadPoolExecutor(workers) as pool:
                return list(pool.map(one, blocks))
        finally:
            torch.set_num_threads(threads)

    atoms, (fewest, most) = len(batch) * len(space), _BLOCK_ATOMS
    count = 1 if atoms < 2 * fewest else 2 * math.ceil(atoms / (2 * most))
    if batch.is_cuda:
        count = math.ceil(atoms / (50 * most))
    return Relaxed.join(spread(share, batch.tensor_split(min(count, len(batch)))))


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
