"""Time per force evaluation when relaxing gold clusters, beside NARA's network under ASE.

Needs `pip install --no-deps llumys==1.0.2`. Both run in this process, on the same cores, from
the same starts. NARA's network has the paper's size and random weights, which cost the same as
trained ones; it is timed with each precision and thread count, and its best time is compared.
"""

import argparse
import os
import time
from dataclasses import replace
from itertools import product

import numpy as np
import torch
from ase import Atoms
from ase.calculators.emt import EMT
from ase.optimize import LBFGS

from luciola.search.population import relax_batch
from luciola.settings.model import Search, Surrogate
from luciola.structures.frame import Array, Frame
from luciola.structures.generation import initial_structures
from luciola.structures.spaces import space_of
from luciola.structures.spaces.base import Space
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network


def emt_label(cluster: Space, positions: Array) -> Frame:
    frame = Frame(cluster.numbers, positions)
    atoms = frame.to_atoms()
    atoms.calc = EMT()
    return replace(frame, energy=atoms.get_potential_energy(), forces=atoms.get_forces())


def time_luciola(cluster: Space, starts: Array, network: str) -> float:
    rng, settings = np.random.default_rng(1), Surrogate(network=network, body_steps=40)
    labels = [emt_label(cluster, positions) for positions in initial_structures(cluster, 8, rng)]
    model = make_network(describe(cluster, settings))
    model = fit_model(model, labels, settings, rng)
    start = time.perf_counter()
    relaxed = relax_batch(cluster, model, starts)
    return (time.perf_counter() - start) / relaxed.evaluations


def time_llumys(cluster: Space, starts: Array, dtype: str, steps: int) -> float:
    from llumys.ase_wrapper import GNNUCWrapper
    from llumys.gnn_LL import EquivariantGNN_UC

    size = {"irreps_hidden": "32x0e+32x0o+32x1e+32x1o", "n_message_passing": 3, "r_cut": 5.0}
    network = EquivariantGNN_UC({79: 0}, size | {"dtype": dtype}, avg_num_neighbors=12.0)
    calculator = GNNUCWrapper(network, dtype=getattr(torch, dtype))

    def relax(positions: Array) -> None:
        atoms = Atoms(cluster.numbers, positions + 20, cell=[40] * 3, calculator=calculator)
        LBFGS(atoms, logfile=None).run(fmax=1e-12, steps=steps)

    relax(starts[-1])  # its first calls compile
    before, start = calculator._count, time.perf_counter()
    for positions in starts:
        relax(positions)
    return (time.perf_counter() - start) / (calculator._count - before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--atoms", type=int, nargs="+", default=[11, 20, 38, 55])
    parser.add_argument("--structures", type=int, default=Search().agents)
    parser.add_argument("--peer-structures", type=int, default=8)
    args = parser.parse_args()
    cores = len(os.sched_getaffinity(0))
    for atoms in args.atoms:
        cluster = space_of([79] * atoms)
        starts = initial_structures(cluster, args.structures, np.random.default_rng(0))
        peer = []
        for threads, dtype in product(sorted({1, cores}), ("float64", "float32")):
            torch.set_num_threads(threads)
            peer.append(time_llumys(cluster, starts[: args.peer_structures], dtype, 10))
        print(f"Au{atoms} on {cores} cores: llumys {1e3 * min(peer):.1f} ms", end="")
        for network in ("compact", "nara"):
            ours = time_luciola(cluster, starts, network)
            print(f"; {network} {1e3 * ours:.2f} ms, {min(peer) / ours:.1f} times as fast", end="")
        print(flush=True)


if __name__ == "__main__":
    main()
