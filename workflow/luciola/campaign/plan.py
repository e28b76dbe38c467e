"""A round's decision: the structures to label, or the reason to stop."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from luciola.store.frames import from_tables, to_tables
from luciola.store.hdf5 import read_arrays, write_arrays
from luciola.structures.frame import Array, Frame

Action = Literal["search", "verify", "stop"]
REPRESENTATIVE = "representative"  # the purpose of a k-means start


@dataclass(frozen=True)
class Plan:
    action: Action
    reason: str = ""  # why the search ended
    since: int = 0  # calls made when the search last began or was reopened
    calls_before: int = 0
    allotment: int = 0  # calls reserved for each job
    steps: int = 1  # of a short relaxation; 0 in a first round that needs no labels
    limits: dict[str, Any] = field(default_factory=dict)  # the settings behind the decision
    frames: list[Frame] = field(default_factory=list)  # one for each label job
    hessians: Array = field(default_factory=lambda: np.zeros(0))  # likewise, to verify

    def save(self, path: Path) -> None:
        meta = {item.name: getattr(self, item.name) for item in fields(self)}
        arrays = {**to_tables(meta.pop("frames")), "hessians": meta.pop("hessians")}
        write_arrays(path, "plan", arrays, meta)

    @classmethod
    def load(cls, path: Path) -> Self:
        arrays, meta = read_arrays(path, "plan")
        return cls(**meta, frames=from_tables(arrays), hessians=arrays["hessians"])
