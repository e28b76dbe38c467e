"""Judges the results of `verified_campaigns.py` on the target itself, without its faults.

Each ranked row is relaxed tightly and given a full Hessian. It is bad if that shows a saddle point,
if it falls by over 0.01 eV, or if it ends where a row before it did. An energy is wrong if it is
over 0.05 eV from the target's. A campaign has the ground state if its first row ends within
0.02 eV of the lowest that any of the given campaigns reached for that system. Without `gpaw` on
the PATH, its campaigns' calls are counted but their rows are not judged.
"""

import argparse
import csv
import json
import multiprocessing
import os
import shutil
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any

import ase.io
from ase.calculators.calculator import CalculatorError

from luciola.campaign.folder import RESULTS, TABLES, Folder
from luciola.campaign.state import Campaign
from luciola.settings import parse_settings
from luciola.structures.identity import Catalogue
from tight import FALL, SADDLE, label, truth
from verified_campaigns import HELD_OUT, TUNED, config_of

WRONG, SAME_ENERGY = 0.05, 0.02  # eV


def judged(root: Path) -> dict[str, Any]:
    """Kept in the campaign's folder, since the Hessians of DFT take minutes."""
    if not (path := root / "judged.json").exists():
        path.write_text(json.dumps(_judge(root)))
    return json.loads(path.read_text())


def _judge(root: Path) -> dict[str, Any]:
    name = root.name.split("+")[0]
    clean = Campaign(Folder(root), parse_settings(config_of(name)))
    summary = json.loads((root / RESULTS["summary"]).read_text())
    rows = [*csv.DictReader((root / TABLES["isomers"]).read_text().splitlines())]
    shapes, bottoms, faults, verified = Catalogue(clean.space), [], [], 0
    for row, atoms in zip(rows, ase.io.read(root / TABLES["structures"], ":"), strict=True):
        converged = row["converged"] == "True"
        verified += converged
        if "gpaw" in name and not shutil.which("gpaw"):
            continue
        if abs(label(clean, atoms.positions)[0] - float(row["energy"])) > WRONG:
            faults.append("wrong")
        if not row["rank"]:
            continue
        try:
            found = truth(clean, atoms.positions, 2e-3 if "gpaw" in name else 5e-4)
        except CalculatorError as error:
            print(f"{root}, rank {row['rank']}, is not judged: {error}")
            continue
        twins = shapes.matches(found.positions)
        kinds = {
            "saddle": found.softest < SADDLE,
            "falls": found.energy - found.bottom > FALL,
            "duplicate": any(abs(bottoms[index] - found.bottom) < FALL for index in twins),
        }
        faults += [kind for kind, is_so in kinds.items() if is_so][:1]
        shapes.add(found.positions)
        bottoms.append(found.bottom)
    calls = clean.ledger().stored
    return {
        "system": name,
        "calls": summary["target_calls"],
        "verifying": sum(call.purpose in ("verify", "probe", "check") for call in calls),
        "verified": verified,
        "lowest_verified": summary["best_converged"] and not summary.get("caveat"),
        "bottom": bottoms[0] if bottoms else None,
        "ranked": len(bottoms),
        "faults": faults,
        "dissociates": summary.get("dissociates"),
    }


def totals(runs: list[dict[str, Any]], lowest: dict[str, float]) -> str:
    each = [run["verifying"] / run["verified"] if run["verified"] else float("inf") for run in runs]
    total = {key: sum(run[key] for run in runs) for key in ("calls", "verifying", "verified")}
    faults = [fault for run in runs for fault in run["faults"]]
    right = sum((run["bottom"] or 1e99) < lowest[run["system"]] + SAME_ENERGY for run in runs)
    return (
        f"{len(runs)} campaigns, {total['calls']} calls; lowest verified in "
        f"{sum(run['lowest_verified'] for run in runs)}, the ground state in {right}; "
        f"{total['verified']} isomers for {total['verifying']} calls, "
        f"{total['verifying'] / max(total['verified'], 1):.1f} each, "
        f"median of campaigns {statistics.median(each):.1f}; "
        f"{len(faults) - faults.count('wrong')} of {sum(run['ranked'] for run in runs)} ranked "
        f"rows bad; {faults.count('wrong')} wrong energies"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    roots = [
        p.parent.parent for f in args.folders for p in sorted(f.glob("*/results/summary.json"))
    ]
    with multiprocessing.get_context("spawn").Pool(args.processes) as pool:
        runs = pool.map(judged, roots, chunksize=1)
    lowest, groups = defaultdict(lambda: float("inf")), defaultdict(list)
    for root, run in zip(roots, runs, strict=True):
        name, fault = run["system"], root.name.split("+")[1] or "clean"
        lowest[name] = min(lowest[name], run["bottom"] or lowest[name])
        print(root.parent.name, root.name, *(f"{k}={v}" for k, v in [*run.items()][1:]))
        half = "tuned" if name in TUNED else "held out" if name in HELD_OUT else "others"
        for part in [half] + ["both halves"] * (half != "others"):
            groups[root.parent.name, fault, part].append(run)
    for key, members in sorted(groups.items()):
        print(f"{', '.join(key)}: {totals(members, lowest)}")


if __name__ == "__main__":
    main()
