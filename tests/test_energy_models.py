"""Fingerprints, regressors and tuning."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given

from helpers import cluster_of, disguise, labels_of, seeds
from luciola.settings.model import Surrogate
from luciola.settings.regression import Topology, Tuning
from luciola.structures.generation import initial_structures
from luciola.structures.twins import folds, hold_out, twin_groups
from luciola.surrogates import checkpoint
from luciola.surrogates.models import fit_model, load_model, predict
from luciola.surrogates.regression import tuning
from luciola.surrogates.regression.boosting import Trees
from luciola.surrogates.regression.coulomb import eigenvalues
from luciola.surrogates.regression.optimisers import OPTIMISERS, convergence_factor, tent_sequence
from luciola.surrogates.regression.perceptron import Perceptron
from luciola.surrogates.regression.topology import barcodes, fingerprint

ALLOY = cluster_of("Cu4Ag4")
SQUARE = np.array([[0, 0, 0], [3, 0, 0], [3, 3, 0], [0, 3, 0.0]])


def test_the_papers_square_has_one_loop_and_two_kinds_of_pair():
    components, loops, voids, pairs = barcodes(SQUARE)
    assert components.tolist() == [[0, 3]] * 3 + [[0, np.inf]] and not len(voids)
    assert loops == pytest.approx(np.array([[3, 4.243]]), abs=1e-3)
    assert np.sort(pairs[:, 1]) == pytest.approx([3] * 4 + [4.243] * 2, abs=1e-3)


def test_the_papers_octahedron_has_one_void():
    components, loops, voids, _ = barcodes(3 / 2**0.5 * np.vstack([np.eye(3), -np.eye(3)]))
    assert (len(components), len(loops)) == (6, 0)
    assert voids == pytest.approx(np.array([[3, 4.243]]), abs=1e-3)


def test_a_fingerprint_counts_births_persistence_and_deaths_in_each_bin():
    def counts(**settings):
        return fingerprint(np.full(4, 3), SQUARE * 1.01, [3], Topology(**settings))

    components, loops, voids, pairs = counts().reshape(4, 100)
    assert components.tolist() == [4] * 31 + [1] * 69 and not voids.any()
    assert np.flatnonzero(loops).tolist() == [*range(30, 43)]
    assert (pairs[30], pairs[42], pairs.sum()) == (4, 2, 6)
    only_loops = {"beta0": "none", "beta1": "bpd", "beta2": "none", "ppi": "p"}
    coarse = counts(resolution=1, range=5, **only_loops).reshape(4, 5)
    assert coarse.tolist() == [[0, 0, 0, 1, 0], [0, 0, 0, 1, 1], [0, 0, 0, 0, 1], [6, 6, 6, 6, 2]]


@given(seeds)
def test_fingerprints_are_invariant_and_tell_elements_apart(seed):
    rng = np.random.default_rng(seed)
    positions, (matrix, order) = initial_structures(ALLOY, 1, rng)[0], disguise(ALLOY, rng)

    def both(positions, by_element=True):
        bars = fingerprint(ALLOY.numbers, positions, [29, 47], Topology(by_element=by_element))
        return bars, eigenvalues(ALLOY.numbers, positions, 9)

    for original, copy in zip(both(positions), both(positions[order] @ matrix + 3), strict=True):
        assert copy == pytest.approx(original)
    swapped = positions[[7, 1, 2, 3, 4, 5, 6, 0]]
    assert (both(swapped)[0] != both(positions)[0]).any()
    assert (both(swapped, False)[0] == both(positions, False)[0]).all()


def test_a_dimers_coulomb_eigenvalues_are_its_diagonal_plus_and_minus_its_repulsion():
    values = eigenvalues(np.array([3, 3]), np.array([[0, 0, 0], [0, 0, 2 * 0.529177]]), 3)
    assert values == pytest.approx([0.5 * 3**2.4 + 4.5, 0.5 * 3**2.4 - 4.5, 0], abs=1e-4)


@pytest.mark.parametrize(
    "settings",
    [
        {"model": "topology"},
        {"model": "topology", "regressor": "neural", "epochs": 15},
        {"model": "coulomb"},
    ],
    ids=str,
)
def test_a_model_learns_and_comes_back_from_its_file(tmp_path, settings, rng):
    cluster = cluster_of("Cu7")
    labels, unseen = labels_of(cluster, 95, 0), labels_of(cluster, 30, 1)
    model = fit_model(None, labels, Surrogate(**settings), rng, atom_energies={29: 3.51})
    model.save(tmp_path / "model.h5")
    first, second = (
        [f.energy for f in predict(m, unseen)] for m in (model, load_model(tmp_path / "model.h5"))
    )
    assert first == second and model.atom_energies.tolist() == [3.51]
    assert np.corrcoef(first, [label.energy for label in unseen])[0, 1] > 0.7


def test_labels_of_one_fingerprint_count_once(rng):
    labels, settings = labels_of(cluster_of("Cu5"), 12, 0), Surrogate(model="topology")
    twins = [replace(labels[0], positions=labels[0].positions[::-1])] * 20
    once, often = (fit_model(None, some, settings, rng) for some in (labels, labels + twins))
    first, second = ([f.energy for f in predict(model, labels)] for model in (once, often))
    assert first == pytest.approx(second, abs=1e-6)


def test_a_killed_network_training_resumes(tmp_path, monkeypatch, rng):
    features, values, saves = rng.random((9, 4)), rng.random(9), []
    save = checkpoint.Checkpoint.save_if_due

    def train(path=None):
        return Perceptron.fit(features, values, 4, np.random.default_rng(0), "cpu", path).predict(
            features
        )

    def dies_once(*arguments):
        saves.append(save(*arguments))
        if len(saves) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(checkpoint.Checkpoint, "save_if_due", dies_once)
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path / "training.h5")
    resumed = train(tmp_path / "training.h5")
    assert len(saves) == 4 and np.array_equal(resumed, train())


def test_shap_values_add_up_to_the_prediction(rng):
    features = rng.random((80, 3))
    trees = Trees.fit(features, 3 * features[:, 1], Surrogate().boosting)
    assert trees.shap_values(features).sum(1) == pytest.approx(trees.predict(features))
    assert np.abs(trees.shap_values(features)[:, :3]).mean(0).argmax() == 1


def test_the_tent_map_and_the_cosine_factor_are_the_papers(rng):
    z = tent_sequence(2000, rng)
    assert z[1:] == pytest.approx(np.where(z < 0.7, z / 0.7, (1 - z) / 0.3)[:-1])
    assert np.histogram(z, 4)[0] == pytest.approx([500] * 4, rel=0.2)
    factors = [convergence_factor(0.5, True, rng) for _ in range(400)]
    assert max(factors) == pytest.approx(2 * 0.5**0.25) == np.percentile(factors, 60)
    assert min(factors) < 0.5 and convergence_factor(0.25, False, rng) == 1.5


@pytest.mark.parametrize(
    ("method", "changes"),
    [("whale", {}), ("whale", {"tent_map": False, "cosine_factor": False, "inertia_weight": False}),
     ("grey_wolf", {}), ("bayesian", {"iterations": 5})],
    ids=str,
)  # fmt: skip
def test_each_optimiser_beats_its_start_within_its_box(method, changes, rng):
    settings = Tuning(**{"whales": 10, "iterations": 30} | changes)
    optimiser, lowest, scores = OPTIMISERS[method](4, settings, rng), [], None
    for _ in range(settings.iterations):
        points = optimiser.send(scores)
        assert points.shape == (10, 4) and np.abs(points).max() <= 1
        scores = 0.01 + ((points - [0.3, -0.2, 0.1, 0]) ** 2).sum(1)
        lowest.append(scores.min())
    assert min(lowest) < 0.5 * lowest[0]


def test_a_killed_tuning_repeats_no_finished_iteration_and_threads_change_nothing(
    tmp_path, monkeypatch, rng
):
    features, fits, fit = rng.random((40, 3)), [], Trees.fit
    settings = Tuning(method="whale", whales=3, iterations=3, folds=1)

    def tune(path=None):
        return tuning.tune(
            features, features[:, 0], np.arange(40), settings, np.random.default_rng(0), path
        )

    def dies_once(*arguments, **options):
        fits.append(1)
        if len(fits) == 9:
            raise KeyboardInterrupt
        return fit(*arguments, **options)

    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    whole = tune()
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(Trees, "fit", dies_once)
    with pytest.raises(KeyboardInterrupt):
        tune(tmp_path / "tuning.h5")
    assert tune(tmp_path / "tuning.h5") == whole and len(fits) == 9 + 3


@given(seeds)
def test_twins_stay_on_one_side_of_any_split(seed):
    rng, labels = np.random.default_rng(seed), labels_of(ALLOY, 12, 0)
    frames = []
    for index in rng.integers(12, size=40):
        matrix, order = disguise(ALLOY, rng)
        positions = labels[index].positions[order] @ matrix + rng.uniform(-1e-3, 1e-3, (8, 3))
        frames.append(replace(labels[index], positions=positions, relaxation=str(rng.integers(30))))
    energies, groups = np.array([frame.energy for frame in frames]), twin_groups(frames)
    assert ((groups[:, None] == groups) == (energies[:, None] == energies)).all()
    fold, names = folds(groups, 3, rng), np.array([frame.relaxation for frame in frames])
    training, testing = hold_out(frames, 0.2, rng)
    assert not set(energies[fold == 0]) & set(energies[fold != 0])
    assert not set(energies[training]) & set(energies[testing])
    assert not set(names[training]) & set(names[testing])
