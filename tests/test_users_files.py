"""Luciola never writes to a file that it did not make."""

import sqlite3
from contextlib import closing

import ase.db
import ase.io
import pytest
from ase.build import fcc111
from matplotlib.figure import Figure

from helpers import campaign_in, cluster_of, contents, labels_of, released, small_config
from luciola.campaign import driver
from luciola.campaign.steps.seed import seed
from luciola.checks import check
from luciola.cli import main
from luciola.errors import LuciolaError
from luciola.store.extxyz import write_extxyz
from luciola.store.frames import write_frames
from running import command, finished, run, summary_of

LEAST = {"system": {"formula": "Cu5"}, "target": {"calculator": "emt"}}


def leave(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
    return {folder / name: b"mine" for name in names}


def test_a_campaign_runs_among_the_users_files(tmp_path):
    out = tmp_path / "out"
    write_frames(
        out / "data.h5", [f for x in ("Cu5", "Au5") for f in labels_of(cluster_of(x), 4, 0)]
    )
    write_frames(out / "seeds.h5", labels_of(cluster_of("Cu5"), 1, 1) * 2)
    leave(out, "results/mine.csv", "results/figures/mine.png", "logs/job.log", "rounds/notes.txt")
    leave(out, "calculations/2024-run/1/call-1.h5", "validation/shown-here")
    before = contents(out)
    config = small_config(tmp_path, "Cu5", 3, data="out/data.h5", seeds="out/seeds.h5")
    run(command(tmp_path, config | {"verification": {"isomers": 0}}))
    assert before.items() <= contents(out).items()
    assert (summary_of(tmp_path)["data"], summary_of(tmp_path)["interrupted_calls"]) == (
        {"foreign": 4},
        0,
    )


@pytest.mark.parametrize(
    "name",
    [
        "settings.json", "results", "results/summary.json", "results/model.h5", "logs/report.log",
        "results/reranked.extxyz", "results/figures/progress.png", "results/Cu6/isomers.csv",
        "rounds/0000/model.h5", "rounds/data.h5", "logs/0000/seed.log", "drivers/1/notes",
    ],
)  # fmt: skip
def test_a_file_in_the_way_is_named_before_anything_runs(tmp_path, name):
    mine = leave(tmp_path, name)
    with pytest.raises(LuciolaError, match=name[:9]):
        check(campaign_in(tmp_path, LEAST | {"system": {"formula": "Cu5-6"}}), mend=True)
    assert contents(tmp_path) == mine


def test_a_file_put_among_the_results_stays_and_an_edited_result_is_kept(tmp_path, capsys):
    config = LEAST | {"budget": {"target_calls": 2}, "verification": {"isomers": 0}}
    campaign, _ = finished(tmp_path, config)
    mine = leave(tmp_path, "results/reranked.extxyz")
    with pytest.raises(LuciolaError, match=r"reranked\.extxyz, which Luciola did not make"):
        check(campaign)
    leave(tmp_path, "results/isomers.csv")
    assert main(["report", str(tmp_path)]) == 0 and "kept as" in capsys.readouterr().err
    assert (tmp_path / "results/isomers.changed-1.csv").read_text() == "mine"
    assert "rank" in (tmp_path / "results/isomers.csv").read_text()
    assert mine.items() <= contents(tmp_path).items()


def test_a_new_start_moves_only_the_campaigns_files(tmp_path):
    mine = leave(tmp_path, "calculations/old/OUTCAR", "results/mine.csv", "rounds/notes.txt")
    campaign = campaign_in(tmp_path, LEAST)
    campaign.save()
    seed(campaign)
    driver.set_aside_failures(campaign)
    assert mine.items() <= contents(tmp_path).items() and campaign.folder.latest_round() < 0


@pytest.mark.parametrize(
    ("words", "name"),
    [
        ("convert data.h5 -o mine.h5", "mine.h5"),
        ("convert data.h5 -o mine.xyz", "mine.xyz"),
        ("convert data.h5 -o ase.extxyz", "ase.extxyz"),
        ("convert data.h5 -o joined.extxyz", "joined.extxyz"),
        ("convert data.h5 -o models/coulomb.h5", "coulomb.h5"),
        ("predict models/coulomb.h5 data.h5 -o ase.extxyz", "ase.extxyz"),
        ("predict models/coulomb.h5 ase.extxyz -o data.h5", "data.h5"),
        ("convert data.h5 -o noted.extxyz", "noted.extxyz"),
        ("fit ase.extxyz --model coulomb -o data.h5", "data.h5"),
        ("fit data.h5 --model coulomb -o a", "a.partial"),
        ("fit data.h5 --model coulomb -o b", "b.parity.png"),
        ("fit data.h5 --model coulomb -o c", "c.errors.json"),
        ("barcode data.h5 -o plot.png", "plot.png"),
    ],
)
def test_a_command_refuses_an_output_that_is_the_users(tmp_path, monkeypatch, capsys, words, name):
    monkeypatch.chdir(released(tmp_path, "models").parent)
    leave(tmp_path, "mine.h5", "mine.xyz", "a.partial", "b.parity.png", "c.errors.json")
    ours = tmp_path / "models/coulomb.extxyz"
    ase.io.write("ase.extxyz", ase.io.read(ours, ":"))
    (tmp_path / "joined.extxyz").write_text(ours.read_text() + "1\nmine\nCu 0 0 0\n")
    (tmp_path / "noted.extxyz").write_text(ours.read_text().replace(" conv", " note=a conv", 1))
    Figure(dpi=130).savefig("plot.png")
    before = contents(tmp_path)
    assert main(words.split()) == 1 and f"{name} exists" in capsys.readouterr().err
    assert contents(tmp_path) == before


@pytest.mark.parametrize("words", ["convert -o a.h5", "convert -o a.xyz", "barcode -o a.png"])
def test_a_command_replaces_an_empty_file_and_its_own_output(tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    write_extxyz(tmp_path / "in.xyz", labels_of(cluster_of("Cu5"), 2, 0))
    (tmp_path / words.split()[-1]).touch()
    assert [main([*words.split(), "in.xyz"]) for _ in range(2)] == [0, 0]


def test_a_command_leaves_a_campaigns_records_alone(tmp_path, capsys):
    calls = released(tmp_path, "surface") / "campaign/rounds/0000/calls.h5"
    assert main(["convert", str(tmp_path / "data.h5"), "-o", str(calls)]) == 1
    assert "a campaign's records" in capsys.readouterr().err


def test_another_programs_database_is_only_read(tmp_path, capsys):
    with closing(sqlite3.connect(path := tmp_path / "db0.db")) as connection:
        connection.execute("CREATE TABLE structures (id INTEGER)")
    before = contents(tmp_path)
    assert main(["convert", str(path), "-o", str(tmp_path / "out.xyz")]) == 1
    assert "db0.db is not an ASE database" in capsys.readouterr().err
    with pytest.raises(LuciolaError, match="not an ASE database"):
        check(campaign_in(tmp_path, LEAST | {"system": {"formula": "Cu2", "substrate": "db0.db"}}))
    assert contents(tmp_path) == before


def test_a_substrate_comes_from_an_ase_database(tmp_path):
    ase.db.connect(tmp_path / "a?#%.db").write(fcc111("Cu", (3, 3, 2), vacuum=8))
    system = {"formula": "Cu2", "substrate": "a?#%.db"}
    assert len(campaign_in(tmp_path, LEAST | {"system": system}).support) == 18
