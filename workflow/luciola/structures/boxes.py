"""A cluster in a periodic box is the same cluster."""

from dataclasses import replace

import numpy as np
from ase.data import covalent_radii

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import widest_gaps

_GAP, _GAP_IN_BONDS = 4.0, 1.5  # of vacuum, in Å and in the longest bond


def _unwrapped(frame: Frame) -> Array | None:
    """The positions in one piece, if vacuum surrounds them along every periodic axis."""
    if not frame.pbc.any():
        return frame.positions
    vectors = frame.cell[frame.pbc]
    dual = np.linalg.solve(vectors @ vectors.T, vectors).T
    fractions = frame.positions @ dual
    vacuum = max(_GAP, _GAP_IN_BONDS * 2 * covalent_radii[frame.numbers].max())
    least = vacuum * np.sqrt((dual * dual).sum(0))
    if (np.ptp(fractions, axis=0) < np.minimum(0.5, 1 - least)).all():
        return frame.positions
    gaps, wraps = widest_gaps(fractions)
    if (gaps < least).any():
        return None
    return frame.positions - (wraps - wraps[0]) @ vectors


def made_whole(frame: Frame) -> Frame:
    """With the cell kept, and no atom of a cluster wrapped to its far side."""
    positions = _unwrapped(frame)
    if positions is None or positions is frame.positions:
        return frame
    return replace(frame, positions=positions)


def unboxed(frame: Frame) -> Frame:
    """As models see it: a cluster has no cell."""
    positions = _unwrapped(frame)
    if positions is None:
        return frame
    return replace(frame, positions=positions, cell=np.zeros((3, 3)), pbc=np.zeros(3, bool))
