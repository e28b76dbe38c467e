"""The user's known structures, checked and put into the campaign's atom order."""

from collections.abc import Sequence

import numpy as np

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.settings.formulas import numbers_of
from luciola.settings.system import MAX_SLAB_ATOMS
from luciola.store.readers.dataset import holds_more, read_dataset
from luciola.structures.boxes import unboxed
from luciola.structures.frame import SEED, Array, Frame
from luciola.structures.identity import distinct
from luciola.structures.spaces.base import Space

MAX_SEEDS = 1000


def read_seeds(settings: Settings, whole: Space) -> list[Frame]:
    """One frame for each distinct structure, in the order of the files."""
    too_many = f"there are more than the limit of {MAX_SEEDS}"
    try:
        if holds_more(settings.seeds, MAX_SEEDS):
            raise LuciolaError(too_many)
        data = read_dataset(settings.seeds, None, MAX_SLAB_ATOMS)
    except LuciolaError as error:
        raise LuciolaError(f"seeds: {error}") from None
    if data.rejected or data.unreadable:
        raise LuciolaError(f"seeds: not every structure can be read{data.left_out()}")
    if len(data.frames) > MAX_SEEDS:
        raise LuciolaError(f"seeds: {too_many}")
    spaces = [whole.with_placed(numbers_of(formula)) for formula in settings.system.formulas]
    shapes: dict[Space, list[Array]] = {space: [] for space in spaces}
    for index, frame in enumerate(data.frames):
        try:
            space, positions = _adopted(spaces, frame)
        except LuciolaError as error:
            raise LuciolaError(f"seeds: {data.place(index)}: {error}") from None
        shapes[space].append(positions)
    return [
        space.frame(batch[index], purpose=SEED)
        for space, batch in shapes.items()
        for index in distinct(space, batch)
    ]


def _adopted(spaces: Sequence[Space], frame: Frame) -> tuple[Space, Array]:
    free, order = unboxed(frame), np.argsort(frame.numbers, kind="stable")
    for space in spaces:
        if np.array_equal(space.alone.numbers, frame.numbers[order]):
            if free.pbc.any():
                raise LuciolaError("it is periodic; give a cluster, or a slab with its substrate")
            positions = space.received(free.positions[order] - free.positions.mean(0))
        elif not np.array_equal(np.sort(space.numbers), frame.numbers[order]):
            continue
        elif not space.formula_of(frame):
            raise LuciolaError("its cell is not the substrate's")
        elif (found := space.taken_in(frame)) is None:
            raise LuciolaError("its atoms do not match the substrate's")
        else:
            positions = found
        if not space.is_intact(positions):
            raise LuciolaError(
                "it has overlapping or detached atoms, or is too large for the target's box or "
                "the slab's vacuum. Lengths must be in Å"
            )
        return space, positions
    formula = frame.to_atoms().get_chemical_formula()
    raise LuciolaError(f"it is {formula}, which is not of {spaces[0].seed_formulas}")
