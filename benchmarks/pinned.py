"""Whether seeded campaigns still give the labels that are recorded beside their configs.

A change that is not meant to alter the search must leave them all. Round-off differs between kinds
of CPU and a search magnifies it, so record them anew before a change on another machine.
"""

import argparse
import os
import sys
from itertools import takewhile
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

from ase import Atoms

import luciola

CONFIGS = {path.stem: path for path in sorted(Path(__file__).with_suffix("").glob("*.yaml"))}


def line(label: Atoms) -> str:
    info, energy = label.info, label.get_potential_energy()
    return f"{info['round']},{info['purpose']},{label.symbols.formula:hill},{energy:.6f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=[*CONFIGS])
    parser.add_argument("--record", action="store_true")
    args, changed = parser.parse_args(), False
    for name in args.names or CONFIGS:
        lines = [*map(line, luciola.run(CONFIGS[name], progress=False).labels)]
        path = CONFIGS[name].with_suffix(".csv")
        if args.record:
            path.write_text("\n".join([*lines, ""]))
        recorded = path.read_text().splitlines()
        same = len([*takewhile(bool, map(str.__eq__, lines, recorded, strict=False))])
        print(f"{name}: {len(lines)} labels; the first {same} of {len(recorded)} are as recorded")
        changed |= lines != recorded
    sys.exit(changed)


if __name__ == "__main__":
    main()
