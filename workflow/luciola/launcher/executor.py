"""Mends what would stop or hang a campaign in snakemake-executor-plugin-slurm 2.8."""

import os
from collections.abc import AsyncIterator
from typing import Any


def mend_slurm_executor() -> None:
    import snakemake_executor_plugin_slurm as plugin

    # It vets accounts with `sacctmgr`, guesses them with `sacct`, and gives up where a site has
    # neither. `sbatch` checks the account itself.
    plugin.validate_account = lambda account, logger: account
    plugin.get_account = lambda logger: None

    # This path reaches the job's shell in quotes that `$()` in the folder's name would break.
    tmpdir = plugin.Executor.tmpdir
    plugin.Executor.tmpdir = property(lambda executor: os.path.relpath(tmpdir.fget(executor)))

    # It waits for ever for a job that was preempted without a requeue, or that Slurm forgot
    # between two polls. With that mended, it need not turn to `sacct` where MinJobAge is short.
    plugin.get_min_job_age = lambda: 10**6
    query, check = plugin.query_job_status, plugin.Executor.check_active_jobs
    awaited: list[str] = []

    async def query_job_status(command: str, logger: Any) -> Any:
        states, seconds = await query(command, logger)
        if states is not None and command.startswith("squeue"):
            # For UNKNOWN it goes by the job's outputs.
            states = dict.fromkeys(awaited, "UNKNOWN") | states
            states = {job: "CANCELLED" if s == "PREEMPTED" else s for job, s in states.items()}
        return states, seconds

    async def check_active_jobs(executor: Any, jobs: list[Any]) -> AsyncIterator[Any]:
        awaited[:] = [job.external_jobid for job in jobs]
        async for job in check(executor, jobs):
            yield job

    plugin.query_job_status, plugin.Executor.check_active_jobs = query_job_status, check_active_jobs
