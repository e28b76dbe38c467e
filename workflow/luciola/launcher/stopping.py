"""Ending a campaign early. Finished calls are kept, and the same command resumes."""

import shutil
import signal
import subprocess
import time
from contextlib import suppress

import psutil

from luciola.campaign import driver
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.launcher import slurm

_PATIENCE = 300  # seconds; a file server may take a minute to show the request to another host


def wind_down(process: subprocess.Popen[bytes], gently: bool) -> None:
    """End Snakemake, and its local jobs, which it would wait for."""
    jobs: set[psutil.Process] = set()
    for step in (*([signal.SIGINT, None, None] if gently else []), signal.SIGKILL):
        with suppress(psutil.NoSuchProcess):
            if process.poll() is None:
                jobs.update(psutil.Process(process.pid).children(recursive=True))
        if step:
            process.send_signal(step)
        with suppress(subprocess.TimeoutExpired):
            process.wait(1 if step else 10)
        for job in jobs:
            with suppress(psutil.NoSuchProcess):
                job.terminate()


def stop(campaign: Campaign) -> None:
    """From any host that sees the folder: end the driver, then cancel what is still queued."""
    if lease := driver.running_driver(campaign):
        lease.ask_to_stop()
        deadline = time.monotonic() + _PATIENCE
        while lease.is_held():
            if time.monotonic() > deadline:
                who = "process {pid} on {host}".format_map(lease.owner)
                raise LuciolaError(f"asked to stop, but {who} runs on")
            time.sleep(0.5)
    if (campaign.folder.root / "logs/slurm").exists() and shutil.which("squeue"):
        slurm.cancel_jobs(campaign.folder)
