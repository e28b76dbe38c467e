"""A wall that prevents collapse, and that no fit can soften."""

import torch
from torch import Tensor

from luciola.surrogates.baselines.base import Baseline
from luciola.surrogates.graph import Graph

_CORE = 0.68  # bond lengths at which it begins


class Wall(Baseline):
    def forward(self, graph: Graph, shape: Tensor) -> Tensor:
        overlap = torch.relu(1 - graph.lengths * graph.lookup(1 / (_CORE * self.bonds)))
        return 1e4 * (overlap * overlap * overlap).view(len(graph.positions), -1).sum(1)
