"""A sweep against a separate search for each formula, all with the default settings."""

import argparse
import tempfile
import time
from pathlib import Path

import luciola
from luciola.campaign.ledger import Ledger
from luciola.campaign.state import Campaign

TOLERANCE = 0.05  # eV


def finished(root: Path, formula: str, calculator: str, seed: int) -> Campaign:
    config = {"system": {"formula": formula}, "target": {"calculator": calculator}, "seed": seed}
    luciola.run(config | {"landscape": {"structures": 0}}, directory=root, progress=False)
    return Campaign.load(root)


def energies(ledger: Ledger) -> list[float]:
    return [float("inf") if call.error else call.energy for call in ledger.calls]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formulas", nargs="?", default="Cu10-20")
    parser.add_argument("calculator", nargs="?", default="emt")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--keep", type=Path, help="a folder for the campaigns")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        root, start = args.keep or Path(scratch), time.process_time()
        whole = finished(root / "sweep", args.formulas, args.calculator, args.seed)
        middle, totals = time.process_time(), [0, 0, 0]
        print("formula | calls: sweep, alone | to the minimum: sweep, alone | sweep − alone (eV)")
        for problem in whole.problems():
            formula = problem.name
            together = energies(whole.ledger().only(problem.owns))
            alone = energies(finished(root / formula, formula, args.calculator, args.seed).ledger())
            goal = min(*together, *alone) + TOLERANCE
            reached = [
                next((n for n, energy in enumerate(run, 1) if energy < goal), len(run))
                for run in (together, alone)
            ]
            totals = [a + b for a, b in zip(totals, [len(alone), *reached], strict=True)]
            gap = min(together) - min(alone)
            print(f"{formula} | {len(together)}, {len(alone)} | {reached} | {gap:.3f}", flush=True)
        calls = len(whole.ledger())
        print(f"All calls: {calls} against {totals[0]}, {calls / totals[0]:.2f}")
        print(f"To the minima: {totals[1]} against {totals[2]}, {totals[1] / totals[2]:.2f}")
        print(f"Rounds of the sweep: {whole.folder.latest_round()}")
        print(f"CPU seconds: {middle - start:.0f} against {time.process_time() - middle:.0f}")


if __name__ == "__main__":
    main()
