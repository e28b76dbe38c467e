"""The ionic steps of a job, on the EMT surface."""

from dataclasses import dataclass

import numpy as np
from ase.calculators.emt import EMT

ENTROPY_TERM = 0.02  # eV an atom; the energy without entropy lies this far above the free energy


@dataclass
class Step:
    scaled: np.ndarray  # wrapped into the cell, as VASP prints them
    energy: float  # the free energy
    forces: np.ndarray
    iterations: int
    faults: frozenset = frozenset()

    @property
    def energies(self):
        """Free, without entropy, and for sigma -> 0."""
        shift = ENTROPY_TERM * len(self.scaled)
        return self.energy, self.energy + shift, self.energy + shift / 2


def total_moment(parameters):
    if parameters["ISPIN"] != 2:
        return None
    return parameters["NUPDOWN"] if parameters["NUPDOWN"] >= 0 else sum(parameters["MAGMOM"])


def ionic_steps(job):
    """The steps, and whether they met EDIFFG. BFGS is written out, as ase.optimize loads slowly."""
    atoms, used = job.atoms.copy(), job.parameters
    atoms.calc = EMT()
    relaxing, tolerance = used["NSW"] > 0 and used["IBRION"] in (1, 2, 3), used["EDIFFG"]
    hessian, steps, before = 20 * np.eye(3 * len(atoms)), [], None
    for _ in range(max(used["NSW"], 1)):
        energy, forces = atoms.get_potential_energy(), atoms.get_forces()
        steps.append(Step(atoms.get_scaled_positions(), energy, forces, min(3, used["NELM"])))
        pull = forces if job.movable is None else forces * job.movable
        if not relaxing:
            atoms.positions += 0.01 * pull * (used["IBRION"] == 0)  # stands for dynamics
            continue
        if np.linalg.norm(pull, axis=1).max() < -tolerance:
            return steps, True
        if len(steps) > 1 and abs(energy - steps[-2].energy) < tolerance:
            return steps, True
        if before is not None:
            moved, change = before[0].ravel(), (before[1] - pull).ravel()
            if moved @ change > 1e-12:
                bent = hessian @ moved
                hessian += np.outer(change, change) / (moved @ change)
                hessian -= np.outer(bent, bent) / (moved @ bent)
        move = np.linalg.solve(hessian, pull.ravel()).reshape(-1, 3)
        move *= 0.2 / max(0.2, np.linalg.norm(move, axis=1).max())
        atoms.positions += move
        before = move, pull
    return steps, False
