"""The VASP frames of github.com/TongheYing/ML-Au, as one AuN.extxyz.gz for each size."""

import gzip
import io
from pathlib import Path

import ase.io
import numpy as np

from luciola.structures.frame import Frame
from luciola.structures.lattice import Lattice


def sample(folder: Path, size: int, count: int, testing: bool) -> list[Frame]:
    """For training from the start of the file, for testing from its last sixth."""
    lines = gzip.decompress((folder / f"Au{size}.extxyz.gz").read_bytes()).decode().splitlines(True)
    frames, total = [], len(lines) // (size + 2)
    pool = np.split(np.arange(total), [5 * total // 6])[testing]
    for index in np.random.default_rng(size).permutation(pool)[:count]:
        text = "".join(lines[index * (size + 2) : (index + 1) * (size + 2)])
        atoms = ase.io.read(io.StringIO(text), format="extxyz")
        whole = Lattice(atoms.cell.array, atoms.pbc).nearest(atoms.positions, atoms.positions[0])
        labels = {"energy": atoms.get_potential_energy(), "forces": atoms.get_forces()}
        frames.append(Frame(atoms.numbers, whole, **labels))
    return frames
