"""Targets that are ASE calculators. Their packages are imported only when needed."""

import copy
import math
from abc import abstractmethod
from collections.abc import Iterable
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.settings import Settings, unknown_name
from luciola.structures.frame import ATOM, Frame
from luciola.structures.substrate import Substrate
from luciola.targets.base import Run, Target
from luciola.targets.room import GAP

_ATOM_KELVIN = 30.0
_LANTHANIDES = range(57, 72)  # xTB keeps their f shell in the core, which leaves three electrons


class AseTarget(Target):
    defaults: ClassVar[dict[str, Any]] = {}
    numerical: ClassVar[set[str]] = set()  # options that change only how the answer is reached

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        self.options: dict[str, Any] = self.defaults | self.settings.target.options

    @abstractmethod
    def calculator(self) -> Any: ...

    def physics(self) -> dict[str, Any]:
        physical = {k: v for k, v in self.options.items() if k not in self.numerical}
        return {f"target.options.{k}": v for k, v in physical.items()}

    def atoms(self, frame: Frame, calculator: Any) -> Atoms:
        atoms = frame.to_atoms()
        if not frame.pbc.any():
            atoms.center(vacuum=GAP / 2)
        return atoms

    def label(self, run: Run) -> list[Frame]:
        # A new calculator for each call: a label must not depend on the calls before it.
        frame, workdir = run.frame, run.workdir.absolute()
        calculator = self.calculator()
        atoms = self.atoms(frame, calculator)
        atoms.calc = calculator
        with chdir(workdir):
            forces = np.array(atoms.get_forces(), float).reshape(frame.positions.shape)
            results = getattr(calculator, "results", {})
            # With smearing, the forces are the slope of the free energy.
            energy = results.get("free_energy", atoms.get_potential_energy())
        moment = float(results.get("magmom", math.nan))
        return [replace(frame, energy=float(energy), forces=forces, moment=moment)]

    def _require_options(self, valid: Iterable[str]) -> None:
        valid = sorted(valid)
        for key in self.settings.target.options:
            if key in ("charge", "spin", "multiplicity"):
                raise LuciolaError(f"target.options.{key}: set system.charge and system.spin")
            if key not in valid:
                advice = unknown_name(key, valid) if valid else "this calculator takes none"
                raise LuciolaError(f"target.options.{key}: unknown option; {advice}")

    def _require_elements(self, valid: Iterable[str]) -> None:
        if missing := {chemical_symbols[z] for z in self.numbers} - set(valid):
            name, symbols = self.settings.target.calculator, ", ".join(sorted(missing))
            raise LuciolaError(f"system: {name} has no parameters for {symbols}")

    def _electrons(self) -> dict[str, int]:
        """The charge and spin, where they are not the default."""
        asked = {"charge": self.system.charge or None, "spin": self.system.spin}
        return {name: value for name, value in asked.items() if value is not None}


class Emt(AseTarget):
    has_spin = False

    def calculator(self) -> Any:
        from ase.calculators.emt import EMT

        return EMT(**self.options)

    def check(self) -> None:
        from ase.calculators.emt import EMT, parameters

        self._require_options(EMT.default_parameters)
        self._require_elements(parameters)
        for name, value in self._electrons().items():
            if value:
                raise LuciolaError(f"system.{name}: emt has no electrons and cannot honour it")


class Xtb(AseTarget):
    defaults: ClassVar[dict[str, Any]] = {
        "method": "GFN1-xTB",  # GFN2 often fails to converge on metal clusters
        "electronic_temperature": 1000.0,
        "accuracy": 1.0,
        "verbosity": 0,
    }
    numerical: ClassVar[set[str]] = {
        "verbosity", "max_iterations", "mixer", "mixer_memory", "mixer_damping", "guess",
        "annealing", "cache_api",
    }  # fmt: skip
    _METHODS = ("GFN1-xTB", "GFN2-xTB", "IPEA1-xTB")
    _warm: Self | None = None  # for an atom whose orbitals keep changing places in the cold

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        typed = str(self.options["method"])
        spelt = [m for m in self._METHODS if typed.lower() in (m.lower(), m[:-4].lower())]
        if not spelt:
            advice = unknown_name(typed, self._METHODS)
            raise LuciolaError(f"target.options.method: {typed!r} is not available; {advice}")
        self.options["method"] = spelt[0]
        self._add_exchange()
        for key, value in self.options.items():
            if isinstance(value, str) and value.replace(".", "", 1).isdecimal():  # a quoted number
                self.options[key] = float(value) if "." in value else int(value)

    def _add_exchange(self) -> None:
        """Without it, unpaired electrons only cost energy."""
        if self.system.spin:
            self.options = {"spin_polarization": 1.0} | self.options

    def in_state(self, charge: int, spin: int | None) -> Self:
        twin = super().in_state(charge, spin)
        twin._add_exchange()
        return twin

    def for_reference(self, frame: Frame) -> Self:
        twin = super().for_reference(frame)
        if frame.purpose == ATOM and frame.numbers[0] in _LANTHANIDES:
            twin = twin.in_state(0, 1)
        if frame.purpose == ATOM:  # a partly filled shell has entropy that no cluster has
            twin._warm = copy.copy(twin)
            twin.options = twin.options | {"electronic_temperature": _ATOM_KELVIN}
        return twin

    def can_mend(self, workdir: Path) -> bool:
        return self._warm is not None

    def label(self, run: Run) -> list[Frame]:
        return self._warm.label(run) if self._warm and run.mending else super().label(run)

    def calculator(self) -> Any:
        from tblite.ase import TBLite

        spin = self.system.spin
        multiplicity = None if spin is None else spin + 1
        return TBLite(charge=self.system.charge, multiplicity=multiplicity, **self.options)

    def check(self) -> None:
        from tblite.ase import TBLite

        self._require_options(TBLite.default_parameters)
        self._require_elements(chemical_symbols[1:87])
        for key, value in self.options.items():
            numeric = type(TBLite.default_parameters[key]) in (int, float)
            if numeric and not (type(value) in (int, float) and value >= 0):
                raise LuciolaError(f"target.options.{key}: needs a number ≥ 0, not {value!r}")
