"""Gathers labelled frames into one file."""

from collections.abc import Sequence
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz
from luciola.store.frames import write_frames
from luciola.store.readers.dataset import Dataset, read_dataset
from luciola.store.readers.labels import Keys
from luciola.structures.frame import Frame

_WRITERS = {".extxyz": write_extxyz, ".xyz": write_extxyz, ".h5": write_frames}


def check_output(output: Path) -> None:
    if output.suffix.lower() not in _WRITERS:
        raise LuciolaError(f"the name of the output, {output}, must end in .extxyz or .h5")


def protect_inputs(data: Dataset, output: Path) -> None:
    if output.exists() and any(output.samefile(path) for path in data.files):
        raise LuciolaError(f"{output} is one of the inputs; choose another output")


def write_output(output: Path, frames: Sequence[Frame]) -> None:
    try:
        _WRITERS[output.suffix.lower()](output, frames)
    except OSError as error:
        raise LuciolaError(f"cannot write {output}: {error.strerror}") from None


def convert(inputs: Sequence[Path], output: Path, keys: Keys | None = None) -> str:
    """Write the usable frames of `inputs` to `output`; returns an account of what was left out."""
    check_output(output)
    data = read_dataset(inputs, keys or Keys())
    protect_inputs(data, output)
    write_output(output, data.frames)
    return f"Kept {data.summary()} in {output}{data.left_out()}"
