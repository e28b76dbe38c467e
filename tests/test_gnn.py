import pickle
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest
import torch
from ase.calculators.morse import MorsePotential
from hypothesis import given
from torch import nn

from helpers import cluster_of, disguise, emt_label, emt_relaxed, labels_of, seeds
from luciola.errors import LuciolaError
from luciola.search import relaxation
from luciola.settings.model import Surrogate
from luciola.structures.generation import initial_structures
from luciola.surrogates import baselines, graph
from luciola.surrogates.baselines.base import Baseline
from luciola.surrogates.bayesian import body
from luciola.surrogates.bayesian import network as bayesian
from luciola.surrogates.gnn import observations
from luciola.surrogates.models import fit_model, load_model
from luciola.surrogates.networks import describe, make_network

ALLOY = cluster_of("Cu4Ag4")


def untrained(cluster=ALLOY, **settings):
    return make_network(describe(cluster, Surrogate(**settings)))


@cache
def trained(**settings):
    brief = Surrogate(body_steps=20)
    return fit_model(
        untrained(**settings), labels_of(ALLOY, 12, 0), brief, np.random.default_rng(0)
    )


def predict(model, positions, numbers=ALLOY.numbers):
    energies, forces = model.energy_and_forces(numbers, model.tensor(np.array(positions)))
    return energies.cpu().numpy(), forces.cpu().numpy()


def errors(model, labels):
    energies, forces = predict(model, [f.positions for f in labels], labels[0].numbers)
    return energies - [f.energy for f in labels], forces - [f.forces for f in labels]


NARA = {"network": "nara", "uncertainty": "learning_loss"}
# Five blocks use the cross products, and so the odd parities.
NETWORKS = [{"blocks": 1}, {}, {"blocks": 3}, NARA, {"network": "nara", "blocks": 5, "channels": 4}]


@pytest.mark.parametrize("network", NETWORKS, ids=str)
@given(seed=seeds)
def test_energies_are_invariant_and_forces_equivariant(network, seed):
    model, rng = trained(**network), np.random.default_rng(seed)
    positions = initial_structures(ALLOY, 1, rng)[0]
    matrix, order = disguise(ALLOY, rng)
    pair = np.array([positions, positions[order] @ matrix + 5])
    energies, forces = predict(model, pair)
    assert energies[1] == pytest.approx(energies[0], abs=1e-7)
    assert forces[1] == pytest.approx(forces[0][order] @ matrix, abs=1e-6)
    descriptors = model.assess(ALLOY.numbers, pair)["descriptors"]
    assert descriptors[1] == pytest.approx(descriptors[0][order], abs=1e-7)


@pytest.mark.parametrize("network", [{}, NARA], ids=str)
@given(seed=seeds)
def test_forces_are_the_slope_of_the_energy(network, seed):
    rng = np.random.default_rng(seed)
    positions, step = initial_structures(ALLOY, 1, rng)[0], rng.normal(0, 1e-5, (8, 3))
    energies, forces = predict(trained(**network), [positions - step, positions, positions + step])
    assert (energies[0] - energies[2]) / 2 == pytest.approx((forces[1] * step).sum(), abs=1e-9)


@pytest.mark.parametrize("network", [{}, NARA], ids=str)
def test_nothing_jumps_at_the_cutoff(network):
    cutoff = float(trained(**network).baseline.cutoffs[0, 0])
    pairs = [[[0, 0, 0], [0, 0, cutoff + gap]] for gap in (-1e-5, 1e-5)]
    energies, forces = predict(trained(**network), pairs, np.array([29, 29]))
    assert abs(energies[0] - energies[1]) < 1e-6 and np.abs(forces[0] - forces[1]).max() < 1e-4


def test_distant_fragments_add_up(rng):
    parts = initial_structures(ALLOY, 4, rng)
    joined = np.concatenate(parts + 50 * np.arange(4)[:, None, None])
    model = trained(bands=False)  # bands share their electrons, however far apart
    energies, forces = predict(model, parts)
    energy, force = predict(model, [joined], np.tile(ALLOY.numbers, 4))
    assert energy[0] == pytest.approx(energies.sum(), abs=1e-7)
    assert force[0] == pytest.approx(np.concatenate(forces), abs=1e-7)


def test_padded_neighbour_lists_match_all_pairs(rng, monkeypatch):
    cluster = cluster_of("Cu30Ag30")
    batch = initial_structures(cluster, 2, rng)
    padded = predict(trained(), batch, cluster.numbers)
    monkeypatch.setattr(graph, "_DENSE_UP_TO", 100)
    assert predict(trained(), batch, cluster.numbers)[1] == pytest.approx(padded[1], abs=1e-8)


