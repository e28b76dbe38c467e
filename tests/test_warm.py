"""The process that spares local steps their imports."""

import os
import subprocess
import sys

import psutil
import pytest

from helpers import ROOT, campaign_in, small_config
from luciola.launcher import jobs, warm
from running import command, rounds, run, wait_for

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux has it")
STEP = [sys.executable, ROOT / "scripts/step.py"]
CONTROLLER = """import os
from luciola.launcher import warm
warm.start()
print(os.environ[warm.ADDRESS], flush=True)
input()
"""


def alive(process):
    return process.is_running() and process.status() != "zombie"


def test_a_fork_speaks_and_ends_as_its_job_and_the_server_as_its_controller(tmp_path):
    config = small_config(tmp_path, "Cu30", 40, search={"agents": 2000})
    next(rounds(campaign_in(tmp_path, config)))
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": tmp_path}
    with subprocess.Popen([sys.executable, "-c", CONTROLLER], **pipes) as controller:
        where = {
            "cwd": tmp_path,
            "env": os.environ | {warm.ADDRESS: controller.stdout.readline().strip()},
        }
        (server,) = psutil.Process(controller.pid).children()
        failed = subprocess.run([*STEP, "collect", "7"], capture_output=True, text=True, **where)
        assert failed.returncode == 1 and "0007/plan.h5: it does not exist" in failed.stderr
        assert subprocess.run([*STEP, "train", "0"], **where).returncode == 0

        with subprocess.Popen([*STEP, "search", "0"], **where) as job:
            wait_for(
                lambda: any(alive(p) and sum(p.cpu_times()[:2]) > 0.5 for p in server.children()),
                job,
            )
            forks = server.children()
            job.kill()
        wait_for(lambda: not any(map(alive, forks)), timeout=20)
        assert not (tmp_path / "rounds/0000/candidates.h5").exists()
        controller.kill()
    wait_for(lambda: not alive(server), timeout=20)
    (tmp_path / "rounds/0000/calls.h5").unlink()
    assert subprocess.run([*STEP, "collect", "0"], **where).returncode == 0
    assert (tmp_path / "rounds/0000/calls.h5").exists()


FACTORY = """import atexit, multiprocessing, pathlib
import numpy as np
from ase.calculators.emt import EMT

def make():
    with multiprocessing.Pool(1) as pool, open("draws.txt", "a") as log:
        print(pool.apply(abs, [np.random.rand()]), file=log)
    atexit.register(pathlib.Path("tidied").absolute().touch)
    return EMT()
"""


def test_a_forked_calculator_has_what_a_process_of_its_own_would(tmp_path):
    folder = tmp_path / "{odd} name"
    config = small_config(folder, calls=2, verification={"isomers": 0})
    (folder / "needy.py").write_text(FACTORY)
    run(command(folder, config | {"target": {"calculator": "ase", "factory": "needy:make"}}))
    assert len({*(folder / "draws.txt").read_text().split()}) == 2 and (folder / "tidied").exists()


@pytest.mark.parametrize(
    ("step", "resources", "in_conda", "afresh"),
    [
        ("train", {}, False, False),
        ("label", {"mpi": "srun", "tasks": 2}, False, True),
        ("train", {"setup": "module load cuda"}, False, True),
        ("search", {"mpi": "mpirun", "tasks": 2}, False, True),
        ("select", {}, True, True),
    ],
)
def test_a_job_with_an_environment_of_its_own_starts_afresh(step, resources, in_conda, afresh):
    assert (f"{warm.ADDRESS}= " in jobs.command(step, resources, in_conda)) == afresh
