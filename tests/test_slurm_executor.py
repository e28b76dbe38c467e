"""The executor and the events, with scripts in place of Slurm's commands."""

import json
import os
import shlex
import sys

import pytest
import yaml

from helpers import ROOT
from running import command, run
from slurm_site import as_check

CONFIG = {
    "system": {"formula": "Cu4"},
    "target": {"calculator": "emt", "retries": 0},
    "budget": {"target_calls": 1},
    "verification": {"isomers": 0},
    "landscape": {"structures": 0},
}
FIRST_JOB = "rounds/0000/jobs/0.h5"
NOTE = '[ $1 != --test-only ] || exit 0; cat >$notes.script; echo "${@@Q}" >>$notes; '
ACCEPT = 'echo "Quota: 12% used"; wc -l <$notes'


@pytest.fixture
def pretend(tmp_path, monkeypatch):
    """Writes a profile and the commands. `sbatch` notes its words, and runs nothing."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    notes = tmp_path / "submitted"

    def site(sbatch, ending, options=None):
        scripts = {
            "sbatch": NOTE + sbatch,
            "squeue": f'[[ $* != *--states=all* ]] || echo "$(wc -l <$notes)|{ending}|name"',
        } | dict.fromkeys(("scancel", "scontrol", "sinfo", "sacct", "srun"), "exit 1")
        for name, script in scripts.items():
            (tmp_path / "bin" / name).write_text(f"#!/bin/bash\nnotes={notes}\n{script}\n")
            (tmp_path / "bin" / name).chmod(0o755)
        profile = yaml.safe_load((ROOT / "profiles/slurm/config.yaml").read_text())
        profile |= {"slurm-init-seconds-before-status-checks": 1} | (options or {})
        (tmp_path / "config.json").write_text(json.dumps(CONFIG))
        (tmp_path / "profile").mkdir()
        (tmp_path / "profile/config.yaml").write_text(yaml.dump(profile))
        return as_check(command(tmp_path, CONFIG, "--profile", tmp_path / "profile"), "--submit")

    return site


def submitted(folder):
    return [shlex.split(line) for line in (folder / "submitted").read_text().splitlines()]


def test_plain_snakemake_gets_the_executor_and_the_plugins_options_hold(tmp_path, pretend):
    table = {"partitions": {"short": {"max_runtime": 300}, "long": {"max_runtime": 9000}}}
    (tmp_path / "table.yaml").write_text(yaml.dump(table))
    options = {"slurm-partition-config": str(tmp_path / "table.yaml")}
    options |= {"slurm-exclude-failed-nodes": "old[1,3], older"}
    refuse_third = "(($(wc -l <$notes) != 3)) || exit 1; "
    pretend(refuse_third + ACCEPT, "NODE_FAIL|n[7-8]", options)
    words = [sys.executable, "-m", "snakemake", FIRST_JOB, "--snakefile", ROOT / "Snakefile"]
    words += ["--configfile", tmp_path / "config.json", "--directory", tmp_path / "out"]
    run([*words, "--profile", tmp_path / "profile"], status=1)
    jobs = submitted(tmp_path)
    assert [job[job.index("-p") + 1] for job in jobs] == ["short", "long", "long", "long"]
    known, learnt = "--exclude=old[1,3],older", "--exclude=old[1,3],older,n[7-8]"
    assert all(word in job for word, job in zip((known, learnt, learnt, known), jobs, strict=True))
    assert "--executor local" in (tmp_path / "submitted.script").read_text()


def test_a_refusal_is_passed_on(tmp_path, pretend):
    words = pretend("echo 'sbatch: error: Invalid account' >&2; exit 1", "")
    assert "luciola: Slurm refused a job. sbatch: error: Invalid account" in run(words, status=1)


def test_a_script_that_fails_is_not_written_off_and_its_log_is_shown(tmp_path, pretend):
    words = pretend(f"echo No module >logs/0000/label-0.log; {ACCEPT}", "FAILED|n1")
    assert run(words, status=1).endswith("label-0.log ends:\nNo module\n")
    assert not (tmp_path / "out" / FIRST_JOB).exists()


def test_a_lost_job_is_written_off_however_quiet_snakemake_is(tmp_path, pretend):
    said = run(pretend(ACCEPT, "OUT_OF_MEMORY|n1", {"quiet": "all"}), status=1)
    assert "the last as OUT_OF_MEMORY" in said and len(submitted(tmp_path)) == 4
