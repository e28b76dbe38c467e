"""Training on 1,000 VASP frames of Au10 to Au14, tested on Au16 to Au21, beside MACE.

MACE needs an environment of its own (`pip install mace-torch==0.3.17`). Both programs run as
commands on one thread, one after the other, and their start-up counts.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import ase.io
import numpy as np

from gold import sample
from luciola.structures.frame import Frame
from timing import measured

TRAINING, TESTING = (10, 11, 12, 13, 14), (16, 17, 18, 19, 21)
MACE = (
    "--name=mace --train_file=train.xyz --valid_fraction=0.05 --E0s=average --r_max=5.0 "
    "--energy_key=dft_energy --forces_key=dft_forces --num_channels=32 --max_L=1 --batch_size=5 "
    "--default_dtype=float32 --lr=0.005 --ema --swa --device=cpu --save_cpu --seed=0 --plot=False"
)


def write(path: Path, frames: list[Frame]) -> None:
    images = [ase.Atoms(f.numbers, f.positions, info={"dft_energy": f.energy}) for f in frames]
    for atoms, frame in zip(images, frames, strict=True):
        atoms.arrays["dft_forces"] = frame.forces
    ase.io.write(path, images, format="extxyz")


def report(name: str, seconds: float, tests: list[Frame], energies: list, forces: list) -> None:
    """Also without the model's own worst frames, since a few wild ones can make up an RMSE."""
    squares = np.array(
        [
            (((energy - f.energy) / len(f.numbers)) ** 2, np.square(force - f.forces).mean())
            for energy, force, f in zip(energies, forces, tests, strict=True)
        ]
    )
    trimmed = np.sort(squares, axis=0)[: int(0.95 * len(tests))]
    rmse = [1e3 * np.sqrt(rows.mean(0)) for rows in (squares, trimmed)]
    whole, most = (f"{energy:.1f} meV/atom, {force:.0f} meV/Å" for energy, force in rmse)
    print(f"{name}: {seconds:.0f} CPU s; {whole}; best 95% of frames: {most}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--mace", type=Path, help="the bin folder of its environment")
    parser.add_argument("--epochs", type=int, default=32)
    parser.add_argument("--networks", nargs="*", default=["compact", "nara"])
    args = parser.parse_args()
    labels = [frame for size in TRAINING for frame in sample(args.folder, size, 200, False)]
    tests = [frame for size in TESTING for frame in sample(args.folder, size, 100, True)]
    os.environ["OMP_NUM_THREADS"] = "1"
    with tempfile.TemporaryDirectory() as name:
        root, luciola = Path(name), (sys.executable, "-m", "luciola")
        write(root / "train.xyz", labels)
        write(root / "test.xyz", tests)
        for network in args.networks:
            fit = f"fit train.xyz --model gnn --output gnn.h5 --set network={network}"
            keys = "--energy-key dft_energy --forces-key dft_forces"
            seconds = measured(*luciola, *fit.split(), *keys.split(), cwd=root).cpu
            measured(*luciola, "predict", "gnn.h5", "test.xyz", "--output", "out.extxyz", cwd=root)
            out = ase.io.read(root / "out.extxyz", ":")
            energies, forces = (
                [a.get_potential_energy() for a in out],
                [a.get_forces() for a in out],
            )
            report(f"Luciola, {network}", seconds, tests, energies, forces)
        if args.mace:
            epochs = f"--max_num_epochs={args.epochs}", f"--start_swa={3 * args.epochs // 4}"
            seconds = measured(args.mace / "mace_run_train", *MACE.split(), *epochs, cwd=root).cpu
            for model in ("mace.model", "mace_stagetwo.model"):
                words = f"--configs=test.xyz --model={model} --output=mace.xyz".split()
                measured(
                    args.mace / "mace_eval_configs", *words, "--default_dtype=float32", cwd=root
                )
                out = ase.io.read(root / "mace.xyz", ":")
                energies = [atoms.info["MACE_energy"] for atoms in out]
                report(model, seconds, tests, energies, [a.arrays["MACE_forces"] for a in out])


if __name__ == "__main__":
    main()
