"""vasprun.xml and OUTCAR of one run count once."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from luciola.store.vasp import VaspRun, output_kind
from luciola.structures.frame import Frame


def distinct_runs(runs: dict[Path, VaspRun]) -> dict[Path, VaspRun]:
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
    apart = abs(first.energy - second.energy) > 1e-5
    if apart or not np.array_equal(first.numbers, second.numbers):
        return False
    if not all(np.isfinite(f.positions.sum() + f.cell.sum()) for f in (first, second)):
        return True  # nor do positions that one did not write
    # The two files may put an atom on opposite faces of the cell.
    shift = (first.positions - second.positions) @ np.linalg.pinv(first.cell)
    return not (np.abs((shift - shift.round()) @ first.cell) > 1e-4).any()


def _completed(run: VaspRun, twin: VaspRun, twin_is_outcar: bool) -> VaspRun:
    """Only OUTCAR has the moments and VASP's own verdict, and only vasprun.xml the fixed atoms."""
    moments = {frame.step: frame.moment for frame in twin.frames if math.isfinite(frame.moment)}
    fixed = twin.frames[0].fixed if run.frames[0].fixed is None else run.frames[0].fixed
    frames = [replace(f, moment=moments.get(f.step, f.moment), fixed=fixed) for f in run.frames]
    if twin_is_outcar and twin.finished and len(twin.frames) == len(frames):
        frames[-1] = replace(frames[-1], converged=twin.ionic_converged)
    return replace(run, frames=frames)
