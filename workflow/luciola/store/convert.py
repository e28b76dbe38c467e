"""Gathers labelled frames into one file."""

from collections.abc import Callable, Sequence
from pathlib import Path

from luciola.errors import LuciolaError
from luciola.store.extxyz import is_our_extxyz, write_extxyz
from luciola.store.frames import write_frames
from luciola.store.hdf5 import kind_if_whole
from luciola.store.readers.dataset import Dataset, read_dataset
from luciola.store.readers.labels import Keys
from luciola.structures.frame import Frame

_WRITERS = {".extxyz": write_extxyz, ".xyz": write_extxyz, ".h5": write_frames}


def require_replaceable(output: Path, is_ours: Callable[[Path], bool]) -> None:
    """A command replaces only an empty file, or one of the kind that it writes itself."""
    if output.is_dir():
        raise LuciolaError(f"{output} is a folder; name a file")
    for folder in output.resolve().parents:
        records = folder.name in ("rounds", "calculations") and output.exists()
        if records and (folder.parent / "settings.json").exists():
            raise LuciolaError(f"{output} is among a campaign's records; choose another output")
    replaceable = output.is_file() and (not output.stat().st_size or is_ours(output))
    if output.exists(follow_symlinks=False) and not replaceable:
        raise LuciolaError(
            f"{output} exists, and is not an earlier output of this kind; move it away, or choose "
            "another name"
        )


def check_output(output: Path) -> None:
    if output.suffix.lower() not in _WRITERS:
        raise LuciolaError(f"the name of the output, {output}, must end in .extxyz or .h5")


def protect(output: Path, data: Dataset, is_ours: Callable[[Path], bool] | None = None) -> None:
    """Refuse an output that would replace an input, or any other file of the user's."""
    if output.exists() and any(output.samefile(path) for path in data.files):
        raise LuciolaError(f"{output} is one of the inputs; choose another output")
    require_replaceable(output, is_ours or holds_our_frames)


def holds_our_frames(path: Path) -> bool:
    return kind_if_whole(path) == "frames" if path.suffix.lower() == ".h5" else is_our_extxyz(path)


def write_output(output: Path, frames: Sequence[Frame]) -> None:
    try:
        _WRITERS[output.suffix.lower()](output, frames)
    except OSError as error:
        raise LuciolaError(f"cannot write {output}: {error.strerror}") from None


def convert(inputs: Sequence[Path], output: Path, keys: Keys | None = None) -> str:
    """Write the usable frames of `inputs` to `output`; returns an account of what was left out."""
    check_output(output)
    data = read_dataset(inputs, keys or Keys())
    protect(output, data)
    write_output(output, data.frames)
    return f"Kept {data.summary()} in {output}{data.left_out()}"
