"""A user's profile for the Slurm that `.ci/slurm` starts. A site's own is never used."""

import os
import re
import shlex
import shutil

import pytest
import yaml

from helpers import ROOT
from luciola.campaign.folder import Folder
from luciola.launcher.slurm import job_prefix
from running import command, run

needs_slurm = pytest.mark.skipif(
    not os.environ.get("LUCIOLA_TEST_SLURM"), reason="no test Slurm; .ci/slurm starts one"
)


def slurm_command(folder, config, options=None, **rules):
    """The shipped profile, filled in as a user would. `options` replace its top-level keys."""
    profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
    profile["default-resources"] |= {"slurm_partition": "cpu", "slurm_account": "chemistry"}
    profile["set-resources"]["label"]["tasks"] = 2
    profile["set-threads"] = dict.fromkeys(profile["set-threads"], 1)
    profile |= {"slurm-init-seconds-before-status-checks": 1, "seconds-between-status-checks": 0}
    for rule, resources in rules.items():
        asked = profile["set-resources"].get(rule, {}) | resources
        profile["set-resources"][rule] = {k: v for k, v in asked.items() if v is not None}
    (folder / "profile").mkdir(exist_ok=True)
    (folder / "profile/config.yaml").write_text(yaml.dump(profile | (options or {})))
    return command(folder, config, "--profile", folder / "profile")


def as_check(words, *more):
    return [*words[:3], "check", *words[4:], *more]


def records(folder, rule):
    """Slurm's own account of the campaign's jobs for one rule."""
    lines = run(["scontrol", "--oneliner", "show", "job"]).splitlines()
    prefix = job_prefix(Folder(folder / "out"))
    mine = [line for line in lines if prefix in line and f"Comment=rule_{rule}" in line]
    return [dict(re.findall(r"(\S+?)=(\S*)", line)) for line in mine]


def intercept(folder, monkeypatch, program, script):
    """Put a bash script before one of Slurm's commands, which it calls as `$real`."""
    path, real = folder / "bin" / program, shlex.quote(shutil.which(program))
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/bash\nset -o pipefail\nreal={real} notes={path}.log\n{script}\n")
    path.chmod(0o755)
    monkeypatch.setenv("PATH", f"{path.parent}:{os.environ['PATH']}")


def noted(folder, program):
    """The lines that such a script has written to `$notes`."""
    path = folder / f"bin/{program}.log"
    return path.read_text().splitlines() if path.exists() else []


def cancel_leftovers(folder):
    """Of every campaign under the folder."""
    for job in (job for out in folder.rglob("out") for job in records(out.parent, "")):
        if job["JobState"] in ("PENDING", "RUNNING"):
            run(["scancel", job["JobId"]])
