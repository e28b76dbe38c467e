"""Whole campaigns: on substrates, by NARA's protocol, on a fixed model, and as studies."""

import csv
import json
import shutil
from collections import Counter

import ase.io
import numpy as np
import pytest
from ase.build import fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from matplotlib.image import imread

from helpers import EIGHT, ROOT, all_calls, campaign_in, cluster_of, labels_of, small_config
from luciola.campaign.folder import TRAIL
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.stopping import has_ended, outlook
from luciola.checks import check
from luciola.errors import LuciolaError
from luciola.settings import load_settings
from luciola.settings.model import Surrogate
from luciola.store.hdf5 import read_arrays
from luciola.surrogates.models import fit_model, load_model
from luciola.surrogates.networks import describe, make_network
from running import command, finished, run, summary_of
from vasp_site import vasp_config


@pytest.fixture(scope="module")
def copper_model(tmp_path_factory):
    path, cluster = tmp_path_factory.mktemp("model") / "copper.h5", cluster_of("Cu9")
    blank = make_network(describe(cluster, Surrogate()))
    fit_model(blank, labels_of(cluster, 8, 0), Surrogate(), np.random.default_rng(0)).save(path)
    return path


def test_a_supported_cluster_from_a_file_under_snakemake_with_its_map(tmp_path):
    slab = fcc111("Cu", (3, 3, 2), vacuum=8, periodic=True)
    slab.set_constraint(FixAtoms(range(9)))
    slab.write(tmp_path / "slab.vasp")
    system = {"formula": "Cu2Ag", "substrate": "slab.vasp"}
    config = small_config(tmp_path, calls=18, system=system, landscape={}, name="$x^{")
    run(command(tmp_path, config))

    results, slab = tmp_path / "out/results", ase.io.read(tmp_path / "slab.vasp")
    for label in ase.io.read(results / "labels.extxyz", ":"):
        assert label.cell.array == pytest.approx(slab.cell.array) and label.pbc.all()
        assert label.positions[:9] == pytest.approx(slab.positions[:9], abs=1e-8)
        assert label.constraints[0].index.tolist() == [*range(9)]
    best = ase.io.read(results / "minima.extxyz", 0)
    stored, best.calc = best.get_potential_energy(), EMT()
    assert best.info["converged"] and best.get_potential_energy() == pytest.approx(stored, abs=1e-5)
    assert np.abs(best.get_forces()).max() < 0.02
    assert best[18:].get_all_distances(mic=True).max() < 2.9  # a triangle

    points = [*csv.DictReader((results / "landscape.csv").read_text().splitlines())]
    assert points[0]["minimum"] == "1" and any(point["path"] for point in points)
    assert len(points) > 40 and imread(results / "landscape.png").std() > 0.05

    slab.positions[-1, 2] += 0.01
    slab.write(tmp_path / "slab.vasp")
    assert "system.substrate was 'Cu18, 9 fixed" in run(command(tmp_path, config), status=1)
    (tmp_path / "slab.vasp").unlink()
    run([*command(tmp_path, config)[:3], "report", tmp_path / "out"])


def test_seven_atoms_end_as_the_compact_island(tmp_path):
    slab = {"element": "Cu", "facet": 111, "layers": 2, "supercell": [5, 5]}
    system = {"formula": "Cu7", "substrate": slab}
    finished(
        tmp_path,
        small_config(tmp_path, calls=18, system=system, search={"agents": 16, "generations": 1}),
    )
    island = ase.io.read(tmp_path / "results/minima.extxyz", 0)[50:]
    assert sorted((island.get_all_distances(mic=True) < 3).sum(1) - 1) == [3] * 6 + [6]


def test_vasp_relaxes_an_overlayer_without_moving_its_fixed_atoms(tmp_path):
    slab = cluster_of("O", EIGHT).substrate
    left_handed = ase.Atoms(slab.numbers, slab.positions, cell=slab.cell[[1, 0, 2]], pbc=True)
    left_handed.write(tmp_path / "slab.vasp")
    system = {"formula": "Cu2O", "substrate": {"file": "slab.vasp", "fixed_layers": 1}}
    selection = {"batch": 1, "relax_steps": 3}
    config = vasp_config(tmp_path, calls=5, system=system, selection=selection)
    campaign, summary = finished(tmp_path, config)
    slab, calls = campaign.support, campaign.ledger(1).calls
    assert (summary["failed_calls"], [call.step for call in calls]) == (0, [0, 0, 0, 1, 2])
    assert summary["physics"]["target.options.kpoint_spacing"] == "4×4×1"
    assert all(np.array_equal(c.positions[c.fixed], slab.positions[slab.fixed]) for c in calls)
    assert calls[-1].energy < calls[-3].energy


