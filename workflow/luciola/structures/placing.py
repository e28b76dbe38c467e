"""Finds a campaign's substrate in a structure from elsewhere."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from luciola.structures.frame import Array, Frame
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate

_RELAXED = 0.5  # bond lengths that a substrate's atom may be from its place


def has_cell_of(slab: Substrate, frame: Frame) -> bool:
    return np.allclose(frame.cell[slab.plane.pbc], slab.cell[slab.plane.pbc], atol=0.02)


def on_substrate(space: Space, slab: Substrate, frame: Frame) -> Array | None:
    """The positions in the cluster's order, however the frame lists them and wherever its origin
    lies. It must have the cluster's atoms and cell. None if the substrate is not among them."""
    lowest, unlike = slab.heights(slab.positions).argmin(), slab.numbers[:, None] != frame.numbers
    heights = slab.heights(frame.positions)
    bottom = (heights < heights.min() + 0.5) & ~unlike[lowest]
    for shift in (np.zeros(3), *(slab.positions[lowest] - frame.positions[bottom])):
        moved = frame.positions + shift
        gaps = space.lattice.between(slab.positions, moved) + 1e3 * unlike
        rows, own = linear_sum_assignment(gaps**2)
        if gaps[rows, own][slab.anchor].max() < _RELAXED * space.bond:
            others = np.setdiff1d(np.arange(len(moved)), own)
            others = others[np.argsort(frame.numbers[others], kind="stable")]
            above = slab.above(np.full(2, 0.5), 0.0)
            placed = slab.plane.wrapped(space.lattice.nearest(moved[others], above))
            beneath = space.lattice.nearest(moved[own], slab.positions)
            return space.pinned(np.vstack([beneath, placed]))
    return None
