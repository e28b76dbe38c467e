"""Which candidates go to the target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array, Frame
from luciola.structures.identity import SAME_GEOMETRY, Catalogue

_WORTH_REFINING = 0.02  # eV that a labelled isomer must promise to be labelled again
_LABELS_PER_ISOMER = 4  # failed ones too
_LABEL_NOISE = 0.01  # eV


def select_batch(
    cluster: Cluster,
    candidates: Sequence[Frame],
    covariance: Array,
    calls: Sequence[Frame],
    count: int,
    exploration: float,
    rng: Generator,
) -> list[Frame]:
    """Up to `count` new structures, greedily by lower confidence bound.

    Each pick shrinks the uncertainty of the candidates like it, as its label will, so the
    batch spreads out. A known isomer returns only where the model expects a real gain from a
    better geometry, or where its calls have failed.
    """
    known, picked = Catalogue(cluster, (call.positions for call in calls)), Catalogue(cluster)
    energies = np.array([candidate.predicted for candidate in candidates])
    waiting = np.ones(len(covariance), bool)
    batch: list[Frame] = []
    while len(batch) < count and waiting.any():
        bound = energies - exploration * np.sqrt(covariance.diagonal().clip(0))
        index = int(np.where(waiting, bound, np.inf).argmin())
        waiting[index] = False
        positions, energy = candidates[index].positions, energies[index]
        earlier = [calls[i] for i in known.matches(positions)]
        labelled = [call.energy for call in earlier if not call.error]
        if (
            len(earlier) >= _LABELS_PER_ISOMER
            or min(labelled, default=np.inf) < energy + _WORTH_REFINING
        ):
            continue
        if earlier and not labelled:  # the same geometry would fail in the same way
            positions = positions + rng.normal(0, 0.005 * cluster.bond, positions.shape)
        if known.matches(positions, SAME_GEOMETRY) or not cluster.is_intact(positions):
            continue
        if picked.add_if_new(positions):
            batch.append(replace(candidates[index], positions=positions))
            column = covariance[index]
            covariance = covariance - np.outer(column, column) / (column[index] + _LABEL_NOISE**2)
    return batch
