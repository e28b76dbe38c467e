"""NARA's firefly and protocol, and basin hopping."""

import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase.cluster import Icosahedron
from ase.units import kB

from helpers import EIGHT, cluster_of, emt_relaxed, labels_of
from luciola.search.algorithms import make_searcher
from luciola.search.population import assessed
from luciola.search.protocol import representatives, until_frozen
from luciola.search.trail import ancestry
from luciola.settings.model import Search, Surrogate
from luciola.structures.identity import Catalogue
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network

COPPER, OXIDE = cluster_of("Cu13"), cluster_of("Cu2O", EIGHT)
PLAIN, HOPPING = {"extra_moves": False}, {"algorithm": "basin_hopping"}


@cache
def model_of(cluster):
    blank = make_network(describe(cluster, Surrogate(bands=False)))  # EMT has none
    return fit_model(blank, labels_of(cluster, 6, 0), Surrogate(), np.random.default_rng(0))


def searcher_of(cluster=COPPER, **settings):
    return make_searcher(cluster, model_of(cluster), Search(**settings))


@pytest.mark.parametrize("algorithm", [PLAIN, HOPPING], ids=str)
def test_walkers_find_the_icosahedron_and_leave_their_paths(algorithm, rng):
    searcher = searcher_of(agents=8, random_step=0.8, **algorithm)
    agents = searcher.init([], rng)
    for _ in range(5):
        agents = searcher.step(agents, rng)
    trail = searcher.trail.arrays()
    icosahedron = emt_relaxed(COPPER.numbers, Icosahedron("Cu", 2).positions)
    assert Catalogue(COPPER, [icosahedron]).matches(
        trail["positions"][np.nanargmin(trail["energies"])]
    )
    (path,) = ancestry(trail["keys"], trail["parents"], [43])
    assert (len(agents), len(trail["keys"]), path[0], path[-1]) == (8, 48, 3, 43)
    assert {index % 8 for index in path} == {3} and (algorithm is HOPPING or len(path) == 6)


@pytest.mark.parametrize("algorithm", [{}, PLAIN, HOPPING], ids=str)
def test_fixed_atoms_never_move(algorithm, rng):
    searcher = searcher_of(OXIDE, agents=4, **algorithm)
    agents = searcher.polish(searcher.step(searcher.init([], rng), rng), 2)
    slab = OXIDE.substrate
    assert len(agents) and (agents.positions[:, ~OXIDE.free] == slab.positions[slab.fixed]).all()
    assert (agents.positions[:, : len(slab)] != slab.positions).any(2)[:, ~slab.fixed].all()


def test_the_papers_move_is_attraction_plus_a_bounded_kick(rng):
    bright = emt_relaxed(COPPER.numbers, Icosahedron("Cu", 2).positions)
    dim = bright + 0.5 * (np.arange(13) == 1)[:, None] * bright / 2.5
    agents = assessed(COPPER, model_of(COPPER), np.array([dim, bright]))
    moved = searcher_of(random_step=0, absorption=0, **PLAIN).moved(agents, rng.spawn(2))
    gap = np.linalg.norm(moved[0][1] - moved[0][0]) - np.linalg.norm(bright[1] - bright[0])
    assert gap == pytest.approx(0.1 * np.linalg.norm(dim - bright), abs=1e-6)
    assert np.array_equal(moved[1], bright)
    kicks = searcher_of(**PLAIN).moved(agents, rng.spawn(2))[1] - bright
    assert 0.4 < np.abs(kicks).max() <= 0.5


def test_hops_pass_the_metropolis_test(rng):
    rises = np.repeat([-0.1, kB * 300, 3 * kB * 300], 20_000)
    accepted = searcher_of(**HOPPING).accepts(rises, rng).reshape(3, -1).mean(1)
    assert accepted == pytest.approx([1, math.exp(-1), math.exp(-3)], abs=0.01)


def test_each_k_means_group_sends_one_distinct_representative(rng):
    chosen = representatives(COPPER, model_of(COPPER), 3, 12, 0.1, rng)
    catalogue = Catalogue(COPPER)
    assert [catalogue.add_if_new(positions) for positions in chosen.positions] == [True] * 3


def test_agents_freeze_at_a_new_record_until_enough_have_or_one_has_waited(rng):
    searcher = searcher_of(agents=5, **PLAIN)
    agents = replace(searcher.init([], rng), energies=np.array([-50.0, 99, -60, -40, 99]))

    def run(record, limits, wanted=lambda *_: True):
        return until_frozen(searcher, agents, record, wanted, limits, rng)

    assert run(-45, (2, 10, 10))[1:] == ([2, 0], 1)
    after, frozen, generations = run(-45, (3, 2, 10))
    assert (frozen, generations) == ([2, 0], 3)
    moved = (after.positions != agents.positions).any((1, 2))
    assert moved.tolist() == [False, True, False, True, True]
    assert run(-70, (3, 10, 2))[1:] == ([], 2)
    assert run(-45, (1, 10, 10), lambda _, energy: energy != -60)[1] == [0]
