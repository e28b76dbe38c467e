"""Gradient descent, its validation, and the loss head."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import spearmanr

from helpers import cluster_of, labels_of
from luciola.settings.model import Surrogate
from luciola.structures.frame import Frame
from luciola.surrogates import checkpoint
from luciola.surrogates.gnn.loss_head import LossHead, margin_ranking_loss
from luciola.surrogates.gnn.observations import group_frames
from luciola.surrogates.gnn.training import Schedule, descend, split
from luciola.surrogates.models import fit_model
from luciola.surrogates.nara import network as nara_network
from luciola.surrogates.nara.network import target_loss
from luciola.surrogates.networks import describe, make_network

ALLOY = cluster_of("Cu4Ag4")


def nara(steps, start=None, path=None, **changes):
    options = {"network": "nara", "uncertainty": "learning_loss", "channels": 8} | changes
    settings = Surrogate(body_steps=steps, **options)
    start = start or make_network(describe(ALLOY, settings))
    return fit_model(start, labels_of(ALLOY, 30, 0), settings, np.random.default_rng(0), path)


@cache
def trained():
    return nara(200)


def force_errors(model, labels):
    positions = model.tensor(np.array([label.positions for label in labels]))
    return model.energy_and_forces(ALLOY.numbers, positions)[1].numpy() - [f.forces for f in labels]


@given(st.lists(st.text("abc", min_size=1, max_size=4), min_size=1, max_size=60))
def test_a_relaxations_frames_stay_on_one_side(names):
    frames = [Frame(np.array([29, 29]), np.eye(2, 3), relaxation=name) for name in names]
    left, right = ({frame.relaxation for frame in side} for side in split(frames))
    assert left and right and left | right == set(names)
    assert not left & right or len(set(names)) == 1


def test_later_labels_move_no_earlier_one_across_the_split():
    frames = [Frame(np.array([29, 29]), np.eye(2, 3), relaxation=str(n)) for n in range(300)]
    assert split(frames[:30])[1] == [frame for frame in split(frames)[1] if frame in frames[:30]]
    assert 30 < len(split(frames)[1]) < 70


def test_the_papers_network_has_its_size_and_learns():
    model = make_network(describe(ALLOY, Surrogate(network="nara")))
    assert (model.body.sizes, model.body.cutoff) == ([32, 32, 32], 5)
    assert [tuple(w.shape) for w in model.body.blocks[0].radial] == [(8, 64), (64, 64)]
    unseen = labels_of(ALLOY, 10, 1)
    assert force_errors(trained(), unseen).std() < 0.25 * np.std([f.forces for f in unseen])


def test_the_target_loss_is_the_papers(rng):
    model, label = trained(), labels_of(ALLOY, 1, 1)[0]
    energy, forces = model.energy_and_forces(ALLOY.numbers, model.tensor(label.positions[None]))
    label = replace(
        label, energy=float(energy) + 4, forces=forces[0].numpy() + np.array([0, 0.3, 0.4])
    )
    loss = target_loss(model, group_frames(model, [label], rng)[0], torch.tensor([0]))
    assert float(loss.detach()) == pytest.approx((4 / 8) ** 2 + 0.5**2)


def test_a_warm_start_needs_fewer_steps():
    unseen = labels_of(ALLOY, 10, 1)
    assert (
        force_errors(nara(20, trained()), unseen).std() < 0.5 * force_errors(nara(20), unseen).std()
    )


def test_descent_stops_early_and_keeps_what_validated_best(rng):
    weight = torch.zeros(1, dtype=torch.float64)
    sides = [group_frames(trained(), labels_of(ALLOY, 2, seed), rng) for seed in (0, 1)]

    def loss(group, _):
        return (weight - (10 if group is sides[0][0] else 1)).square().sum()

    steps = descend([([weight], 0.02)], loss, Schedule(*sides, 1000, 3, 0, {}))
    assert steps == 120 and float(weight) == pytest.approx(1, abs=0.2)


def test_a_killed_training_resumes_from_its_checkpoint(tmp_path, monkeypatch):
    whole, losses = nara(30), []

    def dies_once(*arguments):
        losses.append(1)
        if len(losses) == 26:
            raise KeyboardInterrupt
        return target_loss(*arguments)

    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr(nara_network, "target_loss", dies_once)
    with pytest.raises(KeyboardInterrupt):
        nara(30, path=tmp_path / "training.h5")
    resumed = nara(30, path=tmp_path / "training.h5")
    assert all(
        map(torch.equal, resumed.state_dict().values(), whole.state_dict().values(), strict=True)
    )
    assert len(losses) == 30 + 2 + 1  # steps, validations, and the one that died


def test_the_ranking_loss_is_the_papers():
    predicted, errors = torch.tensor([[3.0, 1.0, 1.2], [1, 3, 1]]), torch.tensor([[2.0], [1]])
    assert float(margin_ranking_loss(predicted, errors)) == pytest.approx((0 + 3 + 0.8) / 3)


def test_the_head_learns_a_ranking_and_each_elements_scale(rng):
    invariants = torch.as_tensor(rng.normal(size=(1200, 5)))
    errors, head = invariants[:, 0].abs() + invariants[:, 4].exp(), LossHead([3, 2], 2)
    head.learn(invariants[:1000], errors[:1000], rng)
    assert spearmanr(head(invariants[1000:]), errors[1000:]).statistic > 0.9

    frames = [
        (part, torch.as_tensor(rng.integers(2, size=len(part)))) for part in invariants.split(4)
    ]
    truth = torch.tensor([[0.02, 0.05], [0.1, 0.01]], dtype=torch.float64)
    missed = torch.stack([(truth[0, z] * head(x) + truth[1, z]).sum() for x, z in frames])
    head.calibrate(frames, -missed)
    assert head.calibration.numpy() == pytest.approx(truth.numpy(), abs=1e-3)
    assert float(head.in_electronvolts(*frames[0]).sum()) == pytest.approx(
        float(missed[0]), rel=0.01
    )


@pytest.mark.parametrize("network", ["compact", "nara"])
def test_the_head_sends_no_gradient_into_the_network_and_gives_the_uncertainty(network):
    model, unseen = nara(20, network=network), labels_of(ALLOY, 10, 1)
    positions = model.tensor(np.array([f.positions for f in unseen])).requires_grad_()
    invariants = model.body(model.graph(ALLOY.numbers, positions))
    assert invariants.requires_grad and not model.head(invariants).requires_grad
    results = model.assess(ALLOY.numbers, positions.detach().numpy())
    typical = np.abs(results["energies"] - [f.energy for f in unseen]).mean()
    assert 0.2 * typical < results["uncertainties"].mean() < 5 * typical
