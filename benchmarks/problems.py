"""The suite. Defaults were tuned on one half; the other was only ever measured."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ase.io
from ase import Atoms

HERE = Path(__file__).parent
RUNS, PEER_RUNS = HERE / "results/luciola.csv", HERE / "results/peers.csv"
TOLERANCE = 0.05  # eV above the lowest known energy at which a label is a success

EMT, XTB = {"calculator": "emt"}, {"calculator": "xtb"}
GUPTA = {"calculator": "ase", "factory": "gupta:Gold", "base_directory": str(HERE)}
CU100 = {"element": "Cu", "facet": 100, "supercell": [4, 4], "layers": 2}


@dataclass(frozen=True)
class Problem:
    name: str
    target: dict[str, Any]
    tuned: bool
    system: dict[str, Any] = field(default_factory=dict)

    @property
    def config(self) -> dict[str, Any]:
        formula = self.name.split("-")[0]
        return {"system": {"formula": formula, **self.system}, "target": self.target}

    @property
    def path(self) -> Path:
        return HERE / "minima" / f"{self.name}.extxyz"

    @property
    def minimum(self) -> Atoms:
        """The lowest known structure, with its energy."""
        return ase.io.read(self.path, 0)


PROBLEMS = {
    problem.name: problem
    for problem in (
        Problem("Cu15-emt", EMT, tuned=True),
        Problem("Au20-emt", EMT, tuned=True),
        Problem("Ag8Cu8-emt", EMT, tuned=True),
        Problem("Au11-gfn1", XTB, tuned=True),
        Problem("Al10-gfn1", XTB, tuned=True),
        Problem("Si8-gfn1", XTB, tuned=True),
        Problem("Mg5O5-gfn1", XTB, tuned=True),
        Problem("Ni55-emt", EMT, tuned=False),
        Problem("Au38-gupta", GUPTA, tuned=False),
        Problem("Pd6-Cu100-emt", EMT, tuned=False, system={"substrate": CU100}),
        Problem("Ag12-gfn1", XTB, tuned=False),
        Problem("Mg11-gfn1", XTB, tuned=False),
        Problem("B10-gfn1", XTB, tuned=False),
        Problem("Al4O6-gfn1", XTB, tuned=False),
    )
}
