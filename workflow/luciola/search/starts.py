"""Agents that start from earlier structures, whatever their level of theory."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from luciola.structures.cluster import Cluster
from luciola.structures.conditioning import condition
from luciola.structures.frame import Array, Frame
from luciola.structures.identity import distinct
from luciola.structures.moves import resized

_NEAR = 0.25  # share of the atoms by which a formula may differ and still lend its shapes
_FORMULAS, _SHAPES = 4, 4  # the nearest, and the lowest of each


def starts_from(cluster: Cluster, data: Sequence[Frame], count: int, rng: Generator) -> list[Array]:
    """Up to `count` of this formula's lowest structures, and twice as many from similar ones."""
    if cluster.substrate:
        return []
    by_formula = defaultdict(list)
    for frame in data:
        if not frame.pbc.any():
            by_formula[tuple(frame.numbers.tolist())].append(frame)

    def gap(numbers: Sequence[int]) -> int:
        counts = [np.bincount(z, minlength=119) for z in (numbers, cluster.numbers)]
        return int(np.abs(counts[0] - counts[1]).sum())

    same = _lowest(cluster, by_formula.pop(tuple(cluster.numbers.tolist()), []), count)
    near = [z for z in by_formula if gap(z) <= min(max(2, _NEAR * len(cluster)), len(z) - 3)]
    shapes = [
        (np.array(numbers), positions)
        for numbers in sorted(near, key=gap)[:_FORMULAS]
        for positions in _lowest(cluster.with_placed(numbers), by_formula[numbers], _SHAPES)
    ]
    if not shapes:
        return same
    grown = [resized(cluster, *shapes[index % len(shapes)], rng) for index in range(2 * count)]
    return [*same, *condition(cluster, np.array(grown))]


def _lowest(cluster: Cluster, frames: list[Frame], count: int) -> list[Array]:
    lowest = sorted(frames, key=lambda frame: (frame.purpose, frame.energy))[: 20 * count]
    whole = [f.positions - f.positions.mean(0) for f in lowest if cluster.is_intact(f.positions)]
    return [whole[index] for index in distinct(cluster, whole, count)]