@pytest.mark.parametrize("name", ["nara_au11", "nara_cu111_oxide"])
def test_the_papers_campaigns_follow_its_protocol(tmp_path, name):
    config = load_settings(ROOT / f"config/papers/{name}.yaml").model_dump(mode="json")
    config["target"] = {"calculator": "emt"}
    config["surrogate"] |= {"body_steps": 30, "channels": 4}
    config["search"] |= {"agents": 3}
    config["selection"] |= {"initial": 6, "batch": 3, "longest_wait": 1}
    config["verification"] |= {"isomers": 0, "fmax": 0.1}
    config["budget"] |= {"patience_generations": 3, "target_calls": 70}
    if config["system"]["substrate"]:
        config["system"]["substrate"] |= {"layers": 2, "fixed_layers": 1}
        config["system"]["formula"] = "Cu6O3-4"
        config["budget"]["target_calls"] = 130
    campaign, summary = finished(tmp_path, config)
    calls = all_calls(campaign)
    jobs = Counter((call.purpose, call.relaxation) for call in calls)
    steps = {p: [n for (purpose, _), n in jobs.items() if purpose == p] for p, _ in jobs}
    formulas = len(campaign.settings.system.formulas)
    assert steps["initial"] == [1] * 6 and len(steps["representative"]) == 2 * formulas
    assert max(steps["representative"]) > 5 >= max(steps.get("search", [1]))
    assert summary["stop_reason"] in ("patience", "budget")


def test_frozen_agents_go_on_from_the_target_until_their_patience_ends(tmp_path):
    search = {"extra_moves": False, "agents": 4}
    selection = {"freeze": True, "batch": 2, "relax_steps": 3, "longest_wait": 2}
    budget = {"patience_generations": 5, "target_calls": 200}
    config = small_config(tmp_path, "Cu9", search=search, selection=selection, budget=budget)
    campaign, summary = finished(tmp_path, config)
    assert summary["stop_reason"] == "patience" and summary["best_converged"]
    relaxed = min((c for c in campaign.ledger(1).calls if c.round == 1), key=lambda c: c.energy)
    trail = read_arrays(campaign.folder.path(TRAIL, 1), "trail")[0]
    assert any(np.allclose(p, relaxed.positions, atol=1e-5) for p in trail["positions"])
    more = campaign_in(tmp_path, config | {"budget": budget | {"patience_generations": 9}})
    assert has_ended(campaign, -1) and not has_ended(more, -1)


@pytest.mark.parametrize(
    "search", [{}, {"extra_moves": False}, {"algorithm": "basin_hopping"}], ids=str
)
def test_with_learning_off_the_model_is_kept_and_no_call_is_random(tmp_path, copper_model, search):
    surrogate = {"file": str(copper_model), "learn": False}
    config = small_config(tmp_path, "Cu10", 14, surrogate=surrogate)
    few = campaign_in(tmp_path, config | {"selection": {"batch": 64}}).settings
    assert outlook(few, Decision(), Ledger([])).action == "search"
    _, summary = finished(tmp_path, config | {"search": config["search"] | search})
    assert [row["stage"] for row in summary["progress"]][:1] == ["search"]
    given, kept = (load_model(path) for path in (copper_model, tmp_path / "results/model.h5"))
    assert given.weights.equal(kept.weights) and summary["best_converged"]
    other = small_config(tmp_path / "other", "Cu3Ag3", surrogate=surrogate)
    with pytest.raises(LuciolaError, match=r"copper\.h5 was not trained on Ag"):
        check(campaign_in(tmp_path / "other", other))


def test_a_study_shares_its_starts_resumes_and_follows_its_settings(tmp_path, copper_model):
    shutil.copy(copper_model, tmp_path / "{copper}.h5")
    study = {"replicates": 1, "agents": 3, "generations": 1}
    surrogate = {"file": "{copper}.h5", "learn": False}

    def compare(**changes):
        config = small_config(
            tmp_path, "Cu9", options={}, surrogate=surrogate, study=study | changes
        )
        words = command(tmp_path, config)
        run([*words[:3], "study", *words[4:]])
        return json.loads((tmp_path / "out/results/study.json").read_text())["algorithms"]

    assert [*compare()] == ["firefly", "basin_hopping", "parallel_basin_hopping"]
    files = {path: path.stat().st_mtime_ns for path in (tmp_path / "out/study").glob("*/*.h5")}
    hop, fly, parallel = (read_arrays(path, "study")[0]["energies"] for path in sorted(files))
    assert len(hop) == len(fly) == len(parallel) == 6 and hop[0] == pytest.approx(fly[0], abs=0.01)
    assert np.array_equal(fly[:3], parallel[:3]) and not (tmp_path / "control/begun").exists()
    assert imread(tmp_path / "out/results/study.png").std() > 0.05
    lowest = ase.io.read(tmp_path / "out/results/study_lowest.extxyz")
    assert lowest.calc is None and lowest.info["predicted_energy"] == min(*hop, *fly, *parallel)

    assert compare(replicates=2, algorithms=["firefly"])["firefly"]["runs"] == 2
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in files.items())
    assert len(compare(generations=2, algorithms=["firefly"])["firefly"]["mean_excess"]) == 3


def test_a_study_first_runs_the_campaign_that_trains_its_model(tmp_path):
    study = {"replicates": 1, "agents": 2, "generations": 1, "algorithms": ["firefly_extra_moves"]}
    config = small_config(tmp_path, calls=3, verification={"isomers": 0}, study=study)
    words = command(tmp_path, config)
    assert "firefly_extra_moves: 1 of 1 runs" in run([*words[:3], "study", *words[4:]])
    assert summary_of(tmp_path)["target_calls"] == 3
