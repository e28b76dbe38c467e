"""CPU time and peak memory of each rule and command, at a usual size and at ten times that.

The campaign is of copper under EMT, with random structures in rounds of four. Its training starts
from nothing, as after a change of settings; the next round's is timed too.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from luciola.campaign.folder import CALLS, PLAN, Folder
from luciola.campaign.state import Campaign
from luciola.settings import parse_settings
from luciola.store.frames import write_frames
from luciola.structures.generation import initial_structures
from relaxation_speed import emt_label
from round_cost import plan_of
from timing import Cost, measured

STEP = Path(__file__).parent.parent / "scripts/step.py"
CASES = ("20,100,48", "200,100,48", "20,1000,48", "20,100,480")


def add_rounds(campaign: Campaign, rounds: int) -> None:
    plan, cluster = campaign.plan(0), campaign.space
    for index in range(rounds):
        batch = initial_structures(cluster, 4, campaign.rng(index, "benchmark"))
        frames = [
            replace(
                emt_label(cluster, positions),
                round=index,
                relaxation=f"{index:04d}-{job}",
                purpose="search",
                theory=campaign.theory,
            )
            for job, positions in enumerate(batch)
        ]
        plan_of(plan, frames, 4 * index).save(campaign.folder.path(PLAN, index))
        write_frames(campaign.folder.path(CALLS, index), frames)


def costs(root: Path, atoms: int, labels: int, agents: int) -> Iterator[tuple[str, Cost]]:
    def rule(name: str, *words: int) -> tuple[str, Cost]:
        return name, measured(sys.executable, STEP, name, *map(str, words), cwd=root)

    def command(line: str) -> tuple[str, Cost]:
        words = ("luciola", *line.split())
        return " ".join(words[:2]), measured(sys.executable, "-m", *words, cwd=root)

    config = {
        "system": {"formula": f"Cu{atoms}"},
        "target": {"calculator": "emt", "structures_per_job": 4},
        "search": {"agents": agents},
        "budget": {"target_calls": 100_000, "patience": 100_000},
    }
    (root / "config.yaml").write_text(json.dumps(config))
    yield command("check config.yaml")
    campaign, last = Campaign(Folder(root), parse_settings(config)), labels // 4 - 1
    campaign.save()
    yield rule("seed")
    add_rounds(campaign, last + 1)
    yield rule("train", last)
    yield rule("search", last)
    yield rule("select", last + 1)
    yield rule("label", last + 1, 0)
    yield rule("collect", last + 1)
    yield "next train", rule("train", last + 1)[1]
    yield rule("report")
    yield rule("landscape")
    yield command("status .")
    yield command("convert results/labels.extxyz --output labels.h5")
    yield command("predict results/model.h5 labels.h5 --output predicted.extxyz")
    yield command("barcode labels.h5 --output barcode.png")
    yield command("fit labels.h5 --model gnn --output fitted.h5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES, help="atoms,labels,agents")
    parser.add_argument("--until", help="the last step to time")
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    for case in args.cases:
        with tempfile.TemporaryDirectory() as root:
            for name, cost in costs(Path(root), *map(int, case.split(","))):
                print(f"{case} {name}: {cost}", flush=True)
                if name == args.until:
                    break


if __name__ == "__main__":
    main()
