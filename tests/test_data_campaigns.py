"""Campaigns with users' data, particle swarms and energy-only models; and validations."""

import json
from collections import Counter
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.cluster import Icosahedron
from matplotlib.image import imread

from helpers import ROOT, campaign_in, cluster_of, emt_label, emt_relaxed, labels_of, small_config
from luciola.campaign.steps.collect import collect
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import seed
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.search.swarm import Swarm, lattice_starts
from luciola.settings import load_settings
from luciola.settings.model import Search
from luciola.store.extxyz import write_extxyz
from luciola.structures.frame import ATOM
from luciola.surrogates import models
from luciola.surrogates.bayesian.network import BayesianNetwork
from luciola.targets.base import Run
from running import command, finished, run, summary_of
from vasp_site import vasp_config


@pytest.fixture
def trainings(monkeypatch):
    """The purposes of the labels behind each fit."""
    seen = []

    def watch(fit):
        def watched(start, labels, *rest):
            frames = getattr(labels, "labels", labels)  # a network takes them in a lesson
            seen.append(Counter(frame.purpose for frame in frames))
            return fit(start, labels, *rest)

        return watched

    for owner, name in ((BayesianNetwork, "fit"), (models, "fit_energy_model")):
        monkeypatch.setattr(owner, name, watch(getattr(owner, name)))
    return seen


def test_foreign_data_is_fitted_once_and_is_never_mixed_in_or_reported(tmp_path, trainings):
    labels = labels_of(cluster_of("Cu9"), 8, 0) + labels_of(cluster_of("Au3"), 1, 0)
    write_extxyz(tmp_path / "old.extxyz", [replace(f, energy=f.energy - 50) for f in labels])
    campaign, summary = finished(tmp_path, small_config(tmp_path, "Cu9", 14, data=["*.extxyz"]))
    assert (
        "8 are foreign" in campaign.users_data.account
        and "they hold Au" in campaign.users_data.account
    )
    assert trainings[0] == {"foreign": 8} and not any("foreign" in seen for seen in trainings[1:])
    assert summary["best_energy"] > 0 and summary["progress"][0]["stage"] == "search"


def test_data_is_the_targets_own_if_its_record_matches_or_the_user_says_so(tmp_path, trainings):
    config = small_config(tmp_path / "first", "Cu6", 3, verification={"isomers": 0})
    finished(tmp_path / "first", config)
    write_extxyz(tmp_path / "bare.extxyz", labels_of(cluster_of("Cu5"), 2, 0))
    config |= {"system": {"formula": "Cu7"}}
    config["data"] = ["../first", {"path": "../bare.extxyz", "same_theory": True}]
    small_config(tmp_path / "second")
    assert finished(tmp_path / "second", config)[1]["data"] == {"data": 5}
    assert trainings[-1] == {"data": 5, "search": 3}

    config["target"] = {"calculator": "emt"}
    assert (
        "3 are foreign (target.calculator"
        in campaign_in(tmp_path / "second", config).users_data.account
    )
    config["data"][1]["same_theory"] = False
    with pytest.raises(LuciolaError, match="different levels of theory"):
        check(campaign_in(tmp_path / "second", config))


def test_too_many_labels_or_agents_are_refused_before_any_job(tmp_path, monkeypatch):
    with pytest.raises(LuciolaError, match="1,500,000 atoms; the limit is 1,000,000"):
        check(campaign_in(tmp_path, small_config(tmp_path, "Cu300", search={"agents": 5000})))
    monkeypatch.setattr("luciola.surrogates.models.MAX_LABELS", 2)
    write_extxyz(tmp_path / "old.extxyz", labels_of(cluster_of("Cu7"), 3, 0))
    with pytest.raises(LuciolaError, match="up to 2 labels"):
        check(campaign_in(tmp_path, small_config(tmp_path, data=["old.extxyz"])))


