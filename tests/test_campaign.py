"""The loop's logic, through the step functions in one process."""

from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from hypothesis import given
from hypothesis import strategies as st

from helpers import calls_begun, campaign_in, emt_label, small_config
from luciola.campaign import budget as shares
from luciola.campaign.folder import JOB
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.steps.label import label
from luciola.campaign.stopping import is_finished, outlook
from luciola.campaign.strategies import default
from luciola.results.progress import failure_message, status
from luciola.structures.frame import Frame
from running import finished, rounds
from test_verification import saddle, softest


def read(folder, name):
    return ase.io.read(folder / f"results/{name}.extxyz", ":")


def test_an_alloy_search_reports_the_targets_own_converged_minima(tmp_path):
    config = small_config(tmp_path, "CuAg12", 40, {}, search={"agents": 24, "generations": 3})
    _, summary = finished(tmp_path, config | {"name": "<b>x</b>", "verification": {"isomers": 2}})
    minima, labels = read(tmp_path, "minima"), read(tmp_path, "labels")
    assert summary["target_calls"] == len(calls_begun(tmp_path)) == len(labels) <= 40
    assert [a.info["round"] for a in labels] == sorted(a.info["round"] for a in labels)
    energies = [atoms.get_potential_energy() for atoms in minima]
    assert len(minima) == 2 and energies == sorted(energies)
    assert energies[0] == summary["best_energy"] and minima[0].info["converged"]
    for atoms in minima:
        assert EMT().get_potential_energy(atoms) == pytest.approx(atoms.get_potential_energy())
        assert np.abs(atoms.get_forces() - EMT().get_forces(atoms)).max() < 1e-5
    # The small atom sits at the centre of an icosahedron.
    assert np.ptp(minima[0].get_distances(0, range(1, 13))) < 0.02
    stricter = campaign_in(tmp_path, config | {"verification": {"fmax": 1e-6}})
    assert not any(label.converged for label in stricter.ledger().labels)
    assert "<b>" not in (tmp_path / "results/report.html").read_text()


def test_a_campaign_that_labels_a_saddle_point_does_not_report_it(tmp_path, monkeypatch):
    cluster, positions, _ = saddle("flat rhombus")
    monkeypatch.setattr(default, "initial_structures", lambda *_: [positions])
    budget = {"target_calls": 60, "stop_below": 100.0}
    _, summary = finished(tmp_path, small_config(tmp_path, "Cu4", options={}, budget=budget))
    (minimum,) = read(tmp_path, "minima")
    assert summary["stop_reason"] == "stop_below" and minimum.info["converged"]
    assert summary["best_energy"] < emt_label(cluster.numbers, positions).energy - 0.1
    assert softest(cluster.numbers, minimum.positions) > 0


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "SCF did not"), ("nan", "not finite"), ("absurd", " energy of -4000")],
)
def test_bad_results_are_counted_and_the_search_goes_on(tmp_path, fault, cause):
    _, summary = finished(
        tmp_path, small_config(tmp_path, "Cu7", 36, {"fault": fault, "share": 0.25})
    )
    assert summary["target_calls"] == len(calls_begun(tmp_path)) <= 36
    assert summary["failed_calls"] == summary["target_calls"] - len(read(tmp_path, "labels")) > 0
    assert all(cause in failure["error"] for failure in summary["failures"])
    assert summary["best_energy"] == pytest.approx(6.5876, abs=0.01)  # the pentagonal bipyramid


def test_a_target_that_always_fails_stops_the_run_in_its_own_words(tmp_path):
    config = small_config(tmp_path, "Cu7", 100, {"fault": "raise", "share": 1})
    campaign, summary = finished(tmp_path, config)
    assert (summary["stop_reason"], summary["best_energy"]) == ("target_failed", None)
    assert summary["target_calls"] < 12
    assert "RuntimeError: SCF did not converge" in failure_message(campaign) in status(campaign)


@pytest.mark.parametrize("calls", [1, 2, 5])
def test_even_a_tiny_budget_is_a_ceiling(tmp_path, calls):
    _, summary = finished(tmp_path, small_config(tmp_path, "Cu7", calls, {}))
    assert 1 <= summary["target_calls"] == len(calls_begun(tmp_path)) <= calls
    assert summary["minima"] == 1 and not summary["best_converged"]


