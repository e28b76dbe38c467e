"""The `sbatch` command of a job, for a run and for the check before it."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from snakemake.iocontainers import ResourceList
from snakemake.logging import logger
from snakemake_executor_plugin_slurm import partitions, submit_string, utils, validation

from luciola.errors import LuciolaError
from luciola.launcher import needs, slurm
from luciola.launcher.profiles import Profile

# The plugin's word for an option that it sets itself, and the resource that steers it.
_NAMES = {
    "account": "slurm_account", "partition": "slurm_partition", "quality of service": "qos",
    "memory": "mem_mb", "memory per CPU": "mem_mb_per_cpu", "runtime/time limit": "runtime",
    "number of tasks": "tasks", "tasks per GPU": "tasks_per_gpu", "number of nodes": "nodes",
    "CPUs per task": "cpus_per_task", "CPUs per GPU": "cpus_per_gpu", "GPU allocation": "gpu",
    "node constraints": "constraint", "cluster specification": "clusters",
    "generic resources (GRES)": "gres",
}  # fmt: skip


def _request(profile: Profile, rule: str, attempt: int) -> dict[str, Any]:
    """A group's rules run in turn in one job: their times add up, and the largest number counts."""
    group = profile.group(rule)
    members = [each for each in needs.THREADS if group and profile.group(each) == group] or [rule]
    merged: dict[str, Any] = {}
    for member in members:
        own = profile.resources(member, attempt) | {"_cores": profile.threads(member, attempt)}
        for name, value in own.items():
            if isinstance(value, int) and isinstance(before := merged.get(name, 0), int):
                merged[name] = before + value if name == "runtime" else max(before, value)
            elif merged.setdefault(name, value) != value:
                raise LuciolaError(
                    f"shares one job with its group `{group}`, whose rules differ in `{name}`; "
                    "give them the same, or remove `groups`"
                )
    return merged


def _vet_extra(extra: str) -> None:
    for pattern, meaning in validation.get_forbidden_slurm_options().items():
        if found := re.search(pattern, extra):
            advice = f"use the resource `{_NAMES[meaning]}`" if meaning in _NAMES else "remove it"
            raise LuciolaError(
                f"Snakemake forbids `{found[0].strip('= ')}` in `slurm_extra`; {advice}"
            )


def _partition(job: Any, settings: Any) -> Any:
    """A table of partitions chooses one, unless the job names one that its cluster has."""
    asked, named = job.resources, job.resources.get("slurm_partition")
    if not (path := settings.partition_config or os.environ.get("SNAKEMAKE_SLURM_PARTITIONS")):
        return named
    table = partitions.read_partition_file(Path(path))
    cluster = asked.get("slurm_cluster") or asked.get("cluster") or asked.get("clusters")
    home = next((each.partition_cluster for each in table if each.name == named), None)
    fits = named and not (cluster and home and home != cluster)
    return named if fits else partitions.get_best_partition(table, job, logger)


def command(job: Any, settings: Any, name: str, logs: Path, avoid: Iterable[str] = ()) -> list[str]:
    """Accounts and partitions are neither vetted nor guessed: `sbatch` knows its own."""
    _vet_extra(str(job.resources.get("slurm_extra", "")))
    accounts = str(job.resources.get("slurm_account") or "").replace(",", " ").split()
    excluded = [each.replace(" ", "") for each in (settings.exclude_failed_nodes, *avoid) if each]
    wildcards = utils.get_job_wildcards(job)
    try:
        partition = _partition(job, settings)
        fields = {
            "run_uuid": name,
            "slurm_logfile": str(logs).replace("%", "%%") + "/%j.log",
            "comment_str": f"rule_{job.name}" + (wildcards and f"_wildcards_{wildcards}"),
            "account": shlex.join(["-A", accounts[0]]) if accounts else "",
            "partition": shlex.join(["-p", str(partition)]) if partition else "",
            "workdir": "",
        }
        line = submit_string.get_submit_command(job, fields, settings, excluded)
        return shlex.split(line + utils.set_gres_string(job))
    except Exception as error:  # a value of the wrong type raises whatever it happens to
        raise LuciolaError(f"Snakemake cannot submit it: {error}") from None


def submit(words: list[str], line: str) -> tuple[str, str]:
    """The job's number, and the cluster if a resource, an option or a variable chose one."""
    script = f"#!/bin/sh\n{line}\n"
    answer = slurm.call(*words, f"--chdir={Path.cwd()}", "/dev/stdin", script=script)
    if answer.returncode or "submission failed" in answer.stderr:
        raise LuciolaError(f"Slurm refused a job. {' '.join(answer.stderr.split())}")
    said = answer.stdout.strip()  # to which a site's wrapper may have added
    number = validation.validate_or_get_slurm_job_id(said.split(";")[0], said)
    named = re.search(rf"^{number};([\w.-]+)$", said, re.MULTILINE)
    return number, named[1] if named else ""


def try_out(profile: Profile, rule: str, attempt: int) -> None:
    """Raise if the executor or Slurm would refuse the job. Nothing is queued."""
    asked = ResourceList(fromdict=_request(profile, rule, attempt))
    job = SimpleNamespace(name=rule, resources=asked, threads=asked.get("_cores"))
    words = command(job, profile.option("executor_settings"), "check", Path())
    answer = slurm.call(words[0], "--test-only", *words[1:], "--wrap", "true")
    if answer.returncode:
        reason, options = " ".join(answer.stderr.split()), words[words.index("--comment") + 2 :]
        raise LuciolaError(f"Slurm refuses attempt {attempt}: {reason} ({' '.join(options)})")
