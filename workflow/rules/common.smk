import sys
from pathlib import Path

# A clone works without installing the library.
sys.path.insert(0, str(Path(workflow.basedir) / "workflow"))

from luciola.campaign.folder import CALLS, CANDIDATES, JOB, MODEL, PLAN, RESULTS
from luciola.campaign.loop import Loop

loop = Loop.open(config, workflow.configfiles, workflow.is_main_process)


wildcard_constraints:
    round=r"\d+",
    job=r"\d+",


def entry(step):
    """The command that runs one of scripts/."""
    return [sys.executable, str(Path(workflow.basedir) / "scripts" / f"{step}.py")]


def last_plan(wildcards):
    return loop.last_plan(checkpoints)
