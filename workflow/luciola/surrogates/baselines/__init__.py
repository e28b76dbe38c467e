"""The physical prior mean: what a network believes where it has seen no label."""

from functools import reduce

import torch
from torch import Tensor, nn

from luciola.surrogates.baselines.bands import Bands
from luciola.surrogates.baselines.base import Baseline
from luciola.surrogates.baselines.tight_binding import TightBinding
from luciola.surrogates.baselines.wall import Wall
from luciola.surrogates.graph import Graph, Spec

BASELINES: dict[str, type[Baseline]] = {"wall": Wall, "tight_binding": TightBinding, "bands": Bands}


class Baselines(Baseline):
    """The sum of those that the spec names as its `baselines`, or else of the `usual` ones."""

    def __init__(self, spec: Spec, usual: tuple[str, ...]) -> None:
        super().__init__(spec, stored=("bonds", "cutoffs"))
        names = [n for n in spec.get("baselines", usual) if n != "bands" or spec["orbitals"]]
        for name in names:
            self.add_module(name, BASELINES[name](spec))
        self.sizes: list[int] = [getattr(self, name).size for name in names]
        self.size = sum(self.sizes)
        self.shape: Tensor = nn.Buffer(self.bonds.new_zeros(self.size))  # as last fitted

    def forward(self, graph: Graph, shape: Tensor | None = None) -> Tensor:
        shapes = (self.shape if shape is None else shape).split(self.sizes)
        terms = zip(self.children(), shapes, strict=True)
        return reduce(torch.add, (term(graph, part) for term, part in terms))
