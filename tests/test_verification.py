from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from ase.cluster import Icosahedron, Octahedron
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import EIGHT, cluster_of, disguise, emt_label, emt_relaxed, labels_of, seeds
from luciola.search.descent import Descent
from luciola.search.isomers import accepted, answer, end_points, isomers, minima
from luciola.search.verification import Verifier
from luciola.search.vibrations import Chart, vibrations
from luciola.settings.model import Verification
from luciola.structures.frame import Frame
from luciola.structures.generation import initial_structures
from luciola.structures.overlay import overlays
from luciola.structures.spaces import space_of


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
    atoms = Atoms(numbers, positions, calculator=EMT())  # one, whose neighbour list is built once

    def forces(moved):
        atoms.positions = moved
        return atoms.get_forces()

    rows = [forces(positions - step) - forces(positions + step) for step in steps]
    hessian = np.reshape(rows, (positions.size, -1)) / 2e-3
    return (hessian + hessian.T) / 2


def softest(numbers, positions):
    basis = vibrations(space_of(numbers), positions)
    return np.linalg.eigvalsh(basis.T @ true_hessian(numbers, positions) @ basis)[0]


@cache
def saddle(name):
    cluster = space_of([29] * len(SADDLES[name]))
    positions = emt_relaxed(cluster.numbers, SADDLES[name], 1e-3)
    return cluster, positions, true_hessian(cluster.numbers, positions)


def verify(cluster, start, hessian, seed=0, spoil=lambda call, count: call, earlier=(), **asked):
    calls = []

    def evaluate(positions, purpose):
        assert len(calls) < 150
        call = emt_label(cluster.numbers, positions, purpose=purpose, step=len(calls))
        calls.append(spoil(call, len(calls) + 1))
        return calls[-1]

    descent = Descent(cluster, evaluate, hessian, np.random.default_rng(seed))
    return Verifier(descent, Verification(**asked), earlier).run(start), calls


def failing(when):
    return lambda call, count: replace(call, error="failed") if when(count) else call


@cache
def minimum(seed):
    """A Cu8 minimum, its energy, and its Hessian with errors of about a third."""
    cluster, rng = cluster_of("Cu8"), np.random.default_rng(seed)
    positions = emt_relaxed(cluster.numbers, initial_structures(cluster, 1, rng)[0])
    mixing = np.eye(24) + rng.normal(0, 0.05, (24, 24))
    hessian = mixing @ true_hessian(cluster.numbers, positions) @ mixing.T
    return cluster, positions, emt_label(cluster.numbers, positions).energy, hessian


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
    for seed in range(2):
        found, _ = verify(cluster, positions, believed, seed)
        assert found.converged and found.max_force <= 0.02
        assert found.energy < start.energy - 0.002
        assert softest(cluster.numbers, found.positions) > -0.015


def test_a_saddle_point_is_left_however_weak_all_bonds_are():
    def weakened(call, _):
        return replace(call, energy=call.energy / 50, forces=call.forces / 50)

    cluster, positions, hessian = saddle("flat rhombus")
    assert -0.004 < softest(cluster.numbers, positions) / 50 < 0
    found, _ = verify(cluster, positions, hessian / 50, spoil=weakened)
    assert found.converged and softest(cluster.numbers, found.positions) > 0.1


def test_energies_that_never_agree_do_not_use_up_the_budget():
    cluster, positions, _, hessian = minimum(0)
    found, calls = verify(
        cluster, positions, hessian, spoil=lambda call, n: replace(call, energy=call.energy + n)
    )
    assert found.ending == "stuck" and len(calls) < 45


def test_a_good_hessian_confirms_a_minimum_in_a_few_calls_despite_failures():
    cluster = cluster_of("Cu13")
    positions = emt_relaxed(cluster.numbers, Icosahedron("Cu", 2).positions)
    hessian, energy = (
        true_hessian(cluster.numbers, positions),
        emt_label([29] * 13, positions).energy,
    )
    found, calls = verify(cluster, positions, hessian)
    assert len(calls) <= 3 and found.energy == pytest.approx(energy, abs=1e-3)
    found, _ = verify(cluster, positions, hessian, spoil=failing(lambda count: count % 3 == 1))
    assert found.energy == pytest.approx(energy, abs=1e-3)


def test_a_point_whose_probes_all_fail_is_not_a_minimum():
    cluster, positions, _, hessian = minimum(0)
    _, calls = verify(cluster, positions, hessian)
    first_probe = [call.purpose for call in calls].index("probe")
    end, _ = verify(cluster, positions, hessian, spoil=failing(lambda count: count > first_probe))
    assert (end.converged, end.ending) == (False, "stuck")


@given(
    seed=st.integers(0, 2),
    wrong=st.dictionaries(st.integers(1, 9), st.floats(0.2, 2) | st.floats(-2, -0.2), max_size=2),
)
def test_wrong_energies_at_any_calls_never_reach_the_result(seed, wrong):
    cluster, positions, energy, hessian = minimum(seed)

    def spoil(call, count):
        return replace(call, energy=call.energy - wrong.get(count, 0))

    start = cluster.shaken(positions, 0.01, np.random.default_rng(seed))
    end, _ = verify(cluster, start, hessian, seed, spoil)
    assert end.converged and end.energy == pytest.approx(energy, abs=0.005)


