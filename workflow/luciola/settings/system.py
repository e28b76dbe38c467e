"""The `system` section: the atoms to place, and the substrate that they stand on."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any, Self

from ase.data import atomic_numbers, chemical_symbols
from pydantic import Field, field_validator, model_validator

from luciola.errors import LuciolaError
from luciola.settings.formulas import MAX_ELEMENTS, expanded, normal_formulas, numbers_of
from luciola.settings.section import Length, Section

MAX_SLAB_ATOMS = 1000  # with the atoms placed on it
_MOST_REPEATS = 100


class Slab(Section):
    file: Path | None = None
    """Any structure file that ASE reads. Its cell, fixed atoms, moments and pseudo-hydrogens are
    kept. `substrate: FILE` is short for this."""
    moments: bool = True
    """`false` ignores the magnetic moments in the file."""
    element: str | None = None
    """Instead of a file: build the slab from this element's usual crystal, if that is fcc, bcc,
    hcp or diamond."""
    facet: tuple[int, int, int] | None = None
    """Miller indices, as in `111`, `"10-10"` or `[2, 1, 1]`."""
    layers: int | None = Field(None, ge=1, le=100)
    """Atomic planes of a built slab. The default is 4."""
    supercell: tuple[tuple[int, int], tuple[int, int]] | None = None
    """`[5, 5]`, or a matrix whose rows give the new cell vectors, of numbers up to 100. For a
    built slab the old ones are the shortest two, the shorter first, at an angle of 90° or more."""
    lattice_constant: float | None = Field(None, ge=1, le=1000)
    """Of a built slab, in Å. The default is the measured one; give your target's own."""
    fixed_layers: int | None = Field(None, ge=0)
    """Bottom planes that never move. The default is the file's fixed atoms, or the lower half of
    a built slab."""
    vacuum: float | None = Field(None, ge=8, le=200)
    """Å between the bare slab and its image. The default is the file's, or 20."""

    @model_validator(mode="before")
    @classmethod
    def _bare_file(cls, data: Any) -> Any:
        return {"file": data} if isinstance(data, str) else data

    @field_validator("element")
    @classmethod
    def _real_element(cls, text: str) -> str:
        if (symbol := text.strip().capitalize()) not in chemical_symbols[1:]:
            raise ValueError(f"{text!r} is not the symbol of an element")
        return symbol

    @field_validator("facet", mode="before")
    @classmethod
    def _miller_indices(cls, value: Any) -> Any:
        # YAML takes a leading zero for octal, after which only 001 and 0001 can be recognised.
        if type(value) is int and value < 100 and value != 1:
            raise ValueError('needs three indices; quote those that start with 0, as in "011"')
        if type(value) in (int, str):
            value = [int(digit) for digit in re.findall(r"-?\d", str(value).zfill(3))]
        if not isinstance(value, list | tuple) or not all(type(i) is int for i in value):
            return value
        if len(value) == 4 and sum(value[:3]) == 0:
            value = [*value[:2], value[3]]
        if len(value) != 3 or not 0 < max(map(abs, value)) < 10:
            raise ValueError("needs three indices from -9 to 9, not all zero, or four for hcp")
        return [index // math.gcd(*value) for index in value]

    @field_validator("supercell", mode="before")
    @classmethod
    def _diagonal(cls, value: Any) -> Any:
        if isinstance(value, str) and (sizes := re.fullmatch(r"(\d+) *[xX×] *(\d+)", value)):
            value = [int(size) for size in sizes.groups()]
        match value:
            case [int(first), int(second)]:
                return (first, 0), (0, second)
            case [[_, _], [_, _]]:
                return value
        raise ValueError("needs two whole numbers, as in [5, 5], or a 2×2 matrix of them")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.file:
            for key in ("element", "facet", "layers", "lattice_constant"):
                if getattr(self, key) is not None:
                    raise ValueError(f"`{key}` is for a built slab, and cannot go with `file`")
        elif not (self.element and self.facet):
            raise ValueError("needs `file`, or else `element` and `facet`")
        if max(abs(n) for row in self.supercell or [[0]] for n in row) > _MOST_REPEATS:
            raise ValueError(f"a number in `supercell` is beyond the limit of {_MOST_REPEATS}")
        if self.cells == 0:
            raise ValueError("the rows of `supercell` are parallel")
        return self

    @property
    def cells(self) -> int:
        (a, b), (c, d) = self.supercell or ((1, 0), (0, 1))
        return abs(a * d - b * c)


class System(Section):
    formula: str
    """The atoms to place, such as `Au11` or `Cu6Ag7`: up to 500 atoms of up to 10 elements.
    Ranges or a list, such as `Cu10-20` or `[Cu13, Ag13]`, make a sweep of up to 200 formulas."""
    atoms: int | None = Field(None, ge=1)
    """In a sweep, keeps only the formulas with this many atoms, as 13 does for `Cu0-13Ag0-13`."""
    substrate: Slab | None = None
    charge: int = 0
    """Total charge, in units of e."""
    spin: int | None = Field(None, ge=0)
    """Number of unpaired electrons (2S). By default the target chooses."""
    region: tuple[Length, Length, Length] | None = None
    """Edges in Å of the box that uniform random starts are drawn in; one number gives a cube.
    On a substrate it stands over the middle of the cell. By default they fill ellipsoids, from
    flat to round, that just hold the atoms."""
    heights: tuple[float, float] | None = None
    """Instead of `region`: uniform random starts cover the whole cell, between these two heights
    in Å above the substrate's top atom."""
    radii: dict[str, Annotated[float, Field(ge=0.1, le=5)]] = {}
    """Half the usual bond length in Å, by element. It scales every length of the search. The
    default is the covalent radius, or the van der Waals radius of a noble gas."""

    @field_validator("formula", mode="before")
    @classmethod
    def _normal_formula(cls, value: Any) -> Any:
        value = ",".join(map(str, value)) if isinstance(value, list) else value
        return normal_formulas(value) if isinstance(value, str) else value

    @field_validator("region", mode="before")
    @classmethod
    def _cube(cls, value: Any) -> Any:
        return (value,) * 3 if type(value) in (int, float) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.heights and (self.region or not self.substrate):
            raise ValueError("heights needs a substrate, and cannot go with region")
        if self.heights and self.heights[0] >= self.heights[1]:
            raise ValueError("heights needs the lower one first")
        if self.substrate and self.charge:
            raise ValueError("a slab cannot have a charge: its energy would depend on the vacuum")
        if self.atoms and not self.formulas:
            raise ValueError(f"no formula of {self.formula} has {self.atoms} atoms")
        if not self.formulas:
            raise ValueError("a free cluster needs at least 2 atoms in its formula")
        if len(set(self.numbers)) > MAX_ELEMENTS:
            raise ValueError(f"{self.formula} holds more than the limit of {MAX_ELEMENTS} elements")
        if not self.substrate:
            self.check_against([])
        return self

    def check_against(self, substrate: Sequence[int]) -> None:
        """Raise `ValueError` for what does not suit the whole structures, substrate included."""
        for symbol in self.radii:
            if atomic_numbers.get(symbol) not in [*substrate, *self.numbers]:
                raise ValueError(f"radii names {symbol}, which is not in {self.formula}")
        for formula in self.formulas:
            electrons = sum(substrate) + sum(numbers_of(formula)) - self.charge
            if electrons <= 0:
                raise ValueError(f"charge {self.charge} leaves no electrons")
            if self.spin is not None and (self.spin > electrons or (electrons - self.spin) % 2):
                raise ValueError(
                    f"spin {self.spin} is impossible with {electrons} electrons, in {formula} "
                    "(spin counts unpaired electrons; it is not the multiplicity)"
                )

    @property
    def formulas(self) -> tuple[str, ...]:
        return expanded(self.formula, self.atoms, 1 if self.substrate else 2)

    @property
    def is_sweep(self) -> bool:
        return len(self.formulas) > 1

    @property
    def problem_names(self) -> tuple[str, ...]:
        """Of their folders. A lone problem has none."""
        return self.formulas if self.is_sweep else ("",)

    @property
    def recorded_formula(self) -> str:
        """A sweep may gain and lose formulas, but its elements decide the model and the cutoff."""
        elements = ", ".join(chemical_symbols[z] for z in sorted(set(self.numbers)))
        return f"a sweep of {elements}" if self.is_sweep else self.formula

    def require_one_formula(self, work: str) -> None:
        if self.is_sweep:
            raise LuciolaError(f"{work} is of one formula, and system.formula is a sweep")

    def may_have_labelled(self, placed: list[int]) -> bool:
        return set(placed) <= set(self.numbers) if self.is_sweep else placed == self.numbers

    @property
    def numbers(self) -> list[int]:
        """Of the atoms to place. For a sweep, all its elements at its largest size."""
        each = [numbers_of(formula) for formula in self.formulas]
        largest = max(each, key=len)
        missing = {z for numbers in each for z in numbers} - set(largest)
        spare = [z for z, before in zip(largest[1:], largest, strict=False) if z == before]
        return sorted([*set(largest), *missing, *spare[len(missing) :]])
