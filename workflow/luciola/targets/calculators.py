"""Targets that are ASE calculators. Their packages are imported only when needed."""

import inspect
import math
import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterable
from contextlib import chdir
from dataclasses import replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.settings import Settings, unknown_name
from luciola.settings.secrets import secrets_in
from luciola.store.theory import CODE, DEFAULT
from luciola.structures.frame import Frame
from luciola.structures.substrate import Substrate
from luciola.targets.base import Run, Target
from luciola.targets.fingerprint import defaults_of, fingerprint
from luciola.targets.program import GAP


class AseTarget(Target):
    defaults: ClassVar[dict[str, Any]] = {}
    means: ClassVar[set[str]] = set()  # options that change only how the answer is reached

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        self.options: dict[str, Any] = self.defaults | self.settings.target.options

    @abstractmethod
    def calculator(self) -> Any: ...

    def physics(self) -> dict[str, Any]:
        return {f"target.options.{k}": v for k, v in self.options.items() if k not in self.means}

    def label(self, run: Run) -> list[Frame]:
        # A new calculator for each call: a label must not depend on the calls before it.
        frame, workdir = run.frame, run.workdir.absolute()
        calculator = self.calculator()
        atoms = frame.to_atoms()
        if not frame.pbc.any():
            atoms.center(vacuum=GAP / 2)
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
            raise LuciolaError(
                f"system: {self.settings.target.calculator} has no parameters for "
                + ", ".join(sorted(missing))
            )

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
    means: ClassVar[set[str]] = {
        "verbosity", "max_iterations", "mixer", "mixer_memory", "mixer_damping", "guess",
        "annealing", "cache_api",
    }  # fmt: skip
    _METHODS = ("GFN1-xTB", "GFN2-xTB", "IPEA1-xTB")

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        typed = str(self.options["method"])
        spelt = [
            name for name in self._METHODS if typed.lower() in (name.lower(), name[:-4].lower())
        ]
        if not spelt:
            advice = unknown_name(typed, self._METHODS)
            raise LuciolaError(f"target.options.method: {typed!r} is not available; {advice}")
        self.options["method"] = spelt[0]
        for key, value in self.options.items():
            if isinstance(value, str) and value.replace(".", "", 1).isdecimal():  # a quoted number
                self.options[key] = float(value) if "." in value else int(value)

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


class Factory(AseTarget):
    """Any ASE calculator, made by the user's function from `options`, `charge` and `spin`."""

    @cached_property
    def _factory(self) -> Callable[..., Any]:
        name, base = self.settings.target.factory, self.settings.target.base_directory
        if str(base) not in sys.path:
            sys.path.insert(0, str(base))
        try:
            with chdir(base):
                factory = pkgutil.resolve_name(str(name))
            inspect.signature(factory)
        except Exception as error:
            raise LuciolaError(
                f"target.factory: cannot load {name} from {base} or the installed packages: "
                f"{type(error).__name__}: {error}"
            ) from None
        return factory

    def calculator(self) -> Any:
        factory = self._factory
        named = inspect.signature(factory).parameters
        electrons = {"charge": 0} | self._electrons()
        with chdir(self.settings.target.base_directory):
            return factory(**self.options, **{k: v for k, v in electrons.items() if k in named})

    def physics(self) -> dict[str, Any]:
        target = self.settings.target
        assert target.factory
        defaults = defaults_of(self._factory)
        for ours in ("charge", "spin"):
            defaults.pop(ours, None)
        code = fingerprint(target.factory, defaults | self.options, target.base_directory)
        return super().physics() | {DEFAULT + k: v for k, v in defaults.items()} | {CODE: code}

    def secrets(self) -> list[str]:
        names = vars(inspect.getmodule(self._factory) or object)
        constants = {k: v for k, v in names.items() if isinstance(v, str) and k[:2] != "__"}
        return [*secrets_in([defaults_of(self._factory), constants])]

    def check(self) -> None:
        name, named = self.settings.target.factory, inspect.signature(self._factory).parameters
        open_ended = any(p.kind is p.VAR_KEYWORD for p in named.values())
        self._require_options([*named, *(self.options if open_ended else ())])
        # **kwargs proves nothing: ASE calculators accept and ignore keywords they do not know.
        for key in self._electrons().keys() - named.keys():
            raise LuciolaError(f"system.{key}: {name} has no `{key}` parameter to honour it with")
        given = {"charge", *self._electrons(), *self.options}
        for key, parameter in named.items():
            variadic = parameter.kind in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
            if parameter.default is parameter.empty and not variadic and key not in given:
                path = "system.spin" if key == "spin" else f"target.options.{key}"
                raise LuciolaError(f"{path}: required by {name}")
