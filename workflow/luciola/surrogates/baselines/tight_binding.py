"""Second-moment tight binding, which starts from the atoms' radii alone."""

import torch
from torch import Tensor

from luciola.surrogates.baselines.base import Baseline
from luciola.surrogates.graph import Graph, Spec

_COORDINATION = 7.0  # at which a bond has its usual length
_COMMON = 5  # parameters, beside two for each pair of elements


class TightBinding(Baseline):
    """Pair repulsion, less a power of the density at each atom."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        kinds = len(self.bonds)
        self.size = _COMMON + (kinds * (kinds + 1) if kinds > 1 else 0)

    def _by_pair(self, values: Tensor) -> Tensor:
        table = torch.zeros_like(self.bonds)
        if len(values):
            i, j = torch.triu_indices(*table.shape, device=table.device)
            table[i, j] = table[j, i] = values
        return table

    def forward(self, graph: Graph, shape: Tensor) -> Tensor:
        length, strength, steepness, decay, saturation = shape[:_COMMON]
        pair_lengths, pair_strengths = map(self._by_pair, shape[_COMMON:].view(2, -1))
        bonds = self.bonds * torch.exp(0.07 * length + 0.06 * pair_lengths)
        hopping = torch.exp(0.5 * pair_strengths)
        binding = 1.3 * torch.exp(0.8 * strength)
        p = 10 * torch.exp(0.3 * steepness)
        q = p * torch.sigmoid(0.6 * decay + 0.4)  # below p, or bonds would collapse
        power = torch.sigmoid(0.6 * saturation)
        scale = binding * _COORDINATION**0.5

        stretch = graph.lengths * graph.lookup(1 / bonds) - 1
        # A bond counts in full up to two thirds of the cutoff, and then fades smoothly.
        rest = (3 - 3 * (graph.lengths * graph.lookup(1 / self.cutoffs))).clamp(0, 1)
        weight = rest * rest * (3 - 2 * rest) * graph.lookup(hopping / _COORDINATION)
        repulsion = (weight * torch.exp(-p * stretch)).sum(1) * power * q / p
        density = (weight * torch.exp(-q * stretch)).sum(1)
        return scale * (repulsion - (density + 1e-4) ** power).view(len(graph.positions), -1).sum(1)
