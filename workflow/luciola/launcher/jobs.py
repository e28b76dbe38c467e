"""How a rule's resources become the shell command of its job."""

import shlex
import sys
from collections.abc import Mapping
from typing import Any

from luciola.launcher.layout import workflow_root
from luciola.parallel import LAUNCHER, RANKS, threads_that_sleep

# Jobs pass through /bin/sh, and dash drops the exported function `module`.
_MODULES = 'type module >/dev/null 2>&1 || [ -z "$MODULESHOME" ] || . "$MODULESHOME/init/bash"'


def ranks(resources: Mapping[str, Any]) -> int:
    if not resources.get("mpi"):
        return 1
    return resources.get("tasks") or resources.get("tasks_per_node", 1) * resources.get("nodes", 1)


def mpi_launcher(resources: Mapping[str, Any]) -> list[str]:
    """With an explicit count: a job loses the variables that a bare `srun` would take it from."""
    if not resources.get("mpi"):
        return []
    return [*shlex.split(resources["mpi"]), "-n", str(ranks(resources))]


def command(step: str, resources: Mapping[str, Any], in_conda: bool) -> str:
    """`label` runs once and starts its program on the ranks; `search` runs on all of them."""
    words = ["python" if in_conda else sys.executable, str(workflow_root() / f"scripts/{step}.py")]
    launcher, variables = mpi_launcher(resources), {RANKS: str(ranks(resources))}
    if launcher and step == "search":
        words = launcher + words
    elif launcher:
        # `threads` may stand for all the ranks, to keep a local machine from being overbooked.
        each = resources.get("cpus_per_task", 1)
        libraries = ("OMP", "OPENBLAS", "MKL")
        variables |= {
            LAUNCHER: shlex.join(launcher),
            **{f"{x}_NUM_THREADS": each for x in libraries},
        }
    if step != "label":
        variables |= threads_that_sleep()
    settings = [f"{name}={value}" for name, value in variables.items()]
    return after_setup(resources, shlex.join(["env", *settings, *words]))


def after_setup(resources: Mapping[str, Any], line: str) -> str:
    """`setup` is the site's own shell text. Module loads tend to read unset variables."""
    setup = str(resources.get("setup") or "").strip()
    return f"set +u\n{_MODULES}\n{setup}\n{line}" if setup else line
