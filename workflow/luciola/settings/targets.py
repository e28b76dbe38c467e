"""The method whose minima are wanted, and those that rank its isomers again."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from luciola.settings.secrets import secrets_in
from luciola.settings.section import AnyCase, Section

_MOST_SECRETS = 100


class Target(Section):
    calculator: Annotated[Literal["vasp", "gpaw", "xtb", "emt", "ase", "object", "none"], AnyCase]
    """The method whose minima are wanted. Use `none` with `validation.models`, which makes no
    calls. `luciola.run` sets `object` when it is given a calculator."""
    factory: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """For `ase`: `module:function` that returns an ASE calculator. The module may lie beside
    the config file."""
    options: dict[str, JsonValue] = {}
    """Keywords for the calculator or factory; those of `vasp` and `gpaw` are listed below."""
    box: Annotated[float, Field(gt=11, le=10_000)] | Literal["fitted"] | None = None
    """For `ase`: the edge in Å of the cubic box that all structures share. The default is chosen as
    for VASP. `fitted` gives each structure its own, with 5 Å of vacuum on each side."""
    moments: dict[str, float] | Literal["none"] | None = None
    """For `ase`: starting moments by element, or `none`."""
    same_theory: str | None = Field(None, coerce_numbers_to_str=True)
    """Accepts an edited factory whose energies are unchanged. Copy the value from the message that
    refuses the edit."""
    retries: int = Field(1, ge=0, le=10)
    """How often a call is repeated after its job died, or after an error with a remedy."""
    structures_per_job: int | None = Field(None, ge=1)
    """The default is 1; but `emt` and `xtb` label a round of more than 32 structures in 8 jobs."""
    base_directory: Path = Path()
    """Where the factory's module and relative paths in `options` are looked for. The default
    is the config file's folder."""

    @field_validator("options")
    @classmethod
    def _few_secrets(cls, options: dict[str, Any]) -> dict[str, Any]:
        if len({*secrets_in(options)}) > _MOST_SECRETS:  # each takes a slow digest, in every job
            raise ValueError(f"more than the limit of {_MOST_SECRETS} values look like secrets")
        return options

    @model_validator(mode="after")
    def _factory_goes_with_ase(self) -> Self:
        if self.calculator == "ase" and not self.factory:
            raise ValueError("calculator `ase` needs target.factory, as module:function")
        if self.calculator != "ase" and self.factory:
            raise ValueError(f"target.factory needs calculator `ase`, not `{self.calculator}`")
        for key in ("box", "moments"):
            if self.calculator not in ("ase", "object") and getattr(self, key) is not None:
                raise ValueError(f"target.{key} is for `ase`; VASP and GPAW have options.{key}")
        return self


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        if key == "incar" and isinstance(value, dict) and isinstance(base.get(key), dict):
            value = {tag.upper(): v for tags in (base[key], value) for tag, v in tags.items()}
        elif isinstance(value, dict) and isinstance(base.get(key), dict):
            value = _merged(base[key], value)
        result[key] = value
    return result


class SecondTarget(Section):
    name: str = Field(min_length=1, max_length=60, coerce_numbers_to_str=True)
    """Heads its columns in the results."""
    calculator: Annotated[Literal["vasp", "gpaw", "xtb", "emt", "ase"] | None, AnyCase] = None
    """The default is the campaign's."""
    factory: str | None = None
    """For `ase`. The default is the campaign's."""
    options: dict[str, JsonValue] = {}
    """With the campaign's calculator and factory, only those that differ from its options."""
    spin: int | None = Field(None, ge=0)
    """Unpaired electrons. The default is `system.spin`."""

    def beside(self, first: Target) -> dict[str, Any]:
        """The `target` section that this stands for."""
        calculator = self.calculator or first.calculator
        factory = self.factory or (first.factory if calculator == "ase" else None)
        same = (calculator, factory) == (first.calculator, first.factory)
        options = _merged(first.options if same else {}, self.options)
        own = {"calculator": calculator, "factory": factory, "options": options}
        return dict(first) | own | ({} if same else {"box": None, "moments": None})


class Rerank(Section):
    targets: list[SecondTarget] = Field([], max_length=10)
    """Other methods or spin states that label the best isomers once the search has ended. Their
    calls are not part of `budget.target_calls`."""
    window: float = Field(0.5, gt=0)
    """Isomers up to this many eV above the lowest are ranked again."""
    isomers: int = Field(10, ge=1, le=100)
    """The most isomers of each formula that are ranked again."""
    relax_steps: int = Field(1, ge=1, le=200)
    """Most calls for each: 1 is a single point, and more relax it to `verification.fmax`."""

    @field_validator("targets", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @field_validator("targets")
    @classmethod
    def _distinct_names(cls, targets: list[SecondTarget]) -> list[SecondTarget]:
        if len({target.name for target in targets}) < len(targets):
            raise ValueError("two of them have one name")
        return targets
