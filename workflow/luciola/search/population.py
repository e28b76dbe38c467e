"""What a search needs from a model, and batches of structures relaxed and judged by one."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import partial
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from luciola.parallel import spread
from luciola.search.relaxation import Relaxed, relax
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array

_LOOSE, _TIGHT = (0.04, 50), (0.005, 100)  # eV/Å and steps
_BLOCK_ATOMS = 660  # enough work to outweigh the interpreter


class Surrogate(Protocol):
    """Batches are [structures, atoms, 3] with one list of atomic numbers."""

    def tensor(self, array: Array) -> Tensor: ...

    def energy_and_forces(self, numbers: Array, positions: Tensor) -> tuple[Tensor, Tensor]: ...

    def assess(self, numbers: Array, positions: Array) -> dict[str, Array]:
        """The fields of `Population`, less the positions."""

    def fast(self) -> Self:
        """A copy that trades digits for speed."""


@dataclass(frozen=True)
class Population:
    positions: Array  # [structures, atoms, 3]
    energies: Array  # [structures]
    descriptors: Array  # [structures, atoms, descriptor]
    factors: Array  # [structures, rank]; variance = |factors|² + novelty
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
        """Novelty is taken to be as correlated as the rest, so that near twins share it."""
        factors = (
            self.factors * (self.uncertainties / np.linalg.norm(self.factors, axis=1))[:, None]
        )
        return factors @ factors.T

    def lower_confidence_bound(self, exploration: float) -> Array:
        return self.energies - exploration * self.uncertainties


def relax_batch(cluster: Cluster, model: Surrogate, starts: Array, tight: bool = False) -> Relaxed:
    """Relax in blocks, which ranks and then threads share out.

    The blocks do not depend on the number of either. Round-off differs between batch sizes, and a
    relaxation can magnify it into another minimum.
    """
    fast, threads = model.fast(), torch.get_num_threads()
    potential, batch = partial(fast.energy_and_forces, cluster.numbers), fast.tensor(starts)
    fmax, steps = _TIGHT if tight else _LOOSE

    def one(block: Tensor) -> Relaxed:
        return relax(potential, block, fmax, steps).cpu()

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

    atoms = _BLOCK_ATOMS * (50 if batch.is_cuda else 1)
    count = min(math.ceil(len(batch) * len(cluster) / atoms), len(batch))
    return Relaxed.join(spread(share, batch.tensor_split(count)))


def relax_population(
    cluster: Cluster, model: Surrogate, starts: Array, tight: bool = False
) -> Population:
    positions = relax_batch(cluster, model, starts, tight).positions.double().numpy()
    return Population(positions, **model.assess(cluster.numbers, positions))


def hessian(model: Surrogate, numbers: Array, positions: Array) -> Array:
    """[coordinates, coordinates], by central differences of the forces."""
    steps = 0.005 * np.eye(positions.size).reshape(-1, *positions.shape)
    behind, ahead = (
        model.energy_and_forces(numbers, model.tensor(positions + sign * steps))[1]
        for sign in (-1, 1)
    )
    slopes = (behind - ahead).flatten(1).cpu().numpy() / 0.01
    return (slopes + slopes.T) / 2
