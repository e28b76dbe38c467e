"""What a round costs beside its calculations, and how that grows with the campaign.

A round's cost is the CPU time of a whole campaign, with a trivial target and a small search, over
its rounds. The long campaign repeats that one's rounds, with shaken structures, 200 times.
"""

import argparse
import json
import shlex
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from luciola.campaign.folder import CALLS, PLAN
from luciola.campaign.plan import Plan
from luciola.campaign.requests import Request
from luciola.campaign.state import Campaign
from luciola.store.frames import write_frames
from luciola.structures.frame import Frame
from timing import measured


def cpu_seconds(*words: str | Path) -> float:
    return measured(sys.executable, "-m", "luciola", *words).cpu


def plan_of(like: Plan, frames: list[Frame], calls_before: int) -> Plan:
    decision = replace(like.decision(""), requests=[*map(Request, frames)])
    sizes = [1] * len(frames)
    return replace(like, decisions={"": decision}, job_sizes=sizes, calls_before=calls_before)


def lengthen(campaign: Campaign, rounds: int) -> None:
    """Overwrite the rounds with `rounds` copies of round 1, the last of them still open."""
    plan, rng = campaign.plan(1), np.random.default_rng(0)
    calls = [call for call in campaign.ledger(1).calls if call.round == 1]
    for path in (campaign.folder.root / "rounds").rglob("*.h5"):
        path.unlink()
    for index in range(rounds + 1):
        frames = [
            replace(
                call,
                round=index,
                relaxation=f"{index:04d}-{job}",
                positions=call.positions + rng.normal(0, 0.01, call.positions.shape),
            )
            for job, call in enumerate(calls)
        ]
        plan_of(plan, frames, index * len(calls)).save(campaign.folder.path(PLAN, index))
        if index < rounds:
            write_frames(campaign.folder.path(CALLS, index), frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, nargs="*", default=[200, 2000])
    parser.add_argument("--beside", nargs="+", default=[], help="other versions' commands")
    args = parser.parse_args()
    settings = {
        "system": {"formula": "Cu13"},
        "target": {"calculator": "emt"},
        "search": {"agents": 8, "generations": 1},
        "landscape": {"structures": 0},
        "verification": {"isomers": 0},
        "budget": {"target_calls": 32},
    }
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        config = root / "config.yaml"
        config.write_text(json.dumps(settings))
        script = "import luciola, sys; luciola.run(sys.argv[1], directory=sys.argv[2])"
        ways = {
            "luciola run": [sys.executable, "-m", "luciola", "run", config, "-d", root],
            "luciola.run": [sys.executable, "-c", script, config, root / "python"],
        }
        for other in args.beside:
            ways[other] = [*shlex.split(other), "run", config, "-d", root / str(len(ways))]
        for way, words in ways.items():
            total = measured(*words).cpu
            summary = json.loads((words[-1] / "results/summary.json").read_text())
            rounds, stages = summary["rounds"], summary["cpu_seconds"]
            each = ", ".join(f"{stage} {cpu / rounds:.2f}" for stage, cpu in stages.items())
            print(f"{way}: {total / rounds:.2f} CPU s a round (mean of {rounds}); {each}")
        config.write_text(json.dumps(settings | {"budget": {"target_calls": 100_000}}))
        for length in args.rounds:
            lengthen(Campaign.load(root), length)
            dry = cpu_seconds("run", config, "--directory", root, "--", "--dry-run")
            status = cpu_seconds("status", root)
            print(f"after {length} rounds: dry run {dry:.1f} CPU s, status {status:.1f} CPU s")


if __name__ == "__main__":
    main()
