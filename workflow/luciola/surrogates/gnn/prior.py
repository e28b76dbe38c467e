"""The physical prior mean: what the model believes where it has seen no label."""

import torch
from torch import Tensor, nn

from luciola.surrogates.gnn.bands import Bands
from luciola.surrogates.gnn.graph import Graph, fade

_COORDINATION = 7.0  # at which a bond has its usual length
_CORE = 0.68  # bond lengths, inside which a wall that no fit can soften begins


class Prior(nn.Module):
    """Second-moment tight binding: pair repulsion, less a power of the density at each atom.
    A free cluster adds the energy of its `bands`.

    It starts from the atoms' radii alone. `shape` holds the deviations from that start in
    units of their prior spread, so it is fitted under a standard normal prior. Unless it `binds`,
    it is only the wall that prevents collapse.
    """

    shape: Tensor
    bonds: Tensor
    cutoffs: Tensor

    def __init__(self, bonds: Tensor, cutoffs: Tensor, binds: bool, bands: Bands | None) -> None:
        super().__init__()
        kinds = len(bonds)
        pairs = kinds * (kinds + 1) // 2 if kinds > 1 else 0
        self.register_buffer("bonds", bonds)
        self.register_buffer("cutoffs", cutoffs)
        self.bands, self.local = bands, 5 + 2 * pairs
        size = self.local + (bands.size if bands else 0)
        self.register_buffer("shape", bonds.new_zeros(size if binds else 0))

    def _by_pair(self, values: Tensor) -> Tensor:
        table = torch.zeros_like(self.bonds)
        if len(values):
            i, j = torch.triu_indices(*table.shape, device=table.device)
            table[i, j] = table[j, i] = values
        return table

    def forward(self, graph: Graph, shape: Tensor | None = None) -> Tensor:
        """[structures] energies."""
        shape = self.shape if shape is None else shape
        count, atoms, _ = graph.positions.shape
        overlap = torch.relu(1 - graph.lengths * graph.lookup(1 / (_CORE * self.bonds)))
        wall = 1e4 * (overlap * overlap * overlap).view(count, -1).sum(1)
        if not len(shape):
            return wall
        length, strength, steepness, decay, saturation = shape[:5]
        pair_lengths, pair_strengths = (self._by_pair(v) for v in shape[5 : self.local].view(2, -1))
        bonds = self.bonds * torch.exp(0.07 * length + 0.06 * pair_lengths)
        hopping = torch.exp(0.5 * pair_strengths)
        binding = 1.3 * torch.exp(0.8 * strength)
        p = 10 * torch.exp(0.3 * steepness)
        q = p * torch.sigmoid(0.6 * decay + 0.4)  # below p, or bonds would collapse
        power = torch.sigmoid(0.6 * saturation)
        scale = binding * _COORDINATION**0.5

        stretch = graph.lengths * graph.lookup(1 / bonds) - 1
        weight = fade(graph.lengths * graph.lookup(1 / self.cutoffs))
        weight = weight * graph.lookup(hopping / _COORDINATION)
        repulsion = (weight * torch.exp(-p * stretch)).sum(1) * power * q / p
        density = (weight * torch.exp(-q * stretch)).sum(1)
        energy = scale * (repulsion - (density + 1e-4) ** power).view(count, -1).sum(1) + wall
        if self.bands and not graph.periodic:
            energy = energy + self.bands(
                graph.species[:atoms], graph.positions, shape[self.local :]
            )
        return energy
