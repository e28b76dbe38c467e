"""The landscape's embedding, and a study's statistics."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from luciola.results.report.comparison import Comparison
from luciola.results.report.latent import embed


def test_the_map_keeps_families_apart_whatever_the_atom_order(rng):
    family = np.arange(120) % 4
    descriptors = rng.normal(size=(4, 9, 30))[family] + rng.normal(0, 0.1, (120, 9, 30))
    descriptors[-4:] = descriptors[:4, ::-1]
    points = embed(descriptors, rng)
    assert points[-4:] == pytest.approx(points[:4], abs=1e-4)
    distances, alike = cdist(points, points), family[:, None] == family
    assert distances[alike].max() < distances[~alike].min()


def test_a_map_of_one_structure_is_one_finite_point(rng):
    assert np.isfinite(embed(np.ones((1, 1, 5)), rng)).all()


def test_a_study_counts_the_lowest_so_far_after_each_generation():
    fast = np.array([[3, 2, 1, 5, 4, 4], [np.inf, 1.02, 2, 2, 2, 2]])
    slow = np.array([[3.0, 3, 2, 3, 3, 2], [2, 2, 2, 2, 2, 1]])
    numbers = Comparison({"firefly": fast, "basin_hopping": slow}, 2, 0.05).numbers()
    firefly, hopping = numbers["algorithms"].values()
    assert (numbers["minimum"], firefly["successes"], firefly["median_relaxations"]) == (1, 2, 3)
    assert firefly["mean_excess"] == pytest.approx([0.51, 0.01, 0.01])
    assert (hopping["success_rate"], hopping["median_relaxations"]) == ([0, 0, 0.5], None)
