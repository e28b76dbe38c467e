"""A round's decision: the structures to label, or the reason to stop."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import TRAINING, Array, Frame

Action = Literal["search", "verify", "stop"]
REPRESENTATIVE = "representative"  # the purpose of a k-means start
SWARM = "swarm"  # and of a particle on the target, if it has the campaign's own formula
SAMPLED = (SWARM, TRAINING)


@dataclass(frozen=True)
class Plan:
    action: Action
    reason: str = ""  # why the search ended
    since: int = 0  # calls made when the search last began or was reopened
    calls_before: int = 0
    allotment: int = 0  # calls reserved for each structure
    steps: int = 1  # of a short relaxation; 0 in a first round that needs no labels
    limits: dict[str, Any] = field(default_factory=dict)  # the settings behind the decision
    frames: list[Frame] = field(default_factory=list)  # the structures to label
    hessians: Array = field(default_factory=lambda: np.zeros(0))  # for each, to verify
    per_job: int = 1  # structures

    @property
    def jobs(self) -> list[range]:
        """The indices of each label job's structures."""
        indices = range(len(self.frames))
        return [indices[first : first + self.per_job] for first in indices[:: self.per_job]]

    def save(self, path: Path) -> None:
        meta = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {**to_tables(meta.pop("frames")), "hessians": meta.pop("hessians")}
        write_arrays(path, "plan", arrays, meta)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, meta = read_arrays(path, "plan")
        return cls(**meta, frames=from_tables(arrays), hessians=arrays["hessians"])
