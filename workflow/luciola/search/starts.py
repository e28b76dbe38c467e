"""Agents that start from earlier structures, whatever their level of theory."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator

from luciola.structures.conditioning import condition
from luciola.structures.frame import Array, Frame
from luciola.structures.identity import distinct
from luciola.structures.moves import resized
from luciola.structures.spaces.base import Space

_NEAR = 0.25  # share of the atoms by which a formula may differ and still lend its shapes
_FORMULAS, _SHAPES = 4, 4  # the nearest, and the lowest of each


def starts_from(space: Space, data: Sequence[Frame], count: int, rng: Generator) -> list[Array]:
    """Up to `count` of this formula's lowest structures, and twice as many from similar ones."""
    own, by_formula = space.numbers[space.placed], defaultdict(list)
    for frame in data:
        if numbers := space.formula_of(frame):
            by_formula[numbers].append(frame)

    def gap(numbers: Sequence[int]) -> int:
        counts = [np.bincount(z, minlength=119) for z in (numbers, own)]
        return int(np.abs(counts[0] - counts[1]).sum())

    same = _lowest(space, by_formula.pop(tuple(own.tolist()), []), count)
    furthest = max(2, _NEAR * len(own))
    near = [z for z in by_formula if gap(z) <= min(furthest, len(z) - space.footing)]
    sources = {z: space.with_placed(z) for z in sorted(near, key=gap)[:_FORMULAS]}
    shapes = [
        (source, positions)
        for numbers, source in sources.items()
        for positions in _lowest(source, by_formula[numbers], _SHAPES)
    ]
    if not shapes:
        return same
    grown = [resized(space, *shapes[index % len(shapes)], rng) for index in range(2 * count)]
    return [*same, *condition(space, np.array(grown))]


def _lowest(space: Space, frames: list[Frame], count: int) -> list[Array]:
    lowest = sorted(frames, key=lambda frame: (frame.purpose, frame.energy))[: 20 * count]
    shapes = map(space.taken_in, lowest)
    whole = [space.settled(x) for x in shapes if x is not None and space.is_intact(x)]
    return [whole[index] for index in distinct(space, whole, count)]