def test_lattice_cuts_are_pieces_of_crystals(rng):
    cluster = cluster_of("Cu40")
    neighbours = set()
    for positions in lattice_starts(cluster, 30, rng):
        distances = np.sort(
            cluster.distances(positions)[np.linalg.norm(positions, axis=1).argmin()]
        )
        assert cluster.is_intact(positions)
        neighbours.add(int((distances < 1.3 * distances[1:9].mean()).sum()) - 1)
    assert {12, 14} <= neighbours <= {*range(9, 15)}


def test_a_particle_flies_to_the_matched_best_no_faster_than_its_top_speed(rng):
    cluster, best = cluster_of("Cu13"), 1.1 * Icosahedron("Cu", 2).positions
    other = best[rng.permutation(13)]
    other[(atom := np.linalg.norm(other, axis=1).argmax())] *= 1.3
    swarm = replace(Swarm.at(np.array([best, other]), rng), velocities=np.full((2, 13, 3), 0.1))
    swarm = swarm.told(swarm.positions, np.array([0.0, 1.0]))

    def velocities(progress, **settings):
        return swarm.advanced(
            cluster, Search(**settings), progress, np.zeros(2, bool), rng
        ).velocities

    assert velocities(0.5)[0] == pytest.approx(0.09) and velocities(0.7)[0] == pytest.approx(0.045)
    pull = velocities(0, inertia=0)[1]
    assert (
        np.flatnonzero(np.abs(pull).sum(1) > 1e-9).tolist() == [atom]
        and pull[atom] @ other[atom] < 0
    )
    assert np.abs(velocities(0, top_speed=0.05)).max() == 0.05


def test_a_swarm_on_the_gnn_finds_the_icosahedron(tmp_path):
    search = {"algorithm": "pso", "agents": 24, "generations": 4}
    summary = finished(tmp_path, small_config(tmp_path, "Cu13", 20, search=search))[1]
    icosahedron = emt_relaxed([29] * 13, Icosahedron("Cu", 2).positions)
    assert summary["best_energy"] == pytest.approx(
        emt_label([29] * 13, icosahedron).energy, abs=0.01
    )


def test_the_lithium_campaign_runs_as_one_workflow_with_few_jobs(tmp_path):
    config = load_settings(ROOT / "config/papers/topology_li20.yaml").model_dump(mode="json")
    config |= {
        "system": {"formula": "Li8"},
        "target": {"calculator": "xtb", "structures_per_job": 9},
    }
    config["sampling"] = {
        "formulas": ["Li3", "Li5"],
        "particles": 4,
        "generations": 2,
        "relax_steps": 4,
    }
    config["surrogate"] |= {"epochs": 3}
    config["search"] |= {"agents": 20, "generations": 1}
    config["selection"] |= {"relax_steps": 3}
    run(command(tmp_path, config | {"verification": {"isomers": 0}}))

    summary, labels = summary_of(tmp_path), ase.io.read(tmp_path / "out/results/labels.extxyz", ":")
    starts = Counter((a.info["round"], len(a)) for a in labels if a.info["step"] == 0)
    assert starts.pop((3, 8)) == 1 and labels[-1].info["purpose"] == "check"  # of the lowest
    assert 3 <= starts.pop((2, 8)) <= 6  # the best three of two generations, less duplicates
    assert starts == {(0, 1): 1, (0, 3): 4, (0, 5): 4, (1, 3): 4, (1, 5): 4}
    assert len([*(tmp_path / "out/rounds").glob("*/jobs/*.h5")]) == 4
    (atom,) = (a.get_potential_energy() for a in labels if len(a) == 1)
    assert summary["best_binding_energy"] == pytest.approx(summary["best_energy"] / 8 - atom)
    assert summary["stop_reason"] == "search_rounds"
    assert len(ase.io.read(tmp_path / "out/results/minima.extxyz")) == 8
    assert imread(tmp_path / "out/results/landscape.png").std() > 0.05


