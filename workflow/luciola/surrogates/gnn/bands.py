"""Electronic shell effects, which no sum of short-ranged atomic terms can express.

Whether a metal cluster is flat, prolate or round is often decided by how its delocalised levels
fill. These features are the band energies of a one-orbital Hückel model at a ladder of Fermi
levels; the readout learns which of them, if any, the target follows. They add up over distant
fragments, like the local features.
"""

import torch
from torch import Tensor

from luciola.surrogates.gnn.graph import Graph, fade

FERMI_LEVELS = 17  # from −2 to 2 hopping integrals
_SMEARING = 0.1  # hopping integrals
_DECAY = 2.0  # of the hopping, per bond length
_RANGE = 2.05  # bond lengths


def band_energies(graph: Graph, count: int, bonds: Tensor, cutoffs: Tensor) -> Tensor:
    """[structures, FERMI_LEVELS] grand potentials."""
    reach = torch.minimum(_RANGE * bonds, cutoffs)
    hopping = torch.exp(_DECAY - graph.lengths * graph.lookup(_DECAY / bonds))
    hopping = hopping * fade(graph.lengths * graph.lookup(1 / reach))
    atoms = len(graph.species) // count
    # One structure's NaN would make the eigensolver refuse the whole batch.
    rows = hopping.new_zeros(len(hopping), atoms)
    rows = rows.scatter_add(1, graph.senders % atoms, -hopping.nan_to_num(0))
    levels = torch.linalg.eigvalsh(rows.view(count, atoms, atoms))
    fermi = torch.linspace(-2, 2, FERMI_LEVELS, dtype=torch.float64).to(levels)
    depth = (fermi[:, None] - levels[:, None]) / _SMEARING
    return -_SMEARING * torch.nn.functional.softplus(depth, threshold=40).sum(2)
