"""The GNN: a prior plus a linear readout of a network's invariants, with its uncertainty."""

import copy
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from ase.data import chemical_symbols
from torch import Tensor, nn

from luciola.errors import LuciolaError
from luciola.settings.model import Surrogate
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import FREE, Lattice
from luciola.structures.spaces.base import Space
from luciola.surrogates.gnn.angular import angular_tables
from luciola.surrogates.gnn.bands import Bands, affordable_orbitals
from luciola.surrogates.gnn.compact import CompactBody
from luciola.surrogates.gnn.graph import Graph, build_graph
from luciola.surrogates.gnn.loss_head import LossHead
from luciola.surrogates.gnn.nara import NaraBody
from luciola.surrogates.gnn.prior import Prior

# Bond lengths. A slab is dense all through, and screens what a cluster's skin still feels.
_REACH, _SLAB_REACH = 2.8, 2.1
_BULKY = 100  # atoms beyond which a cluster is like a slab in that
_NARA_CUTOFF = 5.0  # Å
# Prior spreads of the weights of element, two-body, descriptor and kernel features and of the
# source's readout, then the noises of energies (eV per √atom) and forces (eV/Å).
START = (1.0, 0.1, 0.15, 0.4, 0.4, 0.01, 0.05)
_DESCRIBED = ("spec", "body_trained_on", "kernel_length", "source_key")
_PAIRS_AT_ONCE = 50_000  # keeps a CPU's working set in its cache


# Freeing one large block makes glibc reuse smaller ones, instead of mapping each intermediate
# tensor afresh. Those page faults would otherwise take a third of a force call.
torch.empty(30 << 20, dtype=torch.uint8)


def choose_device(name: str) -> torch.device:
    if name == "cpu" or not torch.cuda.is_available():
        if name == "cuda":
            raise LuciolaError("surrogate.device is cuda, but torch finds no GPU here")
        return torch.device("cpu")
    # A GPU otherwise sums in any order, and one seed would give a different campaign each time.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")


def describe(
    space: Space, settings: Surrogate, periodic: bool = False, charge: float = 0
) -> dict[str, Any]:
    """All that fixes a model's shape. Only a model that has the same can warm-start a fit."""
    radii = dict(sorted(zip(space.numbers.tolist(), space.radii.tolist(), strict=True)))
    compact, sizes = settings.network == "compact", settings.sizes(settings.network)
    periodic = periodic or space.substrate is not None
    bands = settings.bands and compact and not periodic
    return {
        "elements": list(radii),
        "radii": list(radii.values()),
        "network": settings.network,
        "uncertainty": settings.uncertainty,
        "blocks": sizes["blocks"],
        "channels": sizes["channels"],
        "cutoff": settings.cutoff or (None if compact else _NARA_CUTOFF),
        "reach": _SLAB_REACH if periodic or len(space) > _BULKY else _REACH,
        "orbitals": affordable_orbitals(list(radii), len(space)) if bands else 0,
        "charge": charge,
    }


