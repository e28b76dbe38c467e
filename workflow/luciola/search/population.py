"""What a search needs from a model, and batches of structures relaxed and judged by one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields
from functools import partial
from typing import Protocol, Self

import numpy as np
import torch
from torch import Tensor

from luciola.search.relaxation import Relaxed, relax
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array

_LOOSE, _TIGHT = (0.04, 50), (0.005, 100)  # eV/Å and steps
_ATOMS_PER_THREAD = 250  # below which threads only wait for the interpreter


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
    """On a CPU each thread takes a share of the structures; that beats threading small tensors."""
    fast, threads = model.fast(), torch.get_num_threads()
    potential, batch = partial(fast.energy_and_forces, cluster.numbers), fast.tensor(starts)
    fmax, steps = _TIGHT if tight else _LOOSE
    work = partial(relax, potential, fmax=fmax, max_steps=steps)
    shares = min(threads, len(batch), len(batch) * len(cluster) // _ATOMS_PER_THREAD)
    if shares < 2 or batch.is_cuda:
        return work(batch)
    torch.set_num_threads(threads // shares)
    try:
        with ThreadPoolExecutor(shares) as pool:
            parts = list(pool.map(work, batch.tensor_split(shares)))
    finally:
        torch.set_num_threads(threads)
    return Relaxed(
        *(
            torch.cat([getattr(part, name) for part in parts])
            for name in ("positions", "energies", "converged")
        ),
        sum(part.evaluations for part in parts),
    )


def relax_population(
    cluster: Cluster, model: Surrogate, starts: Array, tight: bool = False
) -> Population:
    positions = relax_batch(cluster, model, starts, tight).positions.double().cpu().numpy()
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
