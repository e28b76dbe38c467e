"""A stand-in for the VASP executable: real input and output formats, EMT energies.

With --control DIR it logs each run's begin and end to DIR/log.jsonl, and obeys DIR/orders.json,
a list of objects with these keys:

    fault    one of control.FAULTS
    runs     the runs it strikes, numbered from 1 as they begin (default: all)
    share    the fraction of structures it strikes, chosen by the digest of POSCAR
    step     the ionic step, from 1 (default, and at most: the last)
    unless   INCAR values that together cure it
    seconds  for "sleep"; "hold" waits for the file DIR/release instead
"""

import argparse
import sys
from pathlib import Path


def main():
    parser = argparse.ArgumentParser(description="A stand-in for VASP")
    parser.add_argument("--control", type=Path)
    parser.add_argument("--name", default="", help="goes into the log, to tell commands apart")
    arguments = parser.parse_args()

    from standin.control import Control, from_launcher

    # An MPI launcher's rank comes first: its ranks all inherit the batch script's SLURM_PROCID.
    if from_launcher(["OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"], 0) != 0:
        return 0
    if not Path("POSCAR").is_file():
        print(" ERROR: No POSCAR found, STOPPING")
        return 1

    from standin.execution import run

    return run(Control(arguments.control, arguments.name))


if __name__ == "__main__":
    sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
    sys.exit(main())
