"""Padded neighbour lists, so that every sum over neighbours is one matrix product."""

from dataclasses import dataclass

import torch
from torch import Tensor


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

    def lookup(self, table: Tensor) -> Tensor:
        """A [species, species] table's entry for each slot."""
        return table.view(()) if table.numel() == 1 else table.take(self.pairs)


_DENSE_UP_TO = 24  # atoms; nearly all pairs of so small a cluster are in range


def build_graph(species: Tensor, positions: Tensor, cutoffs: Tensor) -> Graph:
    """`species` is [atoms], `positions` [structures, atoms, 3], `cutoffs` [species, species]."""
    count, atoms, _ = positions.shape
    index = torch.arange(atoms, device=positions.device)
    if atoms <= _DENSE_UP_TO:
        others = (index[:, None] + index[1:]) % atoms
    else:
        with torch.no_grad():
            ranges = torch.cdist(positions, positions) / cutoffs[species[:, None], species]
            ranges[:, index, index] = torch.inf
            slots = max(int((ranges < 1).sum(2).max()), 1)
            others = ranges.topk(slots, largest=False, sorted=False).indices
    first = atoms * torch.arange(count, device=positions.device)
    senders = (others + first[:, None, None]).view(count * atoms, others.shape[-1])
    pairs = (len(cutoffs) * species[:, None] + species[others]).expand(count, -1, -1)
    points = positions.reshape(-1, 3).T.contiguous()
    ends = points.gather(1, senders.view(1, -1).expand(3, -1)).view(3, *senders.shape)
    vectors = ends - points[:, :, None]
    lengths = ((vectors * vectors).sum(0) + 1e-12).sqrt()
    return Graph(
        species.repeat(count), senders, pairs.reshape(senders.shape), lengths, vectors / lengths
    )


def fade(fraction: Tensor) -> Tensor:
    """One up to two thirds of a range, then smoothly down to zero at its end."""
    rest = (3 - 3 * fraction).clamp(0, 1)
    return rest * rest * (3 - 2 * rest)
