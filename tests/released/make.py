"""Makes an archive of what users store, with the Luciola that runs this script.

    path/to/the/release/.venv/bin/python tests/released/make.py tests/released/format-1.tar.xz

An archive is made once, with a release, and never again: later code has to open it as it is.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from luciola.store.frames import read_frames
from luciola.surrogates.models import load_model

FACTORY = """import os
import time
from pathlib import Path

from ase.calculators.emt import EMT

CALLS = Path(__file__).with_name("calls.txt")


class Counted(EMT):
    def calculate(self, atoms, *arguments):
        with CALLS.open("a") as log:
            print(atoms.positions.round(8).tolist(), file=log)
        if len(CALLS.read_text().splitlines()) == int(os.environ.get("HANG_AT", 0)):
            time.sleep(600)
        super().calculate(atoms, *arguments)


def make(asap_cutoff=False):
    return Counted(asap_cutoff=asap_cutoff)
"""
QUICK = {
    "target": {"calculator": "emt"},
    "search": {"agents": 10, "generations": 1},
    "selection": {"batch": 3},
    "verification": {"isomers": 1},
    "landscape": {"structures": 0},
}
CAMPAIGNS = {
    "sweep": {"system": {"formula": "Cu3-4"}, "budget": {"target_calls": 26}},
    "finished": {
        "system": {"formula": "Cu6"},
        "budget": {"target_calls": 24},
        "data": "../data.h5",
        "seeds": "seed.xyz",
        "rerank": {"targets": {"name": "xTB", "calculator": "xtb"}, "isomers": 2},
        "landscape": {"structures": 50},
    },
    "surface": {
        "system": {
            "formula": "Cu2",
            "substrate": {"element": "Cu", "facet": 100, "layers": 2, "supercell": [3, 3]},
        },
        "budget": {"target_calls": 20},
    },
    "interrupted": {
        "system": {"formula": "Cu8"},
        "target": {"calculator": "ase", "factory": "counted:make"},
        "budget": {"target_calls": 30, "search_rounds": 1},
    },
}
MODELS = {
    "compact": [],
    "nara": ["network=nara", "uncertainty=learning_loss", "channels=4", "body_steps=20"],
    "topology": ["model=topology", "boosting.trees=20"],
    "coulomb": ["model=coulomb", "boosting.trees=20"],
    "neural": ["model=coulomb", "regressor=neural", "epochs=5"],
}
SEED = """6

Cu 0 0 1.7
Cu 0 0 -1.7
Cu 1.7 0 0
Cu -1.7 0 0
Cu 0 1.7 0
Cu 0 -1.7 0
"""
LUCIOLA = [sys.executable, "-m", "luciola"]


def luciola(*words):
    subprocess.run([*LUCIOLA, *words], check=True)


def run_words(name):
    Path(name).mkdir(exist_ok=True)
    Path(name, "config.yaml").write_text(json.dumps(QUICK | CAMPAIGNS[name], indent=2))
    return ["run", f"{name}/config.yaml", "--directory", f"{name}/campaign", "--cores", "1"]


def interrupt():
    """Six calls search, so the ninth is the third of a verification."""
    words, calls = run_words("interrupted"), Path("interrupted/calls.txt")
    Path("interrupted/counted.py").write_text(FACTORY)
    process = subprocess.Popen(
        [*LUCIOLA, *words], env=os.environ | {"HANG_AT": "9"}, start_new_session=True
    )
    while not calls.exists() or len(calls.read_text().splitlines()) < 9:
        assert process.poll() is None
        time.sleep(0.2)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def fit(name, settings):
    path = Path(f"models/{name}.h5")
    luciola("fit", "data.h5", "--output", path, *(f"--set={word}" for word in settings))
    if name == "neural":  # 5 MB of weights, which compress once the small ones are zero
        model = load_model(path)
        for weights in (p.data for p in model.regressor.network.parameters() if p.numel() > 1e5):
            weights *= weights.abs() > weights.abs().quantile(0.995)
        model.save(path)
    luciola("predict", path, "data.h5", "--output", f"models/{name}.extxyz")


def contents():
    """Every frame's numbers and words, as this release reads them."""
    names = ("energy", "charge", "theory", "relaxation", "step", "parent", "round", "purpose")
    names += ("converged", "error", "seconds", "moment", "predicted", "uncertainty", "max_force")
    files = [*Path().glob("**/call*.h5"), *Path().glob("**/data.h5"), *Path().glob("**/seeds.h5")]
    return {
        str(path): [
            {name: getattr(frame, name) for name in names}
            | {"positions": frame.positions.tolist(), "numbers": frame.numbers.tolist()}
            for frame in read_frames(path)
        ]
        for path in sorted(files)
    }


def tidy(root):
    for pattern in ("*/campaign/.snakemake", "*/campaign/logs/[0-9]*/", "*/__pycache__"):
        for folder in root.glob(pattern):
            shutil.rmtree(folder)
    for path in root.glob("*/campaign/logs/*.*"):
        path.unlink()
    for rounds in root.glob("*/campaign/rounds"):  # only the last model is read again
        for path in sorted(rounds.glob("*/model.h5"))[:-1]:
            path.unlink()
    for path in root.rglob("*.json"):
        text = path.read_text().replace(str(root), "/home/chemist")
        path.write_text(text.replace(f'"{socket.gethostname()}"', '"workstation"'))


def anyone(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def main(archive):
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(root := Path(folder).resolve())
        luciola(*run_words("sweep"))
        luciola("convert", "sweep/campaign", "--output", "data.h5")
        words = run_words("finished")
        Path("finished/seed.xyz").write_text(SEED)
        luciola(*words)
        luciola(*run_words("surface"))
        interrupt()
        for name, settings in MODELS.items():
            fit(name, settings)
        Path("contents.json").write_text(json.dumps(contents()))
        tidy(root)
        with tarfile.open(archive, "w:xz", preset=9) as tar:
            for path in sorted(Path().iterdir()):
                tar.add(path, filter=anyone)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