class GNN(nn.Module):
    """E = Σ_atoms [offset + prior + weights · features], with a Gaussian posterior on the weights.

    An atom's features are its element, its two-body terms, its descriptor (the network's
    invariants, scaled), and the descriptor's similarity to `centres` from the training set.
    NARA's network has only the element and the descriptor, which is its last block's 0e features.
    A `source` is a fit to other labels, on which the priors of this one are centred.
    The model is float64; `fast()` gives a float32 copy for relaxations.
    """

    has_forces = True
    offsets: Tensor  # [species]
    shift: Tensor  # [invariants]
    scale: Tensor  # [invariants]
    centres: Tensor  # [centres, descriptor]
    whitening: Tensor  # [centres, centres], inverse Cholesky factor of their similarities
    weights: Tensor  # [features]
    spread: Tensor  # [features, rank]; the weights' covariance is spread @ spread.T
    amplitudes: Tensor  # as START
    source_weights: Tensor  # for the first features; empty without a source
    source_shape: Tensor  # of the prior
    _last_species: tuple[object, Tensor] | None = None

    def __init__(self, spec: dict[str, Any], tables: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.compact = spec["network"] == "compact"
        self.body_trained_on = 0  # labels
        self.source_key = ""  # tells whether the source is still the one asked for
        self.kernel_length = 2.0  # in standard deviations of the descriptor
        radii = torch.tensor(spec["radii"], dtype=torch.float64)
        bonds = radii[:, None] + radii
        cutoffs = torch.maximum(spec["reach"] * bonds, bonds + 2.3)
        if spec["cutoff"]:
            cutoffs = torch.full_like(bonds, spec["cutoff"])
        orbitals = spec["orbitals"]
        bands = Bands(spec["elements"], bonds, orbitals, spec["charge"]) if orbitals else None
        self.prior = Prior(bonds, cutoffs, self.compact, bands)
        kinds, size = len(radii), (spec["blocks"], spec["channels"])
        self.body: CompactBody | NaraBody = (
            CompactBody(bonds, cutoffs, *size, tables or angular_tables())
            if self.compact
            else NaraBody(kinds, spec["cutoff"], *size)
        )
        learns_loss = spec["uncertainty"] == "learning_loss"
        self.head = LossHead(self.body.sizes, kinds) if learns_loss else None
        invariants = self.body.read
        self.register_buffer("centres", bonds.new_zeros(0, invariants + kinds))
        features = sum(self.feature_sizes())
        for name, value in {
            "offsets": torch.zeros(kinds),
            "shift": torch.zeros(invariants),
            "scale": torch.full((invariants,), 0.1 if self.compact else 1.0),
            "whitening": torch.zeros(0, 0),
            "weights": torch.zeros(features),
            "spread": 0.01 * torch.eye(features),
            "amplitudes": torch.tensor(START),
            "source_weights": torch.zeros(0),
            "source_shape": torch.zeros_like(self.prior.shape),
        }.items():
            self.register_buffer(name, value.double())
        self.requires_grad_(False)

    def tensor(self, array: Array) -> Tensor:
        return torch.as_tensor(array, dtype=self.weights.dtype, device=self.weights.device)

    def species(self, numbers: Array) -> Tensor:
        # A relaxation asks at every step, and should not wait for a copy to the GPU each time.
        key, last = (numbers.tobytes(), self.weights.device), self._last_species
        if last and last[0] == key:
            return last[1]
        elements = self.spec["elements"]
        if unknown := sorted(chemical_symbols[z] for z in set(numbers) - set(elements)):
            known = ", ".join(chemical_symbols[z] for z in elements)
            raise LuciolaError(f"the model knows {known}, not {', '.join(unknown)}")
        species = torch.as_tensor(np.searchsorted(elements, numbers), device=self.weights.device)
        self._last_species = key, species
        return species

    def offset(self, numbers: Array) -> Tensor:
        return self.offsets[self.species(numbers)].sum()

    def feature_sizes(self) -> list[int]:
        kinds, (centres, descriptor) = len(self.spec["elements"]), self.centres.shape
        return [kinds, kinds * self.body.pair_size, descriptor, centres]

    def chunks(self, positions: Tensor, lattice: Lattice, times: int = 1) -> tuple[Tensor, ...]:
        """As many structures as are best evaluated together."""
        pairs, atoms = _PAIRS_AT_ONCE * (100 if self.weights.is_cuda else 1), positions.shape[1]
        neighbours = 60 if lattice.periodic else min(atoms, 100)
        size = max(1, pairs // (atoms * neighbours * (1 if self.compact else 3)))
        return positions.split(times * size)

    def graph(self, numbers: Array, positions: Tensor, lattice: Lattice = FREE) -> Graph:
        return build_graph(self.species(numbers), positions, self.prior.cutoffs, lattice)

    @torch.no_grad()
    def invariants(self, numbers: Array, positions: Tensor, lattice: Lattice = FREE) -> Tensor:
        """[structures, atoms, invariants] of all blocks."""
        graphs = (self.graph(numbers, chunk, lattice) for chunk in self.chunks(positions, lattice))
        return torch.cat([self.body(graph) for graph in graphs]).unflatten(0, positions.shape[:2])

    def to_descriptors(self, invariants: Tensor, species: Tensor) -> Tensor:
        element = nn.functional.one_hot(species, len(self.offsets))
        read = invariants if self.compact else invariants[:, -self.body.read :]
        return torch.cat([(read - self.shift) * self.scale, 0.5 * element], 1)

    def features(self, graph: Graph, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Summed features [structures, features], descriptors [structures, atoms, ...], and the
        body's invariants [nodes, ...]."""
        invariants = self.body(graph)
        flat = self.to_descriptors(invariants, graph.species)
        descriptors = flat.unflatten(0, (count, -1))
        element = 2 * descriptors[:, :, -len(self.offsets) :].detach()
        pair = invariants[:, : self.body.pair_size].unflatten(0, (count, -1))
        groups = [
            element.sum(1),
            (element.mT @ pair).flatten(1),
            descriptors.sum(1),
            similarity(flat, self.centres).unflatten(0, (count, descriptors.shape[1])).sum(1),
        ]
        return torch.cat(groups, 1), descriptors, invariants

    def binding(self, numbers: Array, positions: Tensor, lattice: Lattice = FREE) -> Tensor:
        """[structures] energies without the offsets, which float32 could not hold."""
        graph, count = self.graph(numbers, positions, lattice), len(positions)
        return self.prior(graph) + self.features(graph, count)[0] @ self.weights

    def energy_and_forces(
        self, numbers: Array, positions: Tensor, lattice: Lattice = FREE
    ) -> tuple[Tensor, Tensor]:
        """Float64 energies [structures] and forces [structures, atoms, 3]."""
        energies, forces = [], []
        for chunk in self.chunks(positions.detach(), lattice):
            energy = self.binding(numbers, chunk.requires_grad_(), lattice)
            forces.append(-torch.autograd.grad(energy.sum(), chunk)[0])
            energies.append(energy.detach().double())
        return torch.cat(energies) + self.offset(numbers), torch.cat(forces)

    @torch.no_grad()
    def assess(self, numbers: Array, positions: Array, lattice: Lattice = FREE) -> dict[str, Array]:
        """Energies, descriptors and uncertainties for [structures, atoms, 3].

        The energies' errors correlate as `factors @ factors.T`; the loss head gives no factors.
        """
        parts = []
        for chunk in self.chunks(self.tensor(positions), lattice):
            graph, count = self.graph(numbers, chunk, lattice), len(chunk)
            features, descriptors, invariants = self.features(graph, count)
            energies = self.prior(graph) + features @ self.weights
            if self.head:
                factors = features[:, :0]
                shares = self.head.in_electronvolts(invariants, graph.species)
                uncertainties = shares.view(count, -1).sum(1)
            else:
                factors = features @ self.spread
                uncertainties = (
                    factors.square().sum(1) + self._novelty(features, descriptors)
                ).sqrt()
            parts.append((energies + self.offset(numbers), descriptors, uncertainties, factors))
        names = ("energies", "descriptors", "uncertainties", "factors")
        columns = zip(names, zip(*parts, strict=True), strict=True)
        results = {name: torch.cat(column).cpu().numpy() for name, column in columns}
        # Two relaxations into one minimum end at nearly the same energy.
        return results | {
            "fingerprints": np.nan_to_num(results["energies"] * 1e3)
            .round()
            .clip(-1e15, 1e15)
            .astype(int)
        }

    def predict(self, frames: Sequence[Frame]) -> list[Frame]:
        batches, results = defaultdict(list), list(frames)
        for index, frame in enumerate(frames):
            batches[frame.numbers.tobytes(), frame.cell.tobytes(), frame.pbc.tobytes()].append(
                index
            )
        for members in batches.values():
            first, positions = frames[members[0]], np.array([frames[i].positions for i in members])
            lattice = Lattice(first.cell, first.pbc)
            energies, forces = self.energy_and_forces(
                first.numbers, self.tensor(positions), lattice
            )
            for index, energy, force in zip(
                members, energies.tolist(), forces.cpu().numpy(), strict=True
            ):
                results[index] = replace(frames[index], energy=energy, forces=force)
        return results

    def _novelty(self, features: Tensor, descriptors: Tensor) -> Tensor | float:
        """The variance of environments that no centre resembles, which no weight can express."""
        if not self.compact:
            return 0.0
        explained = features[:, features.shape[1] - len(self.centres) :] @ self.whitening.T
        novelty = similarity(descriptors, descriptors).sum((1, 2)) - (explained**2).sum(1)
        return self.amplitudes[3] ** 2 * novelty.clamp(min=0)

    def as_source(self, key: str) -> Self:
        """A copy that predicts the same, and whose later fits only correct that."""
        twin = copy.deepcopy(self)
        twin.source_key = key
        if self.compact:  # NARA's network simply goes on from its weights
            twin.source_weights, twin.source_shape = self.weights, self.prior.shape
            twin.amplitudes, twin.body_trained_on = self.weights.new_tensor(START), 0
            # What its own labels left open says nothing of how another method differs.
            twin.spread = 1e-3 * torch.eye(len(self.weights)).to(self.weights)
        return twin

    def fast(self) -> Self:
        twin = copy.deepcopy(self).float()
        twin.offsets = self.offsets
        return twin

    def save(self, path: Path) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self.state_dict().items()}
        write_arrays(path, "gnn", arrays, {name: getattr(self, name) for name in _DESCRIBED})

    @classmethod
    def load(cls, path: Path, device: str = "auto") -> Self:
        arrays, meta = read_arrays(path, "gnn")
        state = {name: torch.as_tensor(array) for name, array in arrays.items()}
        try:
            model = cls(meta["spec"], {name.removeprefix("body."): state[name] for name in state})
            for name, _ in list(model.named_buffers(recurse=False)):
                setattr(model, name, state[name])  # their sizes depend on the training set
        except KeyError as error:
            raise LuciolaError(f"the model in {path} lacks {error}; fit it again") from None
        model.load_state_dict(state)
        for name in meta.keys() - {"spec"}:
            setattr(model, name, meta[name])
        return model.to(choose_device(device))


def similarity(a: Tensor, b: Tensor) -> Tensor:
    """The rational quadratic kernel 1 / (1 + |a − b|²), whose long tail spans length scales."""
    left = torch.cat([a, (a * a).sum(-1, keepdim=True) + 1, torch.ones_like(a[..., :1])], -1)
    right = torch.cat([-2 * b, torch.ones_like(b[..., :1]), (b * b).sum(-1, keepdim=True)], -1)
    return (left @ right.mT).reciprocal()
