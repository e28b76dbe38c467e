"""Which energies deserve a second call.

A model can only raise a doubt: a new family surprises it as much as a wrong energy does. The
verdict comes from calls right beside the label.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from luciola.structures.frame import CHECK, Frame
from luciola.structures.spaces.base import Space

BESIDE = 0.002  # bond lengths, the spread of a check about its label
MOST_CHECKS = 4  # calls for one label
_VOUCHES = 0.08  # eV within which the model must expect an energy, to count as a second witness


@dataclass(frozen=True)
class Doubts:
    space: Space
    calls: Sequence[Frame]
    errors: dict[str, float]  # by name: the energy less the model's, which did not know it
    outliers: list[Frame]

    @classmethod
    def without_model(cls, space: Space, calls: Sequence[Frame]) -> Self:
        errors = {call.name: call.energy - call.predicted for call in calls if call.was_predicted}
        return cls(space, calls, errors, [])

    def is_credible(self, label: Frame) -> bool:
        return label.is_confirmed or abs(self.errors.get(label.name, np.inf)) < _VOUCHES

    @property
    def suspects(self) -> list[Frame]:
        """Lowest first."""
        disputed = [call for call in self.calls if call.is_disputed and call.is_candidate]
        return self.unsettled(sorted([*disputed, *self.outliers], key=lambda call: call.energy))

    def unsettled(self, calls: Iterable[Frame]) -> list[Frame]:
        """Those that a check could still settle, one for each spot."""
        spots = [call.positions for call in self.calls if call.purpose == CHECK]
        found, limit = [], 20 * BESIDE * self.space.bond
        for call in calls:
            checks = sum(np.abs(spot - call.positions).max() < limit for spot in spots)
            if not call.is_confirmed and checks < MOST_CHECKS:
                found.append(call)
                spots += [call.positions] * MOST_CHECKS
        return found
