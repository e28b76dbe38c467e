"""Finds what would fail in a job, before any is queued."""

import importlib.metadata
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from luciola.campaign import driver
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.launcher import slurm
from luciola.launcher.jobs import after_setup, mpi_launcher, ranks
from luciola.launcher.profiles import QUEUED_RULES, Profile

_LAUNCHERS = ("srun", "mpirun", "mpiexec")


def check(campaign: Campaign, profile: Profile, in_conda: bool = False) -> None:
    """Raise with every problem of the profile and this site."""
    problems = [
        f"{rule}: {problem}"
        for rule in QUEUED_RULES
        for problem in (
            *_shape_problems(rule, profile),
            *_software_problems(rule, campaign, profile.resources(rule), in_conda),
            *_queue_problems(rule, campaign, profile),
        )
    ]
    if problems:
        raise LuciolaError(
            f"with the profile {profile.path}, jobs would fail:\n  " + "\n  ".join(problems)
        )


def notes(campaign: Campaign, profile: Profile) -> Iterator[str]:
    """What would run, but waste the allocation."""
    if ranks(profile.resources("label")) > 1 and not campaign.target.programs():
        yield f"label asks for MPI ranks, which {campaign.settings.target.calculator} leaves idle"
    cpu_only = _torch_lacks_cuda() or campaign.settings.surrogate.device == "cpu"
    for rule in QUEUED_RULES[1:]:
        if cpu_only and _wants_gpu(profile.resources(rule)):
            yield f"{rule} asks for a GPU, but this torch or surrogate.device keeps to the CPU"


def _torch_lacks_cuda() -> bool:
    return "+cpu" in importlib.metadata.version("torch")


def _wants_gpu(resources: Mapping[str, Any]) -> bool:
    return bool(resources.get("gpu")) or "gpu" in str(resources.get("gres", ""))


def _shape_problems(rule: str, profile: Profile) -> Iterator[str]:
    resources = profile.resources(rule)
    counts = [resources[name] for name in ("tasks", "tasks_per_node") if resources.get(name)]
    if not resources.get("mpi"):
        if counts not in ([], [1]):
            yield "several tasks need a launcher, such as `mpi: srun`"
    elif rule == "train":
        yield "runs as one process; remove `mpi`"
    elif len(counts) != 1 or not isinstance(counts[0], int) or counts[0] < 2:
        yield "`mpi` needs either `tasks` or `tasks_per_node`, above 1"
    elif profile.uses_slurm and _wants_gpu(resources):
        yield "with `mpi`, ask for GPUs as `slurm_extra: --gpus-per-task=1`"
    elif profile.uses_slurm and profile.group(rule):
        yield "`mpi` needs a job of its own; remove the rule from `groups`"


def _in_shell(resources: Mapping[str, Any], line: str) -> subprocess.CompletedProcess[str]:
    script = "set -e\n" + after_setup(resources, line)
    return subprocess.run(
        ["bash", "-c", script], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )


def _software_problems(
    rule: str, campaign: Campaign, resources: Mapping[str, Any], in_conda: bool
) -> Iterator[str]:
    if resources.get("setup") and (setup := _in_shell(resources, "true")).returncode:
        yield f"`setup` failed: {setup.stderr.strip()}"
        return
    labellers = [campaign, *campaign.second_targets.values()] if rule == "label" else []
    programs = sorted({words[0] for each in labellers for words in each.target.programs()})
    launcher = mpi_launcher(resources)[:1]
    if launcher and any(program.endswith(_LAUNCHERS) for program in programs):
        yield "the profile starts the ranks; remove the launcher from target.options.command"
    if in_conda:  # the environments do not exist yet
        return
    for program in programs + launcher:
        if _in_shell(resources, f'test -x "$(command -v -- {shlex.quote(program)})"').returncode:
            yield f"cannot find `{program}`; give its path, or load its module in `setup`"
    if launcher and rule == "search":
        code = "import mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI"
        if (trial := _in_shell(resources, shlex.join([sys.executable, "-c", code]))).returncode:
            yield f"MPI ranks need mpi4py and an MPI library: ...{trial.stderr.strip()[-200:]}"
    needs_cuda = rule != "label" and campaign.settings.surrogate.device == "cuda"
    if needs_cuda and _torch_lacks_cuda():
        yield "surrogate.device is cuda, but this torch was built without it"


def _queue_problems(rule: str, campaign: Campaign, profile: Profile) -> Iterator[str]:
    if not profile.uses_slurm:
        return
    if (
        rule != "label"
        and campaign.settings.surrogate.device == "cuda"
        and not _wants_gpu(profile.resources(rule))
    ):
        yield "surrogate.device is cuda, but the profile asks for no GPU"
    # Retries ask for more, and one that no partition can hold would wait for ever.
    for attempt in (1, driver.attempts(campaign)):
        resources = profile.resources(rule, attempt)
        together = [
            r for r in QUEUED_RULES if profile.group(r) and profile.group(r) == profile.group(rule)
        ]
        times = [profile.resources(member, attempt).get("runtime") for member in together]
        if times and all(isinstance(minutes, int) for minutes in times):
            resources["runtime"] = sum(filter(None, times))
        if objection := slurm.objection(resources, profile.threads(rule)):
            yield f"Slurm refuses attempt {attempt}: {objection}"
            return
