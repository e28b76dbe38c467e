"""Whether labels share one zero of energy."""

from collections.abc import Callable, Sequence

import numpy as np
from ase.data import covalent_radii

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import Lattice

_APART = 10.0  # eV per atom; no element is bound by as much
_UNBOUND = 1.0  # eV per atom
_WALL = 1.0  # Å over which a large force may have built up the energy
_SQUEEZED = 0.7  # bond lengths
_NAMED = 5


def is_isolated_atom(frame: Frame) -> bool:
    """For a frame that is out of its box."""
    return len(frame.numbers) == 1 and not frame.pbc.any()


def on_another_scale(frames: Sequence[Frame], place: Callable[[int], str]) -> str:
    """Names, by their `place`, the frames whose energy no chemistry explains; empty if none."""
    elements = np.unique(np.concatenate([frame.numbers for frame in frames]))
    shares = np.array([np.bincount(f.numbers, minlength=119)[elements] for f in frames], float)
    sizes = shares.sum(1)
    shares, energies = shares / sizes[:, None], np.array([f.energy for f in frames]) / sizes
    excess = _excess(shares, energies)
    odd = [
        index
        for index in np.flatnonzero(np.abs(excess) > _APART).tolist()
        if excess[index] < 0 or not _is_strained(frames[index], excess[index])
    ]
    odd = odd or _atoms_below_all(frames, shares, energies)
    if not odd:
        return ""
    lines = [
        f"{place(index)}: {_name(frames[index])} has {energies[index]:.2f} eV per atom, where the "
        f"other frames suggest {energies[index] - excess[index]:.2f}"
        for index in odd[:_NAMED]
    ]
    lines += [f"and {len(odd) - _NAMED} more"] * (len(odd) > _NAMED)
    heading = (
        "some frames lie on another energy scale, as those of another program, pseudopotential "
        "or unit do. Leave them out, or compute them as the others were:"
    )
    return "\n  ".join([heading, *lines])


def _name(frame: Frame) -> str:
    formula = frame.to_atoms().get_chemical_formula()
    return f"the isolated atom {formula}" if is_isolated_atom(frame) else formula


def _excess(shares: Array, energies: Array) -> Array:
    """Over a sum of one energy for each element, fitted so that odd frames do not move it."""
    weights = np.ones(len(energies))
    for _ in range(60):  # least absolute deviations, by reweighting
        fitted = np.linalg.lstsq(shares * weights[:, None], energies * weights)[0]
        excess = energies - shares @ fitted
        weights = np.maximum(np.abs(excess), 0.1) ** -0.5
    return excess


def _is_strained(frame: Frame, excess: float) -> bool:
    """Whether atoms that are pressed together may explain so high an energy."""
    if frame.forces is not None:
        return excess < _APART + _WALL * frame.rms_force
    gaps = Lattice(frame.cell, frame.pbc).between(frame.positions, frame.positions)
    radii = covalent_radii[frame.numbers]
    return bool(np.triu(gaps < _SQUEEZED * (radii[:, None] + radii), 1).any())


def _atoms_below_all(frames: Sequence[Frame], shares: Array, energies: Array) -> list[int]:
    """The isolated atoms, if by their energies not even the best of the other frames is bound."""
    alone = np.array([is_isolated_atom(frame) for frame in frames])
    atoms = np.full(shares.shape[1], _APART)  # no program gives an atom a higher energy
    atoms[shares[alone].argmax(1)] = energies[alone]
    relaxed = np.array([f.forces is not None and f.rms_force < 5 for f in frames])  # eV/Å
    judged = ~alone & relaxed
    binding = energies[judged] - shares[judged] @ atoms
    return np.flatnonzero(alone).tolist() if judged.any() and binding.min() > _UNBOUND else []
