"""A baseline plus a linear readout of a body's invariants, with its uncertainty."""

import copy
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from ase.data import chemical_symbols
from numpy.random import Generator
from torch import Tensor, nn

from luciola.errors import LuciolaError
from luciola.settings.model import Surrogate
from luciola.store.hdf5 import write_arrays
from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import FREE, Lattice
from luciola.surrogates.baselines import Baselines
from luciola.surrogates.gnn.body import Body, buffer
from luciola.surrogates.gnn.loss_head import LossHead
from luciola.surrogates.gnn.noise import left_out, relative_noise
from luciola.surrogates.graph import Graph, Spec, build_graph, with_forces

# Prior spreads of the weights of element, two-body, descriptor and kernel features and of the
# source's readout, then the noises of energies (eV per √atom) and forces (eV/Å).
START = (1.0, 0.1, 0.15, 0.4, 0.4, 0.01, 0.05)
_DESCRIBED = ("spec", "body_trained_on", "kernel_length", "source_key")
_PAIRS_AT_ONCE = 50_000  # keeps a CPU's working set in its cache


@dataclass(frozen=True)
class Lesson:
    labels: Sequence[Frame]  # at least one
    settings: Surrogate
    rng: Generator
    checkpoint: Path | None = None


class Network(nn.Module, ABC):
    """E = Σ_atoms [offset + baseline + weights · features].

    The uncertainty is that of a Gaussian posterior on the weights, or what a loss `head` expects.
    The model is float64; `fast()` gives a float32 copy for relaxations. Both networks store the
    same arrays, and NARA's leaves those of the kernel and the source as they start.
    """

    has_forces = True
    make_body: Callable[[Spec], Body]
    usual_baselines: ClassVar[tuple[str, ...]]
    usual_cutoff: ClassVar[float | None] = None  # Å; without one, it follows the bond lengths
    pair_cost: ClassVar[int] = 1  # in memory, relative
    _last_species: tuple[object, Tensor] | None = None

    def __init__(self, spec: Spec) -> None:
        super().__init__()
        self.spec = dict(spec)  # shared with the baselines, which thus follow a change of charge
        self.body_trained_on = 0  # labels
        self.source_key = ""  # tells whether the source is still the one asked for
        self.kernel_length = 2.0  # in standard deviations of the descriptor
        self.baseline = Baselines(self.spec, self.usual_baselines)
        self.body = body = self.make_body(spec)
        kinds = len(spec["elements"])
        self.head = LossHead(body.sizes, kinds) if spec["uncertainty"] == "learning_loss" else None
        self.offsets = buffer(torch.zeros(kinds))
        self.shift, self.scale = buffer(torch.zeros(body.read)), buffer(torch.ones(body.read))
        self.centres = buffer(torch.zeros(0, body.read + kinds))  # [centres, descriptor]
        self.whitening = buffer(torch.zeros(0, 0))  # inverse Cholesky factor of their similarities
        self.weights = buffer(torch.zeros(sum(self.feature_sizes())))
        self.spread = buffer(0.01 * torch.eye(len(self.weights)))  # covariance = spread @ spread.T
        self.amplitudes = buffer(torch.tensor(START))
        self.source_weights = buffer(torch.zeros(0))  # for the first features
        self.source_shape = buffer(torch.zeros(self.baseline.size))
        self.requires_grad_(False)

    @abstractmethod
    def features(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        """Summed features [structures, features], descriptors [structures, atoms, ...], and the
        body's invariants [nodes, ...]."""

    @abstractmethod
    def fit(self, lesson: Lesson) -> Self:
        """A model fitted to the lesson, warm-started from this one, which is left as it is."""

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

    def graph(self, numbers: Array, positions: Tensor, lattice: Lattice = FREE) -> Graph:
        return build_graph(self.species(numbers), positions, self.baseline.cutoffs, lattice)

    def graphs(
        self, numbers: Array, positions: Tensor, lattice: Lattice, times: int = 1
    ) -> Iterator[Graph]:
        """Of as many structures as are best evaluated together, each with positions of its own to
        differentiate by."""
        pairs, atoms = _PAIRS_AT_ONCE * (100 if self.weights.is_cuda else 1), positions.shape[1]
        neighbours = 60 if lattice.periodic else min(atoms, 100)
        size = max(1, pairs // (atoms * neighbours * self.pair_cost))
        for chunk in positions.detach().split(times * size):
            yield self.graph(numbers, chunk.requires_grad_(torch.is_grad_enabled()), lattice)

    @torch.no_grad()
    def invariants(self, numbers: Array, positions: Tensor, lattice: Lattice = FREE) -> Tensor:
        """[structures, atoms, invariants] of all blocks."""
        graphs = self.graphs(numbers, positions, lattice)
        return torch.cat([*map(self.body, graphs)]).unflatten(0, positions.shape[:2])

    def binding(self, graph: Graph) -> Tensor:
        """[structures] energies without the offsets, which float32 could not hold."""
        return self.baseline(graph) + self.features(graph)[0] @ self.weights

    def energy_and_forces(
        self, numbers: Array, positions: Tensor, lattice: Lattice = FREE
    ) -> tuple[Tensor, Tensor]:
        """Float64 energies [structures] and forces [structures, atoms, 3]."""
        energies, forces = with_forces(self.binding, self.graphs(numbers, positions, lattice))
        return energies.double() + self.offset(numbers), forces

    @torch.no_grad()
    def assess(self, numbers: Array, positions: Array, lattice: Lattice = FREE) -> dict[str, Array]:
        """Energies, descriptors and uncertainties for [structures, atoms, 3].

        The energies' errors correlate as `factors @ factors.T`; the loss head gives no factors.
        """
        parts = []
        for graph in self.graphs(numbers, self.tensor(positions), lattice):
            features, descriptors, invariants = self.features(graph)
            energies = self.baseline(graph) + features @ self.weights
            if self.head:
                factors = features[:, :0]
                shares = self.head.in_electronvolts(invariants, graph.species)
                uncertainties = shares.view(len(energies), -1).sum(1)
            else:
                factors = features @ self.spread
                uncertainties = self._variances(factors, features, descriptors).sqrt()
            parts.append((energies + self.offset(numbers), descriptors, uncertainties, factors))
        names = ("energies", "descriptors", "uncertainties", "factors")
        columns = zip(names, zip(*parts, strict=True), strict=True)
        results = {name: torch.cat(column).cpu().numpy() for name, column in columns}
        # Two relaxations into one minimum end at nearly the same energy.
        millivolts = np.nan_to_num(results["energies"] * 1e3).round().clip(-1e15, 1e15)
        return results | {"fingerprints": millivolts.astype(int)}

    def _variances(self, factors: Tensor, features: Tensor, descriptors: Tensor) -> Tensor:
        return factors.square().sum(1)

    def predict(self, frames: Sequence[Frame]) -> list[Frame]:
        batches, results = defaultdict(list), {}
        for frame in frames:
            key = frame.numbers.tobytes(), frame.cell.tobytes(), frame.pbc.tobytes()
            batches[key].append(frame)
        for batch in batches.values():
            numbers, positions, lattice = stacked(batch)
            energies, forces = self.energy_and_forces(numbers, self.tensor(positions), lattice)
            for frame, e, f in zip(batch, energies.tolist(), forces.cpu().numpy(), strict=True):
                results[frame] = replace(frame, energy=e, forces=f)
        return [results[frame] for frame in frames]

    def surprises(
        self, labels: Sequence[Frame], focus: bool, sigmas: float
    ) -> tuple[Array, list[int]] | None:
        """As `left_out`, for labels of one formula that the posterior has seen. A head has none."""
        if self.head:
            return None
        seen = self.assess(*stacked(labels))
        noise = float(self.amplitudes[-2]) * relative_noise(labels, focus)
        misfit = np.array([label.energy for label in labels]) - seen["energies"]
        return left_out(misfit, noise**2 * labels[0].free_atoms, seen["factors"], sigmas)

    def as_source(self, key: str) -> Self:
        """A copy that predicts the same, for fits to another method's labels to go on from."""
        twin = copy.deepcopy(self)
        twin.source_key = key
        return twin

    def fast(self) -> Self:
        twin = copy.deepcopy(self).float()
        twin.offsets = self.offsets
        return twin

    def _stored(self) -> dict[str, Tensor]:
        state = self.state_dict(keep_vars=True)
        return {re.sub(r"^baseline\.", "prior.", name): value for name, value in state.items()}

    def save(self, path: Path) -> None:
        arrays = {name: value.cpu().numpy() for name, value in self._stored().items()}
        write_arrays(path, "gnn", arrays, {name: getattr(self, name) for name in _DESCRIBED})

    def restore(self, arrays: dict[str, Array], meta: dict[str, Any]) -> Self:
        """Take up what a model of the same spec saved, in sizes that depend on its labels."""
        for name, value in self._stored().items():
            value.data = torch.as_tensor(arrays[name])
        for name in meta.keys() - {"spec"}:
            setattr(self, name, meta[name])
        return self


def stacked(frames: Sequence[Frame]) -> tuple[Array, Array, Lattice]:
    """Frames of one composition and cell as a batch: numbers, positions and lattice."""
    first = frames[0]
    return first.numbers, np.array([f.positions for f in frames]), Lattice(first.cell, first.pbc)