def test_messages_carry_news_from_beyond_the_cutoff():
    chains = np.array([[[0, 0, 0], [0, 0, 2.5], [0, 0, end]] for end in (4.8, 5.2)])
    for blocks in (1, 2):
        model = untrained(cutoff=4.0, blocks=blocks)
        near, far = model.assess(np.array([29] * 3), chains)["descriptors"][:, 0]
        assert (np.abs(near - far).max() > 1e-8) == (blocks == 2)


def test_a_dozen_labels_predict_new_structures_within_the_stated_uncertainty():
    unseen = labels_of(ALLOY, 20, 1)
    energy_errors, force_errors = errors(trained(), unseen)
    assert force_errors.std() < 0.1 * np.std([f.forces for f in unseen])
    assert np.abs(energy_errors).mean() < 0.1 * np.std([f.energy for f in unseen])
    batch = np.array([f.positions for f in unseen])
    sigma = trained().assess(ALLOY.numbers, batch)["uncertainties"]
    assert (np.abs(energy_errors) < 3 * sigma).mean() >= 0.9


def test_a_label_lowers_the_uncertainty_around_it(rng):
    positions = emt_relaxed(ALLOY.numbers, initial_structures(ALLOY, 1, rng)[0], 0.01)
    labels = [*labels_of(ALLOY, 12, 0), emt_label(ALLOY.numbers, positions)]
    before, after = (
        model.assess(ALLOY.numbers, positions[None])["uncertainties"]
        for model in (trained(), fit_model(trained(), labels, Surrogate(), rng))
    )
    assert after < 0.6 * before


def test_the_energy_rises_steeply_where_atoms_are_closer_than_in_any_label():
    label = labels_of(ALLOY, 12, 0)[0]
    outermost = np.linalg.norm(label.positions, axis=1).argmax()
    anchor, batch = label.positions[outermost], []
    for gap in np.linspace(1.9, 0.2, 18):
        batch.append(label.positions.copy())
        batch[-1][outermost - 1] = anchor * (1 + gap / np.linalg.norm(anchor))
    energies = predict(trained(), batch)[0]
    assert (np.diff(energies) > 1).all() and energies[9] > label.energy + 100


def test_huge_total_energies_cost_no_precision_in_the_fast_copy(rng):
    labels = [replace(f, energy=f.energy - 2e6) for f in labels_of(ALLOY, 12, 0)]
    model, batch = fit_model(untrained(), labels, Surrogate(), rng), [f.positions for f in labels]
    assert predict(model.fast(), batch)[0] == pytest.approx(predict(model, batch)[0], abs=2e-3)
    assert np.abs(errors(model, labels)[0]).max() < 0.1


def test_mixed_sizes_and_labels_without_forces_train_one_model(rng, monkeypatch):
    monkeypatch.setattr(observations, "_ATOM_ROWS", 2000)  # forces along a few directions only
    labels = labels_of(cluster_of("Cu3Ag3"), 10, 0) + labels_of(cluster_of("Cu6Ag4"), 10, 0)
    labels += [replace(f, forces=None) for f in labels_of(cluster_of("Cu2Ag5"), 10, 0)]
    model = fit_model(untrained(), labels, Surrogate(), rng)
    assert np.abs(errors(model, labels_of(ALLOY, 10, 1))[0]).mean() < 0.2


@pytest.mark.parametrize("network", [{}, NARA], ids=str)
def test_a_saved_model_loads_without_unpickling(network, tmp_path, monkeypatch, rng):
    trained(**network).save(tmp_path / "model.h5")
    for module, name in [
        (pickle, "load"),
        (pickle, "loads"),
        (pickle, "Unpickler"),
        (torch, "load"),
    ]:
        monkeypatch.setattr(module, name, None)
    loaded, batch = load_model(tmp_path / "model.h5", "cpu"), initial_structures(ALLOY, 2, rng)
    for name, value in trained(**network).assess(ALLOY.numbers, batch).items():
        assert loaded.assess(ALLOY.numbers, batch)[name] == pytest.approx(value, abs=1e-9)


def test_an_unknown_element_is_named():
    with pytest.raises(LuciolaError, match="knows Cu, Ag, not Au"):
        predict(trained(), [[[0, 0, 0], [0, 0, 2.5]]], np.array([29, 79]))


def test_the_body_trains_by_itself_once_labels_suffice(rng):
    labels = labels_of(ALLOY, 24, 2)
    assert fit_model(trained(), labels, Surrogate(train_body_from=25), rng).body_trained_on == 0
    model = fit_model(trained(), labels, Surrogate(train_body_from=24, body_steps=20), rng)
    assert model.body_trained_on == 24
    assert errors(model, labels_of(ALLOY, 10, 3))[1].std() < 0.05


@pytest.mark.parametrize("network", [{}, NARA], ids=str)
def test_a_step_of_a_relaxation_reads_nothing_back_from_the_device(network):
    """Tensors on the meta device have no values, so any round trip to the host fails."""
    numbers, model = cluster_of("Cu20Ag20").numbers, trained(**network).fast().to("meta")
    potential = partial(model.energy_and_forces, numbers)
    state = relaxation._init(potential, torch.empty(3, 40, 3, device="meta"))
    state = relaxation._step(potential, state, state.energies.isnan())
    assert state.forces.is_meta and state.forces.shape == (3, 120)


