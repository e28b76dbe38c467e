"""Gathers labelled frames from VASP's output and Luciola's own files into one file."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz
from luciola.store.frames import read_frames, write_frames
from luciola.store.vasp import VaspRun, output_kind, read_vasp
from luciola.structures.frame import Frame

_WRITERS = {".extxyz": write_extxyz, ".h5": write_frames}


def convert(inputs: Sequence[Path], output: Path) -> str:
    """Write the usable frames of `inputs` to `output`; returns an account of what was left out."""
    write = _WRITERS.get(output.suffix.lower())
    if write is None:
        raise LuciolaError(f"the name of the output, {output}, must end in {' or '.join(_WRITERS)}")
    notes: list[str] = []
    files = _files(inputs, notes)
    if output.exists() and any(output.samefile(path) for path in files):
        raise LuciolaError(f"{output} is one of the inputs; choose another output")
    kept, sources = [], 0
    for path, frames in _sources(files, notes):
        usable = [frame for frame in frames if not _objection(frame)]
        notes += [f"{path}, {_place(f)}: {_objection(f)}" for f in frames if _objection(f)]
        if not frames:
            notes.append(f"{path}: it holds no frames")
        kept += usable
        sources += bool(usable)
    left_out = "".join(["\nLeft out:", *(f"\n  {note}" for note in notes)]) if notes else ""
    if not kept:
        raise LuciolaError(f"the inputs hold no usable frame{left_out}")
    try:
        write(output, kept)
    except OSError as error:
        raise LuciolaError(f"cannot write {output}: {error.strerror}") from None
    return f"Kept {_some(len(kept), 'frame')} from {_some(sources, 'file')} in {output}{left_out}"


def _some(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def _place(frame: Frame) -> str:
    return f"ionic step {frame.step + 1}" + (f" of {frame.relaxation}" if frame.purpose else "")


def _objection(frame: Frame) -> str:
    labelled = math.isfinite(frame.energy) and frame.forces is not None
    return frame.error or ("" if labelled else "it has no energy and forces")


def _is_own(path: Path) -> bool:
    return path.suffix.lower() == ".h5"


def _files(inputs: Sequence[Path], notes: list[str]) -> list[Path]:
    """Each file once, however many inputs lead to it."""
    files: dict[Path, Path] = {}
    for given in inputs:
        if not given.exists():
            raise LuciolaError(f"{given} does not exist")
        found = [given]
        if given.is_dir():
            # Not .h5 files: a campaign repeats its labels in several, and VASP has vaspout.h5.
            found = [
                path
                for path in sorted(given.rglob("*"))
                if output_kind(path) and path.suffix.lower() not in _WRITERS and path.is_file()
            ]
            if not found:
                notes.append(f"{given}: there is no vasprun.xml or OUTCAR under it")
        for path in found:
            files.setdefault(path.resolve(), path)
    return list(files.values())


def _sources(files: list[Path], notes: list[str]) -> Iterator[tuple[Path, list[Frame]]]:
    folders = defaultdict(list)
    for path in files:
        folders[path.parent.resolve()].append(path)
    for paths in folders.values():
        runs = {}
        for path in paths:
            try:
                if _is_own(path):
                    yield path, read_frames(path)
                else:
                    runs[path] = read_vasp(path)
            except LuciolaError as error:
                notes.append(str(error))
        for path, run in _distinct(runs).items():
            if run.frames and not run.finished and not run.frames[-1].error:
                notes.append(f"{path}, after {_place(run.frames[-1])}: the output is cut short")
            yield path, [replace(frame, relaxation=str(path)) for frame in run.frames]


def _distinct(runs: dict[Path, VaspRun]) -> dict[Path, VaspRun]:
    """The files of one folder, with those that tell of the same run made into one."""
    distinct: dict[Path, VaspRun] = {}
    # vasprun.xml wins a tie, as it has more digits; after a kill, OUTCAR may be a step ahead.
    for path in sorted(runs, key=lambda p: (-_complete(runs[p]), output_kind(p) != "vasprun")):
        twin = next((other for other in distinct if _same_run(distinct[other], runs[path])), None)
        if twin is None:
            distinct[path] = runs[path]
        else:
            distinct[twin] = _completed(distinct[twin], runs[path], output_kind(path) == "outcar")
    return dict(sorted(distinct.items()))


def _complete(run: VaspRun) -> int:
    return sum(not frame.error for frame in run.frames)


def _same_run(first: VaspRun, second: VaspRun) -> bool:
    pairs = list(zip(first.frames, second.frames, strict=False))
    return bool(pairs) and all(_same_step(*pair) for pair in pairs)


def _same_step(first: Frame, second: Frame) -> bool:
    # An energy that one file lacks is NaN, and tells nothing apart.
    if (
        not np.array_equal(first.numbers, second.numbers)
        or abs(first.energy - second.energy) > 1e-5
    ):
        return False
    # The two files may put an atom on opposite faces of the cell.
    shift = (first.positions - second.positions) @ np.linalg.inv(first.cell)
    return not (np.abs((shift - shift.round()) @ first.cell) > 1e-4).any()


def _completed(run: VaspRun, twin: VaspRun, twin_is_outcar: bool) -> VaspRun:
    """Only OUTCAR has the moments and VASP's own verdict, and only vasprun.xml the fixed atoms."""
    moments = {frame.step: frame.moment for frame in twin.frames if math.isfinite(frame.moment)}
    fixed = twin.frames[0].fixed if run.frames[0].fixed is None else run.frames[0].fixed
    frames = [replace(f, moment=moments.get(f.step, f.moment), fixed=fixed) for f in run.frames]
    if twin_is_outcar and twin.finished and len(twin.frames) == len(frames):
        frames[-1] = replace(frames[-1], converged=twin.ionic_converged)
    return replace(run, frames=frames)
