"""The commands `fit`, `predict` and `barcode`: models without the loop."""

import json
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.results.report.accuracy import errors, in_words, parity_plot
from luciola.results.report.figures import is_our_png
from luciola.settings.model import Surrogate
from luciola.settings.system import MAX_SLAB_ATOMS
from luciola.store.atomic import write_atomically
from luciola.store.convert import (
    check_output,
    holds_our_frames,
    protect,
    require_replaceable,
    write_output,
)
from luciola.store.hdf5 import kind_if_whole
from luciola.store.readers.dataset import Dataset, holds_more, read_dataset
from luciola.store.readers.files import some
from luciola.store.readers.labels import Keys
from luciola.store.scales import is_isolated_atom, on_another_scale
from luciola.store.theory import first_conflict
from luciola.structures.boxes import unboxed
from luciola.structures.frame import Array, Frame
from luciola.structures.twins import hold_out
from luciola.surrogates import models
from luciola.surrogates.regression import topology

_HELD_OUT = 0.2
_LONGEST_BAR = 1000  # Å


def fit(
    inputs: Sequence[Path],
    output: Path,
    settings: Surrogate,
    keys: Keys,
    same_theory: bool,
    seed: int,
) -> str:
    """Measure the errors on a fifth of the data, then fit all of it."""
    models.require_label_count(lambda most: holds_more(inputs, most), settings)
    data, rng = read_dataset(inputs, keys, MAX_SLAB_ATOMS), np.random.default_rng(seed)
    protect(output, data, lambda path: kind_if_whole(path) in models.KINDS)
    endings = "partial", "parity.png", "errors.json"
    checkpoint, plot, table = (output.with_name(f"{output.name}.{ending}") for ending in endings)
    require_replaceable(checkpoint, lambda path: kind_if_whole(path) == "training")
    require_replaceable(plot, is_our_png)
    require_replaceable(table, _is_our_table)
    models.require_label_count(lambda most: len(data.frames) > most, settings)
    if not same_theory and (conflict := first_conflict(data.frames)):
        raise LuciolaError(
            f"{data.place(conflict[0])} and {data.place(conflict[1])} may be of different levels "
            f"of theory: {conflict[2]}. If they are not, add --same-theory"
        )
    labels = [models.for_training(frame) for frame in data.frames]
    if reason := on_another_scale(labels, data.place):
        raise LuciolaError(reason)
    sides = _sides(labels, rng)
    if not sides[1].any():
        raise LuciolaError(f"{data.summary()} are too few distinct structures to hold any out")
    training, testing = (list(compress(labels, side)) for side in sides)
    if settings.model == "coulomb":  # it knows only the sizes that it has seen
        sizes = {len(frame.numbers) for frame in training}
        testing = [frame for frame in testing if len(frame.numbers) in sizes]
    elements = {z for frame in training for z in frame.numbers.tolist()}
    testing = [frame for frame in testing if elements.issuperset(frame.numbers.tolist())]

    atoms = settings.atom_energies_by_number
    start = models.load_model(settings.file, settings.device) if settings.file else None
    model = models.fit_model(start, training, settings, rng, checkpoint, atom_energies=atoms)
    compared = _compared(testing, models.predict(model, testing)) if testing else {}
    everything = len(model.spec["elements"]) == len({z for f in labels for z in f.numbers.tolist()})
    start = model if everything else start
    models.fit_model(start, labels, settings, rng, checkpoint, atom_energies=atoms).save(output)
    checkpoint.unlink(missing_ok=True)

    numbers = {name: errors(*pair) for name, pair in compared.items()}
    lines = [f"Read {data.summary()}.", f"Errors on {some(len(testing), 'held-out frame')}:"]
    lines += [f"  {name}: {in_words(row)}" for name, row in numbers.items()]
    lines += [f"The model, fitted to all frames, is {output}"]
    if compared:
        write_atomically(plot, parity_plot(compared))
        write_atomically(table, json.dumps(numbers, indent=2))
        lines += [f"The parity plot is {plot}"]
    return "\n".join(lines) + data.left_out()


def _sides(labels: list[Frame], rng: Generator) -> tuple[Array, Array]:
    """Masks of the training and the test frames. Isolated atoms are references, and stay in."""
    training = np.array([is_isolated_atom(frame) for frame in labels])
    testing, others = np.zeros_like(training), ~training
    if others.any():
        training[others], testing[others] = hold_out([*compress(labels, others)], _HELD_OUT, rng)
    return training, testing


def _is_our_table(path: Path) -> bool:
    return path.read_bytes().startswith(b'{\n  "energy (eV)": {\n    "MAE"')


def _compared(labels: list[Frame], predictions: list[Frame]) -> dict[str, tuple[Array, Array]]:
    sizes = np.array([len(frame.numbers) for frame in labels])
    true, predicted = (np.array([frame.energy for frame in side]) for side in (labels, predictions))
    pairs = {"energy (eV)": (true, predicted)}
    pairs["energy (eV/atom)"] = true / sizes, predicted / sizes
    both = ((a.forces, b.forces) for a, b in zip(labels, predictions, strict=True))
    if forces := [(a, b) for a, b in both if a is not None and b is not None]:
        true, predicted = (np.concatenate(side).ravel() for side in zip(*forces, strict=True))
        pairs["forces (eV/Å)"] = true, predicted
    return pairs


def _all_structures(inputs: Sequence[Path]) -> Dataset:
    """A frame left out would shift those after it, and the output could not be matched up."""
    data = read_dataset(inputs, None, MAX_SLAB_ATOMS)
    if data.rejected or data.unreadable:
        raise LuciolaError(f"not every frame can be read, so nothing was written{data.left_out()}")
    return data


def _holds_predictions(path: Path) -> bool:
    """Labels are not to be replaced by a model's guesses."""
    return holds_our_frames(path) and all(
        frame.purpose == "prediction" for frame in read_dataset([path], None).frames
    )


def predict(model: Path, inputs: Sequence[Path], output: Path) -> str:
    check_output(output)
    if output.exists() and output.samefile(model):
        raise LuciolaError(f"{output} is the model; choose another output")
    data = _all_structures(inputs)
    protect(output, data, _holds_predictions)
    write_output(output, models.predict(models.load_model(model), data.frames))
    return f"Wrote predictions for {some(len(data.frames), 'frame')} to {output}{data.left_out()}"


def barcode(path: Path, output: Path, reach: float) -> str:
    from luciola.results.report.barcode import barcode_plot

    if reach > _LONGEST_BAR:
        raise LuciolaError(f"--range is {reach} Å, and the limit is {_LONGEST_BAR}")
    data = _all_structures([path])
    protect(output, data, is_our_png)
    frame = unboxed(data.frames[0])
    if frame.pbc.any() or len(frame.numbers) > topology.MAX_ATOMS:
        raise LuciolaError(f"barcodes are for free clusters of up to {topology.MAX_ATOMS} atoms")
    if output.suffix.lower() != ".png":
        raise LuciolaError(f"the name of the output, {output}, must end in .png")
    write_atomically(output, barcode_plot(topology.barcodes(frame.positions, reach), reach))
    return f"The barcodes of the first frame are in {output}"
