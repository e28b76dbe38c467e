"""Minimisers on the box [−1, 1]ⁿ. Each yields a set of points and is sent their scores."""

import math
import warnings
from collections.abc import Generator as Coroutine

import numpy as np
from numpy.random import Generator

from luciola.settings.regression import Tuning
from luciola.structures.frame import Array

Optimiser = Coroutine[Array, Array]
_TENT = 0.7  # at ½, a floating-point sequence runs out of digits and ends at zero
_INERTIA = (0.4, 0.9)


def tent_sequence(count: int, rng: Generator) -> Array:
    values = [rng.random()]
    for _ in range(count):
        z = values[-1]
        values.append(z / _TENT if z < _TENT else (1 - z) / (1 - _TENT))
    return np.array(values[1:])


def convergence_factor(progress: float, cosine: bool, rng: Generator) -> float:
    """From 2 to 0. The cosine form is the smaller of its scheduled value and one at random."""
    if not cosine:
        return 2 * (1 - progress)
    return 2 * math.sqrt(math.cos(math.pi / 2 * max(progress, rng.random())))


def whale(size: int, settings: Tuning, rng: Generator) -> Optimiser:
    """WOA, and with its three strategies MSFWOA (doi:10.1186/s13065-024-01127-0)."""
    count = settings.whales
    draws = tent_sequence(count * size, rng) if settings.tent_map else rng.random(count * size)
    whales, prey, lowest = 2 * draws.reshape(count, size) - 1, np.zeros(size), np.inf
    for iteration in range(1, settings.iterations + 1):
        scores = yield whales
        if scores.min() < lowest:
            prey, lowest = whales[scores.argmin()], scores.min()
        a = convergence_factor(iteration / settings.iterations, settings.cosine_factor, rng)
        inertia = _INERTIA[0] + (_INERTIA[1] - _INERTIA[0]) * a if settings.inertia_weight else 1
        r, choice, turn = rng.random((3, count, 1))
        step, reach = (2 * r - 1) * a, 2 * rng.random((count, size))
        leader = np.where(np.abs(step) < 1, prey, whales[rng.integers(count, size=count)])
        encircling = inertia * leader - step * np.abs(reach * leader - whales)
        spiral = inertia * prey + np.abs(prey - whales) * np.exp(turn) * np.cos(2 * np.pi * turn)
        whales = np.where(choice < 0.5, encircling, spiral).clip(-1, 1)


def grey_wolf(size: int, settings: Tuning, rng: Generator) -> Optimiser:
    """Each wolf goes to the mean of three steps, around the three best points so far."""
    wolves = rng.uniform(-1, 1, (settings.whales, size))
    leaders, lowest = wolves[:0], np.zeros(0)
    for iteration in range(1, settings.iterations + 1):
        lowest = np.concatenate([lowest, (yield wolves)])
        order = lowest.argsort(kind="stable")[:3]
        leaders, lowest = np.concatenate([leaders, wolves])[order], lowest[order]
        a = convergence_factor(iteration / settings.iterations, False, rng)
        step, reach = rng.random((2, 3, *wolves.shape))
        distances = np.abs(2 * reach * leaders[:, None] - wolves)
        wolves = (leaders[:, None] - (2 * step - 1) * a * distances).mean(0).clip(-1, 1)


def bayesian(size: int, settings: Tuning, rng: Generator) -> Optimiser:
    """A Gaussian process on the scores' logarithms, and a batch by Thompson sampling."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    batch = rng.uniform(-1, 1, (settings.whales, size))
    points, scores = batch[:0], np.zeros(0)
    for _ in range(settings.iterations):
        points, scores = np.concatenate([points, batch]), np.concatenate([scores, (yield batch)])
        kernel = ConstantKernel() * Matern(2.0, (0.3, 30), nu=2.5) + WhiteKernel(0.01)
        process = GaussianProcessRegressor(kernel, normalize_y=True)
        with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
            process.fit(points, np.log(scores + 1e-12))
        near = points[scores.argmin()] + rng.normal(0, 0.3, (200, size))
        pool = np.concatenate([rng.uniform(-1, 1, (200, size)), near.clip(-1, 1)])
        draws, chosen = process.sample_y(pool, len(batch), int(rng.integers(2**31))), list[int]()
        for draw in draws.T:
            draw[chosen] = np.inf
            chosen.append(int(draw.argmin()))
        batch = pool[chosen]


OPTIMISERS = {"whale": whale, "grey_wolf": grey_wolf, "bayesian": bayesian}
