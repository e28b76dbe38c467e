"""Target calls until the first label within 0.05 eV of the known minimum.

Initial and failed calls count, and so does the whole of the round that succeeds.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

TOLERANCE = 0.05
ISLAND = {"formula": "Cu7", "substrate": {"element": "Cu", "facet": 111, "supercell": [5, 5]}}
PROBLEMS = {  # system, calculator, lowest known energy
    "Cu15-emt": ({"formula": "Cu15"}, "emt", 10.6575),
    "Au20-emt": ({"formula": "Au20"}, "emt", 8.7952),
    "Au11-gfn1": ({"formula": "Au11"}, "xtb", -1191.5834),
    "Cu7-on-Cu111-emt": (ISLAND, "emt", 19.5297),
}


def calls_to_minimum(problem: str, uncertainty: str, batch: int, cutoff: int, seed: int) -> float:
    from luciola.campaign.folder import Folder
    from luciola.campaign.state import Campaign
    from luciola.settings import parse_settings
    from plain_loop import rounds

    system, calculator, reference = PROBLEMS[problem]
    config = {
        "system": system,
        "surrogate": {"uncertainty": uncertainty},
        "target": {"calculator": calculator},
        "selection": {"batch": batch},
        "seed": seed,
    }
    with tempfile.TemporaryDirectory() as root:
        campaign = Campaign(Folder(Path(root)), parse_settings(config))
        for index in rounds(campaign):
            calls = campaign.folder.calls(index)
            if any(label.energy < reference + TOLERANCE for label in campaign.labels(calls)):
                return len(calls)
            if len(calls) >= cutoff:
                break
    return math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--uncertainty", default="posterior")
    parser.add_argument("--cutoff", type=int, default=100, help="calls at which a run is given up")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        for problem in args.problems:
            start = time.perf_counter()
            run = partial(calls_to_minimum, problem, args.uncertainty, args.batch, args.cutoff)
            counts = pool.map(run, range(args.first_seed, args.first_seed + args.seeds), 1)
            shown = " ".join("missed" if math.isinf(n) else str(n) for n in counts)
            seconds = time.perf_counter() - start
            print(
                f"{problem}: median {statistics.median(counts)} of {shown} ({seconds:.0f} s)",
                flush=True,
            )


if __name__ == "__main__":
    main()
