"""Default campaigns whose answers `verified_answers.py` then judges.

Each keeps its folder, and one that has its results is not run again.
GPAW's systems need `gpaw` on the PATH.
"""

import argparse
import json
import multiprocessing
import os
import subprocess
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import luciola
from problems import EMT, HERE, XTB

GPAW = {"calculator": "gpaw", "options": {"h": 0.25, "box": 16, "spin_polarised": False}}
CU111 = {"element": "Cu", "facet": 111, "supercell": [3, 3], "layers": 2}
AG100 = {"element": "Ag", "facet": 100, "supercell": [3, 3], "layers": 2}


def _system(formula: str, target: dict[str, Any], **more: Any) -> dict[str, Any]:
    return {"system": {"formula": formula, **more}, "target": target}


TUNED = {
    "Cu7-emt": _system("Cu7", EMT),
    "Au14-emt": _system("Au14", EMT),
    "Pd4-Cu111-emt": _system("Pd4", EMT, substrate=CU111),
    "B7-anion-xtb": _system("B7", XTB, charge=-1),
    "Na4-xtb": _system("Na4", XTB),
    "Si8-xtb": _system("Si8", XTB),
    "H4O2-xtb": _system("(H2O)2", XTB),
    "CO2-xtb": _system("CO2", XTB),
    "Mg4O4-xtb": _system("Mg4O4", XTB),
    "Au8-xtb": _system("Au8", XTB),
    "Li4-gpaw": _system("Li4", GPAW),
}
HELD_OUT = {
    "Ni12-emt": _system("Ni12", EMT),
    "Ag5Cu4-emt": _system("Ag5Cu4", EMT),
    "Pt3-Ag100-emt": _system("Pt3", EMT, substrate=AG100),
    "Al7-cation-xtb": _system("Al7", XTB, charge=1),
    "C6-xtb": _system("C6", XTB),
    "H6O3-xtb": _system("(H2O)3", XTB),
    "CH2O-xtb": _system("CH2O", XTB),
    "Na4Cl4-xtb": _system("Na4Cl4", XTB),
    "Ag7-anion-xtb": _system("Ag7", XTB, charge=-1),
    "P6-xtb": _system("P6", XTB),
    "Si4-gpaw": _system("Si4", GPAW),
}
OTHERS = {
    "N4-xtb": _system("N4", XTB),
    "H4-xtb": _system("H4", XTB),
    "H12O6-xtb": _system("(H2O)6", XTB),
}
SYSTEMS = TUNED | HELD_OUT | OTHERS


def config_of(name: str, fault: str = "", seed: int = 0) -> dict[str, Any]:
    config = SYSTEMS[name] | {"seed": seed}
    if fault:
        options = {"method": config["target"]["calculator"], "fault": fault}
        factory = {"factory": "faulty:make", "base_directory": str(HERE), "options": options}
        config["target"] = {"calculator": "ase", **factory}
    return config


def run(folder: Path, fault: str, release: str, case: tuple[str, int]) -> None:
    name, seed = case
    root, start = folder.absolute() / f"{name}+{fault}+{seed}", time.perf_counter()
    config = config_of(name, fault, seed) | {"landscape": {"structures": 0}}
    if release:
        path = root.with_name(f"{root.name}.yaml")
        path.write_text(json.dumps(config))
        subprocess.run([release, "run", path, "--directory", root, "--cores", "1"], check=False)
    else:
        with suppress(luciola.LuciolaError):  # a failure is among the results
            luciola.run(config, directory=root, progress=False)
    print(f"{root.name}: {time.perf_counter() - start:.0f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("systems", nargs="*", default=[*TUNED, *HELD_OUT], help=", ".join(SYSTEMS))
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--fault", choices=("wrong", "noise"), default="")
    parser.add_argument("--release", default="", help="the `luciola` command of another release")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    args.folder.mkdir(parents=True, exist_ok=True)
    cases = [(name, seed) for seed in args.seeds for name in args.systems]
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        pool.map(partial(run, args.folder, args.fault, args.release), cases, chunksize=1)


if __name__ == "__main__":
    main()
