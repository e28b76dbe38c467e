from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase.cluster import Icosahedron, Octahedron

from helpers import cluster_of, emt_label, emt_relaxed
from luciola.search.isomers import end_points, minima, still_to_verify
from luciola.search.verification import Verifier, vibrations
from luciola.settings.model import Verification
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures


def ring(count, radius):
    angles = 2 * np.pi * np.arange(count) / count
    return radius * np.stack([np.cos(angles), np.sin(angles), 0 * angles], 1)


SADDLES = {
    "straight trimer": [[0, 0, -2.3], [0, 0, 0], [0, 0, 2.3]],
    "square": ring(4, 1.6),
    "flat rhombus": ring(4, 1) * [2.0, 1.2, 0],
    "flat hexagon": [[0, 0, 0], *ring(6, 2.4)],
    "cuboctahedron": Octahedron("Cu", 3, 1).positions,
}


def true_hessian(numbers, positions):
    steps = 1e-3 * np.eye(positions.size).reshape(-1, *positions.shape)
    rows = [
        emt_label(numbers, positions - step).forces - emt_label(numbers, positions + step).forces
        for step in steps
    ]
    hessian = np.reshape(rows, (positions.size, -1)) / 2e-3
    return (hessian + hessian.T) / 2


def softest(numbers, positions):
    basis = vibrations(Cluster.of(numbers), positions)
    return np.linalg.eigvalsh(basis.T @ true_hessian(numbers, positions) @ basis)[0]


@cache
def saddle(name):
    cluster = Cluster.of([29] * len(SADDLES[name]))
    positions = emt_relaxed(cluster.numbers, SADDLES[name], 1e-3)
    return cluster, positions, true_hessian(cluster.numbers, positions)


def verify(cluster, start, hessian, seed=0, fails=lambda count: False):
    calls = []

    def evaluate(positions, purpose):
        assert len(calls) < 150
        calls.append(emt_label(cluster.numbers, positions, purpose=purpose))
        return replace(calls[-1], error="failed") if fails(len(calls)) else calls[-1]

    verifier = Verifier(cluster, evaluate, Verification(), hessian, np.random.default_rng(seed))
    return verifier.run(start), calls


@pytest.mark.parametrize("name", SADDLES)
@pytest.mark.parametrize("surrogate", ["right", "sees a minimum", "knows nothing"])
def test_a_symmetric_saddle_point_is_left_for_a_minimum(name, surrogate):
    cluster, positions, hessian = saddle(name)
    start = emt_label(cluster.numbers, positions)
    assert start.max_force < 1e-3 and softest(cluster.numbers, positions) < -0.015
    values, modes = np.linalg.eigh(hessian)
    believed = {
        "right": hessian,
        "sees a minimum": modes * values.clip(1.0) @ modes.T,
        "knows nothing": 4 * np.eye(positions.size),
    }[surrogate]
    for seed in range(4):
        found, _ = verify(cluster, positions, believed, seed)
        assert found.max_force <= 0.02 and found.energy < start.energy - 0.002
        assert softest(cluster.numbers, found.positions) > -0.015


def test_a_good_hessian_confirms_a_minimum_in_a_few_calls_despite_failures():
    cluster = cluster_of("Cu13")
    positions = emt_relaxed(cluster.numbers, Icosahedron("Cu", 2).positions)
    hessian, energy = (
        true_hessian(cluster.numbers, positions),
        emt_label([29] * 13, positions).energy,
    )
    found, calls = verify(cluster, positions, hessian)
    assert len(calls) <= 7 and found.energy == pytest.approx(energy, abs=1e-3)
    assert found.energy == min(call.energy for call in calls)
    found, _ = verify(cluster, positions, hessian, fails=lambda count: count % 3 == 1)
    assert found.energy == pytest.approx(energy, abs=1e-3)


def test_a_point_whose_probes_all_fail_is_not_a_minimum():
    cluster, positions, hessian = saddle("straight trimer")
    _, calls = verify(cluster, positions, hessian)
    first_probe = [call.purpose for call in calls].index("probe")
    assert verify(cluster, positions, hessian, fails=lambda count: count > first_probe)[0] is None


def test_a_verification_cut_short_does_not_hide_its_lower_start(rng):
    cluster = cluster_of("Cu9")
    start = Frame(
        cluster.numbers, initial_structures(cluster, 1, rng)[0], energy=1.0, relaxation="a"
    )
    kicked = replace(start, energy=1.05, relaxation="b", parent="a", purpose="verify")
    assert [end.energy for end in minima(cluster, [start, kicked])] == [1.0]


def test_only_verified_ends_are_listed_and_unverified_isomers_wait(rng):
    cluster = cluster_of("Cu9")
    a, b, c, d = initial_structures(cluster, 4, rng)

    def label(name, positions, energy, purpose="search", **more):
        return Frame(
            cluster.numbers, positions, energy=energy, relaxation=name, purpose=purpose, **more
        )

    labels = [
        label("saddle", a, 1.0),
        label("twin of the saddle", a * 1.01, 1.1),
        label("second", b, 1.2),
        label("third", d, 1.3),
        label("check", a * 1.005, 1.02, "verify", parent="saddle"),
        label("check", c, 0.5, "verify", parent="saddle", converged=True),
    ]
    assert [end.energy for end in minima(cluster, labels)] == [0.5]
    ends = end_points(labels)
    waiting = still_to_verify(cluster, labels, ends, np.array([e.positions for e in ends]), 2)
    assert [ends[index].relaxation for index in waiting] == ["second"]
