"""A damaged file is made again if it can be, and is otherwise named."""

import json
import os
import shutil
import sys
import time

import numpy as np
import pytest

from helpers import all_calls, calls_begun, campaign_in, contents, released, small_config
from luciola.campaign.folder import Folder
from luciola.campaign.state import Campaign
from luciola.campaign.steps.label import label
from luciola.checks import check
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.settings import load_settings
from luciola.store import lease
from luciola.store.frames import read_frames
from luciola.store.hdf5 import kind_of
from running import command, killed_afterwards, order, resume, rounds, run, summary_of, wait_for


def matches(folder, patterns):
    found = [[*folder.glob(pattern)] for pattern in patterns]
    assert all(found)
    return [path for paths in found for path in paths]


def cut(folder, *patterns):
    for path in matches(folder, patterns):
        path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def delete(folder, *patterns):
    for path in matches(folder, patterns):
        path.unlink()


def blank(folder, *patterns):
    """As a file server may leave a file: of its full length, with zeros at the end."""
    for path in matches(folder, patterns):
        path.write_bytes(path.read_bytes()[:-1500] + bytes(1500))


def calls_of(out):
    return [(c.relaxation, c.step, c.energy, c.converged) for c in all_calls(Campaign.load(out))]


def mend(folder):
    check(Campaign(Folder(folder / "campaign"), load_settings(folder / "config.yaml")), mend=True)


@pytest.mark.parametrize("harm", [cut, delete])
@pytest.mark.parametrize(
    "patterns",
    [
        ["rounds/0001/calls.h5"],
        ["rounds/*/calls.h5", "calculations/*/*.h5"],
        ["rounds/*/calls.h5", "rounds/*/jobs/*.h5"],
        ["rounds/0001/calls.h5", "rounds/0001/plan.h5"],
        ["settings.json"],
        ["data.h5", "seeds.h5"],
    ],
    ids=" ".join,
)
def test_the_calls_survive(tmp_path, harm, patterns):
    folder = released(tmp_path, "finished")
    out = folder / "campaign"
    before = calls_of(out)
    harm(out, *patterns)
    assert main(["status", str(out)]) in (0, 1)
    mend(folder)
    assert calls_of(out) == before and any(call[-1] for call in before)
    assert len(Campaign.load(out).givens.data) > 10 and len(Campaign.load(out).givens.seeds) == 1


def test_damage_inside_a_file_is_noticed(tmp_path):
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Cu10", 3, {}))
    next(rounds(campaign))
    before, path = calls_of(tmp_path), tmp_path / "rounds/0000/calls.h5"
    (tmp_path / "rounds/0000/model.h5").write_bytes(path.read_bytes())  # as if it were trained
    energy = np.float64(before[0][2]).tobytes()
    for harm in (
        lambda: blank(tmp_path, "rounds/0000/calls.h5"),
        lambda: path.write_bytes(path.read_bytes().replace(energy, bytes(8))),
    ):
        harm()
        with pytest.raises(LuciolaError, match="damaged"):
            read_frames(path)
        check(campaign, mend=True)
        assert [call.energy for call in read_frames(path)] == [call[2] for call in before]


@pytest.mark.parametrize("harm", [cut, delete])
def test_results_outlive_their_register(tmp_path, harm):
    out = released(tmp_path, "surface") / "campaign"
    assert main(["report", str(out)]) == 0
    harm(out, "rounds/results.sha256")
    (out / "results/isomers.csv").write_text("edited")
    os.utime(out / "results/isomers.csv", (time.time() + 60,) * 2)
    assert main(["report", str(out)]) == 0
    assert [path.read_text() for path in out.glob("results/**/*.changed-*")] == ["edited"]


def test_what_cannot_be_made_again_is_named_with_a_way_on(tmp_path, capsys):
    folder = released(tmp_path, "finished")
    cut(
        folder / "campaign", "rounds/0001/calls.h5", "rounds/0001/jobs/0.h5", "*/0001-*/call-000.h5"
    )
    assert main(["status", str(folder / "campaign")]) == 1
    assert "0001/calls.h5: it is damaged" in capsys.readouterr().err
    with pytest.raises(LuciolaError, match=r"0001/calls\.h5 .*backup.*`data: (.*)`") as error:
        mend(folder)
    advice = str(error.value).rpartition("`data: ")[2].rstrip("`")
    config = {"system": {"formula": "Cu6"}, "target": {"calculator": "emt"}, "data": advice}
    assert sum(frame.purpose == "data" for frame in campaign_in(tmp_path, config).givens.data) > 5


