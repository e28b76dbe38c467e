"""What users stored with release 0f4cb7e opens whole, and its campaigns go on."""

import json
import re
from dataclasses import dataclass

import ase.io
import numpy as np
import pytest

import luciola
from helpers import all_calls, contents, released
from luciola.campaign.state import Campaign
from luciola.cli import main
from luciola.store import frames
from luciola.store.hdf5 import kind_of, read_arrays
from luciola.store.readers.dataset import read_dataset
from luciola.structures.frame import Frame
from luciola.surrogates.models import KINDS, load_model
from running import edit_config, resume

ENDED = ("finished", "sweep", "surface")


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    released(folder, *ENDED, "interrupted", "models", "contents.json")
    return folder


def test_they_hold_no_machines_path(everything):
    paths = re.compile(rb"/(tmp|root|work|Users)/\w|/home/(?!chemist)\w")
    assert not [path for path, content in contents(everything).items() if paths.search(content)]


def test_every_file_opens_and_every_frame_is_what_the_release_read(everything):
    for path in everything.rglob("*.h5"):
        assert read_arrays(path, kind := kind_of(path))
        assert kind not in KINDS or load_model(path).spec["elements"] == [29]
    stored = json.loads((everything / "contents.json").read_text())
    assert len(stored) > 50
    for name, rows in stored.items():
        for frame, row in zip(frames.read_frames(everything / name), rows, strict=True):
            for key, value in row.items():
                np.testing.assert_equal(getattr(frame, key), value)
    data = read_dataset([everything / "data.h5"]).frames
    assert [f.energy for f in data] == [row["energy"] for row in stored["data.h5"]]


def test_a_frame_can_gain_a_column(everything, monkeypatch, tmp_path):
    @dataclass(frozen=True, eq=False, slots=True)
    class Later(Frame):
        spin: int = -1

    monkeypatch.setattr(frames, "Frame", Later)
    monkeypatch.setattr(frames, "_SCALARS", [*frames._SCALARS, ("spin", "i8")])
    assert {frame.spin for frame in frames.read_frames(everything / "data.h5")} == {-1}


@pytest.mark.parametrize("name", ["compact", "nara", "topology", "coulomb", "neural"])
def test_a_model_predicts_what_it_did(everything, name):
    calculator = luciola.Calculator(everything / f"models/{name}.h5")
    for then in ase.io.read(everything / f"models/{name}.extxyz", "::3"):
        now = then.copy()
        now.calc = calculator
        assert now.get_potential_energy() == pytest.approx(then.get_potential_energy(), abs=1e-4)
        if name in ("compact", "nara"):
            assert now.get_forces() == pytest.approx(then.get_forces(), abs=1e-4)


def test_a_command_replaces_the_releases_outputs(tmp_path, monkeypatch):
    monkeypatch.chdir(released(tmp_path, "models"))
    assert main(["fit", "../data.h5", "--model", "coulomb", "-o", "coulomb.h5"]) == 0
    assert main(["predict", "coulomb.h5", "../data.h5", "-o", "coulomb.extxyz"]) == 0


@pytest.mark.parametrize("name", ENDED)
def test_an_ended_campaign_reports_the_same_rests_and_then_goes_on(tmp_path, capsys, name):
    folder = released(tmp_path, name)
    out, path = folder / "campaign", folder / "campaign/results/summary.json"
    old, journals = json.loads(path.read_text()), contents(out, "calculations/**/*")
    calls = [(c.relaxation, c.step, c.energy) for c in all_calls(Campaign.load(out))]
    assert main(["status", str(out)]) == 0 and "finished" in capsys.readouterr().out
    assert main(["report", str(out)]) == 0
    new = json.loads(path.read_text())
    same = ("best_energy", "target_calls", "rerank_calls", "stop_reason", "data", "physics")
    assert [new[key] for key in same] == [old[key] for key in same]
    assert new.get("references") == old.get("references")

    resume(folder, under_snakemake=name == "sweep")
    assert contents(out, "calculations/**/*") == journals

    budget = {"target_calls": old["target_calls"] + 24, "search_rounds": 0}
    edit_config(folder, budget=budget, verification={"isomers": 2, "fmax": 0.002})
    resume(folder, under_snakemake=name == "sweep")
    later = all_calls(Campaign.load(out))
    assert [(c.relaxation, c.step, c.energy) for c in later[: len(calls)]] == calls
    assert len({call.positions.tobytes() + call.numbers.tobytes() for call in later}) == len(later)
    assert len(later) > len(calls) and journals.items() <= contents(out).items()
    assert not [*out.glob("results/**/*.changed-*")]


def test_an_interrupted_verification_is_finished_without_repeating_a_call(tmp_path):
    folder = released(tmp_path, "interrupted")
    *done, cut_off = (folder / "calls.txt").read_text().splitlines()
    assert [call.purpose for call in all_calls(Campaign.load(folder / "campaign"))][-1] == "verify"
    resume(folder)
    made = (folder / "calls.txt").read_text().splitlines()[len(done) + 1 :]
    summary = json.loads((folder / "campaign/results/summary.json").read_text())
    assert summary["best_converged"] and summary["target_calls"] == len(done) + len(made)
    assert not set(made) & set(done) and cut_off not in done
    assert (summary["failed_calls"], summary["interrupted_calls"]) == (0, 1)
