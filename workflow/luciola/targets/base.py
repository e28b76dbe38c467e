"""What a campaign needs from a target."""

import copy
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from ase.data import ground_state_magnetic_moments

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.structures.frame import ATOM, MOLECULE, SLAB, Frame
from luciola.structures.substrate import Substrate, short_digest

CUT_SHORT = "the run ended during this step"


class KilledError(Exception):
    """The program was ended from outside. The job must die with it, to be retried with more."""


@dataclass(frozen=True)
class Run:
    """One start of the target."""

    frame: Frame
    workdir: Path  # exists, and is used once
    steps: int = 1  # most ionic steps; above 1 only if the target `relaxes`
    previous: Path | None = None  # the folder of the job's run before this one
    mending: bool = False  # whether that one failed on this structure


class Target(ABC):
    relaxes = False  # whether the program moves the atoms itself
    has_spin = True
    has_mesh = False  # whether it samples k-points, and so can take a small periodic cell
    has_pseudo_hydrogens = False

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        self.settings, self.system, self.substrate = settings, settings.system, substrate
        self.numbers = sorted([*self.system.numbers, *(substrate.numbers if substrate else ())])
        if substrate and substrate.pseudo_valences is not None and not self.has_pseudo_hydrogens:
            raise LuciolaError("system.substrate: it has pseudo-hydrogens, which only `vasp` knows")

    def take_up(self, physics: Mapping[str, Any]) -> None:
        """Keep the defaults that this record of the campaign's earlier run shows."""
        return

    def confirm(self, labels: Iterator[Frame]) -> None:
        """Raise unless it gave these labels, the latest first, if its record cannot tell."""
        return

    @abstractmethod
    def physics(self) -> dict[str, Any]:
        """Every option that changes the answer, by dotted key, defaults included."""

    @abstractmethod
    def check(self) -> None:
        """Raise `LuciolaError` for a setting that would fail in every call."""

    @abstractmethod
    def label(self, run: Run) -> list[Frame]:
        """A frame for each call made, with its energy and forces or its error. May raise."""

    @property
    def span(self) -> float:
        """The largest cluster diameter that there is room for."""
        return math.inf

    def in_state(self, charge: int, spin: int | None) -> Self:
        """The same method for the electrons of one request."""
        twin = copy.copy(self)
        twin.system = self.system.model_copy(update={"charge": charge, "spin": spin})
        return twin

    def for_reference(self, frame: Frame) -> Self:
        """The same method for a neutral reference; a gas in its ground state's spin."""
        number = frame.numbers[0]
        unpaired = round(ground_state_magnetic_moments[number])
        unpaired += (number - unpaired) % 2  # the table leaves out one of cerium's two
        spins = {ATOM: unpaired, MOLECULE: 2 * (number == 8)}
        spin = int(spins[frame.purpose]) if self.has_spin and frame.purpose in spins else None
        twin = self.in_state(0, spin)
        twin.substrate = self.substrate if frame.purpose == SLAB else None
        return twin

    def _substrates_moments(self) -> dict[str, Any]:
        """They choose a magnetic order, and so are physics for a target that starts from them."""
        own = self.substrate.moments if self.substrate else None
        return {} if own is None else {"system.substrate.moments": short_digest(own)}

    def _require_collinear_substrate(self) -> None:
        own = self.substrate.moments if self.substrate else None
        if own is not None and own.ndim == 2:
            raise LuciolaError(
                "system.substrate: its moments are vectors, which need a non-collinear "
                "calculation; give one number for each atom, or set system.substrate.moments: false"
            )

    def secrets(self) -> list[str]:
        """Beyond those in the config, what its error messages must not repeat."""
        return []

    def programs(self) -> list[list[str]]:
        """The outside commands that a label job may start."""
        return []

    def write_inputs(self, run: Run) -> None:
        run.frame.to_atoms().write(run.workdir / "structure.extxyz")

    def recover(self, run: Run) -> list[Frame]:
        """What `label` would have returned, as far as a dead job's folder still shows it.

        The step that the job died in, if it is listed, has the error `CUT_SHORT`.
        """
        return []

    def can_mend(self, workdir: Path) -> bool:
        """Whether the failure there has a remedy that leaves the physics alone."""
        return False

    def scratch_files(self) -> list[str]:
        """Names of the large files that are deleted when a job is done."""
        return []


class NoTarget(Target):
    """For a validation, which only reads data."""

    def physics(self) -> dict[str, Any]:
        return {}

    def check(self) -> None:
        return

    def label(self, run: Run) -> list[Frame]:
        raise LuciolaError("target.calculator is `none`")
