"""What a baseline is."""

from torch import Tensor, nn

from luciola.surrogates.graph import Graph, Spec, bonds_and_cutoffs


class Baseline(nn.Module):
    """A term of the energy, made from a network's spec. Buffers that it adds are saved with that.

    Its `size` parameters are deviations from a start in units of their prior spread, so the
    readout fits them under a standard normal prior.
    """

    size = 0

    def __init__(self, spec: Spec, stored: tuple[str, ...] = ()) -> None:
        super().__init__()
        self.spec, (bonds, cutoffs) = spec, bonds_and_cutoffs(spec)
        self.bonds = nn.Buffer(bonds, persistent="bonds" in stored)
        self.cutoffs = nn.Buffer(cutoffs, persistent="cutoffs" in stored)

    def forward(self, graph: Graph, shape: Tensor) -> Tensor:
        """[structures] energies in eV for [size] parameters, differentiable in the positions."""
        raise NotImplementedError
