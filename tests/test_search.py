from dataclasses import replace

import numpy as np
import pytest
import torch
from ase.cluster import Icosahedron

from exact import Exact
from helpers import campaign_in, cluster_of, disguise, emt_label, emt_relaxed, small_config
from luciola.campaign.ledger import Ledger
from luciola.campaign.plan import Decision
from luciola.campaign.strategies import strategy_for
from luciola.campaign.strategies.base import Turn
from luciola.search.firefly import Firefly, Scouts, attraction, partners
from luciola.search.population import TIGHT, relax_batch
from luciola.search.relaxation import relax
from luciola.search.selection import Labelled, select_batch
from luciola.settings.model import Search, Surrogate
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures
from luciola.structures.identity import SAME_GEOMETRY, Catalogue, distinct
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network

COPPER = cluster_of("Cu13")


def emt(batch):
    labels = [emt_label(COPPER.numbers, positions) for positions in batch.numpy()]
    return torch.tensor([f.energy for f in labels], dtype=torch.float64), torch.tensor(
        np.array([f.forces for f in labels])
    )


@pytest.fixture(scope="module")
def starts():
    rng = np.random.default_rng(0)
    minima = [emt_relaxed(COPPER.numbers, p) for p in initial_structures(COPPER, 8, rng)[:4]]
    return np.array(minima) + rng.normal(0, 0.06, (4, 13, 3))


@pytest.fixture(scope="module")
def model(starts):
    labels = [emt_label(COPPER.numbers, positions) for positions in starts]
    blank = make_network(describe(COPPER, Surrogate()))
    return fit_model(blank, labels, Surrogate(), np.random.default_rng(0))


def test_batched_relaxation_reaches_the_minima_of_ases_optimiser(starts):
    ours = relax(emt, torch.tensor(starts), 1e-3, 200)
    assert ours.converged.all()
    for start, positions, energy in zip(starts, ours.positions, ours.energies, strict=True):
        theirs = emt_label(COPPER.numbers, emt_relaxed(COPPER.numbers, start))
        assert float(energy) == pytest.approx(theirs.energy, abs=1e-4)
        assert Catalogue(COPPER, [theirs.positions]).matches(positions.numpy(), 0.01)


@pytest.mark.parametrize("trouble", ["not a number", "bottomless"])
def test_one_diverging_structure_does_not_disturb_the_others(starts, trouble):
    def potential(batch):
        energies, forces = emt(batch)
        far = batch[:, 0, 0] > 50
        if trouble == "bottomless":
            energies[far], forces[far] = -batch[far].exp().sum((1, 2)), batch[far].exp()
        else:
            forces[far] = torch.nan
        return energies, forces

    together = relax(potential, torch.tensor(np.array([starts[1] + 100, *starts[:2]])), 0.01, 60)
    assert together.converged.tolist() == [False, True, True]
    for start, positions in zip(starts, together.positions[1:], strict=False):
        alone = relax(emt, torch.tensor(start[None]), 0.01, 60).positions[0]
        assert torch.allclose(positions, alone, atol=1e-8)


def test_the_network_isolates_a_broken_structure_too(model, starts):
    batch = np.array([np.full((13, 3), np.nan), np.zeros((13, 3)), *starts])
    assert relax_batch(COPPER, model, batch).converged[2:].all()


def test_threads_do_not_change_the_minima(model, starts, rng):
    batch = starts.repeat(10, 0) + rng.normal(0, 0.02, (40, 13, 3))
    alone = relax_batch(COPPER, model, batch, TIGHT)
    torch.set_num_threads(2)
    try:
        threaded = relax_batch(COPPER, model, batch, TIGHT)
        assert torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(1)
    assert threaded.energies.numpy() == pytest.approx(alone.energies.numpy(), abs=2e-3)


def test_a_firefly_prefers_a_near_bright_partner_to_a_far_brighter_one():
    brightness, places = np.array([0.0, 0.8, 1.0]), np.array([[0.0], [1.0], [10.0]])
    assert partners(brightness, places, 0.05).tolist() == [1, 1, 2]
    assert partners(brightness, places, 0.0).tolist() == [2, 2, 2]


