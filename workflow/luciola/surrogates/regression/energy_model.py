"""Models of the binding energy per atom, from one fingerprint of the whole cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
from ase.data import chemical_symbols
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.parallel import spread
from luciola.settings.model import Surrogate
from luciola.settings.regression import Boosting, Topology
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame, digest
from luciola.structures.lattice import FREE, Lattice
from luciola.structures.spaces.base import pair_distances
from luciola.structures.twins import families, twin_groups
from luciola.surrogates.regression import coulomb, topology

KIND = "energy model"
TUNE_FROM, _GROWTH = 100, 1.5  # labels; and their growth before the next tuning


class Regressor(Protocol):
    def predict(self, features: Array) -> Array: ...

    def arrays(self) -> dict[str, Array]: ...


def _regressor_class(name: str) -> Any:
    if name == "neural":
        from luciola.surrogates.regression.perceptron import Perceptron

        return Perceptron
    from luciola.surrogates.regression.boosting import Trees

    return Trees


def features_of(spec: Mapping[str, Any], frames: Sequence[Frame]) -> Array:
    """[frames, features], shared out among MPI ranks."""
    for numbers, periodic in {(tuple(f.numbers.tolist()), f.pbc.any()) for f in frames}:
        _require_fit(spec, numbers, bool(periodic))
    settings = Topology(**spec["topology"])

    def one(frame: Frame) -> Array:
        if spec["model"] == "coulomb":
            return coulomb.eigenvalues(frame.numbers, frame.positions, max(spec["sizes"]))
        return topology.fingerprint(frame.numbers, frame.positions, spec["elements"], settings)

    return np.array(spread(lambda share: [*map(one, share)], frames))


def _require_fit(spec: Mapping[str, Any], numbers: Sequence[int], periodic: bool) -> None:
    name = f"the {spec['model']} model"
    if periodic:
        raise LuciolaError(f"{name} is for free clusters, and a structure is periodic; use gnn")
    if unknown := sorted(chemical_symbols[z] for z in set(numbers) - set(spec["elements"])):
        known = ", ".join(chemical_symbols[z] for z in spec["elements"])
        raise LuciolaError(f"{name} knows {known}, not {', '.join(unknown)}")
    if spec["model"] == "coulomb" and len(numbers) not in spec["sizes"]:
        sizes = ", ".join(map(str, spec["sizes"]))
        raise LuciolaError(f"{name} knows clusters of {sizes} atoms, not of {len(numbers)}")
    if spec["model"] == "topology" and len(numbers) > topology.MAX_ATOMS:
        raise LuciolaError(f"{name} takes up to {topology.MAX_ATOMS} atoms, not {len(numbers)}")


def _composition(elements: Sequence[int], frames: Sequence[Frame]) -> Array:
    return np.array([(frame.numbers[:, None] == elements).sum(0) for frame in frames])


@dataclass(frozen=True)
class EnergyModel:
    """E = Σ_atoms (isolated atom + binding energy per atom), with no forces or uncertainty."""

    spec: dict[str, Any]
    atom_energies: Array  # [elements]
    regressor: Regressor
    has_forces = False

    def _energies(self, frames: Sequence[Frame], features: Array) -> Array:
        counts = _composition(self.spec["elements"], frames)
        return counts @ self.atom_energies + counts.sum(1) * self.regressor.predict(features)

    def predict(self, frames: Sequence[Frame]) -> list[Frame]:
        energies = self._energies(frames, features_of(self.spec, frames)).tolist()
        return [replace(f, energy=e, forces=None) for f, e in zip(frames, energies, strict=True)]

    def assess(self, numbers: Array, positions: Array, lattice: Lattice = FREE) -> dict[str, Array]:
        """As the GNN's. An atom's descriptor is its density of neighbours at a few ranges."""
        frames = [Frame(numbers, p, lattice.cell, lattice.pbc) for p in positions]
        features, distances = features_of(self.spec, frames), pair_distances(positions)
        return {
            "energies": self._energies(frames, features),
            "descriptors": np.stack([np.exp(-distances / r).sum(2) for r in (1, 2, 4)], 2),
            "uncertainties": np.zeros(len(frames)),
            "factors": np.zeros((len(frames), 0)),
            "fingerprints": np.array([*map(digest, features)]),
        }

    def surprises(self, labels: Sequence[Frame], focus: bool, sigmas: float) -> None:
        """None: without a posterior, no label can be left out of the fit."""

    def save(self, path: Path) -> None:
        arrays = {"atom_energies": self.atom_energies, **self.regressor.arrays()}
        write_arrays(path, KIND, arrays, {"spec": self.spec})

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, meta = read_arrays(path, KIND)
        regressor = _regressor_class(meta["spec"]["regressor"]).from_arrays(arrays)
        return cls(meta["spec"], arrays["atom_energies"], regressor)


def fit_energy_model(
    earlier: EnergyModel | None,
    labels: Sequence[Frame],
    settings: Surrogate,
    rng: Generator,
    checkpoint: Path | None = None,
    atom_energies: Mapping[int, float] | None = None,
) -> EnergyModel:
    """Labels of one fingerprint become their mean. `earlier` lends its tuning for a while."""
    spec = settings.model_dump(include={"model", "topology", "regressor", "boosting"})
    spec["elements"] = np.unique(np.concatenate([f.numbers for f in labels])).tolist()
    spec["sizes"] = sorted({len(frame.numbers) for frame in labels})
    features, counts = features_of(spec, labels), _composition(spec["elements"], labels)
    rows = np.hstack([features, counts]).astype(features.dtype)
    _, kept, same = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    energies = np.bincount(same, [frame.energy for frame in labels]) / np.bincount(same)
    labels, features, counts = [labels[i] for i in kept.tolist()], features[kept], counts[kept]
    shares, per_atom = counts / counts.sum(1)[:, None], energies / counts.sum(1)
    if set(spec["elements"]) <= (given := atom_energies or {}).keys():
        atoms = np.array([given[z] for z in spec["elements"]])
    else:  # any zero will do that takes out the bulk of each element's energy
        atoms = np.linalg.lstsq(shares, per_atom)[0]
    binding, kind = per_atom - shares @ atoms, _regressor_class(settings.regressor)
    if settings.regressor == "neural":
        network = kind.fit(features, binding, settings.epochs, rng, settings.device, checkpoint)
        return EnergyModel(spec, atoms, network)
    usual = "whale" if settings.model == "coulomb" else "none"
    method = usual if settings.tuning.method == "auto" else settings.tuning.method
    if method != "none" and earlier and len(labels) < _GROWTH * earlier.spec.get("tuned_on", 0):
        spec |= {key: earlier.spec[key] for key in ("boosting", "tuned_on")}
    elif method != "none" and len(labels) >= TUNE_FROM:
        from luciola.surrogates.regression.tuning import tune

        tuning = settings.tuning.model_copy(update={"method": method})
        groups = families(labels, twin_groups(labels), 5)
        best = tune(features, binding, groups, tuning, rng, checkpoint)
        spec |= {"boosting": best.model_dump(), "tuned_on": len(labels)}
    return EnergyModel(spec, atoms, kind.fit(features, binding, Boosting(**spec["boosting"])))
