"""Which energies are believed."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from helpers import EIGHT, cluster_of, emt_label, labels_of, seeds
from luciola.settings.model import Surrogate
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network
from luciola.targets.plausibility import judge

errors_of_energy = st.floats(0.2, 50) | st.floats(-50, -0.2)


def walk(cluster, seed, count, spread=0.005):
    """Calls around a strained structure, each of a job of its own."""
    (start,), rng = labels_of(cluster, 1, seed), np.random.default_rng(seed)
    alike = {"cell": start.cell, "pbc": start.pbc, "fixed": start.fixed}
    spots = (cluster.shaken(start.positions, spread, rng) for _ in range(count))
    return [emt_label(cluster.numbers, x, relaxation=str(n), **alike) for n, x in enumerate(spots)]


def shifted(call, by):
    return replace(call, energy=call.energy + by)


def refused(calls):
    return [index for index, call in enumerate(judge(calls)) if call.error]


@given(seeds, st.sampled_from([None, EIGHT]), st.integers(0, 4), errors_of_energy)
def test_a_wrong_energy_at_any_call_is_found_out_and_no_other(seed, slab, index, error):
    calls = walk(cluster_of("Cu3Ag2", slab), seed, 5)
    assert all(call.is_confirmed for call in judge(calls))
    calls[index] = shifted(replace(calls[index], converged=True), error)
    assert refused(calls) == [index] and not judge(calls)[index].converged


@given(seeds, st.floats(0.001, 0.06))
def test_right_energies_stand_however_far_apart_the_calls_are(seed, spread):
    assert not refused(walk(cluster_of("Cu6"), seed, 8, spread))


def test_a_tie_sets_the_lower_aside_until_a_third_call_decides():
    a, b, c = walk(cluster_of("Cu5"), 0, 3)
    assert [call.is_disputed for call in judge([a, shifted(b, 1)])] == [True, True]
    assert refused([a, shifted(b, 1)]) == [0] and refused([a, shifted(b, 1), c]) == [1]


def test_a_relaxation_that_stays_in_another_state_keeps_both():
    calls = walk(cluster_of("Cu5"), 0, 11)
    assert not refused(calls[:6] + [shifted(call, -0.5) for call in calls[6:]])


def test_two_states_that_take_turns_on_one_spot_do_not_both_stand():
    calls, wrong = walk(cluster_of("Cu5"), 0, 11), [1, 4, 6, 9]
    assert refused([shifted(c, -0.2 * (n in wrong)) for n, c in enumerate(calls)]) == wrong


@given(st.floats(0, 9), st.floats(20, 500))
def test_a_deep_minimum_is_never_rejected_for_being_deep(per_atom, beyond_chemistry):
    cluster = cluster_of("Cu3")
    others = [replace(f, relaxation=f"{n}.") for n, f in enumerate(labels_of(cluster, 3, 1))]
    others = [shifted(call, -call.energy) for call in others]
    deep = walk(cluster, 0, 3)
    assert not refused([*others, shifted(deep[0], -deep[0].energy - 3 * per_atom)])
    deep = [shifted(replace(f, relaxation="one"), -3 * beyond_chemistry - 20) for f in deep]
    assert judge([*others, deep[0]])[-1].is_disputed and not refused([*others, *deep])


def test_a_stand_in_for_a_result_confirms_nothing_however_often_it_comes():
    cluster = cluster_of("Cu5")
    junk = [replace(f, energy=-4000.0, relaxation="one") for f in walk(cluster, 0, 5, 1e-4)]
    assert refused([*junk, *labels_of(cluster, 1, 1)]) == [0, 1, 2, 3, 4]


@settings(max_examples=3)
@given(seeds)
def test_the_model_points_at_wrong_energies_that_have_no_neighbour(seed):
    cluster, rng = cluster_of("Cu6"), np.random.default_rng(seed)
    labels, wrong = labels_of(cluster, 18, seed), rng.choice(18, 3, replace=False).tolist()
    for index, error in zip(wrong, (-2, -1, -0.6), strict=True):
        labels[index] = shifted(labels[index], error)
    model = fit_model(make_network(describe(cluster, Surrogate())), labels, Surrogate(), rng)
    errors, outliers = model.surprises(labels, True, 3)
    assert set(wrong) <= set(outliers)
    assert errors[wrong] == pytest.approx([-2, -1, -0.6], abs=0.35)
