"""The extended Hückel baseline."""

import numpy as np
import pytest
import torch
from ase.cluster import Icosahedron
from hypothesis import given
from scipy.linalg import eigvalsh

from helpers import cluster_of, seeds
from luciola.settings.model import Surrogate
from luciola.structures.generation import initial_structures
from luciola.surrogates.baselines.bands import fill, overlaps, valence
from luciola.surrogates.networks import describe, make_network


def blank(formula, charge=0):
    return make_network(describe(cluster_of(formula), Surrogate(), charge=charge))


def test_valences_follow_the_periodic_table():
    numbers = {"H": 1, "Li": 3, "Mg": 12, "Al": 13, "Si": 14, "O": 8, "Cu": 29, "Ga": 31, "Pb": 82}
    assert [*map(valence, numbers.values())] == [1, 1, 2, 3, 4, 6, 1, 3, 4]


@pytest.mark.parametrize(
    ("formula", "orbitals"), {"Au11": 4, "Au55": 1, "Si60": 4, "Si200": 0}.items()
)
def test_large_clusters_get_fewer_orbitals(formula, orbitals):
    assert describe(cluster_of(formula), Surrogate())["orbitals"] == orbitals


@given(seed=seeds)
def test_overlaps_are_those_of_real_orbitals_however_close_the_atoms(seed):
    points = torch.as_tensor(np.random.default_rng(seed).normal(0, 2, (1, 3, 7)))
    matrix = overlaps(points[:, :, None] - points[..., None], 4)[0] + torch.eye(28)
    assert torch.allclose(matrix, matrix.T) and torch.linalg.eigvalsh(matrix).min() > -1e-6


@given(seed=seeds)
def test_cold_electrons_fill_the_lowest_levels_in_pairs(seed):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, 6, 6))
    hamiltonian, overlap, electrons = a + a.T, b @ b.T + np.eye(6), int(rng.integers(13))
    matrices = (torch.as_tensor(matrix)[None] for matrix in (hamiltonian, overlap))
    energy, density, _ = fill(*matrices, *torch.tensor([electrons, 1e-4], dtype=torch.float64))
    levels = eigvalsh(hamiltonian, overlap).repeat(2)
    assert float(energy) == pytest.approx(levels[:electrons].sum(), abs=1e-3)
    assert (density[0].numpy() * overlap).sum() == pytest.approx(electrons, abs=0.05)


def test_forces_are_exact_where_levels_are_degenerate(rng):
    model, positions = blank("Al13"), Icosahedron("Al", 2).positions
    step = rng.normal(0, 1e-5, positions.shape)
    batch = model.tensor(np.array([positions - step, positions, positions + step]))
    energies, forces = model.energy_and_forces(np.full(13, 13), batch)
    slope = float(energies[0] - energies[2]) / 2
    assert slope == pytest.approx((forces[1].numpy() * step).sum(), abs=1e-9)


def test_a_shell_closes_at_eight_electrons(rng):
    positions, energies = initial_structures(cluster_of("Na8"), 4, rng)[:1], []
    for charge in (2, 1, 0, -1, -2):
        model = blank("Na8", charge)
        bands, graph = model.baseline.bands, model.graph(np.full(8, 11), model.tensor(positions))
        energies.append(float(bands(graph, model.baseline.shape[-bands.size :])))
    assert np.diff(energies, 2).argmax() == 1


def test_a_collapsed_structure_does_not_spoil_its_batch(rng):
    model, batch = blank("Si6").fast(), initial_structures(cluster_of("Si6"), 3, rng)
    alone = model.energy_and_forces(np.full(6, 14), model.tensor(batch[:1]))[0]
    batch[1], batch[2] = 0, np.nan
    together = model.energy_and_forces(np.full(6, 14), model.tensor(batch))[0]
    assert float(together[0]) == pytest.approx(float(alone), abs=1e-3)
