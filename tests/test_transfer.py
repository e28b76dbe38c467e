"""Data and models from elsewhere obey the campaign's substrate, charge and size."""

from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from helpers import EIGHT, campaign_in, cluster_of, labels_of, small_config
from luciola.campaign.transfer import starting_network
from luciola.search.starts import starts_from
from luciola.settings.model import Surrogate
from luciola.store.extxyz import write_extxyz
from luciola.surrogates.models import fit_model


@pytest.mark.parametrize("formula", ["Al2", "Au2", "AlAu"])
def test_data_seeds_a_surface_whatever_the_order_of_its_elements(tmp_path, rng, formula):
    config = small_config(tmp_path, data=["old.extxyz"])
    config["system"] = {"formula": formula, "substrate": EIGHT}
    cluster = campaign_in(tmp_path, config).space
    (label,) = labels_of(cluster, 1, 0)
    order = rng.permutation(len(cluster))
    arrays = {name: getattr(label, name)[order] for name in ("numbers", "positions", "forces")}
    write_extxyz(tmp_path / "old.extxyz", [replace(label, fixed=None, **arrays)])
    (start,) = starts_from(cluster, campaign_in(tmp_path, config).givens.data, 3, rng)
    found, true = (np.sort(cluster.distances(x), axis=None) for x in (start, label.positions))
    assert found == pytest.approx(true, abs=1e-5)


@cache
def small_model():
    labels = labels_of(cluster_of("Cu6"), 8, 0)
    return fit_model(None, labels, Surrogate(), np.random.default_rng(0))


def start_of(folder, system):
    small_model().save(folder / "given.h5")
    config = small_config(folder, surrogate={"file": "given.h5"}) | {"system": system}
    campaign = campaign_in(folder, config)
    space, settings, rng = campaign.space, campaign.settings, partial(campaign.rng, 0)
    surrogate, charge = settings.surrogate, settings.system.charge
    return space, starting_network(space, surrogate, charge, None, small_model(), [], rng)


def test_a_given_model_takes_the_campaigns_charge(tmp_path):
    _, start = start_of(tmp_path, {"formula": "Cu6", "charge": -1})
    assert (start.spec["charge"], start.baseline.bands.spec["charge"]) == (-1, -1)
    assert start.source_weights.equal(small_model().weights)
    assert small_model().baseline.bands.spec["charge"] == 0


def test_a_given_model_takes_the_campaigns_shape_and_keeps_its_knowledge(tmp_path):
    cluster, start = start_of(tmp_path, {"formula": "Cu2", "substrate": EIGHT})
    assert start.spec["orbitals"] == 0 < small_model().spec["orbitals"]
    assert start.spec["reach"] < small_model().spec["reach"]
    unseen = labels_of(cluster, 3, 7)
    learnt, taught = (
        np.array([f.forces for f in m.predict(unseen)]) for m in (start, small_model())
    )
    assert np.std(learnt - taught) < 0.3 * np.std(taught)
