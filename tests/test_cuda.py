"""The CUDA path, beside the CPU's. All of these skip without a GPU."""

import numpy as np
import pytest
import torch

from helpers import EIGHT, campaign_in, cluster_of, emt_label, labels_of, small_config
from luciola import Calculator
from luciola.search.population import TIGHT, hessian, relax_population
from luciola.settings.model import Surrogate
from luciola.surrogates.models import fit_model, load_model
from luciola.surrogates.networks import describe, make_network
from plain_loop import rounds

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")

NARA = {"network": "nara", "uncertainty": "learning_loss", "body_steps": 20}
SYSTEMS = [("Cu4Ag4", None), ("Cu3", EIGHT), ("Cu140", None)]


def fitted(cluster, device, count=8, **settings):
    settings = Surrogate(**settings)
    model = make_network(describe(cluster, settings)).to(device)
    return fit_model(model, labels_of(cluster, count, 0), settings, np.random.default_rng(0))


@pytest.mark.parametrize("system", SYSTEMS, ids=lambda system: system[0])
def test_a_fit_on_the_gpu_predicts_as_one_on_the_cpu(system):
    cluster = cluster_of(*system)
    tests = labels_of(cluster, 3, 1)
    gpu, cpu = (fitted(cluster, device, 4).predict(tests) for device in ("cuda", "cpu"))
    for ours, theirs in zip(gpu, cpu, strict=True):
        assert ours.energy == pytest.approx(theirs.energy, abs=0.02)
        assert ours.forces == pytest.approx(theirs.forces, abs=0.02)


@pytest.mark.parametrize("settings", [{}, NARA, {"train_body_from": 10, "body_steps": 20}], ids=str)
def test_a_model_from_the_gpu_opens_anywhere_and_gives_the_same(settings, tmp_path):
    cluster = cluster_of("Cu4Ag4")
    fitted(cluster, "cuda", 12, **settings).save(tmp_path / "model.h5")
    gpu, cpu = (load_model(tmp_path / "model.h5", device) for device in ("cuda", "cpu"))
    assert gpu.weights.is_cuda and cpu.weights.is_cpu
    frame = labels_of(cluster, 1, 1)[0]
    assert hessian(cluster, gpu, frame.positions) == pytest.approx(
        hessian(cluster, cpu, frame.positions), abs=1e-4
    )
    atoms = frame.to_atoms()
    atoms.calc = Calculator(tmp_path / "model.h5", "cuda")
    assert atoms.get_forces() == pytest.approx(cpu.predict([frame])[0].forces, abs=1e-6)


@pytest.mark.parametrize("system", SYSTEMS[:2], ids=lambda system: system[0])
def test_relaxations_on_the_gpu_end_where_the_cpu_finds_no_force(system):
    cluster = cluster_of(*system)
    model, labels = fitted(cluster, "cuda"), labels_of(cluster, 16, 1)
    ends = relax_population(cluster, model, np.array([f.positions for f in labels]), TIGHT)
    frames = model.cpu().predict([cluster.frame(positions) for positions in ends.positions])
    assert np.median([np.abs(frame.forces[cluster.free]).max() for frame in frames]) < 0.01
    assert ends.energies == pytest.approx([frame.energy for frame in frames], abs=1e-6)


@pytest.mark.parametrize(
    "sections",
    [
        {},
        {"system": {"formula": "Cu3", "substrate": EIGHT}},
        {"search": {"algorithm": "pso", "agents": 10, "generations": 1}},
        {"surrogate": NARA},
        {"surrogate": {"model": "coulomb", "regressor": "neural", "epochs": 3}},
    ],
    ids=str,
)
def test_a_campaign_on_the_gpu_verifies_a_minimum(sections, tmp_path):
    config = small_config(tmp_path, "Cu5", 70, **sections)
    config["surrogate"] = config.get("surrogate", {}) | {"device": "cuda"}
    config["budget"]["search_rounds"] = 2
    campaign = campaign_in(tmp_path, config)
    calls = campaign.calls([*rounds(campaign)][-1])
    best = min((call for call in calls if call.converged), key=lambda call: call.energy)
    again = emt_label(best.numbers, best.positions, cell=best.cell, pbc=best.pbc, fixed=best.fixed)
    assert again.max_force < 0.02 and again.energy == pytest.approx(best.energy)


def test_the_same_seed_gives_the_same_labels_on_the_gpu(tmp_path):
    """A resumed campaign relies on it."""
    energies = []
    for folder in (tmp_path / "first", tmp_path / "second"):
        campaign = campaign_in(folder, small_config(folder, "Cu4Ag5", surrogate={"device": "cuda"}))
        energies.append([call.energy for call in campaign.calls([*rounds(campaign)][-1])])
    assert energies[0] == energies[1]
