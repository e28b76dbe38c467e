"""The compact network's body: equivariant message passing that ends in per-atom invariants."""

import json
import math
from importlib.resources import files

import torch
from torch import Tensor, nn

from luciola.surrogates.gnn.body import Body, buffer, random_weights
from luciola.surrogates.graph import Graph, Spec, bonds_and_cutoffs

BASIS = 12  # radial functions
RADIAL = 6  # of which the smoothest carry angular information
CONTRAST = 3  # and these also tell elements apart
_INNER = 0.6  # bond lengths at which the radial functions start
# Spherical harmonics and their couplings in e3nn's conventions. Importing e3nn takes seconds.
_TABLES = files(__package__) / "angular.json"
L_MAX = 3
HARMONICS = (L_MAX + 1) ** 2
# (sender's l, edge's l) that couple to a scalar, and to a vector, with parity kept
SCALAR_PATHS = ((0, 0), (1, 1))
VECTOR_PATHS = ((0, 1), (1, 0), (1, 2))


def monomials(directions: Tensor) -> Tensor:
    """[3, ...] -> [16, ...]. On the unit sphere, degrees 2 and 3 span all harmonics to l = 3."""
    x, y, z = directions
    xx, yy, zz, xy = x * x, y * y, z * z, x * y
    cubics = [square * axis for square in (xx, yy, zz) for axis in (x, y, z)]
    return torch.stack([xx, yy, zz, xy, x * z, y * z, xy * z, *cubics])


def degree(order: int) -> slice:
    return slice(order**2, (order + 1) ** 2)


