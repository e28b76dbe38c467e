"""A trained model as an ASE calculator."""

from os import PathLike
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.calculators import calculator

from luciola.structures.frame import Frame
from luciola.surrogates.models import load_model, predict


class Calculator(calculator.Calculator):
    """`model` is a file from `luciola fit`, or a campaign's `results/model.h5`.

    The topology and Coulomb models give energies only.
    """

    def __init__(self, model: str | PathLike[str], device: str = "auto") -> None:
        super().__init__()
        self.model = load_model(Path(model), device)
        self.implemented_properties = ["energy", "free_energy"] + ["forces"] * self.model.has_forces

    def calculate(self, atoms: Atoms | None = None, *_: Any, **__: Any) -> None:
        super().calculate(atoms)
        assert self.atoms is not None
        frame = Frame(
            self.atoms.numbers, self.atoms.positions, self.atoms.cell.array, self.atoms.pbc
        )
        (result,) = predict(self.model, [frame])
        values = {"energy": result.energy, "free_energy": result.energy, "forces": result.forces}
        self.results = {name: values[name] for name in self.implemented_properties}
