"""Topological fingerprints beside ripser's own time. On MPI ranks, only the fingerprints.

LUCIOLA_RANKS=2 mpiexec -n 2 python benchmarks/fingerprint_speed.py
"""

import argparse
import os
import time

import numpy as np
from ripser import ripser

from luciola.parallel import RANKS, is_root
from luciola.structures.crystals import lattice_cut
from luciola.structures.spaces import space_of
from luciola.structures.spaces.base import pair_distances
from luciola.surrogates.regression.energy_model import features_of


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--structures", type=int, default=30_000)
    count, cluster, rng = (
        parser.parse_args().structures,
        space_of([3] * 40),
        np.random.default_rng(0),
    )
    frames = [cluster.frame(lattice_cut(cluster, rng)) for _ in range(count)]
    spec = {"model": "topology", "elements": [3], "topology": {}}
    features_of(spec, frames[:10])
    start = time.perf_counter()
    features_of(spec, frames)
    ours, ranks = time.perf_counter() - start, int(os.environ.get(RANKS, 1))
    if is_root():
        print(f"{count} Li40 fingerprints on {ranks} ranks: {ours:.1f} s", flush=True)
    if ranks == 1:
        matrices = [pair_distances(frame.positions) for frame in frames]
        start = time.perf_counter()
        for matrix in matrices:
            ripser(matrix, 2, distance_matrix=True)
        theirs = time.perf_counter() - start
        print(f"ripser alone: {theirs:.1f} s; ratio {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
