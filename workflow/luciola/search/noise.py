"""How noisy a target's forces are, from the calls that a relaxation makes anyway."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from luciola.structures.frame import Array, Frame, largest_force
from luciola.structures.spaces.base import Space

QUIET = 2e-4  # eV/Å, the least that is assumed
SAME_SPOT = 2e-5  # Å in each coordinate
_STIFFER = 10  # than its stiffest atom is assumed to be, a structure never is


def force_noise(space: Space, calls: Sequence[Frame], hessian: Array) -> float:
    """The standard deviation of one component."""
    torques = [part for call in calls for part in _torques(space, call)]
    jumps = [part for pair in combinations(calls, 2) for part in _jumps(space, *pair, hessian)]
    return max(QUIET, *(float(np.sqrt(np.mean(np.square(x or [0])))) for x in (torques, jumps)))


def _torques(space: Space, call: Frame) -> list[float]:
    """The forces that would turn the whole, which no energy explains. Programs often remove
    those that would move it."""
    assert call.forces is not None
    axes, sizes, _ = np.linalg.svd(space.turns(call.positions).T, full_matrices=False)
    return [*(call.forces.ravel() @ axes)[sizes > 0.05 * sizes.max(initial=0)]]


def _jumps(space: Space, a: Frame, b: Frame, hessian: Array) -> list[float]:
    """The forces' change between two calls on one spot, if no stiffness could explain it."""
    assert a.forces is not None and b.forces is not None
    move, change = b.positions - a.positions, (a.forces - b.forces)[space.free]
    possible = _STIFFER * np.abs(hessian.diagonal()).max() * np.linalg.norm(move)
    is_noise = largest_force(move) < 20 * SAME_SPOT and np.linalg.norm(change) > possible
    return [*change.ravel() / np.sqrt(2)] if is_noise else []


def largest_by_chance(noise: float, atoms: int) -> float:
    """The force that such noise puts on one of so many atoms."""
    return 0.0 if noise <= QUIET else noise * float(1.6 + np.sqrt(2 * np.log(atoms + 1)))
