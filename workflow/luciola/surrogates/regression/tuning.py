"""Chooses LightGBM's hyperparameters by cross-validation inside the training labels."""

import hashlib
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from numpy.random import Generator

from luciola.parallel import is_root, spread
from luciola.settings.regression import Boosting, Tuning
from luciola.store.hdf5 import arrays_if_whole, write_arrays
from luciola.structures.frame import Array
from luciola.structures.twins import folds
from luciola.surrogates.regression.boosting import Trees
from luciola.surrogates.regression.optimisers import OPTIMISERS

# Each is searched on a log scale, so the centre of the box is their geometric mean.
RANGES = {
    "trees": (100, 800),
    "learning_rate": (0.01, 0.3),
    "leaves": (4, 48),
    "depth": (3, 12),
    "leaf_size": (2, 40),
    "feature_share": (0.2, 1.0),
    "l2": (0.001, 10.0),
}


def at(point: Array) -> Boosting:
    values = {}
    for x, (name, (low, high)) in zip(point, RANGES.items(), strict=True):
        value = min(low * (high / low) ** ((x + 1) / 2), high)
        values[name] = round(value) if isinstance(low, int) else value
    return Boosting(**values)


def tune(
    features: Array,
    values: Array,
    groups: Array,
    settings: Tuning,
    rng: Generator,
    path: Path | None = None,
) -> Boosting:
    """The best point that was tried. `groups` stay on one side of each split.

    Scores are kept in `path`. The same seed proposes the same points, so a new run replays them.
    """
    fold = folds(groups, 5, rng)
    described = f"{settings.model_dump_json()} {rng.bit_generator.state}".encode()
    key = hashlib.sha256(features.tobytes() + values.tobytes() + described).hexdigest()
    arrays, meta = arrays_if_whole(path, "training")
    scores = [*arrays["scores"]] if meta.get("key") == key else []

    def score(point: Array) -> float:
        errors = []
        for held in (fold == number for number in range(settings.folds)):
            if held.any() and not held.all():
                trees = Trees.fit(features[~held], values[~held], at(point), threads=1)
                errors += [*trees.predict(features[held], threads=1) - values[held]]
        return float(np.sqrt(np.mean(np.square(errors or [0]))))

    def share(points: Sequence[Array]) -> list[float]:
        threads = int(os.environ.get("OMP_NUM_THREADS") or os.cpu_count() or 1)
        with ThreadPoolExecutor(threads) as pool:
            return [*pool.map(score, points)]

    optimiser, tried = OPTIMISERS[settings.method](len(RANGES), settings, rng), []
    for iteration in range(settings.iterations):
        tried.append(optimiser.send(scores[iteration - 1]) if iteration else next(optimiser))
        if iteration == len(scores):
            scores.append(np.array(spread(share, [*tried[-1]])))
            if path and is_root():
                write_arrays(path, "training", {"scores": np.array(scores)}, {"key": key})
    return at(np.concatenate(tried)[np.argmin(scores)])
