"""Catches the nonsense that a calculator can return without raising."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from luciola.structures.frame import RERANK, Frame

_LARGEST_FORCE = 500.0  # eV/Å, far beyond that of any structure that has not collapsed
_ISOMER_RANGE = 2.0  # eV per free atom between two relaxed structures
_STRAIN_LENGTH = 1.0  # Å over which an unrelaxed structure's forces may still do work


def own_fault(frame: Frame) -> str:
    """What is wrong with a result taken alone, if anything."""
    if not math.isfinite(frame.energy) or (
        frame.forces is not None and not np.isfinite(frame.forces).all()
    ):
        return "the energy or forces are not finite"
    if frame.max_force > _LARGEST_FORCE:
        return f"absurd force of {frame.max_force:.3g} eV/Å"
    return ""


def _kind(call: Frame) -> tuple[bytes, bool, str]:
    """Calls of one kind have comparable energies: an atom's and its crystal's are not."""
    # The campaign's own labels are of one theory, however it was spelt.
    return call.numbers.tobytes(), bool(call.pbc.any()), call.theory * (call.purpose == RERANK)


def judge(calls: Sequence[Frame]) -> list[Frame]:
    """`calls`, with an error on each whose energy is absurdly far from its formula's typical one.

    Each label job has one vote, and ties go to the higher energy, since the absurdly low ones
    do the harm. The verdict is drawn afresh from all calls, so an early outlier is outvoted.
    """
    voters = {call.relaxation: call for call in reversed(calls) if not call.error}
    by_formula = defaultdict(list)
    for voter in sorted(voters.values(), key=lambda call: call.energy):
        by_formula[_kind(voter)].append(voter)

    def verdict(call: Frame) -> Frame:
        if call.error:
            return call
        peers = by_formula[_kind(call)] or [call]
        typical = peers[len(peers) // 2]
        gap = (call.energy - typical.energy) / max(call.free_atoms, 1)
        higher = call if gap > 0 else typical
        if (
            abs(gap) <= _ISOMER_RANGE
            or abs(gap) <= _ISOMER_RANGE + _STRAIN_LENGTH * higher.rms_force
        ):
            return call
        error = f"absurd energy of {call.energy:.3f} eV, beside a typical {typical.energy:.3f} eV"
        return replace(call, error=error, converged=False)

    return [verdict(call) for call in calls]
