"""Settings of labels that no search chose: the user's data, and a swarm on the target."""

from pathlib import Path
from typing import Any

from pydantic import Field, ValidationInfo, field_validator, model_validator

from luciola.settings.formulas import normal_formula
from luciola.settings.section import Section
from luciola.settings.units import known_unit


class Data(Section):
    path: Path
    """A file, folder or glob. An entry of `data` may be this alone."""
    same_theory: bool = False
    """Declares that these labels are what the target would give. Otherwise they are foreign,
    unless their recorded settings match."""
    energy_key: str | None = None
    """The energy's name in the files, if it is no usual one."""
    forces_key: str | None = None
    """The name of the forces in the files, if it is not a usual one."""
    energy_unit: str | None = None
    """For energies that state no unit: `eV`, `meV`, `hartree`, `rydberg`, `kcal/mol` or `kJ/mol`.
    Plain XYZ needs it."""
    forces_unit: str | None = None
    """For forces that state no unit, such as `hartree/bohr`. Needed if energies are not in eV."""

    @field_validator("energy_unit", "forces_unit")
    @classmethod
    def _known_unit(cls, unit: str | None, info: ValidationInfo) -> str | None:
        return unit and known_unit(unit, str(info.field_name).removesuffix("_unit"))

    @model_validator(mode="before")
    @classmethod
    def _bare_path(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


class Sampling(Section):
    generations: int = Field(0, ge=0, le=1000)
    """The number of first rounds that run a particle swarm on the target itself."""
    formulas: list[str] = Field([], max_length=100)
    """One swarm for each. The default is `system.formula`; others only train the model."""
    particles: int = Field(20, ge=2, le=2000)
    """Of each swarm."""
    relax_steps: int = Field(20, ge=1, le=200)
    """Most calls for each particle in each generation."""

    @field_validator("formulas")
    @classmethod
    def _real_formulas(cls, texts: list[str]) -> list[str]:
        return [*dict.fromkeys(map(normal_formula, texts))]
