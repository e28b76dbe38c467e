"""Any model: opening one, fitting one, and its predictions for any frames."""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.settings.formulas import HEAVIEST_ELEMENT, MAX_ELEMENTS
from luciola.settings.model import Surrogate
from luciola.settings.system import MAX_SLAB_ATOMS
from luciola.store.hdf5 import kind_of
from luciola.structures.boxes import unboxed
from luciola.structures.frame import Frame
from luciola.structures.spaces import space_of
from luciola.surrogates.regression.energy_model import KIND, EnergyModel, fit_energy_model

if TYPE_CHECKING:  # torch takes seconds to import, and trees do without it
    from luciola.surrogates.gnn.network import Network

type Model = Network | EnergyModel
KINDS = ("gnn", KIND)
MAX_LABELS = 100_000  # of the GNN, whose fit holds about 60 kB for each
PREDICTED = '{"code": "a Luciola model"}'  # so that no prediction passes for the target's label


def model_kind(path: Path) -> str:
    if (kind := kind_of(path)) not in KINDS:
        raise LuciolaError(f"{path} is not a Luciola model")
    return kind


def load_model(path: Path, device: str = "auto") -> Model:
    if model_kind(path) == KIND:
        return EnergyModel.load(path)
    from luciola.surrogates.networks import load_network

    return load_network(path, device)


def _require_size(frame: Frame) -> None:
    if not 1 <= len(frame.numbers) <= MAX_SLAB_ATOMS:
        raise LuciolaError(f"models take 1 to {MAX_SLAB_ATOMS} atoms, not {len(frame.numbers)}")


def require_label_count(too_many: Callable[[int], bool], settings: Surrogate) -> None:
    """`too_many` tells whether there are more labels than a number."""
    if settings.model == "gnn" and settings.learn and too_many(MAX_LABELS):
        raise LuciolaError(f"the GNN takes up to {MAX_LABELS:,} labels; thin them out")


def for_training(frame: Frame) -> Frame:
    """Out of any box, and with its atoms in order, so that frames of one formula form a batch."""
    _require_size(frame)
    frame, order = unboxed(frame), np.argsort(frame.numbers, kind="stable")
    arrays = {name: getattr(frame, name) for name in ("numbers", "positions", "forces", "fixed")}
    return replace(frame, **{name: a[order] for name, a in arrays.items() if a is not None})


def fit_model(
    start: Model | None,
    labels: Sequence[Frame],
    settings: Surrogate,
    rng: Generator,
    checkpoint: Path | None = None,
    atom_energies: Mapping[int, float] | None = None,
) -> Model:
    """`start` is a warm start."""
    if isinstance(start, EnergyModel) or (start is None and settings.model != "gnn"):
        return fit_energy_model(start, labels, settings, rng, checkpoint, atom_energies)
    from luciola.surrogates.gnn.network import Lesson
    from luciola.surrogates.networks import describe, make_network

    if start is None:
        periodic, elements = any(frame.pbc.any() for frame in labels), _elements(labels)
        largest = np.resize(elements, max(len(elements), *(len(f.numbers) for f in labels)))
        charge = statistics.mode(frame.charge for frame in labels)
        spec = describe(space_of(largest), settings, periodic, charge)
        start = make_network(spec, settings.device)
    return start.fit(Lesson(labels, settings, rng, checkpoint)) if labels else start


def _elements(labels: Sequence[Frame]) -> list[int]:
    elements = np.unique(np.concatenate([frame.numbers for frame in labels])).tolist()
    if len(elements) > MAX_ELEMENTS or elements[-1] > HEAVIEST_ELEMENT:
        raise LuciolaError(f"the GNN takes up to {MAX_ELEMENTS} elements, from H to Cm")
    return elements


def predict(model: Model, frames: Sequence[Frame]) -> list[Frame]:
    """The same structures, with the model's energy and forces in place of any label."""
    for frame in frames:
        _require_size(frame)
    results = model.predict([unboxed(frame) for frame in frames])
    prediction = partial(Frame, purpose="prediction", theory=PREDICTED)
    return [
        prediction(f.numbers, f.positions, f.cell, f.pbc, f.fixed, r.energy, r.forces, f.charge)
        for f, r in zip(frames, results, strict=True)
    ]
