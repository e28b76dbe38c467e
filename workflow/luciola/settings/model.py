"""The typed settings. `docs/settings.md` is generated from the descriptions here."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from ase.data import atomic_numbers
from ase.formula import Formula
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationInfo,
    field_validator,
    model_validator,
)

MAX_ATOMS = 500
MAX_ELEMENTS = 10
HEAVIEST_ELEMENT = 96  # the table of covalent radii ends at curium

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
Length = Annotated[float, Field(gt=0, le=1000)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    @model_validator(mode="before")
    @classmethod
    def _blank_means_default(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {k: v for k, v in data.items() if v is not None or k not in cls.model_fields}

    @field_validator("*", mode="before")
    @classmethod
    def _no_yes_or_no(cls, value: Any, info: ValidationInfo) -> Any:
        # pydantic would take `yes` for the number 1
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("YAML reads this as true or false; give a number, or quote the text")
        return value


class System(Section):
    formula: str
    """The atoms to place, such as `Au11` or `Cu6Ag7`: 2 to 500 atoms of up to 10 elements."""
    charge: int = 0
    """Total charge, in units of e."""
    spin: int | None = Field(None, ge=0)
    """Number of unpaired electrons (2S). By default the target chooses."""
    region: tuple[Length, Length, Length] | None = None
    """Edges in Å of the box that uniform random starts are drawn in; one number gives a cube.
    By default they fill ellipsoids, from flat to round, that just hold the atoms."""
    radii: dict[str, Annotated[float, Field(ge=0.1, le=5)]] = {}
    """Half the usual bond length in Å, by element. It scales every length of the search. The
    default is the covalent radius, or the van der Waals radius of a noble gas."""

    @field_validator("formula")
    @classmethod
    def _real_formula(cls, text: str) -> str:
        text = re.sub(r"\s+", "", text)
        try:
            counts = {symbol: n for symbol, n in Formula(text).count().items() if n}
        except ValueError:
            raise ValueError(
                f"{text!r} is not a chemical formula; write symbols with their capitals, "
                "as in Au11 or Cu6Ag7"
            ) from None
        for symbol in counts:
            if not 1 <= atomic_numbers.get(symbol, 0) <= HEAVIEST_ELEMENT:
                raise ValueError(f"{symbol} is not an element from H to Cm")
        if not 2 <= sum(counts.values()) <= MAX_ATOMS:
            raise ValueError(f"needs 2 to {MAX_ATOMS} atoms, not {sum(counts.values())}")
        if len(counts) > MAX_ELEMENTS:
            raise ValueError(f"holds {len(counts)} elements; the limit is {MAX_ELEMENTS}")
        return Formula.from_dict(counts).format("hill")

    @field_validator("region", mode="before")
    @classmethod
    def _cube(cls, value: Any) -> Any:
        return (value,) * 3 if type(value) in (int, float) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for symbol in self.radii:
            if symbol not in Formula(self.formula).count():
                raise ValueError(f"radii names {symbol}, which is not in {self.formula}")
        electrons = sum(self.numbers) - self.charge
        if electrons <= 0:
            raise ValueError(f"charge {self.charge} leaves no electrons")
        if self.spin is not None and (self.spin > electrons or (electrons - self.spin) % 2):
            raise ValueError(
                f"spin {self.spin} is impossible with {electrons} electrons "
                "(spin counts unpaired electrons; it is not the multiplicity)"
            )
        return self

    @property
    def numbers(self) -> list[int]:
        return sorted(atomic_numbers[symbol] for symbol in Formula(self.formula))


class Target(Section):
    calculator: Annotated[Literal["vasp", "gpaw", "xtb", "emt", "ase"], AnyCase]
    """The method whose minima are wanted."""
    factory: str | None = Field(None, pattern=r"^[\w.]+:[\w.]+$")
    """For `ase`: `module:function` that returns an ASE calculator. The module may lie beside
    the config file."""
    options: dict[str, JsonValue] = {}
    """Keywords for the calculator or factory; those of `vasp` and `gpaw` are listed below."""
    retries: int = Field(1, ge=0, le=10)
    """How often a call is repeated after its job died, or after an error with a remedy."""
    base_directory: Path = Path()
    """Where the factory's module and relative paths in `options` are looked for. The default
    is the config file's folder."""

    @model_validator(mode="after")
    def _factory_goes_with_ase(self) -> Self:
        if self.calculator == "ase" and not self.factory:
            raise ValueError("calculator `ase` needs target.factory, as module:function")
        if self.calculator != "ase" and self.factory:
            raise ValueError(f"target.factory needs calculator `ase`, not `{self.calculator}`")
        return self


