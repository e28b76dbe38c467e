import sys
from pathlib import Path

from snakemake.settings.types import DeploymentMethod

# A clone works without installing the library.
sys.path.insert(0, str(Path(str(workflow.current_basedir)).parent))

from luciola.campaign.folder import CALLS, CANDIDATES, JOB, LANDSCAPE, MODEL, PLAN, RESULTS
from luciola.campaign.folder import STUDY_MARK, STUDY_RUN, TABLES, VALIDATION_MARK, VALIDATION_RUN
from luciola.launcher.graph import Graph, users_files
from luciola.launcher import jobs, layout, needs

loop = Graph.open(
    config, workflow.configfiles, workflow.is_main_process, workflow.output_settings.dryrun
)

# Every run may bring a new file with the same settings, so its age says nothing.
CONFIG = [*map(ancient, users_files(workflow.configfiles))]


wildcard_constraints:
    round=r"\d+",
    job=r"\d+",
    key=r"[0-9a-f]+",
    replicate=r"\d+",
    formula=r"(\w+/)?",


def entry(step):
    """The shell text that runs one of scripts/ with a job's resources."""
    in_conda = DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method
    # In a queue's job the threads are each rank's. On a workstation they may be all the ranks'.
    return lambda wildcards, resources, threads: jobs.command(
        step, dict(resources.items()), in_conda, threads if workflow.remote_exec else 1
    )


def growing(rule_name, resource):
    """A resource of which each retry asks for more."""
    return lambda wildcards, attempt: needs.resources(rule_name, attempt)[resource]


def last_plan(wildcards):
    return loop.last_plan(checkpoints)


def report_inputs(wildcards):
    return loop.report_inputs(checkpoints)


def label_environment(wildcards):
    return str(layout.workflow_root() / f"envs/{loop.label_environment(wildcards)}.yaml")


def results(wildcards):
    return loop.results(checkpoints)


def study_model(wildcards):
    return [*map(ancient, loop.study_model(checkpoints))]


def study_runs(wildcards):
    return loop.study_files(checkpoints)[1]


def study_mark(wildcards):
    return loop.study_files(checkpoints)[0]
