"""One GPAW calculation, from input.json to result.json. It needs GPAW and ASE, not Luciola."""

import json
import os
import sys
from pathlib import Path

from ase import Atoms
from gpaw import GPAW, ConvergenceError
from gpaw.mpi import world

if world.size != int(os.environ.get("LUCIOLA_RANKS", world.size)):
    sys.exit("GPAW's ranks do not see each other: it was built for another MPI than the launcher's")
request = json.loads(Path("input.json").read_text())
atoms = Atoms(**request["atoms"])
atoms.calc = GPAW(txt="gpaw.txt", **request["keywords"])
try:
    result = {
        "forces": atoms.get_forces().tolist(),
        "energy": atoms.get_potential_energy(force_consistent=True),
        "moment": atoms.get_magnetic_moment() if request["keywords"]["spinpol"] else 0.0,
    }
except ConvergenceError as error:
    result = {"error": f"GPAW did not converge: {error}"}
if world.rank == 0:
    Path("result.partial").write_text(json.dumps(result))
    Path("result.partial").replace("result.json")
