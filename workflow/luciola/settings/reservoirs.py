"""Which reference energies a sweep needs, and the calls that each may take."""

from dataclasses import dataclass
from typing import Literal

from ase.data import chemical_symbols, reference_states

from luciola.settings.system import System

GASES = (1, 7, 8, 9, 17, 35, 53)  # whose reservoir is a diatomic molecule
_CALLS = {"atom": 2, "molecule": 12, "bulk": 10, "slab": 25}  # single points may be retried


@dataclass(frozen=True)
class Reference:
    kind: Literal["atom", "molecule", "bulk", "slab"]
    number: int = 0  # of its element

    @property
    def name(self) -> str:
        symbol = chemical_symbols[self.number]
        return {"molecule": f"{symbol}2", "slab": "slab"}.get(self.kind, f"{symbol} {self.kind}")

    @property
    def atoms(self) -> int:
        """That share its energy."""
        return 2 if self.kind == "molecule" else 1

    @property
    def calls(self) -> int:
        return _CALLS[self.kind]


def crystal_of(number: int) -> str | None:
    """The element's usual crystal, if it is a simple one."""
    symmetry = (reference_states[number] or {}).get("symmetry")
    return symmetry if symmetry in ("fcc", "bcc", "hcp", "diamond") else None


def needed_references(system: System) -> list[Reference]:
    """Free clusters are measured against their atoms, and a surface against reservoirs."""
    if not system.is_sweep:
        return []
    elements = sorted(set(system.numbers))
    if not system.substrate:
        return [Reference("atom", z) for z in elements]
    reservoirs = (
        Reference("molecule" if z in GASES else "bulk" if crystal_of(z) else "atom", z)
        for z in elements
    )
    return [*reservoirs, Reference("slab")]