def test_a_stalled_search_scouts_every_other_round_for_what_has_no_label(tmp_path, rng):
    campaign = campaign_in(tmp_path, small_config(tmp_path, "Cu7"))
    cluster, settings = campaign.space, campaign.settings
    flock = (cluster, Exact(campaign), settings.search.model_copy(update={"agents": 3}))
    lowest = Scouts(*flock, labelled=Labelled(cluster, [])).init([], rng)[:1]
    calls = [cluster.frame(*lowest.positions, energy=lowest.energies[0])] * 11
    known = Labelled(cluster, calls)
    others = Scouts(*flock, labelled=known).init([], rng)
    assert len(others) and not any(map(known.like, others.positions))
    strategy = strategy_for(*campaign.problems(), campaign.givens)
    turns = (
        Turn(i, Decision(), Ledger(c), [], None, {})
        for i, c in ((4, calls), (5, calls), (4, calls[1:]))
    )
    assert [*map(strategy.is_scouting, turns)] == [True, False, False]


def test_the_attraction_is_the_papers():
    towards = np.array([[2.0, 0, 0], [0, 1, 0]])
    assert attraction(towards, Search()) == pytest.approx(0.9 * np.exp(-0.05 * 5) * towards)


def test_the_swarm_finds_the_icosahedron_and_stays_diverse(model, rng):
    firefly = Firefly(COPPER, model, Search(agents=24), exploration=0)
    population = firefly.init([], rng)
    for _ in range(3):
        population = firefly.step(population, rng)
    icosahedron = emt_relaxed(COPPER.numbers, Icosahedron("Cu", 2).positions)
    assert Catalogue(COPPER, [icosahedron]).matches(population.positions[0])
    assert len(distinct(COPPER, population.positions)) == len(population) == 24


def pick(starts, energies, rng, count=1, covariance=None, calls=(), exploration=2.0):
    frames = [Frame(COPPER.numbers, p, predicted=e) for p, e in zip(starts, energies, strict=False)]
    covariance = 1e-6 * np.eye(len(frames)) if covariance is None else np.array(covariance)
    batch = select_batch(
        COPPER, frames, covariance, Labelled(COPPER, calls), count, exploration, rng
    )
    return [frame.predicted for frame in batch], batch


def test_selection_takes_the_lowest_confidence_bound(starts, rng):
    covariance = np.diag([0.01, 0.3]) ** 2
    assert pick(starts, [0.0, 0.2], rng, covariance=covariance)[0] == [0.2]
    assert pick(starts, [0.0, 0.2], rng, covariance=covariance, exploration=0)[0] == [0.0]


def test_a_batch_skips_a_candidate_that_its_first_pick_will_explain(starts, rng):
    covariance = [[0.25, 0.249, 0], [0.249, 0.25, 0], [0, 0, 0.25]]
    assert pick(starts, [0.0, 0.01, 0.3], rng, 2, covariance)[0] == [0.0, 0.3]


def test_collapsed_fragmented_and_twin_candidates_are_never_selected(starts, rng):
    collapsed, fragmented = starts[1].copy(), starts[2].copy()
    collapsed[0], fragmented[0] = collapsed[1] + 0.3, 20
    matrix, order = disguise(COPPER, rng)
    candidates = [collapsed, fragmented, starts[0], starts[0][order] @ matrix]
    assert pick(candidates, [-50.0, -9.0, 0.0, 0.1], rng, 4)[0] == [0.0]


def test_a_known_isomer_returns_only_for_a_real_gain(starts, rng):
    matrix, order = disguise(COPPER, rng)
    label = Frame(COPPER.numbers, starts[0][order] @ matrix, energy=0.0)
    nearby = starts[0] + rng.normal(0, 0.02, (13, 3))
    assert pick([starts[0]], [-0.5], rng, calls=[label])[0] == []
    assert pick([nearby], [-0.01], rng, calls=[label])[0] == []
    assert pick([nearby], [-0.1], rng, calls=[label])[0] == [-0.1]


def test_a_failed_isomer_is_tried_again_a_few_times_but_never_unchanged(starts, rng):
    calls = [Frame(COPPER.numbers, starts[0], error="no convergence")]
    while batch := pick(starts, [0.0], rng, calls=calls)[1]:
        tried = Catalogue(COPPER, [call.positions for call in calls])
        assert not tried.matches(batch[0].positions, SAME_GEOMETRY)
        calls.append(replace(batch[0], error="no convergence"))
    assert len(calls) == 4
