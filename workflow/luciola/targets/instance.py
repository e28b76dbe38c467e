"""The target `object`: the ASE calculator that was given to `luciola.run`."""

import inspect
import io
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.settings.secrets import secrets_in
from luciola.store.theory import OBJECT, OPTION, changes
from luciola.structures.frame import Frame
from luciola.structures.substrate import Substrate
from luciola.targets.appearance import appearance, parameters, with_inner_ones
from luciola.targets.base import Run
from luciola.targets.boxed import Boxed

_SAME = 1e-3  # eV and eV/Å
# What calculators call the electrons, and by how much that exceeds our number.
_NAMES = {
    "charge": {"charge": 0, "tot_charge": 0, "total_charge": 0},
    "spin": {
        "multiplicity": 1,
        "mult": 1,
        "uhf": 0,
        "nupdown": 0,
        "tot_magnetization": 0,
        "spin": 0,
    },
}
# Calls change a calculator's attributes. By how it looked after one of ours: how it is on record.
_USED: dict[str, str] = {}


class Instance(Boxed):
    def __init__(self, settings: Settings, substrate: Substrate | None, calculator: Any) -> None:
        super().__init__(settings, substrate)
        self._calculator, looks = calculator, appearance(calculator)
        self._looks = _USED.get(looks, looks)
        self._record = {OPTION + k: v for k, v in parameters(calculator).items()}
        self._record[OBJECT] = self._looks

    def take_up(self, physics: Mapping[str, Any]) -> None:
        super().take_up(physics)
        then = {key: value for key, value in physics.items() if key.startswith((OPTION, OBJECT))}
        if OBJECT in then and (
            self._calculator is None or {*changes(then, self._record)} == {OBJECT}
        ):
            self._record = then  # until `confirm` says otherwise

    def confirm(self, labels: Iterator[Frame]) -> None:
        """One that only looks different may count its calls, say. One call settles it."""
        if self._looks == self._record[OBJECT]:
            return
        if last := next(labels, None):
            with tempfile.TemporaryDirectory() as folder, redirect_stdout(io.StringIO()):
                try:
                    both = last, super().label(Run(last, Path(folder)))[0]
                except Exception as error:
                    raise LuciolaError(
                        f"calculator: it differs from the campaign's ({self._record[OBJECT]}), and "
                        f"failed to give the last label again: {error}"
                    ) from error
            old, new = (np.append(np.asarray(each.forces), each.energy) for each in both)
            if np.allclose(old, new, rtol=0, atol=_SAME):
                _USED[appearance(self._calculator)] = self._record[OBJECT]
                return
        self._record[OBJECT] = self._looks

    def label(self, run: Run) -> list[Frame]:
        try:
            return super().label(run)
        finally:
            _USED[appearance(self._calculator)] = self._record[OBJECT]

    def secrets(self) -> list[str]:
        return [*secrets_in([parameters(self._calculator)])]

    def calculator(self) -> Any:
        """Made to forget the last structure, since a label must not depend on the one before."""
        getattr(self._calculator, "reset", lambda: None)()
        return self._calculator

    def physics(self) -> dict[str, Any]:
        return super().physics() | self._record

    def check(self) -> None:
        given = self._calculator
        if given is None:
            raise LuciolaError(
                "only luciola.run(config, calculator) can give a calculator object, and only as "
                "the campaign's own target; name a calculator or a factory"
            )
        if inspect.isclass(given) or not hasattr(given, "get_forces"):
            advice = "; make one by calling it" if callable(given) else "; a folder is `directory=`"
            raise LuciolaError(f"calculator: {given!r} is no ASE calculator object{advice}")
        super().check()
        stated = [
            getattr(each, "__dict__", {}) | parameters(each) for each in with_inner_ones(given)
        ]
        for key, names in _NAMES.items():
            values = ((own.get(name), more) for own in stated for name, more in names.items())
            told = {value - more for value, more in values if isinstance(value, int | float)}
            asked = getattr(self.system, key)
            if asked is not None and (told or {0}) != {asked}:
                raise LuciolaError(
                    f"system.{key} is {asked}, but the calculator's is "
                    f"{next(iter(told - {asked}), 'not stated')}. Make them agree, through its "
                    f"parameter `{next(iter(names))}` for example, or use target.factory"
                )
            if any(told) and self.settings.references_to_compute:
                raise LuciolaError(
                    f"the calculator has a {key}, which the sweep's references must not have; "
                    "give their energies in `references`, or use target.factory"
                )
