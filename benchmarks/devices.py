"""Seconds of a round's `train` and `search`, on a GPU beside the CPU of the same machine.

Each is the first round of a default campaign on EMT with 16 labels. The CPU has the 4 threads of
a job. A small campaign on each device comes first, so start-up is left out.
"""

import argparse
import tempfile
import time
from pathlib import Path

from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.launcher.runner import driving
from luciola.settings import parse_settings

SLAB = {"element": "Cu", "facet": 111, "layers": 3, "supercell": [[5, 0], [0, 5]]}
CASES = {
    "Au13": {"system": {"formula": "Au13"}},
    "Al20": {"system": {"formula": "Al20"}},
    "Cu55": {"system": {"formula": "Cu55"}},
    "Cu147": {"system": {"formula": "Cu147"}},
    "Pt8/Cu(111)": {"system": {"formula": "Pt8", "substrate": SLAB}},
    "Au13-nara": {
        "system": {"formula": "Au13"},
        "surrogate": {"network": "nara", "body_steps": 300},
    },
}


def seconds(case: dict, device: str) -> list[float]:
    config = case | {
        "target": {"calculator": "emt"},
        "surrogate": case.get("surrogate", {}) | {"device": device},
        "selection": {"initial": 16},
    }
    with (
        tempfile.TemporaryDirectory() as name,
        driving(Campaign(Folder(Path(name)), parse_settings(config))) as runner,
    ):
        index, times = next(runner.rounds()), []
        for step in ("train", "search"):
            start = time.perf_counter()
            runner.step(step, index)
            times.append(time.perf_counter() - start)
        return times


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=[*CASES])
    parser.add_argument("--devices", nargs="+", default=["cuda", "cpu"])
    args = parser.parse_args()
    for device in args.devices:
        seconds({"system": {"formula": "Cu4"}}, device)
        for name in args.cases:
            training, searching = seconds(CASES[name], device)
            print(f"{name}, {device}: train {training:.1f} s, search {searching:.1f} s", flush=True)


if __name__ == "__main__":
    main()
