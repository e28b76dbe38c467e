"""Whole campaigns under the real Snakemake."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import ase.io
import numpy as np
import psutil
import pytest

import luciola
from helpers import ROOT, calls_begun, campaign_in, small_config
from luciola.campaign.state import Campaign
from round_cost import lengthen
from running import command, killed_afterwards, order, rounds, run, summary_of, wait_for


def labels(folder):
    frames = ase.io.read(folder / "results/labels.extxyz", ":")
    return [(a.info["round"], a.get_potential_energy(), a.positions.tolist()) for a in frames]


def snapshot(folder, pattern="**/*.h5"):
    return {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}


def test_killed_in_every_step_it_gives_the_labels_of_a_run_from_python(tmp_path):
    plain = tmp_path / "plain"
    luciola.run(small_config(plain, "Cu10", 18, {}), directory=plain)

    words, out = command(tmp_path, small_config(tmp_path, "Cu10", 18)), tmp_path / "out"
    hanging = tmp_path / "control/hanging"
    order(tmp_path, "hang-at-2")  # among the first single points
    order(tmp_path, "hang-at-12")  # inside the verification
    moments = [
        out / "logs/0000/seed.log",
        hanging,
        out / "logs/0000/collect.log",
        out / "logs/0000/train.log",
        out / "rounds/0000/model.h5",
        out / "logs/0001/search.log",
        out / "logs/0002/select.log",
        out / "rounds/0002/plan.h5",
        hanging,
        out / "logs/report.log",
    ]
    finished = {}
    for moment in moments:
        with killed_afterwards(words) as process:
            wait_for(moment.exists, process)
        hanging.unlink(missing_ok=True)
        assert finished.items() <= (finished := snapshot(out, "calculations/*/*.h5")).items()
    assert "interrupted" not in run(words)

    assert labels(out) == labels(plain)
    summary, begun = summary_of(tmp_path), calls_begun(tmp_path)
    assert (summary["failed_calls"], summary["interrupted_calls"]) == (0, 2)
    assert summary["target_calls"] == len(set(begun)) == len(begun) - 2


def test_a_finished_campaign_rests_until_its_budget_is_raised(tmp_path):
    folder = tmp_path / 'it\'s a $(touch x) "folder"'
    config, out = small_config(folder, "Cu10", 6, verification={"isomers": 0}), folder / "out"
    printed = run(command(folder, config))
    assert re.search(r"1 +search +6 +0 +\d+\.\d{3} +\d\.\d{3}", printed)
    assert str(out / "results") in printed
    assert "finished (stopped by: budget)" in run([sys.executable, "-m", "luciola", "status", out])

    before, old = snapshot(out) | snapshot(out, "results/*"), labels(out)
    run(command(folder, config | {"search": {"agents": 12}}))
    assert snapshot(out) | snapshot(out, "results/*") == before

    other = config | {"system": {"formula": "Cu11"}}
    assert "system.formula was 'Cu10' and is now 'Cu11'" in run(command(folder, other), status=1)
    other = config | {"target": config["target"] | {"options": {"share": 0.5}}}
    assert "target.options.share was 0.0 and is now 0.5" in run(command(folder, other), status=1)

    config["budget"]["target_calls"] = 9
    run(command(folder, config))
    assert labels(out)[:6] == old and len(labels(out)) == 9
    run(command(folder, config, "--cores", "1", "--", "--forceall"))
    assert labels(out)[:6] == old and len(labels(out)) == len(calls_begun(folder)) == 9


def test_a_second_driver_is_refused_and_ctrl_c_or_stop_loses_nothing(tmp_path):
    config, out = small_config(tmp_path, "Cu10", 3, verification={"isomers": 0}), tmp_path / "out"
    words = command(tmp_path, config)
    snakemake = [sys.executable, "-m", "snakemake", "--snakefile", ROOT / "Snakefile"]
    snakemake += ["--configfile", tmp_path / "config.yaml", "--directory", out]
    snakemake += ["--profile", ROOT / "profiles/local"]
    order(tmp_path, "hang-at-3")
    with killed_afterwards(words) as process:
        wait_for((tmp_path / "control/hanging").exists, process)
        assert "already running" in run(words, status=1)
        assert "already running" in run(snakemake, status=1)
        printed = run([sys.executable, "-m", "luciola", "status", out])
        assert "running, as process" in printed and "2 of 3 target calls" in printed
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    (tmp_path / "control/hanging").unlink()
    order(tmp_path, "hang-at-4")
    with killed_afterwards(words) as process:
        wait_for((tmp_path / "control/hanging").exists, process)
        jobs = psutil.Process(process.pid).children(recursive=True)
        run([sys.executable, "-m", "luciola", "stop", out])
        assert process.wait(60) == 130 and len(labels(out)) == 2
        wait_for(lambda: all(not job.is_running() or job.status() == "zombie" for job in jobs))
    run(snakemake)
    assert len(labels(out)) == 3 and len(calls_begun(tmp_path)) == 5


def test_a_crashing_calculator_is_retried_then_recorded(tmp_path):
    config = small_config(tmp_path, "Cu10", 6, verification={"isomers": 0})
    for call in (1, 2, 3, 4, 5):
        order(tmp_path, f"crash-at-{call}")
    run(command(tmp_path, config))
    summary = summary_of(tmp_path)
    assert (summary["target_calls"], summary["failed_calls"]) == (6, 5)
    assert len(calls_begun(tmp_path)) == 6 and summary["interrupted_calls"] == 0
    assert all("forrtl: severe" in failure["error"] for failure in summary["failures"])


@pytest.mark.parametrize("cure", ["the machine", "the config"])
def test_a_broken_target_stops_the_run_and_a_mended_one_continues_it(tmp_path, cure):
    config = small_config(tmp_path, "Cu10", options={}, verification={"isomers": 0})
    config["budget"] = {"target_calls": 6, "failures_in_a_row": 3}
    order(tmp_path, "broken")
    if cure == "the machine":
        printed = run(command(tmp_path, config), status=1)
        assert "3 × RuntimeError: SCF did not converge" in printed and "Traceback" not in printed
        (tmp_path / "control/broken").unlink()
    else:
        config["target"] |= {"base_directory": str(tmp_path)}
        with pytest.raises(luciola.LuciolaError, match="3 × RuntimeError"):
            luciola.run(config, directory=tmp_path / "out")
        config["target"] = {"calculator": "emt"}
    run(command(tmp_path, config))
    summary = summary_of(tmp_path)
    assert summary["failed_calls"] == (3 if cure == "the machine" else 0)
    assert summary["target_calls"] == 6 and np.isfinite(summary["best_energy"])


def test_a_full_disk_leaves_a_folder_that_resumes(tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    if (
        os.geteuid()
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "x", out]).returncode
    ):
        pytest.skip("mounting a small disk needs root")
    try:
        words = command(tmp_path, small_config(tmp_path, "Cu10", 6, verification={"isomers": 0}))
        process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        wait_for(lambda: len(calls_begun(tmp_path)) == 2, process)
        with suppress(OSError):
            (out / "ballast").write_bytes(bytes(9 << 20))
        said = process.communicate(timeout=300)[1]
        assert f"No space left on the disk that holds {out}" in said and said.count("\n") == 1
        assert process.returncode == 1 and said == run(words, status=1)
        (out / "ballast").unlink()
        run(words)
        assert len(labels(out)) == len(calls_begun(tmp_path)) == 6
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


def test_the_graph_of_jobs_holds_one_round_however_many_came_before(tmp_path):
    config = small_config(tmp_path, "Cu10", 10_000, {})
    campaign = Campaign(
        campaign_in(tmp_path / "out", config).folder, campaign_in(tmp_path, config).settings
    )
    assert 1 in rounds(campaign)
    lengthen(campaign, 600)
    printed = run(command(tmp_path, config, "--", "-np"))
    assert set(re.findall(r"rounds/(\d+)/", printed)) == {"0600", "0601"}


def test_only_train_and_search_import_torch():
    steps = ["seed", "label", "collect", "select", "report"]
    code = "import sys, luciola.cli, luciola.launcher.trial, luciola.launcher.entry\n"
    code += f"[*map(luciola.launcher.entry.step_named, {steps})]\n"
    code += "print({'torch', 'snakemake'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
