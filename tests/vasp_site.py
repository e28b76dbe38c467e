"""A user's VASP installation, with the stand-in as its executable."""

import json
import shlex
import sys
from collections import Counter

from helpers import ROOT
from standin.potcars import write_potcars


def vasp_config(folder, formula="Cu5", calls=12, options=None, **sections):
    write_potcars(folder / "pp", "potpaw_PBE.54", ["H", "O", "Al", "Cu", "Ag", "Au", "Ni"])
    (folder / "control").mkdir(exist_ok=True)
    words = [
        sys.executable,
        str(ROOT / "tests/standin/vasp.py"),
        "--control",
        str(folder / "control"),
    ]
    commands = {
        "command": shlex.join([*words, "--name", "std"]),
        "gamma_command": shlex.join([*words, "--name", "gam"]),
    }
    return {
        "system": {"formula": formula},
        "target": {"calculator": "vasp", "options": commands | {"potcars": "pp"} | (options or {})},
        "surrogate": {"bands": False},
        "search": {"agents": 10, "generations": 1},
        "selection": {"batch": 3},
        "verification": {"isomers": 0},
        "budget": {"target_calls": calls},
        "landscape": {"structures": 0},
    } | sections


def give_orders(folder, *orders):
    (folder / "control/orders.json").write_text(json.dumps(orders))


def events(folder, kind):
    path = folder / "control/log.jsonl"
    lines = path.read_text().split("\n")[:-1] if path.exists() else []
    return [event for event in map(json.loads, lines) if event["event"] == kind]


def nothing_ran_twice(folder):
    return set(Counter(event["digest"] for event in events(folder, "end")).values()) == {1}
