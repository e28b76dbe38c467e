"""Geometry and the network on a substrate."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from ase.neighborlist import neighbor_list
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from helpers import DATA, EIGHT, cluster_of, labels_of, needs_data, seeds
from luciola.settings.model import Surrogate
from luciola.structures import moves
from luciola.structures.alignment import displacement
from luciola.structures.conditioning import condition, overlapping
from luciola.structures.generation import initial_structures, varied_start
from luciola.structures.identity import Catalogue
from luciola.structures.lattice import Lattice
from luciola.surrogates.models import fit_model
from luciola.surrogates.networks import describe, make_network

SLABS = {
    "eight": ("Cu6O4", EIGHT),
    "hexagonal": ("Ag2Au3", {"element": "Cu", "facet": 111, "layers": 3, "supercell": [3, 3]}),
    "oblique": ("Cu3O", {"element": "Ni", "facet": 100, "supercell": [[3, 0], [7, 2]]}),
    "tiny": ("O", {"element": "Cu", "facet": 111, "layers": 2}),
    "adrift": ("Ag3", EIGHT | {"fixed_layers": 0}),
    "real": ("Cu2O", str(DATA / "surfaces/29-structure.vasp")),
}
slabs = st.sampled_from([*SLABS][:-1])


@cache
def surface(name):
    return cluster_of(*SLABS[name])


@cache
def model_of(network):
    cluster, brief = surface("eight"), Surrogate(network=network, body_steps=10)
    return fit_model(
        make_network(describe(cluster, brief)),
        labels_of(cluster, 3, 0),
        brief,
        np.random.default_rng(0),
    )


def environments(cluster, positions):
    """Stand-in descriptors: smooth densities around each atom."""
    return np.exp(-cluster.distances(positions)[..., None] / [1.0, 2.0, 4.0]).sum(1)


def copy_under(cluster, positions, rotation, shift, rng):
    """With each atom in a random cell, and those of one kind in a random order."""
    order = np.arange(len(cluster))
    kinds = cluster.numbers + 100 * cluster.free + 200 * cluster.placed
    for kind in set(kinds):
        order[kinds == kind] = rng.permutation(order[kinds == kind])
    cells = rng.integers(-2, 3, (len(cluster), 2)) @ cluster.plane.basis
    return (positions @ rotation + shift + cells)[order]


def aligned(cluster, a, b):
    vectors = displacement(cluster, a, b, environments(cluster, a), environments(cluster, b))
    return np.linalg.norm(vectors, axis=1)


@given(seeds)
def test_the_nearest_image_is_found_in_any_cell(seed):
    rng = np.random.default_rng(seed)
    cell, pbc = (
        3 * np.eye(3) + rng.normal(0, 3, (3, 3)),
        rng.permutation([True, True, seed % 2 == 0]),
    )
    vectors = rng.uniform(-2, 2, (10, 3)) @ cell
    lengths = np.linalg.norm(Lattice(cell, pbc).shortest(vectors), axis=1)
    steps = [*product(*(range(-25, 26) if periodic else [0] for periodic in pbc))]
    assert lengths == pytest.approx(cdist(vectors, steps @ cell).min(1))


@given(slabs, seeds)
def test_whatever_is_generated_or_moved_is_intact_and_leaves_fixed_atoms_alone(name, seed):
    cluster, rng = surface(name), np.random.default_rng(seed)
    first = initial_structures(cluster, 3, rng)
    raw = [varied_start(cluster, rng) for _ in range(3)]
    raw += [moves.move_surface_atoms(cluster, first[0], rng), cluster.twisted(first[0], rng)]
    for positions in [*first, *condition(cluster, np.array(raw))]:
        assert cluster.is_intact(positions) and not overlapping(cluster, positions, 0.79)
        fixed = cluster.substrate.positions[cluster.substrate.fixed]
        assert np.array_equal(positions[~cluster.free], fixed)


def test_an_overlap_across_the_boundary_is_seen_and_mended():
    cluster = cluster_of("Cu2", EIGHT)
    pair = cluster.substrate.above(np.array([[0.02, 0.5], [0.98, 0.5]]), 2.3)
    positions = np.vstack([cluster.substrate.positions, pair])
    assert not cluster.is_intact(positions)
    assert cluster.distances(condition(cluster, positions[None])[0])[-1, -2] > 0.79 * cluster.bond


@pytest.mark.parametrize("height", [8.0, -4.5])
def test_an_atom_in_the_vacuum_or_under_the_slab_is_not_intact(height, rng):
    cluster = surface("tiny")
    positions = initial_structures(cluster, 1, rng)[0]
    positions[-1] = cluster.substrate.above(np.zeros(2), height)
    assert not cluster.is_intact(positions)


def test_starts_keep_to_the_users_region(rng):
    cluster = surface("hexagonal")
    slab, middle = cluster.substrate, cluster.substrate.above(np.full(2, 0.5), 0)
    layer = np.array([replace(cluster, heights=(2, 3)).uniform_start(rng) for _ in range(20)])
    heights = slab.heights(layer[:, cluster.placed])
    assert 2 - 1e-9 < heights.min() < heights.max() < 3 + 1e-9
    boxed = replace(cluster, region=np.array([4.0, 3, 5]))
    offsets = np.array([boxed.uniform_start(rng)[cluster.placed] for _ in range(20)]) - middle
    assert np.abs(offsets[..., :2]).max((0, 1)) == pytest.approx([2, 1.5])


@pytest.mark.parametrize(
    "name", ["eight", "hexagonal", "oblique", pytest.param("real", marks=needs_data)]
)
def test_a_copy_under_each_symmetry_is_the_same_and_aligns_with_no_displacement(name, rng):
    cluster = surface(name)
    positions, other = initial_structures(cluster, 2, rng)
    catalogue = Catalogue(cluster, [other, positions])
    for rotation, shift in zip(*cluster.substrate.symmetries, strict=True):
        copy = copy_under(cluster, positions, rotation, shift, rng)
        assert aligned(cluster, positions, copy).max() < 1e-6
        assert catalogue.matches(copy) == [1]


@needs_data
def test_where_spglib_finds_no_rotation_the_rounded_matrix_does(rng):
    cluster = surface("real")
    assert np.allclose(cluster.substrate.symmetries[0], np.eye(3))
    positions = initial_structures(cluster, 1, rng)[0]
    copy = copy_under(cluster, positions, np.diag([-1, -1, 1]), [0.3, 1.7, 0], rng)
    assert aligned(cluster, positions, copy).max() < 1e-6


@pytest.mark.parametrize("name", ["eight", "hexagonal", pytest.param("real", marks=needs_data)])
@settings(max_examples=8)
@given(seed=seeds)
def test_with_one_atom_moved_only_its_displacement_is_large(name, seed):
    cluster, rng = surface(name), np.random.default_rng(seed)
    positions = initial_structures(cluster, 1, rng)[0]
    moved = positions.copy()
    moved[-1] += [0.5, 0.3, 0.6]
    rotations, shifts = cluster.substrate.symmetries
    chosen = rng.integers(len(shifts))
    copy = copy_under(cluster, moved, rotations[chosen], shifts[chosen], rng)
    lengths = aligned(cluster, positions, copy)
    assert lengths[-1] == pytest.approx(0.7**0.5, abs=0.01) and lengths[:-1].max() < 0.01
    assert not Catalogue(cluster, [positions]).matches(copy)


def test_fcc_and_hcp_sites_are_different_isomers():
    cluster = cluster_of("O", EIGHT | {"layers": 3})
    slab = cluster.substrate
    fcc, hcp = (
        slab.positions[np.isclose(slab.heights(slab.positions), h, atol=0.01)]
        for h in (-4.168, -2.084)
    )

    def over(point):
        return np.vstack([slab.positions, [*point[:2], slab.top + 1.2]])

    catalogue = Catalogue(cluster, [over(fcc[0]), over(hcp[0])])
    assert [catalogue.matches(over(point)) for point in (*fcc, *hcp)] == [[0]] * 8 + [[1]] * 8


@given(slabs, seeds)
def test_neighbours_are_ases_even_in_a_cell_smaller_than_the_cutoff(name, seed):
    cluster, rng = surface(name), np.random.default_rng(seed)
    positions = initial_structures(cluster, 1, rng)[0]
    model = make_network(describe(cluster, Surrogate(network="nara", channels=1, cutoff=6.3)))
    lengths = model.graph(cluster.numbers, model.tensor(positions[None]), cluster.lattice).lengths
    expected = neighbor_list("d", cluster.frame(positions).to_atoms(), 6.3)
    assert np.sort(lengths[lengths < 6.3].numpy()) == pytest.approx(np.sort(expected))


@pytest.mark.parametrize("network", ["compact", "nara"])
@pytest.mark.parametrize("name", ["eight", "tiny"])
def test_wrapping_changes_nothing_and_a_double_cell_doubles_the_energy(network, name, rng):
    cluster, model = surface(name), model_of(network)
    atoms = cluster.frame(initial_structures(cluster, 1, rng)[0]).to_atoms()

    def predict(atoms):
        lattice, positions = (
            Lattice(atoms.cell.array, atoms.pbc),
            model.tensor(atoms.positions[None]),
        )
        energies, forces = model.energy_and_forces(atoms.numbers, positions, lattice)
        return float(energies), forces[0].numpy()

    energy, forces = predict(atoms)
    doubled = predict(atoms.repeat((2, 1, 1)))
    assert doubled[0] == pytest.approx(2 * energy, abs=1e-7)
    assert doubled[1] == pytest.approx(np.tile(forces, (2, 1)), abs=1e-7)
    atoms.positions += rng.integers(-3, 4, (len(atoms), 3)) @ atoms.cell + rng.normal(size=3)
    assert predict(atoms)[0] == pytest.approx(energy, abs=1e-7)
    assert predict(atoms)[1] == pytest.approx(forces, abs=1e-7)
    step = rng.normal(0, 1e-6, forces.shape)
    atoms.positions += step
    assert energy - predict(atoms)[0] == pytest.approx((forces * step).sum(), abs=1e-8)
