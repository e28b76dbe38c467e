"""Which candidates go to the target."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from luciola.structures.frame import Array, Frame
from luciola.structures.identity import SAME_GEOMETRY, SAME_ISOMER, Catalogue
from luciola.structures.spaces.base import Space

_WORTH_REFINING = 0.02  # eV that a labelled isomer must promise to be labelled again
_LABELS_PER_ISOMER = 4  # failed ones too
_LABEL_NOISE = 0.01  # eV


class Labelled:
    """The structures that calls were spent on."""

    def __init__(self, space: Space, calls: Sequence[Frame], learning: bool = True) -> None:
        calls = [call for call in calls if call.is_candidate]
        self._shapes, self._calls = Catalogue(space, (call.positions for call in calls)), calls
        # A model that does not learn would propose the same geometry again.
        self._gain = _WORTH_REFINING if learning else np.inf

    def like(self, positions: Array, tolerance: float = SAME_ISOMER) -> list[Frame]:
        return [self._calls[index] for index in self._shapes.matches(positions, tolerance)]

    def leaves_open(self, positions: Array, energy: float) -> bool:
        """A known isomer returns only for a real gain from a better geometry, or if it failed."""
        earlier = self.like(positions)
        return len(earlier) < _LABELS_PER_ISOMER and not any(
            call.energy < energy + self._gain for call in earlier if not call.error
        )


def select_batch(
    space: Space,
    candidates: Sequence[Frame],
    covariance: Array,
    known: Labelled,
    count: int,
    exploration: float,
    rng: Generator,
) -> list[Frame]:
    """Up to `count` new structures, greedily by lower confidence bound.

    Each pick shrinks the uncertainty of the candidates like it, as its label will, so the
    batch spreads out.
    """
    picked = Catalogue(space)
    energies = np.array([candidate.predicted for candidate in candidates])
    waiting = np.ones(len(covariance), bool)
    batch: list[Frame] = []
    while len(batch) < count and waiting.any():
        bound = energies - exploration * np.sqrt(covariance.diagonal().clip(0))
        index = int(np.where(waiting, bound, np.inf).argmin())
        waiting[index] = False
        positions, energy = candidates[index].positions, energies[index]
        if not known.leaves_open(positions, energy):
            continue
        if (earlier := known.like(positions)) and all(call.error for call in earlier):
            positions = space.shaken(positions, 0.005, rng)  # or it would fail in the same way
        if known.like(positions, SAME_GEOMETRY) or not space.is_intact(positions):
            continue
        if picked.add_if_new(positions):
            batch.append(replace(candidates[index], positions=positions))
            column = covariance[index]
            covariance = covariance - np.outer(column, column) / (column[index] + _LABEL_NOISE**2)
    return batch