class Surrogate(Section):
    model: Annotated[Literal["gnn"], AnyCase] = "gnn"
    """The model that is searched in the target's place."""
    blocks: int = Field(2, ge=1, le=5)
    """Interaction blocks. The first sees neighbours; each further one passes messages."""
    channels: int = Field(2, ge=1, le=64)
    """Scalar and vector channels of a message."""
    cutoff: float | None = Field(None, ge=2, le=12)
    """Range of one block in Å. By default 2.8 bond lengths, set for each pair of elements."""
    bands: bool = True
    """Whether the readout also sees Hückel band energies, which capture electronic shells."""
    train_body_from: int = Field(200, ge=10)
    """Labels from which the network's body is trained too. Until then only the readout is."""
    body_steps: int = Field(300, ge=1, le=10_000_000)
    """Gradient steps in each training of the body."""
    device: Annotated[Literal["auto", "cpu", "cuda"], AnyCase] = "auto"
    """`auto` takes CUDA where a job finds it."""


class Search(Section):
    algorithm: Annotated[Literal["firefly"], AnyCase] = "firefly"
    """How the surrogate is searched."""
    agents: int = Field(64, ge=2, le=2000)
    """Structures in the population."""
    generations: int = Field(5, ge=1, le=1000)
    """Generations in each round."""
    attraction: float = Field(0.9, ge=0, le=1)
    """Share of the way that a firefly moves to a partner at zero distance (β₀)."""
    absorption: float = Field(0.05, ge=0)
    """Decay of attraction with squared distance, in Å⁻² (γ)."""
    random_step: float = Field(0.5, ge=0, le=5)
    """Largest random displacement of a coordinate in a firefly move, in Å (α)."""
    min_distance: float = Field(0.8, ge=0.65, le=1)
    """After every generation and move, springs push pairs out to this many bond lengths."""


class Selection(Section):
    batch: int = Field(4, ge=1, le=256)
    """Structures labelled in each round."""
    initial: int | None = Field(None, ge=1, le=1000)
    """Random structures in the first round. The default is `batch`, and at least 2."""
    relax_steps: int = Field(1, ge=1, le=200)
    """Calls for each selected structure: 1 is a single point, more a short relaxation whose
    steps all become labels. Single points need the fewest calls."""
    exploration: float = Field(2.0, ge=0)
    """Standard deviations subtracted from the energy in the lower confidence bound (κ)."""


class Verification(Section):
    isomers: int = Field(3, ge=0, le=100)
    """How many of the best distinct isomers are relaxed on the target."""
    fmax: float = Field(0.02, gt=0)
    """Largest force on an atom of a converged minimum, in eV/Å."""
    probes: int = Field(6, ge=0, le=1500)
    """Most calls spent on one relaxed isomer in search of a downward curvature."""


class Budget(Section):
    target_calls: int = Field(100, ge=1, le=100_000)
    """A hard ceiling on calls, with verification, failures and retries."""
    stop_below: float | None = None
    """Stop searching, and verify, once a label is this low (eV)."""
    patience: int | None = Field(None, ge=1)
    """Stop searching after this many calls without a gain of 0.01 eV. The default is the
    largest of 40, three times the atoms and four batches."""
    failures_in_a_row: int = Field(8, ge=1)
    """End the run with an error after this many failed calls in a row."""


class Settings(Section):
    name: str = Field("", coerce_numbers_to_str=True)
    """A title for the results."""
    system: System
    target: Target
    surrogate: Surrogate = Surrogate()
    search: Search = Search()
    selection: Selection = Selection()
    verification: Verification = Verification()
    budget: Budget = Budget()
    seed: int = Field(0, ge=0)
    """Every random number follows from this."""
