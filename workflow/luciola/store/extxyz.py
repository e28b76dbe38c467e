"""Frames as extended XYZ, for other programs. ASE's writer is too slow for large data sets."""

import math
import re
from collections import deque
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from luciola.store.atomic import write_atomically
from luciola.store.theory import shareable_theory
from luciola.structures.frame import Frame

_OURS = re.compile(
    rb'(Lattice="[^"]*" )?Properties=\S+ round=\d+ step=-?\d+'
    rb'( (purpose|relaxation|theory)="([^"\\]|\\.)*"){3}'
    rb"( (max_force|total_charge|energy|magmom|predicted_energy|uncertainty"
    rb"|theory_applies_to)=\S+)*"
    rb' converged=[FT] pbc="[FT ]+"\n'
)


@lru_cache(64)
def _quoted(text: str) -> str:
    # ASE reads an empty value as a missing one, and takes the next key for it.
    escaped = re.sub(r'(["\\])', r"\\\1", " ".join(text.splitlines()) or '_JSON ""')
    return f'"{escaped}"'


def _text(frame: Frame) -> str:
    layout, table = "species:S:1:pos:R:3", frame.positions
    info: dict[str, object] = {}
    if frame.cell.any():
        info["Lattice"] = f'"{" ".join(map(repr, frame.cell.ravel().tolist()))}"'
    if frame.forces is not None:
        layout, table = layout + ":forces:R:3", np.hstack([table, frame.forces])
    line = "%-2s" + " %16.8f" * table.shape[1]
    atoms = zip(frame.numbers.tolist(), table.tolist(), strict=True)
    rows = [line % (chemical_symbols[z], *row) for z, row in atoms]
    if frame.fixed is not None:
        layout += ":move_mask:L:1"
        rows = [f"{row} {'TF'[held]}" for row, held in zip(rows, frame.fixed.tolist(), strict=True)]
    info |= {"Properties": layout, "round": frame.round, "step": frame.step}
    info |= {name: _quoted(getattr(frame, name)) for name in ("purpose", "relaxation")}
    info["theory"] = _quoted(shareable_theory(frame.theory))
    numbers = {"max_force": frame.max_force, "total_charge": frame.charge, "energy": frame.energy}
    numbers |= {
        "magmom": frame.moment,
        "predicted_energy": frame.predicted,
        "uncertainty": frame.uncertainty,
    }
    # Another program may replace the energy and keep `theory`, which then no longer holds.
    numbers["theory_applies_to"] = frame.energy if frame.theory else math.nan
    info |= {name: float(value) for name, value in numbers.items() if math.isfinite(value)}
    info["converged"] = "FT"[bool(frame.converged)]
    info["pbc"] = '"{} {} {}"'.format(*("FT"[periodic] for periodic in frame.pbc.tolist()))
    comment = " ".join(f"{name}={value}" for name, value in info.items())
    return "\n".join([str(len(rows)), comment, *rows, ""])


def extxyz(frames: Sequence[Frame]) -> bytes:
    return "".join(map(_text, frames)).encode(errors="replace")


def write_extxyz(path: Path, frames: Sequence[Frame]) -> None:
    write_atomically(path, (_text(frame).encode(errors="replace") for frame in frames))


def is_our_extxyz(path: Path) -> bool:
    """Whether every frame is as `write_extxyz` spells it. ASE's writer quotes less."""
    with path.open("rb") as lines:
        for count in lines:
            if not (count.strip().isdigit() and _OURS.fullmatch(next(lines, b""))):
                return False
            deque(islice(lines, int(count)), 0)
    return True
