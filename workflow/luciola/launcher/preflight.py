"""Finds what would fail in a job, before any is queued."""

import importlib.metadata
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Iterator, Mapping
from typing import Any

from luciola.campaign import driver
from luciola.campaign.state import Campaign
from luciola.errors import LuciolaError
from luciola.launcher.jobs import after_setup, mpi_launcher, ranks
from luciola.launcher.profiles import Profile

_LAUNCHERS = ("srun", "mpirun", "mpiexec")
_COUNTS = ("tasks", "tasks_per_node", "nodes", "cpus_per_task", "mem_mb", "mem_mb_per_cpu")


def check(campaign: Campaign, profile: Profile, in_conda: bool = False) -> None:
    """Raise with every problem of the profile and this site."""
    rules = ["label", "train", "search"]
    rules += ["validation_run"] * bool(campaign.settings.validation.models)
    problems = list(_missing_tools(profile, in_conda)) or [
        f"{rule}: {problem}"
        for rule in rules
        for problem in _problems(rule, campaign, profile, in_conda)
    ]
    if problems:
        raise LuciolaError(
            f"with the profile {profile.path}, jobs would fail:\n  " + "\n  ".join(problems)
        )


def notes(campaign: Campaign, profile: Profile) -> Iterator[str]:
    """What would run, but waste the allocation; and what only a study would meet."""
    label = profile.resources("label")
    if ranks(label) > 1 and not campaign.target.programs():
        yield f"label asks for MPI ranks, which {campaign.settings.target.calculator} leaves idle"
    elif profile.uses_slurm and label.get("mpi") and not label.keys() & {"nodes", "tasks_per_node"}:
        yield "label sets no `nodes`, so Slurm may scatter its ranks over many"
    cpu_only = _torch_lacks_cuda() or campaign.settings.surrogate.device == "cpu"
    for rule in ("train", "search"):
        if cpu_only and _wants_gpu(profile.resources(rule)):
            yield f"{rule} asks for a GPU, but this torch or surrogate.device keeps to the CPU"
    if profile.uses_slurm and profile.option("executor_settings").array_jobs:
        yield "`slurm-array-jobs` is ignored, and each job is submitted singly"
    if profile.uses_slurm:
        for problem in _problems("study_run", campaign, profile, in_conda=True):
            yield f"`luciola study` would fail. study_run: {problem}"


def _missing_tools(profile: Profile, in_conda: bool) -> Iterator[str]:
    for tool in ("sbatch", "squeue", "scancel") if profile.uses_slurm else ():
        if not shutil.which(tool):
            yield f"`{tool}` is not installed here; is this a login node?"
    # As Snakemake looks for it, since it may be a shell function.
    wants_conda = in_conda and not profile.option("conda-base-path")
    if wants_conda and _in_shell({}, "type conda").returncode:
        yield "conda environments need `conda`, which is not on PATH"


def _problems(rule: str, campaign: Campaign, profile: Profile, in_conda: bool) -> Iterator[str]:
    try:
        _require_types(resources := profile.resources(rule))
        yield from _shape_problems(rule, profile)
        yield from _software_problems(rule, campaign, resources, in_conda)
        yield from _queue_problems(rule, campaign, profile)
    except LuciolaError as error:
        yield str(error)


def _require_types(resources: Mapping[str, Any]) -> None:
    for name in _COUNTS:
        # Slurm reads a unit after this one.
        has_unit = name == "mem_mb_per_cpu" and re.fullmatch(
            r"\d+[KMGT]B?", str(resources.get(name)), re.I
        )
        if not (has_unit or isinstance(resources.get(name, 1), int)):
            raise LuciolaError(f"`{name}` needs a whole number, not {resources[name]!r}")
    for name in ("mpi", "slurm_extra"):
        try:
            shlex.split(resources.get(name) or "")
        except ValueError, AttributeError:
            raise LuciolaError(f"cannot read `{name}` as words: {resources[name]!r}") from None


def _torch_lacks_cuda() -> bool:
    return "+cpu" in importlib.metadata.version("torch")


def _needs_cuda(rule: str, campaign: Campaign) -> bool:
    return rule in ("train", "search") and campaign.settings.surrogate.device == "cuda"


def _wants_gpu(resources: Mapping[str, Any]) -> bool:
    return bool(resources.get("gpu")) or "gpu" in str(resources.get("gres", ""))


def _shape_problems(rule: str, profile: Profile) -> Iterator[str]:
    resources = profile.resources(rule)
    counts = [resources[name] for name in ("tasks", "tasks_per_node") if resources.get(name)]
    if not resources.get("mpi"):
        if counts not in ([], [1]):
            yield "several tasks need a launcher, such as `mpi: srun`"
    elif rule not in ("label", "search"):
        yield "runs as one process; remove `mpi`"
    elif len(counts) != 1 or counts[0] < 2:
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
    if _needs_cuda(rule, campaign) and _torch_lacks_cuda():
        yield "surrogate.device is cuda, but this torch was built without it"


def _queue_problems(rule: str, campaign: Campaign, profile: Profile) -> Iterator[str]:
    if not profile.uses_slurm:
        return
    from luciola.launcher import submission  # which imports Snakemake

    if _needs_cuda(rule, campaign) and not _wants_gpu(profile.resources(rule)):
        yield "surrogate.device is cuda, but the profile asks for no GPU"
    # Retries ask for more, and one that no partition can hold would wait for ever.
    for attempt in (1, driver.attempts(campaign)):
        submission.try_out(profile, rule, attempt)
