"""What whole campaigns report when the target errs, the calls run out or the cluster splits."""

import ase.io
import pytest
from ase.calculators.emt import EMT
from hypothesis import example, given, settings
from hypothesis import strategies as st

from helpers import all_calls, campaign_in, small_config
from luciola.campaign import budget
from luciola.campaign.ledger import Ledger
from luciola.cli import main
from luciola.results.progress import status
from luciola.structures.frame import CHECK, PROBE, VERIFY
from running import command, finished, order, rows_of, run, summary_of

CU7 = 6.5876  # eV, the pentagonal bipyramid
XTB = {"target": {"calculator": "xtb"}, "landscape": {"structures": 0}}
QUICK = {"search": {"agents": 16, "generations": 1}}


@settings(max_examples=2)
@given(st.integers(1, 14), st.floats(0.2, 2))
@example(6, 2.0)
def test_a_wrong_energy_at_any_call_reaches_neither_results_nor_status(tmp_path_factory, at, by):
    folder = tmp_path_factory.mktemp("wrong")
    config = small_config(folder, "Cu7", 40, {})
    config["budget"]["search_rounds"] = 3
    order(folder, f"low-at-{at}-by-{by}")
    campaign, summary = finished(folder, config)
    assert summary["best_converged"] and summary["best_energy"] == pytest.approx(CU7, abs=0.005)
    for atoms in ase.io.read(folder / "results/isomers.extxyz", ":"):
        assert atoms.get_potential_energy() == pytest.approx(EMT().get_potential_energy(atoms))
    assert min(each["best_energy"] for each in summary["progress"]) > CU7 - 0.001
    wrong = ase.io.read(folder / "results/labels.extxyz", ":")
    wrong = [a for a in wrong if a.get_potential_energy() < CU7 - 0.001]
    assert not wrong and f"{CU7 - by:.2f}" not in status(campaign)
    assert len(summary["failures"]) <= 1


def test_an_unverified_answer_says_so_and_more_calls_verify_it_without_a_search(tmp_path, capsys):
    config = small_config(tmp_path, "Cu7", 4, {})
    config["budget"]["search_rounds"] = 0
    last = run(command(tmp_path, config)).splitlines()[-1]
    assert last.startswith("No minimum is verified.") and "Raise budget.target_calls" in last
    results = tmp_path / "out/results"
    assert [row["rank"] for row in rows_of(results / "isomers.csv")] == [""]
    assert not ase.io.read(results / "minima.extxyz").info["converged"]
    assert main(["status", str(tmp_path / "out")]) == 0 and last in capsys.readouterr().out
    page = (results / "report.html").read_text()
    assert page.index(last) < page.index('id="outcome"')

    before = summary_of(tmp_path)["target_calls"]
    config["budget"]["target_calls"] = 60
    assert run(command(tmp_path, config)).splitlines()[-1].startswith("Results are in")
    later = all_calls(campaign_in(tmp_path / "out", config))[before:]
    assert {call.purpose for call in later} <= {VERIFY, PROBE, CHECK}
    assert summary_of(tmp_path)["best_converged"] and not summary_of(tmp_path)["caveat"]
    assert rows_of(results / "isomers.csv")[0]["rank"] == "1"


def test_a_cluster_that_falls_apart_ends_and_says_into_what(tmp_path):
    campaign, summary = finished(tmp_path, XTB | QUICK | {"system": {"formula": "H4"}})
    assert summary["dissociates"] == ["H2", "H2"] and summary["target_calls"] <= 60
    assert summary["caveat"].startswith("H4 splits into H2 + H2.")
    assert summary["rounds"] == campaign.folder.latest_round()  # each of them made a call
    assert not any(row["rank"] for row in rows_of(tmp_path / "results/isomers.csv"))


def test_a_ground_state_far_below_all_else_is_believed(tmp_path):
    config = {"system": {"formula": "CO2"}, "seed": 2, "budget": {"search_rounds": 3}}
    _, summary = finished(tmp_path, XTB | QUICK | config | {"verification": {"isomers": 1}})
    atoms = ase.io.read(tmp_path / "results/minima.extxyz", 0)
    assert summary["best_converged"] and summary["best_energy"] == pytest.approx(-314.173, abs=0.01)
    assert atoms.get_angle(1, 0, 2) > 178 and not summary["dissociates"]


@pytest.mark.parametrize(
    ("left", "lowest", "begun"),
    [(2, True, 0), (3, True, 1), (40, True, 1), (90, True, 3), (7, False, 0), (17, False, 2)],
)
def test_the_lowest_isomer_goes_first_and_none_is_begun_in_vain(tmp_path, left, lowest, begun):
    asked = campaign_in(tmp_path, small_config(tmp_path, calls=left)).settings
    assert budget.verifications_now(asked, Ledger([]), 3, lowest) == begun