class Interaction(nn.Module):
    """One round of messages: (sender's scalars and vectors) ⊗ harmonics × radial filter."""

    def __init__(self, scalars: int, vectors: int, channels: int, rng: torch.Generator) -> None:
        super().__init__()
        self.to_scalars = random_weights(scalars, channels, rng)
        self.to_vectors = random_weights(vectors, channels, rng)
        self.filter = random_weights(BASIS, 2 * channels, rng)
        self.filter.data[0] = 1  # starts as a weighted sum over neighbours

    def forward(
        self, scalars: Tensor, vectors: Tensor, graph: Graph, basis: Tensor, angles: Tensor,
        coupling: Tensor,
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        """[nodes, scalars] and [nodes, 3, vectors] in; new invariants and vectors out."""
        nodes, slots = graph.senders.shape
        own = vectors @ self.to_vectors
        sent = torch.cat([torch.tanh(scalars @ self.to_scalars / 3)[:, None], own / 2], 1)
        for_scalars, for_vectors = self.filter.chunk(2, 1)
        filters = basis.flatten(1).T @ torch.cat([for_scalars, *[for_vectors] * 3], 1)
        messages = sent.flatten(1).index_select(0, graph.senders.flatten()) * filters
        summed = messages.view(nodes, slots, -1).mT @ angles
        paths = summed.view(nodes, 4, -1, HARMONICS).transpose(1, 2).flatten(2) @ coupling
        new_scalars, new_vectors = paths.split([len(SCALAR_PATHS), 3 * len(VECTOR_PATHS)], 2)
        new_vectors = new_vectors.reshape(nodes, -1, 3).mT
        overlaps = (new_vectors.unflatten(2, (own.shape[2], -1)) * own[..., None]).sum(1)
        return torch.cat([new_scalars.flatten(1), overlaps.flatten(1)], 1), new_vectors


class CompactBody(Body):
    """Block 1 expands each atom's neighbour density; later blocks pass messages."""

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        rng, blocks, channels = torch.Generator().manual_seed(0), spec["blocks"], spec["channels"]
        bonds, cutoffs = bonds_and_cutoffs(spec)
        self.inner = buffer(torch.minimum(_INNER * bonds, cutoffs / 2))
        self.cutoffs = buffer(cutoffs)
        tables = json.loads(_TABLES.read_text())
        self.harmonics = buffer(bonds.new_tensor(tables["harmonics"]))  # from monomials
        self.coupling = buffer(bonds.new_tensor(tables["coupling"]))  # sender ⊗ monomial to paths
        orders = torch.arange(BASIS, dtype=torch.float64)
        self.smoothness = buffer((1 + orders / 2) ** -2)
        by_degree = bonds.new_zeros(HARMONICS, L_MAX + 1)
        for order in range(L_MAX + 1):
            by_degree[degree(order), order] = 2 * order + 1
        self.by_degree = buffer(by_degree)

        # One component that all elements share, so that each learns from the others' bonds.
        kinds, components = len(bonds), min(len(bonds), 4)
        waves = torch.outer(torch.arange(kinds) + 0.5, torch.arange(components)).double()
        self.embedding = buffer(torch.cos(math.pi * waves / kinds))
        chosen = [
            n + BASIS * c for c in range(components) for n in range(CONTRAST if c else RADIAL)
        ]
        self.mix = nn.Parameter(torch.eye(BASIS * components, dtype=torch.float64)[chosen])

        pair, width = BASIS * components, len(chosen)
        message = channels * (len(SCALAR_PATHS) + len(VECTOR_PATHS))
        self.sizes = [pair, (L_MAX + 1) * width * (width + 1) // 2] + [message] * (blocks - 1)
        self.pair_size, self.read = pair, sum(self.sizes)
        vectors = [width] + [channels * len(VECTOR_PATHS)] * blocks
        self.interactions = nn.ModuleList(
            Interaction(pair + kinds + message * block, vectors[block], channels, rng)
            for block in range(blocks - 1)
        )

    def _radial_basis(self, graph: Graph) -> Tensor:
        """[BASIS, nodes, slots] cosines that fade, with their slope, to zero at the cutoff."""
        place = (graph.lengths - graph.lookup(self.inner)) / graph.lookup(self.cutoffs - self.inner)
        remaining = torch.relu(1 - place)
        frequencies = math.pi * torch.arange(BASIS, dtype=place.dtype, device=place.device)
        return torch.cos(frequencies[:, None, None] * place) * (remaining * remaining)

    def forward(self, graph: Graph) -> Tensor:
        """[nodes, sum(sizes)]: two-body terms, power spectrum, then each block's invariants."""
        basis = self._radial_basis(graph)
        angles = monomials(graph.directions).permute(1, 2, 0).contiguous()
        weighted = basis
        if len(self.embedding) > 1:
            by_sender = self.embedding.T[:, graph.species][:, graph.senders]
            weighted = (by_sender[:, None] * basis).flatten(0, 1)
        smoothness = self.smoothness.repeat(self.embedding.shape[1])
        density = (weighted.transpose(0, 1).contiguous() @ angles).flatten(0, 1) @ self.harmonics
        density = density.view(len(angles), -1, HARMONICS)
        pair = density[:, :, 0] * smoothness
        # Nodes last, so that the products below run over long rows.
        mixed = ((self.mix * smoothness) @ density.permute(1, 2, 0).flatten(1)).unflatten(
            1, (HARMONICS, -1)
        )
        products = [mixed[first] * mixed[first:] for first in range(len(mixed))]
        spectrum = (self.by_degree.T @ torch.cat(products)).flatten(0, 1).T

        invariants = [pair, spectrum]
        element = nn.functional.one_hot(graph.species, len(self.embedding)).to(pair.dtype)
        vectors = mixed[:, degree(1)].permute(2, 1, 0)
        for interaction in self.interactions:
            scalars = torch.cat([pair, element, *invariants[2:]], 1)
            new, vectors = interaction(scalars, vectors, graph, basis, angles, self.coupling)
            invariants.append(new)
        # Products grow with the square of the coordination, and would drown the angles in it.
        damping = (density[:, :1, 0] + 0.3) ** -1.5
        return torch.cat([pair, torch.cat(invariants[1:], 1) * damping], 1)
