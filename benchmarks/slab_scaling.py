"""Time and memory of one force call on Cu(111) slabs of growing area, on one thread."""

import time

import numpy as np
import torch
from torch.profiler import profile

from luciola.settings.model import Surrogate
from luciola.settings.system import Slab
from luciola.structures.slabs import make_substrate
from luciola.structures.spaces import space_of
from luciola.surrogates.bayesian.network import BayesianNetwork
from luciola.surrogates.networks import describe, make_network

SUPERCELLS = ((2, 5), (5, 5), (5, 10), (10, 10), (15, 16))


def measure(network: str, supercell: tuple[int, int]) -> str:
    substrate = make_substrate(Slab(element="Cu", facet=111, supercell=list(supercell)))
    cluster, rng = space_of([], substrate), np.random.default_rng(0)
    model = make_network(describe(cluster, Surrogate(network=network)))
    if isinstance(model, BayesianNetwork):  # as many centres as a fit would place
        model.centres = model.tensor(rng.normal(size=(300, model.centres.shape[1])))
        model.weights = model.tensor(rng.normal(size=sum(model.feature_sizes())))
    model = model.fast()
    positions = model.tensor(substrate.positions + rng.normal(0, 0.05, (1, len(cluster), 3)))

    def call() -> float:
        start = time.process_time()
        model.energy_and_forces(cluster.numbers, positions, cluster.lattice)
        return time.process_time() - start

    seconds = min(call() for _ in range(10))
    with profile(profile_memory=True) as trace:
        call()
    changes = [e for e in trace.profiler.kineto_results.events() if e.name() == "[memory]"]
    peak = np.cumsum([e.nbytes() for e in sorted(changes, key=lambda e: e.start_ns())]).max()
    return (
        f"{network}, {len(cluster)} atoms: {1e3 * seconds:.1f} ms, {peak / 1e6:.1f} MB; "
        f"for each atom {1e6 * seconds / len(cluster):.0f} µs, {peak / 1e3 / len(cluster):.0f} kB"
    )


if __name__ == "__main__":
    torch.set_num_threads(1)
    for network in ("compact", "nara"):
        for supercell in SUPERCELLS:
            print(measure(network, supercell), flush=True)
