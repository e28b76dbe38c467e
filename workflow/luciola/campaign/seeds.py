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
from luciola.structures.generation import landed
from luciola.structures.identity import distinct
from luciola.structures.placing import has_cell_of, on_substrate
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate

MAX_SEEDS = 1000


class _UnfitError(Exception):
    pass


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
        except _UnfitError as error:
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
        slab = space.substrate
        if slab and np.array_equal(np.sort(space.numbers), frame.numbers[order]):
            positions = _on_substrate(space, slab, frame)
        elif np.array_equal(space.alone.numbers, frame.numbers[order]):
            if free.pbc.any():
                raise _UnfitError("it is periodic; give a cluster, or a slab with its substrate")
            positions = free.positions[order] - free.positions.mean(0)
            if slab and space.alone.is_intact(positions):
                # Its widest face goes down.
                axes = np.linalg.eigh(positions.T @ positions)[1][:, ::-1]
                positions = landed(space, slab, positions @ axes, np.random.default_rng(0))
            elif slab:
                raise _UnfitError("as a free cluster, it has overlapping or detached atoms")
        else:
            continue
        if not space.is_intact(positions):
            raise _UnfitError(
                "it has overlapping or detached atoms, or is too large for the target's box or "
                "the slab's vacuum. Lengths must be in Å"
            )
        return space, positions
    formula = frame.to_atoms().get_chemical_formula()
    also = ", with or without the substrate's atoms" * bool(spaces[0].substrate)
    raise _UnfitError(f"it is {formula}, which is not of system.formula{also}")


def _on_substrate(space: Space, slab: Substrate, frame: Frame) -> Array:
    if not has_cell_of(slab, frame):
        raise _UnfitError("its cell is not the substrate's")
    if (positions := on_substrate(space, slab, frame)) is None:
        raise _UnfitError("its atoms do not match the substrate's")
    return positions
