"""How well each kind of uncertainty ranks the atoms' force errors, and what the loss head costs.

The data is the gold set of github.com/TongheYing/ML-Au, as one AuN.extxyz.gz for each size. Frames
are drawn from every size: for training from the start of its file, for testing from the last sixth.
"""

import argparse
import gzip
import io
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import ase.io
import numpy as np
import torch
from scipy.stats import spearmanr

from luciola.settings.model import Surrogate
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import Lattice
from luciola.surrogates.gnn.model import GNN, describe
from luciola.surrogates.gnn.observations import design_matrix, group_frames
from luciola.surrogates.gnn.training import fit

SIZES = (10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 21)
MAXWELL = 0.4834  # standard deviation of the log length of a Gaussian vector in space


def sample(folder: Path, size: int, count: int, testing: bool) -> list[Frame]:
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


def doubts(model: GNN, frames: list[Frame]) -> Array:
    """[frames, atoms] the predicted loss, or else the posterior's variance of the force."""
    numbers, positions = frames[0].numbers, model.tensor(np.array([f.positions for f in frames]))
    if model.head:
        return model.head(model.invariants(numbers, positions)).numpy()
    calm = [replace(frame, energy=0.0, forces=0 * frame.positions) for frame in frames]
    rows = design_matrix(model, group_frames(model, calm, np.random.default_rng(0)))[len(frames) :]
    return (rows @ model.spread).square().sum(1).view(*positions.shape).sum(2).numpy()


def judge(model: GNN, tests: list[list[Frame]]) -> str:
    errors, doubted, missed, seconds = [], [], [], 0.0
    for frames in tests:
        numbers, positions = frames[0].numbers, np.array([f.positions for f in frames])
        energies, forces = model.energy_and_forces(numbers, model.tensor(positions))
        errors += [*np.linalg.norm(forces.numpy() - [f.forces for f in frames], axis=2)]
        missed += [*energies.numpy() - [f.energy for f in frames]]
        doubted += [*doubts(model, frames)]
        start = time.process_time()
        model.assess(numbers, positions)
        seconds += time.process_time() - start
    by_atom = spearmanr(np.concatenate(doubted), lengths := np.concatenate(errors)).statistic
    by_frame = spearmanr([*map(np.mean, doubted)], [*map(np.mean, errors)]).statistic
    # Even if each atom's error had a known scale, its length would scatter by MAXWELL.
    ceiling = np.sqrt(1 - (MAXWELL / np.log(lengths).std()) ** 2)
    return (
        f"rank correlation {by_atom:.2f} by atom (ceiling {ceiling:.2f}), {by_frame:.2f} by frame; "
        f"RMSE {np.sqrt(np.mean(lengths**2) / 3):.3f} eV/Å, {np.std(missed):.3f} eV; "
        f"{1000 * seconds / len(missed):.2f} ms to assess"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--frames", type=int, default=40, help="of each size, for training")
    parser.add_argument("--steps", type=int, help="of gradient descent")
    parser.add_argument("--networks", nargs="+", default=["compact", "nara"])
    parser.add_argument("--uncertainties", nargs="+", default=["learning_loss", "posterior"])
    args = parser.parse_args()
    torch.set_num_threads(1)
    labels = [frame for size in SIZES for frame in sample(args.folder, size, args.frames, False)]
    tests = [sample(args.folder, size, 40, True) for size in SIZES]
    for network, uncertainty in product(args.networks, args.uncertainties):
        settings = Surrogate(network=network, uncertainty=uncertainty, body_steps=args.steps)
        model, start = GNN(describe(Cluster.of([79]), settings)), time.process_time()
        model = fit(model, labels, settings, np.random.default_rng(0))
        fitting = time.process_time() - start
        print(
            f"{network}, {uncertainty}: {fitting:.0f} s to fit; {judge(model, tests)}", flush=True
        )


if __name__ == "__main__":
    main()
