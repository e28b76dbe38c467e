"""Campaigns on a real Slurm."""

import re
import shlex
import subprocess
import sys

import pytest

from luciola.campaign.folder import Folder
from luciola.launcher.slurm import queued
from running import killed_afterwards, run, summary_of, wait_for
from slurm_site import as_check, cancel_leftovers, intercept, needs_slurm, records, slurm_command
from vasp_site import events, give_orders, nothing_ran_twice, vasp_config

pytestmark = needs_slurm


@pytest.fixture
def site(tmp_path):
    yield tmp_path
    cancel_leftovers(tmp_path)


def test_a_whole_campaign_with_mpi_labels_gpu_training_and_an_mpi_search(site):
    config = vasp_config(site, "Cu3", verification={"isomers": 1}, selection={"batch": 2})
    config["budget"] = {"target_calls": 20, "search_rounds": 0}
    give_orders(site, {"fault": "hold", "runs": [1, 2]})
    # Each rank notes its CPUs, as `srun` alone has set them, and its threads.
    (site / "note").write_text(
        f"#!/bin/sh\necho $SLURM_CPUS_PER_TASK $OMP_NUM_THREADS >> {site}/$SLURM_JOB_ID.ranks\n"
    )
    (site / "note").chmod(0o755)
    noting = {"mpi": f"env -u SLURM_CPUS_PER_TASK srun --task-prolog={site}/note"}
    words = slurm_command(
        site,
        config,
        {"groups": None, "set-threads": {"train": 1, "search": 2}},
        label=noting | {"cpus_per_task": 3, "setup": f"echo $SLURM_JOB_ID >> {site}/setups"},
        train={"slurm_partition": "gpu", "gpu": 1},
        search=noting | {"tasks": 2},
    )
    with killed_afterwards(words) as process:
        wait_for(lambda: len(events(site, "begin")) >= 2, process)  # both at once, or none ends
        (site / "control/release").touch()
        assert process.wait(900) == 0
    summary = summary_of(site)
    assert summary["best_converged"] and summary["failed_calls"] == 0
    assert summary["best_energy"] == pytest.approx(4.0485, abs=0.01)  # the triangle
    assert len(events(site, "end")) == summary["target_calls"] and nothing_ran_twice(site)
    assert {event["ranks"] for event in events(site, "end")} == {2}
    assert {job["JobId"] for job in records(site, "label")} == set(
        (site / "setups").read_text().split()
    )
    assert {job["Account"] for job in records(site, "label")} == {"chemistry"}
    assert {job["NumTasks"] for job in records(site, "search")} == {"2"}
    for rule, cpus in (("label", "3 3"), ("search", "2 2")):
        for job in records(site, rule):
            assert set((site / f"{job['JobId']}.ranks").read_text().splitlines()) == {cpus}
    assert records(site, "train") and not records(site, "select") + records(site, "collect")
    for job in records(site, "train"):
        assert (job["Partition"], job["NumTasks"]) == ("gpu", "1") and "gpu" in job["TresPerJob"]
        assert job.get("NtasksPerTRES", "0") == "0"


def test_lost_jobs_are_retried_with_more_and_one_that_is_always_cancelled_is_written_off(site):
    config = vasp_config(site, calls=8, selection={"batch": 4})
    config["budget"]["search_rounds"] = 0
    label = {
        "runtime": "20 + 10 * min(attempt, 2)",
        "slurm_extra": "'--hold' if int(wildcards.round + wildcards.job) == 0 else '--nice=0'",
    }
    give_orders(site, {"fault": "hold", "runs": [1, 2]}, {"fault": "oom", "runs": [3]})
    with killed_afterwards(slurm_command(site, config, label=label)) as process:

        def cancel_the_held_job_until(condition):
            def done():
                for job in records(site, "label_wildcards_0000_0"):
                    if job["JobState"] == "PENDING":
                        run(["scancel", job["JobId"]])
                return condition()

            wait_for(done, timeout=600, pause=0.5)

        cancel_the_held_job_until(lambda: len(events(site, "begin")) >= 3)
        first, second = (event["job"] for event in events(site, "begin")[:2])
        run(["scancel", first])
        run(["scontrol", "update", f"JobId={second}", "EndTime=now+1"])  # a limit is in minutes
        cancel_the_held_job_until(lambda: process.poll() is not None)
    assert process.returncode == 0
    jobs = [
        job for job in records(site, "label_wildcards_0000") if not job["Comment"].endswith("_0")
    ]
    states = sorted(job["JobState"] for job in jobs)
    assert states == ["CANCELLED", *["COMPLETED"] * 3, "FAILED", "TIMEOUT"]
    retries = [job for job in jobs if job["JobState"] == "COMPLETED"]
    assert {(job["TimeLimit"], job["MinMemoryCPU"]) for job in retries} == {("00:40:00", "3000M")}
    summary = summary_of(site)
    assert (summary["target_calls"], summary["failed_calls"]) == (4 + len(events(site, "end")), 4)
    assert sum("the last as CANCELLED" in each["error"] for each in summary["failures"]) == 1
    assert nothing_ran_twice(site)


def test_from_inside_a_job_with_a_requeue_and_a_stop(site):
    config = vasp_config(site, calls=2, selection={"batch": 1})
    words = slurm_command(site, config, label={"slurm_extra": "--requeue"})
    give_orders(site, {"fault": "hold"})
    line = shlex.join(map(str, words))
    controller = run(
        ["sbatch", "--parsable", "-n1", "-o", site / "controller.log", "--wrap", line]
    ).strip()
    try:
        wait_for(lambda: events(site, "begin"))
        assert {event["ranks"] for event in events(site, "begin")} == {2}
        job = str(events(site, "begin")[0]["job"])
        run(["scontrol", "requeue", job])  # as Slurm does when a node fails

        def restarted():
            subprocess.run(
                ["scontrol", "update", f"JobId={job}", "StartTime=now"], capture_output=True
            )
            return len(events(site, "begin")) == 2

        wait_for(restarted, pause=0.5)
        assert len({event["cwd"] for event in events(site, "begin")}) == 2
        run([sys.executable, "-m", "luciola", "stop", site / "out"])
        assert not queued(Folder(site / "out"))
        wait_for(lambda: "The same command resumes" in (site / "controller.log").read_text())
    finally:
        subprocess.run(["scancel", controller])


def test_a_trial_job_gets_through_an_odd_folder_a_failure_and_an_unreliable_queue(
    site, monkeypatch
):
    folder = site / "it's a $(touch oops) folder"
    folder.mkdir()
    # Slurm fails to answer the first look, forgets finished jobs, and preempts for good.
    script = """[[ $* != *--states=all* || -e $notes ]] || { touch $notes; exit 1; }
        $real "$@" | sed '/COMPLETED/d; s/CANCELLED/PREEMPTED/' """
    intercept(site, monkeypatch, "squeue", script)
    words = slurm_command(folder, vasp_config(folder), {"slurm-status-attempts": 1})
    trial = as_check(words, "--submit")
    give_orders(folder, {"fault": "nelm", "runs": [1]}, {"fault": "hold", "runs": [2]})
    assert "the first job failed" in run(trial, status=1)
    with killed_afterwards(trial) as process:
        wait_for(lambda: len(events(folder, "begin")) == 2, process)
        run(["scancel", events(folder, "begin")[1]["job"]])
        assert process.wait(300) == 0
    assert re.search(r"2 cores.\n.*12 calls take \S+ core-hours", run(trial))
    assert len(records(folder, "")) == len(events(folder, "begin")) == 3
    assert (site / "bin/squeue.log").exists() and not list(site.rglob("oops"))