def test_short_relaxations_keep_every_step(tmp_path):
    selection = {"batch": 2, "relax_steps": 3}
    config = small_config(tmp_path, "Cu9", 8, {}, selection=selection, verification={"isomers": 0})
    finished(tmp_path, config)
    first = [atoms for atoms in read(tmp_path, "labels") if atoms.info["round"] == 1][:3]
    assert [atoms.info["step"] for atoms in first] == [0, 1, 2]
    assert first[2].get_potential_energy() < first[0].get_potential_energy()


def test_with_three_calls_in_ten_failing_the_search_still_finds_cu15(tmp_path):
    config = small_config(tmp_path, "Cu15", 36, {"fault": "raise", "share": 0.3})
    _, summary = finished(tmp_path, config | {"search": {"agents": 32, "generations": 3}})
    assert summary["failed_calls"] >= 4
    assert summary["best_energy"] == pytest.approx(10.6575, abs=0.05)


def test_a_model_whose_picks_keep_failing_gets_random_structures_to_learn_from(tmp_path):
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Cu7", 40, {}))
    for index in rounds(campaign):
        (tmp_path / "control/broken").touch()
        if index == 2:
            break
    purposes = [campaign.plan(index).requests[0].frame.purpose for index in range(3)]
    assert purposes == ["initial", "search", "initial"]


def test_a_dimer_ends_when_there_is_nothing_new_to_label(tmp_path):
    _, summary = finished(tmp_path, small_config(tmp_path, "Cu2", 100, {}))
    assert summary["stop_reason"] == "exhausted" and summary["best_converged"]
    assert summary["target_calls"] < 20


def test_a_label_job_that_runs_again_repeats_no_call_even_with_a_lower_budget(tmp_path):
    config = small_config(tmp_path, "Cu7", 20, {})
    campaign, _ = finished(tmp_path, config)
    index = next(i for i in range(20) if campaign.plan(i).decision("").action == "verify")
    path, begun = campaign.folder.path(JOB, index), calls_begun(tmp_path)
    content = path.read_bytes()
    for budget in (20, 1):
        path.unlink()
        label(campaign_in(tmp_path, config | {"budget": {"target_calls": budget}}), index, 0)
        assert path.read_bytes() == content and calls_begun(tmp_path) == begun


def settings_with(tmp_path, **sections):
    least = {"system": {"formula": "Cu5"}, "target": {"calculator": "emt"}}
    return campaign_in(tmp_path, least | sections).settings


def test_patience_ends_the_search_and_only_more_patience_renews_it(tmp_path):
    settings = settings_with(tmp_path, budget={"patience": 3})
    calls = [Frame(np.array([29]), np.zeros((1, 3)), energy=e) for e in (2, 1, 1.5, 0.995, 1.2)]
    plan = Decision(limits=settings.limits)

    def after(settings, last, count=5):
        decision = outlook(settings, last, Ledger(calls[:count]))
        return decision.action, decision.reason, decision.since, decision.interlude

    assert after(settings, plan, 4) == ("search", "", 0, False)
    assert after(settings, plan) == ("verify", "patience", 0, False)
    stopped = replace(plan, action="stop", reason="patience")
    assert is_finished(settings, stopped)
    larger = settings_with(tmp_path, budget={"patience": 3, "target_calls": 200})
    assert not is_finished(larger, stopped)
    assert after(larger, stopped) == ("verify", "patience", 5, False)
    failed = replace(stopped, reason="target_failed", ended="patience")
    assert after(settings, failed) == ("verify", "patience", 5, False)
    assert after(larger, replace(stopped, reason="budget")) == ("search", "", 5, True)
    assert after(settings_with(tmp_path, budget={"patience": 4}), stopped) == (
        "search",
        "",
        5,
        True,
    )


@given(st.integers(1, 300), st.integers(0, 300), st.integers(1, 20), st.integers(0, 9))
def test_reservations_never_exceed_the_budget(tmp_path_factory, budget, used, batch, isomers):
    settings = settings_with(
        tmp_path_factory.getbasetemp(),
        budget={"target_calls": budget},
        verification={"isomers": isomers},
    )
    left = max(budget - used, 0)
    jobs = max(min(batch, shares.search_calls_left(settings, used, 0)), 0)
    assert jobs <= jobs * shares.search_allotment(settings, used, jobs) <= left
    calls = Ledger([Frame(np.array([29]), np.zeros((1, 3)))] * used)
    for lowest in (True, False):
        if isomers and (jobs := shares.verifications_now(settings, calls, isomers, lowest)):
            assert 3 * jobs <= jobs * shares.verification_allotment(settings, used, jobs) <= left
