"""A campaign's jobs in Slurm's queue."""

import getpass
import hashlib
import os
import shlex
import subprocess
import time
from collections.abc import Callable, Mapping
from typing import Any

from luciola.campaign.folder import Folder
from luciola.errors import LuciolaError
from luciola.launcher.jobs import ranks

_OPTIONS = {
    "slurm_partition": "--partition", "slurm_account": "--account", "runtime": "--time",
    "constraint": "--constraint", "qos": "--qos", "nodes": "--nodes", "gres": "--gres",
    "mem_mb_per_cpu": "--mem-per-cpu", "mem_mb": "--mem", "tasks_per_node": "--ntasks-per-node",
}  # fmt: skip


def job_prefix(folder: Folder) -> str:
    return "luciola-" + hashlib.sha256(bytes(folder.root.resolve())).hexdigest()[:10]


def outside_any_job() -> dict[str, str]:
    """The environment without the controller's own allocation, which its jobs would inherit."""
    return {
        name: value
        for name, value in os.environ.items()
        if name == "SLURM_CONF" or not name.startswith(("SLURM_", "SRUN_"))
    }


def _call(*words: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(words, capture_output=True, text=True, env=outside_any_job())
    except FileNotFoundError:
        raise LuciolaError(f"`{words[0]}` is not installed here; is this a login node?") from None


def queued(folder: Folder) -> list[str]:
    """Ids of the campaign's waiting and running jobs."""
    for pause in (2, 10, 30, 0):  # a busy controller times out now and then
        listing = _call("squeue", "--noheader", "--user", getpass.getuser(), "--format", "%i %j")
        if not listing.returncode:
            jobs = (line.partition(" ") for line in listing.stdout.splitlines())
            return [number for number, _, name in jobs if name.startswith(job_prefix(folder))]
        time.sleep(pause)
    raise LuciolaError(f"squeue failed: {listing.stderr.strip()}")


def wait_for_jobs(folder: Folder, give_up: Callable[[], bool] = lambda: False) -> None:
    start = time.monotonic()
    while queued(folder) and not give_up():
        time.sleep(min(1 + (time.monotonic() - start) / 20, 20))


def cancel_jobs(folder: Folder) -> None:
    if jobs := queued(folder):
        _call("scancel", *jobs)
        wait_for_jobs(folder)


def objection(resources: Mapping[str, Any], threads: int) -> str:
    """Why Slurm would refuse a job with these resources, if it would. Nothing is queued."""
    asked = {name: value for name, value in resources.items() if value}
    if "mem_mb_per_cpu" in asked:
        asked.pop("mem_mb", None)
    if not isinstance(asked.get("runtime"), int):  # Snakemake also reads "4h"; sbatch does not
        asked.pop("runtime", None)
    words = [f"{option}={asked[name]}" for name, option in _OPTIONS.items() if name in asked]
    words += [f"--ntasks={ranks(asked)}", f"--cpus-per-task={asked.get('cpus_per_task', threads)}"]
    if "gpu" in asked:
        words.append(
            "--gpus=" + ":".join(str(asked[k]) for k in ("gpu_model", "gpu") if k in asked)
        )
    words += shlex.split(str(asked.get("slurm_extra", "")))
    answer = _call("sbatch", "--test-only", *words, "--wrap", "true")
    return f"{' '.join(answer.stderr.split())} ({' '.join(words)})" if answer.returncode else ""