def test_the_baseline_is_a_swarm_on_the_target_alone(tmp_path):
    sampling = {"particles": 3, "generations": 3, "relax_steps": 4}
    budget = {"target_calls": 500, "search_rounds": 0, "patience": 1}
    config = small_config(tmp_path, sampling=sampling, budget=budget, verification={"isomers": 0})
    summary = finished(tmp_path, config)[1]
    assert [row["stage"] for row in summary["progress"]] == ["swarm"] * 3
    with pytest.raises(LuciolaError, match="one generation of sampling takes up to 16 calls"):
        check(campaign_in(tmp_path, config | {"budget": {"target_calls": 10}}))


@pytest.mark.parametrize("model", ["topology", "coulomb"])
def test_an_energy_only_model_runs_with_the_default_search_and_ends_verified(tmp_path, model):
    summary = finished(
        tmp_path,
        small_config(tmp_path, "Cu4", 60, surrogate={"model": model}, budget={"search_rounds": 2}),
    )[1]
    assert summary["best_converged"] and summary["failed_calls"] == 0


def test_a_lost_job_is_charged_one_call_however_many_structures_it_held(tmp_path):
    config = small_config(tmp_path, selection={"initial": 6})
    config["target"]["structures_per_job"] = 6
    campaign = campaign_in(tmp_path, config)
    seed(campaign)
    label(campaign, 0, 0, lost="node failure")
    collect(campaign, 0)
    assert [bool(call.error) for call in campaign.ledger(0).calls] == [True]


def test_a_model_that_could_not_judge_the_system_is_refused_before_any_call(tmp_path):
    sampling = {"formulas": ["Cu3", "Cu4"], "generations": 1, "particles": 2, "relax_steps": 1}
    config = small_config(tmp_path, "Cu3Ag3", sampling=sampling, surrogate={"model": "topology"})
    with pytest.raises(LuciolaError, match=r"do not cover system\.formula"):
        check(campaign_in(tmp_path, config))


def test_the_isolated_atom_is_spin_polarised_unless_its_energy_is_given(tmp_path):
    options, surrogate = {"incar": {"ISPIN": 1}}, {"model": "topology", "atom_energies": {"Cu": 0}}
    campaign = campaign_in(
        tmp_path, vasp_config(tmp_path, "Cu2O2", options=options, surrogate=surrogate)
    )
    seed(campaign)
    (atom,) = (each.frame for each in campaign.plan(0).requests if each.frame.purpose == ATOM)
    own, cluster = (
        t.inputs(Run(atom, tmp_path))
        for t in (campaign.target.for_reference(atom), campaign.target)
    )
    assert (own.tags["ISPIN"], own.tags["NUPDOWN"], cluster.tags["ISPIN"]) == (2, 2, 1)
    assert own.tags["ENCUT"] == cluster.tags["ENCUT"] and (own.cell == cluster.cell).all()


def test_a_validation_compares_models_and_follows_its_settings(tmp_path):
    labels = labels_of(cluster_of("Cu13"), 215, 0)
    icosahedron = emt_label([29] * 13, emt_relaxed([29] * 13, Icosahedron("Cu", 2).positions))
    write_extxyz(tmp_path / "data.xyz", [*labels, icosahedron, replace(labels[0], energy=900.0)])
    config = load_settings(ROOT / "config/papers/msfwoa_au20.yaml").model_dump(mode="json")
    config["system"] = {"formula": "Cu13"}
    config["surrogate"]["tuning"] |= {"whales": 3, "iterations": 1, "folds": 1}

    def validate(*models):
        config["validation"] |= {"models": models, "splits": ["twins"], "folds": 2}
        run(command(tmp_path, config, "--data", tmp_path / "data.xyz"))
        return json.loads((tmp_path / "out/results/validation.json").read_text())

    numbers = validate("msfwoa", "xgboost")
    assert (numbers["structures"], numbers["outliers"], numbers["lowest_point_group"]) == (
        216,
        [900],
        "Ih",
    )
    assert [row["R2"] > 0.5 for row in numbers["errors"]] == [True, True]
    assert imread(tmp_path / "out/results/validation.png").std() > 0.05
    assert validate("xgboost")["errors"] == numbers["errors"][1:]
