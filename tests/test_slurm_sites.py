"""Slurm as sites set it up: other clusters, hidden partitions, and Open MPI."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from luciola.campaign.folder import Folder
from luciola.launcher import slurm
from running import killed_afterwards, run, wait_for
from slurm_site import (
    as_check,
    cancel_leftovers,
    intercept,
    needs_slurm,
    noted,
    records,
    slurm_command,
)
from vasp_site import events, give_orders, vasp_config

pytestmark = needs_slurm
OPEN_MPI = Path(os.environ.get("LUCIOLA_TEST_OPENMPI", "/nowhere"))
TAKE_CLUSTER = """
cluster= words=()
while (($#)); do
    case $1 in
    -M | --clusters) cluster=$2; shift ;;
    --clusters=*) cluster=${1#*=} ;;
    *) words+=("$1") ;;
    esac
    shift
done
"""
HIDDEN = {"slurm_partition": "private", "runtime": 10}


@pytest.fixture
def site(tmp_path):
    yield tmp_path
    cancel_leftovers(tmp_path)


@pytest.fixture
def far_site(site, monkeypatch):
    """The test Slurm plays the cluster `far`, since a real second one needs a database.

    Root sees hidden partitions, so an ordinary user reads the queue.
    """
    scripts = {
        "sbatch": '$real "${words[@]}" | sed "s/\\$/;$cluster/"',
        "squeue": """[ "$cluster" = far ] || exit 0
            echo asked >>$notes; echo CLUSTER: far
            setpriv --reuid=65534 $real "${words[@]}" """,
        "scancel": 'echo "$cluster" >>$notes; [ "$cluster" != far ] || $real "${words[@]}"',
    }
    with monkeypatch.context() as patch:
        for program, script in scripts.items():
            intercept(site, patch, program, TAKE_CLUSTER + script)
        patch.setenv("SQUEUE_PARTITION", "gpu")  # as in a user's .bashrc
        yield site


def far_command(site, calls, **label):
    far = {"default-resources": {"clusters": "far"}, "latency-wait": 1, "slurm-array-jobs": "all"}
    return slurm_command(site, vasp_config(site, calls=calls), far, label=HIDDEN | label)


def test_jobs_in_another_clusters_hidden_partition_are_awaited_and_ctrl_c_cancels_them(far_site):
    words = far_command(far_site, 2, slurm_extra="--wckey=a;b|c")  # no shell may read that
    give_orders(far_site, {"fault": "hold"})
    with killed_afterwards(words) as process:
        wait_for(lambda: len(events(far_site, "begin")) == 2, process)
        looks = len(noted(far_site, "squeue"))
        wait_for(lambda: len(noted(far_site, "squeue")) > looks, process)
        process.send_signal(signal.SIGINT)
        assert process.wait(120) == 130
    assert [job["JobState"] for job in records(far_site, "")] == ["CANCELLED"] * 2
    assert set(noted(far_site, "scancel")) == {"far"}
    (log,) = (far_site / "out/logs").glob("run-*.log")
    assert "Waiting at most" not in log.read_text()  # for the output of a job taken for finished


def test_a_restarted_controller_waits_for_its_jobs_on_another_cluster(far_site):
    words = as_check(far_command(far_site, 1), "--submit")
    give_orders(far_site, {"fault": "hold"})
    with killed_afterwards(words) as process:
        wait_for(lambda: events(far_site, "begin"), process)
    restarted = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
    assert any("Waiting for the last run's jobs" in line for line in restarted.stdout)
    assert "already running" in run(words, status=1)
    (far_site / "control/release").touch()
    assert "The first call gave" in restarted.communicate(timeout=600)[0]
    assert len(events(far_site, "begin")) == len(records(far_site, "label")) == 1
    assert not [*(far_site / "out/logs/slurm/clusters").glob("*")]


@pytest.mark.skipif(not OPEN_MPI.exists(), reason="no Open MPI; set LUCIOLA_TEST_OPENMPI")
def test_open_mpis_mpirun_starts_the_ranks(site):
    label = {"setup": f"export PATH={OPEN_MPI}:$PATH", "mpi": "mpirun --allow-run-as-root"}
    words = slurm_command(site, vasp_config(site), label=label)
    assert "core-hours" in run(as_check(words, "--submit"))
    assert [event["ranks"] for event in events(site, "end")] == [2]
    assert [job["NumNodes"] for job in records(site, "")] == ["1"]


def test_the_tests_slurm_is_found_through_slurm_conf_alone():
    assert Path(shutil.which("srun")).read_bytes().startswith(b"\x7fELF")
    assert not os.environ["SLURM_CONF"].startswith("/etc/")


def test_jobs_get_the_sites_variables_but_not_the_controllers_allocation(monkeypatch):
    for name in ("SLURM_MPI_TYPE", "SLURM_CONF_SERVER", "SLURM_MEM_PER_NODE", "PMI_RANK"):
        monkeypatch.setenv(name, "1")
    assert slurm.outside_any_job() == dict(os.environ)
    monkeypatch.setenv("SLURM_JOB_ID", "1")
    dropped = os.environ.keys() - slurm.outside_any_job().keys()
    assert dropped == {"SLURM_JOB_ID", "SLURM_MEM_PER_NODE", "PMI_RANK"}


def test_a_cluster_that_does_not_answer_is_not_taken_for_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm.time, "sleep", lambda seconds: None)
    slurm.remember_cluster(Folder(tmp_path), "retired")
    with pytest.raises(slurm.LuciolaError, match=r"(?s)squeue failed.*delete .*clusters/retired"):
        slurm.queued(Folder(tmp_path))
