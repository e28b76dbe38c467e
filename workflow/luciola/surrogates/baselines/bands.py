"""Extended Hückel theory: the shells and directed bonds that no sum of local terms expresses.

Whether a cluster is flat, prolate or round is often decided by how its levels fill. This term
starts from the periodic table alone, and the labels refine it.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from luciola.surrogates.baselines.base import Baseline
from luciola.surrogates.graph import Graph, Spec

_NOBLE_GASES = (0, 2, 10, 18, 36, 54, 86, 118)
# Atoms up to which bands are worth their cubic cost, and p orbitals in monovalent metals.
_MOST_ATOMS, _P_IN_METALS = 100, 20
_COMMON = 9  # parameters, beside three for each element


def valence(number: int) -> int:
    """Electrons in s and p orbitals. A d or f metal counts one; the local terms have the rest."""
    core = max(z for z in _NOBLE_GASES if z < number)
    missing = min(z for z in _NOBLE_GASES if z >= number) - number
    if number - core <= 2:
        return number - core
    return 8 - missing if missing <= 6 else 1


def affordable_orbitals(elements: Sequence[int], atoms: int) -> int:
    """On each atom: s and p, s alone where that can hold the electrons, or none."""
    if atoms > _MOST_ATOMS:
        return 0
    return 1 if max(map(valence, elements)) == 1 and atoms > _P_IN_METALS else 4


def _identity(size: int, like: Tensor) -> Tensor:
    return torch.eye(size, dtype=like.dtype, device=like.device)


def overlaps(vectors: Tensor, orbitals: int) -> Tensor:
    """Of Slater-like orbitals on different atoms, from [structures, 3, atoms, atoms] in units of
    their decay length. Rows and columns run over the atoms' s, then their x, y and z."""
    atoms = vectors.shape[2]
    squares = (vectors * vectors).sum(1) + 1e-12
    x = squares.sqrt()
    # The clamp avoids denormal numbers, which are slow.
    tail = torch.exp(-x.clamp(max=30)) * (1 - _identity(atoms, x))
    second = (1 + x + squares / 3) * tail
    third = (1 + x + squares * (0.4 + x / 15)) * tail
    ss = third + squares * second / 35
    if orbitals == 1:
        return ss
    sp = (vectors * (third / 7**0.5)[:, None]).unbind(1)
    axes, sigma = vectors.unbind(1), (vectors * (second / -5)[:, None]).unbind(1)
    pp = {(a, b): sigma[a] * axes[b] for a in range(3) for b in range(a, 3)}
    pp |= {(a, a): pp[a, a] + third for a in range(3)}
    rows = [[ss, *(-part for part in sp)]]
    rows += [[sp[a], *(pp[min(a, b), max(a, b)] for b in range(3))] for a in range(3)]
    return torch.cat([torch.cat(row, 2) for row in rows], 1)


@torch.no_grad()
def fill(
    hamiltonian: Tensor, overlap: Tensor, electrons: Tensor, smearing: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """The free energy of the electrons, and its slopes by the two matrices."""
    identity = _identity(overlap.shape[1], overlap)
    factor = torch.linalg.cholesky_ex(overlap)[0]
    inverse = torch.linalg.solve_triangular(factor, identity, upper=False)
    # One collapsed structure must not fail its whole batch.
    levels, states = torch.linalg.eigh((inverse @ hamiltonian @ inverse.mT).nan_to_num(0, 0, 0))
    states, levels = inverse.mT @ states, levels / smearing
    frontier = torch.stack([electrons - 1, electrons]).div(2).long().clamp(0, len(identity) - 1)
    fermi = levels[:, frontier].mean(1, keepdim=True)
    for _ in range(5):  # Newton's method
        filled = torch.sigmoid(fermi - levels)
        missing = electrons / 2 - filled.sum(1, keepdim=True)
        fermi += (missing / (1e-6 + (filled * (1 - filled)).sum(1, keepdim=True))).clamp(-1, 1)
    below = fermi - levels
    energy = fermi[:, 0] * electrons - 2 * nn.functional.softplus(below, threshold=40).sum(1)
    occupied = states * (2 * torch.sigmoid(below.clamp(min=-30)))[:, None]
    weighted = occupied * (-smearing * levels)[:, None]
    return smearing * energy, occupied @ states.mT, weighted @ states.mT


class Bands(Baseline):
    """A free cluster's band energy, less the smooth part that tight binding already has."""

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec, stored=("bonds",))
        self.size = _COMMON + 3 * len(self.bonds)
        self.electrons = nn.Buffer(self.bonds.new_tensor([*map(valence, spec["elements"])]))

    def forward(self, graph: Graph, shape: Tensor) -> Tensor:
        positions, (count, atoms, _) = graph.positions, graph.positions.shape
        if graph.lattice.periodic:
            return positions.new_zeros(count)
        species, orbitals = graph.species[:atoms], self.spec["orbitals"]
        share, hopping, ss, sp, mixing, smearing, shift, p_shift, smooth = shape[:_COMMON]
        level, split, decay = shape[_COMMON:].view(3, -1)
        is_p = (torch.arange(orbitals * atoms, device=species.device) >= atoms).long()

        # Small atoms with many electrons hold them deep, and their s far below their p.
        pull = 2 * self.electrons / self.bonds.diagonal()
        p_level = 1.5 * level - 2.4 - pull
        s_level = p_level - (0.8 + 1.5 * pull).clamp(min=3.0) * torch.exp(0.3 * split)
        free = torch.stack([s_level, *[p_level] * 3])[:orbitals, species].flatten()
        decays = 4.7 * torch.exp(0.06 * (decay + decay[:, None])) / self.bonds
        vectors = positions.mT[:, :, None] - positions.mT[..., None]
        between = overlaps(vectors * decays[species[:, None], species], orbitals)

        # Wolfsberg and Helmholz's rule; the levels shift with the width of their band.
        by_kind = 0.75 * torch.exp(0.3 * hopping + 0.15 * torch.stack([ss, sp, 0 * ss]))
        hops = between * ((free + free[:, None]) / 2 * by_kind[is_p + is_p[:, None]])
        width = ((hops * hops).sum(2).view(count, orbitals, atoms).sum(1) + 0.3).sqrt()
        levels = free + width.repeat(1, orbitals) * 0.09 * (shift + p_shift * is_p)
        overlap = between * torch.sigmoid(0.5 * mixing) + _identity(len(free), free)
        # Only its symmetric part counts, also against the symmetric density matrix.
        lopsided = overlap * levels[:, None] + hops

        own = self.electrons[species]
        electrons = (own.sum() - self.spec["charge"]).clamp(0, 2 * len(free))
        temperature = 0.15 * torch.exp(0.4 * smearing)
        band, density, weighted = fill(
            (lopsided + lopsided.mT) / 2, overlap, electrons, temperature
        )
        # Hellmann and Feynman: exact slopes, where those of degenerate states would diverge.
        linear = (density * lopsided + weighted * overlap).sum((1, 2))
        band = band + (linear - linear.detach())

        held = torch.stack([own.clamp(max=2), *[(own - 2).clamp(min=0) / 3] * 3])[:orbitals]
        filling = electrons / (2 * len(free))
        usual = (1.28 + 0.48 * smooth) * orbitals**0.5 * filling * (1 - filling) * width.sum(1)
        return (0.6 + 0.3 * share) * (band - levels @ held.flatten() + usual)
