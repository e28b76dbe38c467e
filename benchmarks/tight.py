"""What a structure really is on the target: by a tight relaxation, and then a full Hessian."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from luciola.campaign.state import Campaign
from luciola.search.vibrations import vibrations
from luciola.structures.frame import Array
from luciola.targets.base import Run

SADDLE = -0.01  # eV/Å²: 15i cm⁻¹ for carbon, and 7i for copper
FALL = 0.01  # eV
_STEP = 0.005  # Å
_UNIT = 0.05  # Å; the optimiser's first step is one long, and must stay in the basin


@dataclass(frozen=True)
class Truth:
    energy: float  # of the structure as it was given
    bottom: float
    positions: Array  # at the bottom
    softest: float  # stiffness there


def label(campaign: Campaign, positions: Array) -> tuple[float, Array]:
    with tempfile.TemporaryDirectory() as folder:
        (call,) = campaign.target.label(Run(campaign.space.frame(positions), Path(folder)))
    return call.energy, call.forces.ravel()


def truth(campaign: Campaign, start: Array, fmax: float = 5e-4) -> Truth:
    cluster, seen = campaign.space, []
    basis = vibrations(cluster, start)

    def energy_and_slope(place: Array) -> tuple[float, Array]:
        energy, forces = label(campaign, start + (basis @ place).reshape(-1, 3))
        seen.append(energy)
        return energy, -forces @ basis

    basis = _UNIT * basis
    options = {"gtol": _UNIT * fmax, "maxiter": 400, "ftol": 0, "maxcor": 60, "maxls": 6}
    origin = np.zeros(basis.shape[1])
    found = minimize(energy_and_slope, origin, jac=True, method="L-BFGS-B", options=options)
    bottom = start + (basis @ found.x).reshape(-1, 3)
    basis = vibrations(cluster, bottom)
    steps = _STEP * basis.T.reshape(-1, *start.shape)
    rows = [label(campaign, bottom - s)[1] - label(campaign, bottom + s)[1] for s in steps]
    hessian = np.array(rows) @ basis / (2 * _STEP)
    return Truth(seen[0], float(found.fun), bottom, np.linalg.eigvalsh(hessian + hessian.T)[0] / 2)
