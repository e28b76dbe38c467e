"""Where labels fall to on the surrogate, which tells without a call when two are one isomer."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from luciola.search.population import TIGHT, Surrogate, assessed, relax_population
from luciola.structures.description import fragments
from luciola.structures.frame import Array, Frame
from luciola.structures.spaces.base import Space

_NEAR = 0.15  # bond lengths; further off, the surrogate may have slid into another basin
_TO_THE_BOTTOM = 0.001, 250  # eV/Å and steps: a weak saddle point is left only slowly


@dataclass(frozen=True, eq=False)
class Basin:
    label: Frame
    start: Array  # for a verification: the surrogate's minimum if that is near, else the label
    is_near: bool
    energy: float  # the label's, less what the surrogate gains on the way to `start`
    bottom: Array  # where it ends if it is shaken hard, which no saddle point survives
    pieces: tuple[str, ...] = ()  # if it then falls apart

    @property
    def shapes(self) -> list[Array]:
        return [self.label.positions, self.start, self.bottom]


def basins(space: Space, model: Surrogate, labels: Sequence[Frame], rng: Generator) -> list[Basin]:
    labelled = np.array([label.positions for label in labels])
    if not (labels and model.has_forces):
        return [Basin(f, f.positions, False, f.energy, f.positions) for f in labels]
    relaxed = relax_population(space, model, space.shaken(labelled, 0.003, rng), TIGHT)
    gains = assessed(space, model, labelled).energies - relaxed.energies
    shaken = space.shaken(relaxed.positions, 0.02, rng)
    fallen = relax_population(space, model, shaken, _TO_THE_BOTTOM).positions
    found = []
    for label, start, gain, bottom in zip(labels, relaxed.positions, gains, fallen, strict=True):
        near = np.linalg.norm(start - label.positions, axis=1).max() < _NEAR * space.bond
        near = bool(near) and space.is_intact(start, loosely=True)
        start = start if near else label.positions
        pieces = () if space.is_whole(bottom, loosely=True) else fragments(space, bottom)
        bottom = bottom if space.is_intact(bottom, loosely=True) else start
        found.append(Basin(label, start, near, label.energy - near * max(gain, 0), bottom, pieces))
    return found
