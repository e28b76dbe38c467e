"""How well each kind of uncertainty ranks the atoms' force errors, and what the loss head costs."""

import argparse
import time
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import torch
from scipy.stats import spearmanr

from gold import sample
from luciola.settings.model import Surrogate
from luciola.structures.frame import Array, Frame
from luciola.structures.spaces import space_of
from luciola.surrogates.gnn.network import Network
from luciola.surrogates.gnn.observations import design_matrix, group_frames
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network

SIZES = (10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 21)
MAXWELL = 0.4834  # standard deviation of the log length of a Gaussian vector in space


def doubts(model: Network, frames: list[Frame]) -> Array:
    """[frames, atoms] the predicted loss, or else the posterior's variance of the force."""
    numbers, positions = frames[0].numbers, model.tensor(np.array([f.positions for f in frames]))
    if model.head:
        return model.head(model.invariants(numbers, positions)).numpy()
    calm = [replace(frame, energy=0.0, forces=0 * frame.positions) for frame in frames]
    rows = design_matrix(model, group_frames(model, calm, np.random.default_rng(0)))[len(frames) :]
    return (rows @ model.spread).square().sum(1).view(*positions.shape).sum(2).numpy()


def judge(model: Network, tests: list[list[Frame]]) -> str:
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
        model, start = make_network(describe(space_of([79]), settings)), time.process_time()
        model = fit_model(model, labels, settings, np.random.default_rng(0))
        fitting = time.process_time() - start
        print(
            f"{network}, {uncertainty}: {fitting:.0f} s to fit; {judge(model, tests)}", flush=True
        )


if __name__ == "__main__":
    main()