@settings(max_examples=10)
@given(seed=seeds, torque=st.booleans())
def test_a_noisy_target_converges_in_energy(seed, torque):
    cluster, positions, energy, hessian = minimum(seed % 3)
    rng = np.random.default_rng(seed)

    def spoil(call, _):
        noise = rng.normal(0, 0.02, positions.size)
        basis = np.eye(positions.size) if torque else vibrations(cluster, call.positions)
        forces = call.forces + (noise @ basis @ basis.T).reshape(-1, 3)
        return replace(call, energy=call.energy + rng.normal(0, 0.005), forces=forces)

    end, calls = verify(cluster, cluster.shaken(positions, 0.01, rng), hessian, seed, spoil)
    assert end.converged and len(calls) < 30
    assert emt_label(cluster.numbers, end.positions).energy < energy + 0.01
    assert accepted([end], Verification())[0].converged
    assert not accepted([end], Verification(tolerance=1e-5))[0].converged


def test_a_relaxation_stops_in_the_basin_of_a_known_minimum(rng):
    cluster, positions, _, hessian = minimum(1)
    known, _ = verify(cluster, positions, hessian)
    matrix, order = disguise(cluster, rng)
    start = cluster.shaken(positions, 0.04, rng)[order] @ matrix
    end, calls = verify(cluster, start, 4 * np.eye(24), earlier=[known])
    assert (end.converged, end.ending) == (False, "joins")
    assert len(calls) < len(verify(cluster, start, 4 * np.eye(24))[1]) / 2


@given(seed=seeds, slab=st.sampled_from([None, EIGHT]))
def test_a_chart_has_the_slopes_that_it_says_and_an_inverse(seed, slab):
    cluster, rng = cluster_of("Cu4", slab), np.random.default_rng(seed)
    chart = Chart(cluster, initial_structures(cluster, 1, rng)[0])
    place = rng.normal(0, 0.03, chart.basis.shape[1])
    reached, slopes = chart.at(positions := chart.structure(place))
    assert reached == pytest.approx(place, abs=1e-6)
    nudge = rng.normal(0, 1e-6, positions.shape)
    assert chart.at(positions + nudge)[0] - reached == pytest.approx(
        slopes @ nudge.ravel(), abs=1e-9
    )


def test_overlays_are_the_symmetries_and_keep_a_label_true(rng):
    cluster, octahedron = cluster_of("Cu6"), Octahedron("Cu", 2).positions
    label = emt_label(cluster.numbers, cluster.shaken(octahedron, 0.005, rng))
    found = [(way, label) for way in overlays(cluster, octahedron, label.positions, 0.2, 100)]
    assert len(found) == 48
    slab = cluster_of("Cu", EIGHT)
    (label,) = labels_of(slab, 1, 0)
    rotation, shift = (part[-1] for part in slab.substrate.symmetries)
    elsewhere = np.vstack([slab.substrate.positions, label.positions[-1] @ rotation + shift])
    found.append((overlays(slab, elsewhere, label.positions, 0.5, 1)[0], label))
    for way, label in found:
        image = way.of(label)
        again = emt_label(image.numbers, image.positions, cell=image.cell, pbc=image.pbc)
        assert again.energy == pytest.approx(label.energy)
        assert again.forces == pytest.approx(image.forces, abs=1e-6)


def test_a_verification_cut_short_does_not_hide_its_lower_start(rng):
    cluster = cluster_of("Cu9")
    start = Frame(
        cluster.numbers, initial_structures(cluster, 1, rng)[0], energy=1.0, relaxation="a"
    )
    kicked = replace(start, energy=1.05, relaxation="b", parent="a", purpose="verify")
    assert not minima(cluster, [start, kicked])
    assert [end.energy for end in answer(cluster, [start, kicked])] == [1.0]


def test_only_distinct_verified_ends_are_minima_and_they_come_first(rng):
    cluster = cluster_of("Cu9")
    a, b, c = initial_structures(cluster, 3, rng)

    def label(name, positions, energy, purpose="verify", **more):
        return cluster.frame(positions, energy=energy, relaxation=name, purpose=purpose, **more)

    labels = [
        label("saddle", a, 1.0, "search"),
        label("lower", b, 0.2, "search"),
        label("first", a * 1.005, 1.02, parent="saddle"),
        label("first", c, 0.5, parent="saddle", converged=True, step=1),
        label("further along a soft mode", c * 1.05, 0.502, converged=True),
        label("cut short", b * 1.3, 0.9),
    ]
    assert [end.energy for end in minima(cluster, labels)] == [0.5]
    assert [end.energy for end in isomers(cluster, labels, ["lower:0"])] == [0.5, 0.2]
    assert "saddle" not in [end.relaxation for end in end_points(labels)]


def test_a_shoulder_is_not_taken_for_a_minimum():
    """A bond whose slope all but vanishes at 2.8 Å, on the way down to 2.4 Å."""
    x = np.polynomial.Polynomial([0, 1])
    slope = 8 * ((x - 2.8) ** 2 + 1e-4) * (x - 2.4)
    cluster, start = space_of([29, 29]), np.array([[0, 0, 0], [0, 0, 3.1]])

    def bond(call, _):
        length = np.linalg.norm(vector := call.positions[1] - call.positions[0])
        forces = np.outer([1, -1], slope(length) * vector / length)
        return replace(call, energy=slope.integ()(length), forces=forces)

    hessian = np.kron([[1, -1], [-1, 1]], np.diag([0, 0, 4.0]))
    end, _ = verify(cluster, start, hessian, spoil=bond)
    assert end.converged
    assert np.linalg.norm(np.diff(end.positions, axis=0)) == pytest.approx(2.4, abs=0.02)
