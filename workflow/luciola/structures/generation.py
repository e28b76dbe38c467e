"""Random starts in any space, from the raw ones that it draws."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import Generator

from luciola.errors import LuciolaError
from luciola.structures.conditioning import condition, overlapping
from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space

_TRIES = 10


def uniform_starts(space: Space, count: int, rng: Generator) -> Array:
    return condition(space, np.array([space.uniform_start(r) for r in rng.spawn(count)]))


def varied_start(space: Space, rng: Generator, swell: float = 1.0) -> Array:
    # Forces keep a symmetry exactly, even where it is a saddle point.
    return space.shaken(space.any_start(rng, swell), 0.003, rng)


def in_region(space: Space, middle: Array, rng: Generator) -> Array:
    """Uniform in the user's region, which lies about `middle`."""
    assert space.region is not None
    box = np.array([-space.region, space.region]) / 2 + space.axes @ middle

    def draw() -> Array:
        placed = rng.uniform(box[0], box[1], (len(space.alone), 3))
        return np.vstack([space.support_positions, placed @ space.axes])

    return confined(space, box, draw, "region", box[1] - box[0])


def confined(
    space: Space, box: Array, draw: Callable[[], Array], key: str, sizes: Iterable[float]
) -> Array:
    """Drawn, then pushed apart without leaving the `box` that the setting `key` gives."""
    for _ in range(_TRIES):
        positions = space.pushed_apart(draw()[None], space.min_distance, box)[0]
        if not overlapping(space, positions, space.min_distance):
            return positions
    raise LuciolaError(
        f"{len(space.alone)} atoms did not fit the {key} [{', '.join(f'{e:g}' for e in sizes)}] "
        f"in {_TRIES} tries; enlarge system.{key} or lower search.min_distance"
    )


def initial_structures(space: Space, count: int, rng: Generator) -> Array:
    """[count, atoms, 3] for the target to label unrelaxed, so with bonds of a usual length."""
    batch, thickness = np.zeros((count, len(space), 3)), np.linspace(1, 0.1, count)
    missing = np.arange(count)
    for attempt in range(space.tries):
        drawn = [space.first_start(int(i) + attempt, thickness[i], rng) for i in missing]
        packed = condition(space, np.array(drawn), 0.95)
        # The springs leave many bonds of one length, from which a model learns no stiffness.
        batch[missing] = condition(space, space.shaken(packed, 0.015, rng))
        missing = missing[[not space.is_intact(positions) for positions in batch[missing]]]
        if not len(missing):
            return batch
        thickness = np.minimum(thickness + 0.1, 1)
    raise LuciolaError(f"no random structure was within {space.room()}")
