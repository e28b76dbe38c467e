from dataclasses import replace

import numpy as np
import pytest
from ase.cluster import Icosahedron
from hypothesis import given
from scipy.spatial.distance import cdist

from helpers import cluster_of, disguise, formulas, seeds
from luciola.structures import moves
from luciola.structures.alignment import displacement
from luciola.structures.conditioning import condition, overlapping
from luciola.structures.generation import initial_structures
from luciola.structures.identity import Catalogue
from luciola.structures.shapes import random_shape
from luciola.structures.spaces.base import pair_distances
from luciola.structures.symmetric import point_group, symmetric_start


def example(formula, seed):
    cluster, rng = cluster_of(formula), np.random.default_rng(seed)
    return cluster, initial_structures(cluster, 1, rng)[0], rng


def environments(positions):
    """Stand-in descriptors: smooth densities around each atom."""
    return np.exp(-pair_distances(positions)[..., None] / [1.0, 2.0, 4.0]).sum(1)


@given(formulas, seeds)
def test_whatever_is_generated_or_moved_is_intact_once_conditioned(formula, seed):
    cluster, positions, rng = example(formula, seed)
    raw = [
        random_shape(cluster, 0.0, rng),
        symmetric_start(cluster, rng),
        replace(cluster, region=np.full(3, 30.0)).uniform_start(rng),
        moves.move_surface_atoms(cluster, positions, rng),
        cluster.twisted(positions, rng),
    ]
    for conditioned in [positions, *condition(cluster, np.array(raw))]:
        assert cluster.is_intact(conditioned)
        assert not overlapping(cluster, conditioned, 0.79)


def test_conditioning_leaves_a_sound_structure_alone():
    positions = Icosahedron("Cu", 2).positions
    assert np.array_equal(cluster_of("Cu13").pushed_apart(positions[None], 0.8)[0], positions)


def test_uniform_starts_fill_their_region_and_stay_in_it(rng):
    cluster, box = cluster_of("Cu4"), np.array([20.0, 10.0, 5.0])
    points = np.concatenate([replace(cluster, region=box).uniform_start(rng) for _ in range(300)])
    assert (np.abs(points) <= box / 2).all()
    assert points.std(0) == pytest.approx(box / 12**0.5, rel=0.1)


def test_a_region_shapes_the_first_structures(rng):
    cluster = replace(cluster_of("Cu12"), region=np.array([9.0, 9.0, 0.5]))
    assert np.ptp(initial_structures(cluster, 3, rng)[..., 2]) < 2.5


def test_shapes_run_from_round_to_flat(rng):
    batch = initial_structures(cluster_of("Au30"), 2, rng)
    ball, sheet = (np.linalg.svd(positions)[1] for positions in batch)
    assert sheet[2] / sheet[0] < 0.5 < ball[2] / ball[0]


@pytest.mark.parametrize(
    ("name", "order", "formula"),
    [("Cs", 2, "Cu9"), ("C2v", 4, "Cu8Ag4"), ("C3", 3, "Cu12"), ("Td", 24, "Au20")],
)
def test_symmetric_starts_have_their_symmetry(name, order, formula, rng):
    cluster, group = cluster_of(formula), point_group(name)
    assert len(group) == order
    starts = condition(cluster, np.array([symmetric_start(cluster, rng, name) for _ in range(20)]))

    def symmetric(positions):
        gaps = (np.where(cluster.alike, cdist(positions, positions @ g.T), 9) for g in group)
        return max(gap.min(1).max() for gap in gaps) < 1e-3

    assert sum(map(symmetric, starts)) >= 8


def test_a_surface_move_finds_the_vacancy(rng):
    cluster, whole = cluster_of("Cu13"), Icosahedron("Cu", 2).positions
    broken = whole.copy()
    broken[1] = whole[0] + 2 * (whole[0] - whole[1])
    moved = [moves.move_surface_atoms(cluster, broken, rng) for _ in range(20)]
    assert sum(np.linalg.norm(positions[1] - whole[1]) < 0.6 for positions in moved) >= 5


def test_a_swap_keeps_the_sites_and_changes_their_elements():
    cluster, positions, rng = example("Cu6Ag7", 0)
    swapped = moves.swap_elements(cluster, positions, rng)
    assert cdist(positions, swapped).min(1).max() == 0
    assert not Catalogue(cluster, [positions]).matches(swapped)


@pytest.mark.parametrize("element", ["Cu", "Au", "Li"])
def test_a_stray_atom_is_rejected_and_a_stretched_cluster_kept(element):
    cluster, positions = cluster_of(f"{element}13"), Icosahedron(element, 2).positions
    assert cluster.is_intact(1.1 * positions)
    outward = (positions[1] - positions[0]) / np.linalg.norm(positions[1] - positions[0])
    for distance in (6.0, 1.0):
        assert not cluster.is_intact(np.vstack([positions[:-1], positions[1] + distance * outward]))


@given(formulas, seeds)
def test_identity_ignores_rotation_reflection_and_order(formula, seed):
    cluster, positions, rng = example(formula, seed)
    matrix, order = disguise(cluster, rng)
    catalogue = Catalogue(cluster, [1.3 * positions, positions])
    assert catalogue.matches(positions[order] @ matrix + 7, tolerance=1e-5) == [1]
    assert catalogue.matches(positions + rng.normal(0, 0.01, positions.shape)) == [1]


def test_identity_notices_one_moved_atom_among_many(rng):
    cluster, positions = cluster_of("Cu147"), Icosahedron("Cu", 4).positions
    moved = moves.move_surface_atoms(cluster, positions, rng)
    assert not Catalogue(cluster, [positions]).matches(moved)


@given(formulas, seeds)
def test_a_disguised_copy_aligns_with_no_displacement(formula, seed):
    cluster, a, rng = example(formula, seed)
    matrix, order = disguise(cluster, rng)
    b = a[order] @ matrix + 3
    assert np.abs(displacement(cluster, a, b, environments(a), environments(b))).max() < 1e-5


def test_a_symmetric_copy_aligns_although_its_environments_tie(rng):
    cluster, a = cluster_of("Cu55"), Icosahedron("Cu", 3).positions
    for _ in range(5):
        matrix, order = disguise(cluster, rng)
        b = a[order] @ matrix
        assert np.abs(displacement(cluster, a, b, environments(a), environments(b))).max() < 1e-5


def test_only_a_moved_atom_has_a_large_displacement():
    cluster, a, rng = example("Cu10Ag10", 1)
    b, outermost = a.copy(), np.linalg.norm(a, axis=1).argmax()
    b[outermost] *= 1 + 1.0 / np.linalg.norm(a[outermost])
    matrix, order = disguise(cluster, rng)
    b = b[order] @ matrix
    lengths = np.linalg.norm(displacement(cluster, a, b, environments(a), environments(b)), axis=1)
    assert lengths[outermost] > 0.9 and np.delete(lengths, outermost).max() < 0.1
