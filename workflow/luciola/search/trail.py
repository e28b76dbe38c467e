"""Every minimum that a search has visited, and which one it came from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import numpy as np

from luciola.structures.frame import Array, digest

Parents = Sequence[Array | None] | Array  # what each start was made from


def key(positions: Array | None) -> int:
    """Names a structure across rounds; 0 is none."""
    return 0 if positions is None else digest(positions)


@dataclass
class Trail:
    """In the order of relaxation. An entry that is no intact minimum has the energy NaN."""

    positions: list[Array] = field(default_factory=list)
    energies: list[float] = field(default_factory=list)
    keys: list[int] = field(default_factory=list)
    parents: list[int] = field(default_factory=list)

    def add(self, batch: Array, energies: Array, parents: Parents) -> None:
        for positions, energy, parent in zip_longest(batch, energies, parents):
            self.positions.append(positions.astype(np.float32))
            self.energies.append(energy)
            self.keys.append(key(positions))
            self.parents.append(key(parent))

    def link(self, positions: Array, parent: Array) -> None:
        """Keep a path whole across a move that was no relaxation on the surrogate."""
        if positions is not parent:
            self.add(positions[None], np.array([np.nan]), [parent])

    def arrays(self) -> dict[str, Array]:
        return {name: np.array(values) for name, values in vars(self).items()}


def ancestry(keys: Array, parents: Array, ends: Sequence[int]) -> list[list[int]]:
    """For each of `ends`, the indices of the structures that led to it, oldest first."""
    # A relaxation that moves nothing repeats a key, and the first holder has the parent.
    first = {name: index for index, name in reversed([*enumerate(keys.tolist())])}
    paths = []
    for end in ends:
        path = [first[keys[end]]]
        while (earlier := first.get(parents[path[-1]], path[-1])) < path[-1]:
            path.append(earlier)
        paths.append(path[::-1])
    return paths
