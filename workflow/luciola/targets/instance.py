"""The target `object`: the ASE calculator that was given to `luciola.run`."""

import hashlib
import inspect
import io
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from ase.calculators.calculator import BaseCalculator

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.settings.secrets import secrets_in
from luciola.store.theory import OBJECT, OPTION, changes
from luciola.structures.frame import Frame
from luciola.structures.substrate import Substrate
from luciola.targets.base import Run
from luciola.targets.boxed import Boxed

_NO_PHYSICS = {
    "self", "atoms", "results", "parameters", "label", "directory", "txt", "profile", "restart",
    "device", "verbosity",
}  # fmt: skip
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


def _plain(value: Any) -> Any:
    """For JSON. Of an object only its kind is sure to be the same in another process."""
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__


def _state(value: Any, depth: int = 0) -> Iterator[bytes]:
    """What an object shows of the energies that it will give: code, arguments and weights."""
    if isinstance(value, list | tuple) and depth < 6:
        yield from (part for each in value for part in _state(each, depth + 1))
    elif hasattr(value, "state_dict"):
        yield from (str(each.double().sum().item()).encode() for each in value.parameters())
    elif inspect.isfunction(value):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        parts = (
            value.__code__.co_consts,
            value.__defaults__,
            [c for c in cells if isinstance(c, float)],
        )
        yield value.__code__.co_code + json.dumps(parts, default=_plain).encode()
    elif (isinstance(value, BaseCalculator) or hasattr(value, "calcs") or not depth) and depth < 6:
        kinds = type(value).__mro__[:-1]
        makers = [vars(kind)["__init__"] for kind in kinds if "__init__" in vars(kind)]
        named = {name for maker in makers for name in inspect.signature(maker).parameters}
        for name, each in sorted(getattr(value, "__dict__", {}).items()):
            is_part = isinstance(each, BaseCalculator) or name in ("mixer", "model", "models")
            if is_part or name.lstrip("_") in named - _NO_PHYSICS:
                yield from _state(each, depth + 1)
        yield from _state([vars(kind).get("calculate") for kind in kinds], depth + 1)
        yield json.dumps([type(value).__name__, _parameters(value)], sort_keys=True).encode()
    else:
        yield json.dumps(value, default=_plain, skipkeys=True).encode()


def _parameters(calculator: Any) -> dict[str, Any]:
    given = getattr(calculator, "parameters", None)
    kept = (
        {k: v for k, v in given.items() if k not in _NO_PHYSICS} if isinstance(given, dict) else {}
    )
    return json.loads(json.dumps(kept, default=_plain, skipkeys=True))


class Instance(Boxed):
    def __init__(self, settings: Settings, substrate: Substrate | None, calculator: Any) -> None:
        super().__init__(settings, substrate)
        self._calculator = calculator
        digest = hashlib.sha256(b"".join(_state(calculator))).hexdigest()[:12]
        self._looks = f"{type(calculator).__name__} ({digest})"
        self._record = {OPTION + k: v for k, v in _parameters(calculator).items()}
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
                both = last, self.label(Run(last, Path(folder)))[0]
            old, new = (np.append(np.asarray(each.forces), each.energy) for each in both)
            if np.allclose(old, new, rtol=0, atol=_SAME):
                return
        self._record[OBJECT] = self._looks

    def secrets(self) -> list[str]:
        return [*secrets_in([_parameters(self._calculator)])]

    def calculator(self) -> Any:
        """Made to forget the last structure, since a label must not depend on the one before."""
        getattr(self._calculator, "reset", lambda: None)()
        return self._calculator

    def physics(self) -> dict[str, Any]:
        return super().physics() | self._record

    def check(self) -> None:
        if self._calculator is None:
            raise LuciolaError(
                "the target is a calculator object, which only Python can give: "
                "luciola.run(config, calculator, directory)"
            )
        if inspect.isclass(self._calculator) or not hasattr(self._calculator, "get_forces"):
            raise LuciolaError(f"calculator: {self._calculator!r} is no ASE calculator object")
        super().check()
        own = getattr(self._calculator, "__dict__", {}) | _parameters(self._calculator)
        for key, names in _NAMES.items():
            told = [
                own[n] - more for n, more in names.items() if isinstance(own.get(n), int | float)
            ]
            asked = getattr(self.system, key)
            if asked is not None and next(iter(told), 0) != asked:
                raise LuciolaError(
                    f"system.{key} is {asked}, but the calculator's is "
                    f"{next(iter(told), 'not stated')}. Make them agree, through its parameter "
                    f"`{next(iter(names))}` for example, or use target.factory"
                )
            if any(told) and self.settings.references_to_compute:
                raise LuciolaError(
                    f"the calculator has a {key}, which the sweep's references must not have; "
                    "give their energies in `references`, or use target.factory"
                )
