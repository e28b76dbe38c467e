"""Padded neighbour lists, so that every sum over neighbours is one matrix product."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from luciola.structures.lattice import FREE, Lattice

type Spec = dict[str, Any]  # all that fixes a network's shape; see `networks.describe`


@dataclass(frozen=True)
class Graph:
    """A batch, flattened to nodes = structures × atoms, each with the same number of slots.

    A slot that no neighbour needs holds an atom beyond the cutoff, whose weight is zero.
    """

    species: Tensor  # [nodes]
    senders: Tensor  # [nodes, slots]
    pairs: Tensor  # [nodes, slots], index into a flattened [species, species] table
    lengths: Tensor  # [nodes, slots]
    directions: Tensor  # [3, nodes, slots], unit vectors to the neighbours
    lattice: Lattice
    positions: Tensor  # [structures, atoms, 3]

    def lookup(self, table: Tensor) -> Tensor:
        """A [species, species] table's entry for each slot."""
        return table.view(()) if table.numel() == 1 else table.take(self.pairs)


_DENSE_UP_TO = 24  # atoms; nearly all pairs of so small a cluster are in range
_DENSE_ON_GPU = 128  # where counting the slots would make the host wait


def bonds_and_cutoffs(spec: Spec) -> tuple[Tensor, Tensor]:
    """Both [species, species], in Å."""
    radii = torch.tensor(spec["radii"], dtype=torch.float64)
    bonds = radii[:, None] + radii
    if spec["cutoff"]:
        return bonds, torch.full_like(bonds, spec["cutoff"])
    return bonds, torch.maximum(spec["reach"] * bonds, bonds + 2.3)


def build_graph(
    species: Tensor, positions: Tensor, cutoffs: Tensor, lattice: Lattice = FREE
) -> Graph:
    """`species` is [atoms], `positions` [structures, atoms, 3], `cutoffs` [species, species]."""
    count, atoms, _ = positions.shape
    index = torch.arange(atoms, device=positions.device)
    if lattice.periodic:
        others, offsets = _across_boundaries(positions, cutoffs[species[:, None], species], lattice)
    elif atoms <= (_DENSE_UP_TO if positions.is_cpu else _DENSE_ON_GPU):
        others = (index[:, None] + index[min(atoms - 1, 1) :]) % atoms
    else:
        with torch.no_grad():
            ranges = torch.cdist(positions, positions) / cutoffs[species[:, None], species]
            ranges[:, index, index] = torch.inf
            others = _within_range(ranges)
    first = atoms * torch.arange(count, device=positions.device)
    senders = (others + first[:, None, None]).view(count * atoms, others.shape[-1])
    pairs = (len(cutoffs) * species[:, None] + species[others]).expand(count, -1, -1)
    points = positions.reshape(-1, 3).T.contiguous()
    ends = points.gather(1, senders.view(1, -1).expand(3, -1)).view(3, *senders.shape)
    vectors = ends - points[:, :, None]
    if lattice.periodic:
        vectors = vectors + offsets.flatten(0, 1).permute(2, 0, 1)
    lengths = ((vectors * vectors).sum(0) + 1e-12).sqrt()
    if atoms == 1:  # it has only itself to fill a slot with
        lengths = lengths.where(lengths > 0.01, 2 * cutoffs.max())
    pairs, directions = pairs.reshape(senders.shape), vectors / lengths
    return Graph(species.repeat(count), senders, pairs, lengths, directions, lattice, positions)


def with_forces(
    energy: Callable[[Graph], Tensor], graphs: Iterable[Graph]
) -> tuple[Tensor, Tensor]:
    """Energies [structures] and forces [structures, atoms, 3] of all the graphs' structures."""
    energies, forces = [], []
    for graph in graphs:
        value = energy(graph)
        forces.append(-torch.autograd.grad(value.sum(), graph.positions)[0])
        energies.append(value.detach())
    return torch.cat(energies), torch.cat(forces)


def _within_range(ranges: Tensor) -> Tensor:
    """Indices along the last axis: all those below one, and as few others as fill the slots."""
    slots = max(int((ranges < 1).sum(2).max()), 1)
    return ranges.topk(slots, largest=False, sorted=False).indices


@torch.no_grad()
def _across_boundaries(
    positions: Tensor, cutoffs: Tensor, lattice: Lattice
) -> tuple[Tensor, Tensor]:
    """Each slot's atom, and the [structures, atoms, slots, 3] lattice vector to its image.

    In a cell smaller than the cutoff, an atom has several images of another as neighbours, and
    of itself.
    """
    # Along each axis, the first image that can be in range, and as many more as can follow it.
    reach = float(cutoffs.max()) * np.linalg.norm(lattice.dual, axis=0)
    counts = (2 * reach).astype(int) + 1
    basis, dual = positions.new_tensor(lattice.basis), positions.new_tensor(lattice.dual)
    shifts = positions.new_tensor([*np.ndindex(*counts)]) @ basis
    fractions = positions @ dual
    wraps = (
        (fractions - positions.new_tensor(reach))[:, :, None] - fractions[:, None]
    ).ceil_() @ basis
    vectors = (positions[:, None] - positions[:, :, None]).add_(wraps)
    squares = (vectors @ (2 * shifts.T)).add_(shifts.square().sum(1))
    squares += (vectors.square_() @ vectors.new_ones(3))[..., None]
    itself = squares.diagonal(dim1=1, dim2=2)
    itself.masked_fill_(itself < 0.01, torch.inf)
    chosen = _within_range(squares.div_(cutoffs.square()[..., None]).flatten(2))
    others = chosen // len(shifts)
    offsets = wraps.gather(2, others[..., None].expand(-1, -1, -1, 3))
    return others, offsets + shifts[chosen % len(shifts)]
