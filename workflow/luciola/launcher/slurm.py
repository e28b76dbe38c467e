"""A campaign's jobs in Slurm's queue, on whichever cluster and partition they are."""

import getpass
import hashlib
import os
import subprocess
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from luciola.campaign.folder import Folder
from luciola.errors import LuciolaError

# These tell how to reach Slurm and start ranks at a site, not what one job was given.
_OF_THE_SITE = (
    "SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "SLURM_JWT", "SLURM_SACK_SOCKET",
    "SLURM_MPI_TYPE", "SLURM_UMASK",
)  # fmt: skip
_OF_A_JOB = ("SLURM_", "SRUN_", "PMI_", "PMIX_RANK", "PMIX_NAMESPACE", "PMIX_SERVER_")
_FILTERS = ("SQUEUE_", "SCANCEL_")  # a user's defaults, which would hide jobs from us
# A preempted job that Slurm requeues is PENDING again, so PREEMPTED is final.
FAILURES = (
    "BOOT_FAIL", "CANCELLED", "DEADLINE", "FAILED", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED",
    "TIMEOUT",
)  # fmt: skip


class QueueError(LuciolaError):
    """Slurm did not answer, which says nothing about its jobs."""


class Job(NamedTuple):
    cluster: str  # empty for the one that Slurm's commands reach by default
    number: str
    state: str
    nodes: str
    name: str


def job_prefix(folder: Folder) -> str:
    return "luciola-" + hashlib.sha256(bytes(folder.root.resolve())).hexdigest()[:10]


def outside_any_job() -> dict[str, str]:
    """The environment without the controller's own allocation, which its jobs would inherit."""
    dropped = _OF_A_JOB if "SLURM_JOB_ID" in os.environ else ()
    return {k: v for k, v in os.environ.items() if k in _OF_THE_SITE or not k.startswith(dropped)}


def call(*words: str, script: str = "") -> subprocess.CompletedProcess[str]:
    environment = {k: v for k, v in outside_any_job().items() if not k.startswith(_FILTERS)}
    try:
        return subprocess.run(words, input=script, capture_output=True, text=True, env=environment)
    except FileNotFoundError:
        raise LuciolaError(f"`{words[0]}` is not installed here; is this a login node?") from None


def _register(folder: Folder) -> Path:
    """One empty file for each other cluster that may hold jobs: `luciola stop` has no profile."""
    return folder.root / "logs/slurm/clusters"


def remember_cluster(folder: Folder, cluster: str) -> None:
    _register(folder).mkdir(parents=True, exist_ok=True)
    (_register(folder) / cluster).touch()


def forget_clusters(folder: Folder) -> None:
    for path in _register(folder).glob("*"):
        path.unlink(missing_ok=True)


def listing(cluster: str, *filters: str) -> list[Job]:
    """The user's jobs. Without `--all`, those in a hidden partition would be left out."""
    where = f"--clusters={cluster}" if cluster else "--federation"
    words = ["--noheader", "--all", where, f"--user={getpass.getuser()}", "--format=%i|%T|%N|%j"]
    answer = call("squeue", *words, *filters)
    if answer.returncode:
        raise QueueError(f"squeue failed: {answer.stderr.strip()}")
    rows = (line.strip().split("|", 3) for line in answer.stdout.splitlines())
    # A cluster's name may head the rows, and a federation revokes a job's spare copies.
    return [Job(cluster, *row) for row in rows if len(row) == 4 and row[1] != "REVOKED"]


def _patient_listing(folder: Folder, cluster: str) -> list[Job]:
    for pause in (2, 10, 30):  # a busy controller times out now and then
        with suppress(QueueError):
            return listing(cluster)
        time.sleep(pause)
    try:
        return listing(cluster)
    except QueueError as error:
        advice = f"\nIf no job is left on that cluster, delete {_register(folder) / cluster}"
        raise LuciolaError(f"{error}{advice if cluster else ''}") from None


def queued(folder: Folder) -> list[Job]:
    """The campaign's waiting and running jobs."""
    clusters = ["", *sorted(path.name for path in _register(folder).glob("*"))]
    jobs = (job for cluster in clusters for job in _patient_listing(folder, cluster))
    return [job for job in jobs if job.name.startswith(job_prefix(folder))]


def wait_for_jobs(folder: Folder, give_up: Callable[[], bool] = lambda: False) -> None:
    start = time.monotonic()
    while queued(folder) and not give_up():
        time.sleep(min(1 + (time.monotonic() - start) / 20, 20))


def cancel(jobs: list[Job]) -> None:
    """Each on its own cluster: elsewhere its number is another job's."""
    for cluster in {job.cluster for job in jobs}:
        where = [f"--clusters={cluster}"] if cluster else []
        call("scancel", *where, *(job.number for job in jobs if job.cluster == cluster))


def cancel_jobs(folder: Folder) -> None:
    if jobs := queued(folder):
        cancel(jobs)
        wait_for_jobs(folder)
