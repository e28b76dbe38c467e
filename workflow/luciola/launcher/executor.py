"""Luciola's executor for `executor: slurm`. The Slurm plugin gives it settings and log upkeep."""

import asyncio
import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_slurm as plugin
from snakemake_interface_executor_plugins.executors.base import AbstractExecutor, SubmittedJobInfo
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from luciola.campaign.folder import Folder
from luciola.launcher import slurm, submission

ExecutorSettings, common_settings = plugin.ExecutorSettings, plugin.common_settings
_LONGEST_PAUSE = 180  # seconds between two looks at the queue


def register() -> None:
    """Take the plugin's name. Snakemake looks it up after it has read the Snakefile."""
    ExecutorPluginRegistry().register_plugin(plugin.__name__, sys.modules[__name__])
    assert ExecutorPluginRegistry().get_plugin("slurm").executor is Executor


class Executor(plugin.Executor):
    # Singly: arrays need the job-step executor, and with `mpi` they run the wrong job.
    run_jobs = AbstractExecutor.run_jobs

    def __init__(self, workflow: Any, logger: Any) -> None:
        # Inside a job the plugin would delete every SLURM_ variable, SLURM_CONF too.
        for name in os.environ.keys() - slurm.outside_any_job().keys():
            del os.environ[name]
        self._clusters: set[str] = set()
        self._broken_nodes: set[str] = set()
        super().__init__(workflow, logger)

    @property
    def tmpdir(self) -> str:
        """It reaches the job's shell in quotes that `$()` in the folder's name would break."""
        return os.path.relpath(super().tmpdir)

    def additional_general_args(self) -> str:
        """The job-step executor would strip SLURM_CONF, and what MPI launchers go by."""
        return "--executor local"

    def run_job(self, job: Any) -> None:
        kind, wildcards = "group" if job.is_group() else "rule", plugin.get_job_wildcards(job)
        logs = self.slurm_logdir / f"{kind}_{job.name}" / wildcards
        try:
            logs.mkdir(parents=True, exist_ok=True)
            words = submission.command(
                job, self.executor_settings, self.run_uuid, logs, self._broken_nodes
            )
            number, cluster = submission.submit(words, self.format_job_exec(job))
        except Exception as error:  # the other jobs go on
            self._broken_nodes.clear()  # they may be the only ones that can run it
            self.report_job_error(SubmittedJobInfo(job), refusal=str(error))
            return
        self._clusters.add(cluster)
        if cluster:
            slurm.remember_cluster(Folder(Path.cwd()), cluster)
        aux = {"cluster": cluster, "log": logs / f"{number}.log"}
        self.logger.info(f"Job {job.jobid} is Slurm's {number}, and writes to {aux['log']}")
        self.report_job_submission(SubmittedJobInfo(job, number, aux))

    async def check_active_jobs(self, jobs: list[Any]) -> AsyncIterator[Any]:
        """By `squeue`, since `sacct` needs accounting. If Slurm is silent, its jobs are kept."""
        running = list(jobs)
        for cluster in {job.aux["cluster"] for job in jobs}:
            try:
                async with self.status_rate_limiter:
                    rows = slurm.listing(cluster, "--states=all", f"--name={self.run_uuid}")
            except slurm.QueueError as error:
                self.logger.warning(str(error))
                continue
            seen = {row.number: row for row in rows}
            for job in jobs:
                if job.aux["cluster"] == cluster and self._ended(job, seen.get(job.external_jobid)):
                    running.remove(job)
        pause = self.executor_settings.init_seconds_before_status_checks
        if running and running == jobs:
            step = self.workflow.remote_execution_settings.seconds_between_status_checks
            pause = self.next_seconds_between_status_checks + step
        self.next_seconds_between_status_checks: int = min(pause, _LONGEST_PAUSE)
        for job in running:
            yield job

    def _ended(self, job: Any, row: slurm.Job | None) -> bool:
        """Tell Snakemake if so. A job that Slurm has forgotten is judged by its outputs."""
        if row is None or row.state == "COMPLETED":
            if row and not self.executor_settings.keep_successful_logs:
                with suppress(OSError):
                    job.aux["log"].unlink()
            self.report_job_success(job)
            return True
        if row.state == "NODE_FAIL":
            self._broken_nodes.add(row.nodes)
            if self.executor_settings.requeue:
                return False
        if row.state in slurm.FAILURES:
            self.report_job_error(job, aux_logs=[str(job.aux["log"])], state=row.state)
        return row.state in slurm.FAILURES

    async def sleep(self) -> None:
        """In short naps, since Snakemake cannot end before the pause does."""
        end = time.monotonic() + self.next_seconds_between_status_checks
        while self.wait and time.monotonic() < end:
            await asyncio.sleep(0.2)

    def cancel_jobs(self, jobs: list[Any]) -> None:
        """By name, since `jobs` lacks those that are being looked up."""
        for cluster in self._clusters:
            with suppress(slurm.QueueError):
                slurm.cancel(slurm.listing(cluster, f"--name={self.run_uuid}"))
