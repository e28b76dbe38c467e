"""How a rule's resources become the shell command of its job."""

import shlex
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from luciola.launcher import warm
from luciola.launcher.layout import workflow_root
from luciola.parallel import LAUNCHER, RANKS, threads_that_sleep

# Jobs pass through /bin/sh, and dash drops the exported function `module`.
_MODULES = 'type module >/dev/null 2>&1 || [ -z "$MODULESHOME" ] || . "$MODULESHOME/init/bash"'


def ranks(resources: Mapping[str, Any]) -> int:
    if not resources.get("mpi"):
        return 1
    return resources.get("tasks") or resources.get("tasks_per_node", 1) * resources.get("nodes", 1)


def mpi_launcher(resources: Mapping[str, Any], threads: int = 1) -> list[str]:
    """`threads` are the CPUs that Slurm gave each rank, unless `cpus_per_task` says otherwise."""
    if not resources.get("mpi"):
        return []
    words, cpus = shlex.split(resources["mpi"]), resources.get("cpus_per_task") or threads
    programs = [Path(word).name for word in words]
    # Since Slurm 22.05 it does not inherit them. The user's own -c comes later, and so wins.
    if "srun" in programs and cpus > 1:
        after = programs.index("srun") + 1
        words[after:after] = ["-c", str(cpus)]
    return [*words, "-n", str(ranks(resources))]


def command(step: str, resources: Mapping[str, Any], in_conda: bool, threads: int = 1) -> str:
    """`label` runs once and starts its program on the ranks; `search` runs on all of them."""
    words = [
        "python" if in_conda else sys.executable,
        str(workflow_root() / "scripts/step.py"),
        step,
    ]
    launcher, variables = mpi_launcher(resources, threads), {RANKS: str(ranks(resources))}
    each = resources.get("cpus_per_task")
    if launcher and step == "search":
        words = launcher + words
    elif launcher:
        variables[LAUNCHER] = shlex.join(launcher)
        # A rule's threads may stand for all the ranks, so that a workstation is not overbooked.
        each = each or 1
    if each and each > 0:
        variables |= {f"{x}_NUM_THREADS": str(each) for x in ("OMP", "OPENBLAS", "MKL")}
    if step != "label":
        variables |= threads_that_sleep()
    if in_conda or launcher or resources.get("setup"):  # the warm process has no such environment
        variables[warm.ADDRESS] = ""
    settings = [f"{name}={value}" for name, value in variables.items()]
    return after_setup(resources, shlex.join(["env", *settings, *words]))


def after_setup(resources: Mapping[str, Any], line: str) -> str:
    """`setup` is the site's own shell text. Module loads tend to read unset variables."""
    setup = str(resources.get("setup") or "").strip()
    return f"set +u\n{_MODULES}\n{setup}\n{line}" if setup else line
