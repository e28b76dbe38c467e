"""What is searched for. A campaign is a list of these, usually of one."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from luciola.settings import Settings
from luciola.structures.frame import REFERENCES, TRAINING, Array, Frame
from luciola.structures.spaces.base import Space


def random_numbers(seed: int, index: int, step: str) -> np.random.Generator:
    """They depend on nothing but the seed, the round and the step."""
    return np.random.default_rng([seed, index, zlib.crc32(step.encode())])


@dataclass(frozen=True, eq=False)
class Problem:
    """One composition, charge and spin in a space."""

    name: str  # of its folders; empty for a campaign's only problem
    space: Space
    settings: Settings  # with its own `system`, and its share of the budget and of each round

    def owns(self, frame: Frame) -> bool:
        """Whether a call was made for this problem. The named references serve them all."""
        if frame.purpose in REFERENCES:
            return not frame.parent
        return frame.purpose == TRAINING or frame.numbers.tobytes() == self.space.numbers.tobytes()

    def frame(self, positions: Array, purpose: str, **fields: Any) -> Frame:
        charge = self.settings.system.charge
        return self.space.frame(positions, purpose=purpose, charge=charge, **fields)

    def rng(self, index: int, step: str) -> np.random.Generator:
        return random_numbers(self.settings.seed, index, f"{step} {self.name}".rstrip())
