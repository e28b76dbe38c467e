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
    own, by_formula = cluster.numbers[cluster.placed], defaultdict(list)
    for frame in data:
        if _stands_alike(cluster, frame):
            by_formula[tuple(frame.numbers[len(cluster) - len(own) :].tolist())].append(frame)

    def gap(numbers: Sequence[int]) -> int:
        counts = [np.bincount(z, minlength=119) for z in (numbers, own)]
        return int(np.abs(counts[0] - counts[1]).sum())

    same = _lowest(cluster, by_formula.pop(tuple(own.tolist()), []), count)
    left = 0 if cluster.substrate else 3  # atoms that a new one needs to stand on
    near = [z for z in by_formula if gap(z) <= min(max(2, _NEAR * len(own)), len(z) - left)]
    sources = {z: cluster.with_placed(z) for z in sorted(near, key=gap)[:_FORMULAS]}
    shapes = [
        (source, positions)
        for numbers, source in sources.items()
        for positions in _lowest(source, by_formula[numbers], _SHAPES)
    ]
    if not shapes:
        return same
    grown = [resized(cluster, *shapes[index % len(shapes)], rng) for index in range(2 * count)]
    return [*same, *condition(cluster, np.array(grown))]


def _stands_alike(cluster: Cluster, frame: Frame) -> bool:
    """Whether both are free, or the frame begins with the cluster's substrate."""
    if not (slab := cluster.substrate):
        return not frame.pbc.any()
    return (
        len(frame.numbers) > len(slab)
        and np.array_equal(frame.numbers[: len(slab)], slab.numbers)
        and np.allclose(frame.cell, slab.cell, atol=1e-4)
        and np.allclose(
            frame.positions[: len(slab)][slab.fixed], slab.positions[slab.fixed], atol=1e-4
        )
    )


def _lowest(cluster: Cluster, frames: list[Frame], count: int) -> list[Array]:
    lowest = sorted(frames, key=lambda frame: (frame.purpose, frame.energy))[: 20 * count]
    whole = [cluster.settled(f.positions) for f in lowest if cluster.is_intact(f.positions)]
    return [whole[index] for index in distinct(cluster, whole, count)]
