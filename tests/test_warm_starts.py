"""Another method's labels, a finished model or other sizes as the prior of a search."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.morse import MorsePotential
from ase.cluster import Icosahedron
from hypothesis import given

from helpers import campaign_in, cluster_of, formulas, labels_of, seeds, small_config
from luciola.campaign.folder import MODEL
from luciola.campaign.steps.collect import collect
from luciola.campaign.steps.label import label
from luciola.campaign.steps.seed import seed
from luciola.campaign.steps.train import train
from luciola.search.starts import starts_from
from luciola.settings.model import Surrogate
from luciola.store.extxyz import write_extxyz
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures
from luciola.structures.moves import resized
from luciola.surrogates.models import fit_model, load_model
from luciola.surrogates.networks import describe, make_network

ALLOY, SETTINGS = cluster_of("Cu4Ag4"), Surrogate()


def fitted(labels, start=None, settings=SETTINGS):
    return fit_model(
        start or make_network(describe(ALLOY, settings)), labels, settings, np.random.default_rng(0)
    )


def roughly_right(frame):
    return replace(frame, energy=1.1 * frame.energy - 50, forces=1.1 * frame.forces)


def wrong(frame):
    atoms = Atoms(frame.numbers, frame.positions, calculator=MorsePotential(r0=2.9, epsilon=0.3))
    return replace(frame, energy=atoms.get_potential_energy(), forces=atoms.get_forces())


@cache
def source(method):
    return fitted([*map(method, labels_of(ALLOY, 30, 5))]).as_source("key")


def force_error(model):
    unseen = labels_of(ALLOY, 20, 1)
    return np.std([a.forces - b.forces for a, b in zip(model.predict(unseen), unseen, strict=True)])


def test_a_roughly_right_source_halves_the_error_of_the_first_labels():
    labels = labels_of(ALLOY, 2, 0)
    assert force_error(fitted(labels, source(roughly_right))) < 0.5 * force_error(fitted(labels))


def test_a_wrong_source_is_soon_overruled():
    warm = source(wrong)
    before = force_error(warm)
    for count in (2, 4, 8):
        warm = fitted(labels_of(ALLOY, 8, 0)[:count], warm)
    assert force_error(warm) < min(0.1 * before, 0.1)


def test_a_source_survives_saving_and_is_dropped_once_the_body_trains(tmp_path):
    labels = labels_of(ALLOY, 12, 0)
    fitted(labels[:2], source(roughly_right)).save(tmp_path / "model.h5")
    loaded = load_model(tmp_path / "model.h5")
    assert loaded.source_key == "key" and loaded.source_weights.equal(source(roughly_right).weights)
    grown = fitted(labels, loaded, Surrogate(train_body_from=12, body_steps=5))
    assert not len(grown.source_weights) and force_error(grown) < 0.05


@pytest.mark.parametrize("kind", ["data", "file"])
def test_a_campaign_takes_up_a_source_beside_its_first_labels(tmp_path, kind):
    config = small_config(tmp_path, "Cu4Ag4", selection={"initial": 2})
    write_extxyz(tmp_path / "cheap.extxyz", [*map(roughly_right, labels_of(ALLOY, 30, 5))])
    source(roughly_right).save(tmp_path / "cheap.h5")
    warm = {"data": ["cheap.extxyz"]} if kind == "data" else {"surrogate": {"file": "cheap.h5"}}
    campaign = campaign_in(tmp_path, config)
    campaign.save()
    seed(campaign)
    for job in range(2):
        label(campaign, 0, job)
    collect(campaign, 0)
    errors = []
    for settings in (config, config | warm):
        train(campaign_in(tmp_path, settings), 0)
        errors.append(force_error(load_model(campaign.folder.path(MODEL, 0))))
    assert errors[1] < 0.5 * errors[0]


@given(formula=formulas, seed=seeds)
def test_resizing_keeps_all_the_atoms_that_it_can(formula, seed):
    cluster, rng = cluster_of(formula), np.random.default_rng(seed)
    numbers = np.sort(rng.choice(cluster.numbers, max(len(cluster) + rng.integers(-2, 3), 3)))
    old = initial_structures(cluster.with_placed(numbers), 1, rng)[0]
    new = resized(cluster, cluster.with_placed(numbers), old, rng)
    stayed = np.argwhere((new[:, None] == old).all(2))
    shared = sum(min((numbers == z).sum(), (cluster.numbers == z).sum()) for z in set(numbers))
    assert len(stayed) == min(len(old), len(new)) and np.isfinite(new).all()
    assert (cluster.numbers[stayed[:, 0]] == numbers[stayed[:, 1]]).sum() == shared


def test_neighbouring_sizes_lend_their_shapes_and_distant_ones_do_not(rng):
    data = [Frame(np.full(13, 29), Icosahedron("Cu", 2).positions, energy=0.0)]
    for formula in ("Cu12", "Cu14"):
        cluster = cluster_of(formula)
        starts = starts_from(cluster, data, 3, rng)
        assert len(starts) == 6 and all(map(cluster.is_intact, starts))
        assert all((cluster.distances(p) < 3).sum(1).max() >= 12 for p in starts)
    assert not starts_from(cluster_of("Cu30"), data, 3, rng)
