"""Target calls until the first label within 0.05 eV of the known minimum.

Initial and failed calls count, and so does the whole of the round that succeeds. Each run adds a
row to a table, which `summary.py` reads. Runs that the table already has are not repeated.
"""

import argparse
import csv
import multiprocessing
import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from exact import Exact
from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.launcher.runner import Runner, driving
from luciola.search.population import relax_population
from luciola.settings import parse_settings
from luciola.store.frames import write_frames
from luciola.structures.frame import Frame
from luciola.structures.identity import Catalogue
from problems import EMT, PROBLEMS, RUNS, TOLERANCE, XTB, Problem

COLUMNS = ("problem", "variant", "batch", "seed", "calls", "rounds", "excess", "matched")
VARIANTS = ("default", "learning_loss", "from_sizes", "from_ipea1", "from_gfn2", "from_emt")
_SOURCE_CALLS = 32


@contextmanager
def temporary(config: dict[str, Any]) -> Iterator[Runner]:
    """What `luciola.run` drives, for a campaign that is to be left after some round."""
    with (
        tempfile.TemporaryDirectory() as root,
        driving(Campaign(Folder(Path(root)), parse_settings(config))) as runner,
    ):
        yield runner


def source_configs(problem: Problem, variant: str) -> list[dict[str, Any]]:
    """The campaigns that a warm start learns from."""
    if variant == "from_sizes":
        formula = problem.config["system"]["formula"]
        sizes = [re.sub(r"\d+", lambda n, by=by: str(int(n[0]) + by), formula) for by in (-1, 1)]
        return [problem.config | {"system": {"formula": size}} for size in sizes]
    targets = {"from_emt": EMT} | {
        f"from_{name.lower()}": XTB | {"options": {"method": f"{name}-xTB"}}
        for name in ("IPEA1", "GFN2")
    }
    return [problem.config | {"target": targets[variant]}] if variant in targets else []


def finished_labels(config: dict[str, Any], path: Path) -> Path:
    if not path.exists():
        short = {"budget": {"target_calls": _SOURCE_CALLS}, "verification": {"isomers": 0}}
        with temporary(config | short) as runner:
            write_frames(path, runner.campaign.ledger(max(runner.rounds())).labels)
    return path


def is_the_reference(campaign: Campaign, label: Frame, problem: Problem) -> bool:
    """Whether the label relaxes, on the target, into the known structure itself."""
    cluster = campaign.space
    end = relax_population(cluster, Exact(campaign), label.positions[None], (0.005, 100))
    return any(
        True for _ in Catalogue(cluster, [problem.minimum.positions]).matches(*end.positions)
    )


def run(args: argparse.Namespace, problem: Problem, data: list[str], seed: int) -> dict[str, Any]:
    config = problem.config | {
        "surrogate": {"uncertainty": "learning_loss"} if args.variant == "learning_loss" else {},
        "selection": {"batch": args.batch},
        "budget": {"target_calls": 2 * args.cutoff, "patience": args.cutoff},
        "data": data,
        "seed": seed,
    }
    reference = problem.minimum.get_potential_energy()
    with temporary(config) as runner:
        for index in runner.rounds():
            calls = (ledger := runner.campaign.ledger(index)).calls
            best = min(ledger.labels, key=lambda label: label.energy, default=None)
            excess = best.energy - reference if best else float("inf")
            if excess < TOLERANCE or len(calls) >= args.cutoff:
                break
        matched = best and excess < TOLERANCE and is_the_reference(runner.campaign, best, problem)
    waits = len({call.round for call in calls})
    values = (len(calls), waits, f"{excess:.4f}", int(bool(matched)))
    return dict(zip(COLUMNS, (problem.name, args.variant, args.batch, seed, *values), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("problems", nargs="*", default=list(PROBLEMS), help=", ".join(PROBLEMS))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    parser.add_argument("--cutoff", type=int, default=100, help="calls at which a run is given up")
    parser.add_argument("--table", type=Path, default=RUNS)
    parser.add_argument("--sources", type=Path, help="keeps the labels that warm starts need")
    parser.add_argument("--processes", type=int, default=os.cpu_count())
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    if not args.table.exists():
        args.table.write_text(",".join(COLUMNS) + "\n")
    done = {tuple(row[:4]) for row in csv.reader(args.table.read_text().splitlines())}
    with (
        multiprocessing.get_context("spawn").Pool(args.processes) as pool,
        tempfile.TemporaryDirectory() as scratch,
    ):
        for name in args.problems:
            problem, folder = PROBLEMS[name], (args.sources or Path(scratch)).absolute()
            sources = [
                (config, folder / f"{name}-{args.variant}-{number}.h5")
                for number, config in enumerate(source_configs(problem, args.variant))
            ]
            data = [*map(str, pool.starmap(finished_labels, sources))]
            key = (name, args.variant, str(args.batch))
            seeds = [seed for seed in range(args.seeds) if (*key, str(seed)) not in done]
            for row in pool.imap_unordered(partial(run, args, problem, data), seeds):
                with args.table.open("a") as table:
                    csv.DictWriter(table, COLUMNS, lineterminator="\n").writerow(row)
                print(row, flush=True)


if __name__ == "__main__":
    main()