def test_the_baseline_is_fitted_to_a_sample_of_many_labels(rng, monkeypatch):
    monkeypatch.setattr(bayesian, "_BASELINE_ATOMS", 50)
    model = fit_model(untrained(), labels_of(ALLOY, 24, 2), Surrogate(), rng)
    assert model.baseline.shape.any() and errors(model, labels_of(ALLOY, 10, 3))[1].std() < 0.05


class Morse(Baseline):
    """A pair potential with a depth to fit, and a stored length."""

    size = 1

    def __init__(self, spec):
        super().__init__(spec)
        self.length = nn.Buffer(torch.tensor(2.4, dtype=torch.float64))

    def forward(self, graph, shape):
        decay = torch.exp(1.4 * (self.length - graph.lengths))
        return 0.1 * shape.exp() * (decay * (decay - 2)).view(len(graph.positions), -1).sum(1)


def morse_labels(count, seed):
    """Of the same potential, with a length of 2.7 Å and twice the depth."""
    labels = []
    for label in labels_of(ALLOY, count, seed):
        atoms = label.to_atoms()
        atoms.calc = MorsePotential(epsilon=0.4, r0=2.7, rho0=1.4 * 2.7, rcut1=9, rcut2=10)
        labels.append(
            replace(label, energy=atoms.get_potential_energy(), forces=atoms.get_forces())
        )
    return labels


@pytest.fixture
def with_morse(monkeypatch):
    monkeypatch.setitem(baselines.BASELINES, "morse", Morse)
    model = make_network(describe(ALLOY, Surrogate()) | {"baselines": ["wall", "morse"]})
    model.baseline.morse.length.fill_(2.7)
    return model


def test_an_exchanged_baseline_is_fitted_used_and_stored(with_morse, rng, tmp_path):
    labels, unseen = morse_labels(2, 0), morse_labels(10, 1)
    fit_model(with_morse, labels, Surrogate(), rng).save(tmp_path / "model.h5")
    model, usual = (
        load_model(tmp_path / "model.h5"),
        fit_model(untrained(), labels, Surrogate(), rng),
    )
    # From one; the readout's two-body terms take the rest.
    assert float(model.baseline.shape.exp()) == pytest.approx(2, rel=0.15)
    assert errors(model, unseen)[1].std() < 0.1 * errors(usual, unseen)[1].std()


def test_a_baseline_outlasts_a_source_that_is_given_up(with_morse, rng, monkeypatch):
    source = fit_model(with_morse, labels_of(ALLOY, 2, 0), Surrogate(), rng).as_source("key")
    monkeypatch.setattr(bayesian, "_DECISIVE", -np.inf)
    model = fit_model(source, morse_labels(2, 0), Surrogate(), rng)
    assert not len(model.source_weights) and model.source_key == "key"
    assert model.baseline.morse.length == 2.7


@pytest.mark.parametrize("network", ["compact", "nara"])
@pytest.mark.parametrize("uncertainty", ["posterior", "learning_loss"])
def test_only_a_posterior_can_be_surprised(network, uncertainty):
    model, labels = trained(network=network, uncertainty=uncertainty), labels_of(ALLOY, 12, 0)
    assert (model.surprises(labels, True, 3) is None) == (uncertainty == "learning_loss")
    batch = np.array([label.positions for label in labels])
    assert model.assess(ALLOY.numbers, batch)["uncertainties"].mean() > 0


def test_the_angular_tables_are_e3nns():
    """As `angular.json` was made."""
    from e3nn import o3

    points = torch.randn(200, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    points /= points.norm(dim=1, keepdim=True)
    values = o3.spherical_harmonics(list(range(body.L_MAX + 1)), points, True, normalization="norm")
    harmonics = torch.linalg.pinv(body.monomials(points.T).T) @ values
    columns = []
    for out, paths in enumerate((body.SCALAR_PATHS, body.VECTOR_PATHS)):
        for sender, edge in paths:
            block = torch.zeros(4, body.HARMONICS, 2 * out + 1, dtype=torch.float64)
            symbols = o3.wigner_3j(sender, edge, out, dtype=torch.float64)
            block[body.degree(sender), body.degree(edge)] = symbols * (2 * out + 1) ** 0.5
            columns.append(block)
    coupling = torch.einsum("ml,slp->smp", harmonics, torch.cat(columns, 2))
    stored = untrained().body
    assert torch.allclose(stored.harmonics, harmonics, rtol=0, atol=1e-12)
    assert torch.allclose(stored.coupling, coupling.flatten(0, 1), rtol=0, atol=1e-12)
