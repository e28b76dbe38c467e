"""One structure, with its label if it has one."""

import hashlib
import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from ase import Atoms
from numpy.typing import NDArray

Array = NDArray[Any]
# Purposes of calls that find no minimum: the references, another formula, and a second target.
REFERENCES = ATOM, MOLECULE, BULK, SLAB = "atom", "molecule", "bulk", "slab"
TRAINING, RERANK = "training", "rerank"
# Of a random structure, one that the surrogate proposed, and a particle of a swarm on the target.
INITIAL, SEARCH, SWARM = "initial", "search", "swarm"
SAMPLED = SWARM, TRAINING
# And of the user's structures: known ones, labels of the target's own theory, and foreign labels.
SEED, OWN, FOREIGN = "seed", "data", "foreign"
# Of a verification's steps, its tests of the curvature, and a second opinion on an energy.
VERIFY, PROBE, CHECK = "verify", "probe", "check"
# How a verification ends without a minimum of its own, unless it is for want of calls.
SPLITS, JOINS, STUCK = "splits", "joins", "stuck"


@dataclass(frozen=True, eq=False, slots=True)
class Frame:
    """Lengths are in Å and energies in eV. A scalar that is not known is NaN."""

    numbers: Array  # [atoms]
    positions: Array  # [atoms, 3]
    cell: Array = field(default_factory=lambda: np.zeros((3, 3)))  # rows, as in ASE
    pbc: Array = field(default_factory=lambda: np.zeros(3, bool))
    fixed: Array | None = None  # [atoms] of bool
    energy: float = math.nan
    forces: Array | None = None  # [atoms, 3], on fixed atoms too
    charge: float = 0.0
    moment: float = math.nan  # total, in Bohr magnetons
    theory: str = ""  # the physical settings behind the label, as JSON
    relaxation: str = ""  # shared by the frames of one label job
    step: int = 0  # place in that job
    parent: str = ""  # the relaxation that this one continues, or the reference that it is for
    round: int = 0
    purpose: str = ""  # why it was labelled
    converged: bool = False  # a verified minimum
    ending: str = ""  # why a verification ended here without one
    to_gain: float = math.nan  # estimated there, of the energy above the bottom of the basin
    force_noise: float = 0.0  # and of the largest force that the target's noise alone would give
    predicted: float = math.nan  # the surrogate's energy, from before the label was known
    uncertainty: float = math.nan
    votes: int = 1  # by which the calls around it back its energy; judged on reading, never stored
    error: str = ""  # why the call failed
    seconds: float = 0.0  # wall time of the call

    @property
    def name(self) -> str:
        """Of a call, within its campaign."""
        return f"{self.relaxation}:{self.step}"

    @property
    def is_candidate(self) -> bool:
        return self.purpose not in (*REFERENCES, TRAINING, RERANK)

    @property
    def is_confirmed(self) -> bool:
        """Whether its energy rests on more than this one call."""
        return not self.error and (self.converged or self.votes > 1)

    @property
    def is_disputed(self) -> bool:
        """Whether as many calls speak against its energy as for it."""
        return self.votes == 0

    @property
    def was_predicted(self) -> bool:
        """Whether it is a label of the very structure that `predicted` was made for."""
        return self.step == 0 and not self.error and math.isfinite(self.predicted)

    @property
    def free_atoms(self) -> int:
        return len(self.numbers) - (0 if self.fixed is None else int(self.fixed.sum()))

    @property
    def max_force(self) -> float:
        """The largest on an atom that may move."""
        if self.forces is None:
            return math.nan
        return largest_force(self.forces if self.fixed is None else self.forces[~self.fixed])

    @property
    def rms_force(self) -> float:
        """Root mean square length of the force on an atom; zero without forces."""
        return 0.0 if self.forces is None else math.sqrt(3 * np.mean(self.forces**2))

    def to_atoms(self) -> Atoms:
        return Atoms(self.numbers, self.positions, cell=self.cell, pbc=self.pbc)


def largest_force(forces: Array) -> float:
    return float(np.linalg.norm(forces.reshape(-1, 3), axis=1).max(initial=0))


def digest(array: Array) -> int:
    """Names an array's contents by a number that fits an int64."""
    return int.from_bytes(hashlib.blake2b(array.tobytes(), digest_size=7).digest())
