"""Labels as rows of a linear problem: one for an energy, one for a force along a direction."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import Lattice
from luciola.surrogates.gnn.network import Network, stacked
from luciola.surrogates.gnn.noise import fitted_atoms, relative_noise

_STEP = 1e-6  # Å, of the float64 finite differences
_ATOM_ROWS = 80_000  # force rows × atoms; bounds the time of a fit
_FEWEST_DIRECTIONS = 2


@dataclass(frozen=True)
class Group:
    """The frames of one composition and cell."""

    numbers: Array
    lattice: Lattice
    directions: list[Tensor]  # per frame [rows, 3 × atoms], orthonormal
    positions: Tensor  # [frames, atoms, 3]
    energies: Tensor  # [frames]
    forces: Tensor  # [frames, atoms, 3]
    energy_noise: Tensor  # [frames], relative
    force_noise: Tensor  # [frames], relative; infinite without forces

    @property
    def has_forces(self) -> Tensor:
        return self.force_noise.isfinite()


def group_frames(
    model: Network, frames: Sequence[Frame], rng: Generator, focus: bool = True
) -> list[Group]:
    """`focus` weighs labels by relevance: a search needs the low, nearly relaxed ones right."""
    by_composition = defaultdict(list)
    for f in frames:
        key = f.numbers, f.cell * f.pbc[:, None], fitted_atoms(f)
        by_composition[tuple(part.tobytes() for part in key)].append(f)
    groups = []
    for members in by_composition.values():
        numbers, positions, lattice = stacked(members)
        atoms, free, noise = len(numbers), fitted_atoms(members[0]), relative_noise(members, focus)
        energies = np.array([frame.energy for frame in members])
        has_forces = np.array([frame.forces is not None for frame in members])
        forces = np.array([np.zeros((atoms, 3)) if f.forces is None else f.forces for f in members])
        noises = noise * np.sqrt(free.sum()), np.where(has_forces, noise, np.inf)
        rows = _share_rows(noise, 3 * free.sum(), _ATOM_ROWS * len(members) / len(frames) / atoms)
        directions = [model.tensor(_directions(free, n, rng)) for n in rows * has_forces]
        tensors = map(model.tensor, (positions, energies, forces, *noises))
        groups.append(Group(numbers, lattice, directions, *tensors))
    return groups


def _share_rows(noise: Array, components: int, allowed: float) -> Array:
    """All force components while that is affordable, then the most for the relevant frames."""
    levels = np.geomspace(1e-3, 1e4, 200)[:, None]
    rows = np.clip(levels * components / noise, _FEWEST_DIRECTIONS, components).astype(int)
    return rows[max(int((rows.sum(1) <= allowed).sum()) - 1, 0)]


def _directions(free: Array, count: int, rng: Generator) -> Array:
    directions, components = np.zeros((count, 3 * len(free))), 3 * free.sum()
    directions[:, free.repeat(3)] = (
        np.eye(count)
        if count == components
        else np.linalg.qr(rng.normal(size=(components, count)))[0].T
    )
    return directions


def rows(groups: list[Group], energies: list[Tensor], forces: list[Tensor]) -> Tensor:
    """[rows] from each group's energies and forces: energy rows first, each over its noise."""
    parts = [energy / group.energy_noise for group, energy in zip(groups, energies, strict=True)]
    for group, force in zip(groups, forces, strict=True):
        scaled = force.flatten(1) / group.force_noise[:, None]
        parts += [directions @ f for directions, f in zip(group.directions, scaled, strict=True)]
    return torch.cat(parts)


@torch.no_grad()
def design_matrix(model: Network, groups: list[Group]) -> Tensor:
    """[rows, features] in the order of `rows`.

    A finite difference costs one forward pass for each row, a third of what automatic
    differentiation needs, and is right to six digits.
    """
    energy_rows, force_rows = [], []
    for group in groups:
        for index, directions in enumerate(group.directions):
            start = group.positions[index : index + 1]
            batch = torch.cat([start, start + _STEP * directions.view(-1, *start.shape[1:])])
            graphs = model.graphs(group.numbers, batch, group.lattice)
            features = torch.cat([model.features(graph)[0] for graph in graphs])
            energy_rows.append(features[:1] / group.energy_noise[index])
            force_rows.append((features[0] - features[1:]) / (_STEP * group.force_noise[index]))
    return torch.cat(energy_rows + force_rows)