def test_a_finished_campaign_gets_its_plan_model_and_results_back(tmp_path):
    folder = released(tmp_path, "finished")
    out = folder / "campaign"
    before, journals = calls_of(out), contents(out, "calculations/**/*")
    last = f"rounds/{Folder(out).latest_round():04d}"
    cut(out, f"{last}/plan.h5", "rounds/*/model.h5", "rounds/*/trail.h5", "logs/cpu/*")
    cut(out, "results/summary.json", "drivers/*/owner.json", "rounds/0001/calls.h5")
    resume(folder, under_snakemake=False)
    cut(out, "results/labels.extxyz", "results/landscape.csv", "rounds/*/model.h5")
    delete(out, "results/isomers.csv")
    said = resume(folder)
    assert "labels.changed-1.extxyz" in said and "isomers.csv is missing" in said
    assert calls_of(out) == before and contents(out, "calculations/**/*") == journals
    assert json.loads((out / "results/summary.json").read_text())["best_converged"]
    assert (out / "results/labels.extxyz").read_text().count("Properties") == len(before)
    assert kind_of(out / "results/model.h5") == "gnn"


@pytest.mark.parametrize("more", [[], ["rounds/0001/candidates.h5"]], ids=["exactly", "closed"])
def test_an_open_round_without_its_plan_repeats_no_call(tmp_path, more):
    folder = released(tmp_path, "interrupted")
    done = (folder / "calls.txt").read_text().splitlines()
    cut(folder / "campaign", "rounds/0002/plan.h5", "calculations/0002-*/1/owner.json", *more)
    for path in folder.glob("campaign/calculations/0002-*/1"):
        (path / "released").touch()  # spares the test the wait for a heartbeat
    assert "0002/plan.h5" in resume(folder, under_snakemake=bool(more))
    made = (folder / "calls.txt").read_text().splitlines()[len(done) :]
    summary = json.loads((folder / "campaign/results/summary.json").read_text())
    assert summary["best_converged"] and summary["target_calls"] == len(done) - 1 + len(made)
    assert not set(made) & set(done[:-1])


def test_only_the_call_whose_record_is_damaged_is_made_again(tmp_path):
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Cu5", 16, {}))
    index = next(i for i in rounds(campaign) if campaign.plan(i).decision("").action == "verify")
    job, begun = tmp_path / f"rounds/{index:04d}/jobs/0.h5", calls_begun(tmp_path)
    energies = [call.energy for call in read_frames(job)]
    cut(tmp_path, f"calculations/{index:04d}-*/call-001.h5")
    label(campaign, index, 0)
    assert np.allclose([call.energy for call in read_frames(job)], energies)
    assert len(calls_begun(tmp_path)) == len(begun) + 1


@pytest.mark.parametrize("content", ["", '{"ho', "[]", "{}", None])
def test_a_lease_with_a_damaged_record_goes_by_its_heartbeat(tmp_path, monkeypatch, content):
    monkeypatch.setattr(lease, "HEARTBEAT", 0.1)
    (tmp_path / "dead/1").mkdir(parents=True)
    living = lease.acquire(tmp_path / "living")
    if content is not None:
        (tmp_path / "dead/1/owner.json").write_text(content)
        (living.path / "owner.json").write_text(content)
    assert lease.acquire(tmp_path / "dead").number == 2
    assert lease.acquire(tmp_path / "living") is None


def test_a_moved_lease_is_held_and_a_copied_one_is_not(tmp_path):
    lease.acquire(tmp_path / "a")
    shutil.copytree(tmp_path / "a", tmp_path / "copy")
    (tmp_path / "a").rename(tmp_path / "moved")
    assert lease.holder(tmp_path / "moved") and not lease.holder(tmp_path / "copy")


def test_a_copy_of_a_running_campaign_runs(tmp_path):
    config = small_config(tmp_path, "Cu10", 3, verification={"isomers": 0})
    order(tmp_path, "hang-at-3")
    with killed_afterwards(command(tmp_path, config)) as process:
        wait_for((tmp_path / "control/hanging").exists, process)
        shutil.copytree(tmp_path / "out", tmp_path / "copy/out")
        assert "interrupted" in run(
            [sys.executable, "-m", "luciola", "status", tmp_path / "copy/out"]
        )
        run(command(tmp_path, config, "--cores", "1", "--directory", tmp_path / "copy/out"))
    assert summary_of(tmp_path / "copy")["target_calls"] == 3 and len(calls_begun(tmp_path)) == 4
