"""The target `ase`: any calculator that a function of the user's makes."""

import importlib
import inspect
import pkgutil
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, suppress
from functools import cached_property
from itertools import dropwhile
from pathlib import Path
from typing import Any

from luciola.errors import LuciolaError
from luciola.settings.secrets import secrets_in
from luciola.store.theory import CODE, DEFAULT
from luciola.targets.boxed import Boxed
from luciola.targets.fingerprint import defaults_of, fingerprint

_LAUNCHERS_OPTION = re.compile(r"[-$\d]|(core|socket|none|pmi\w*)$")


@contextmanager
def own_imports(folder: Path) -> Iterator[None]:
    """Afterwards forget the modules that came from it. The next run may find them edited, or have
    others of the same name."""
    known, listed = set(sys.modules), str(folder) in sys.path
    try:
        yield
    finally:
        for name in sys.modules.keys() - known:
            top, file = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
            if top != "luciola" and file.startswith(str(folder / top)):
                del sys.modules[name]
        if not listed and str(folder) in sys.path:
            sys.path.remove(str(folder))


class Factory(Boxed):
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

    def programs(self) -> list[list[str]]:
        """The program of one of ASE's calculators that write files, without its launcher."""
        command = getattr(getattr(self._trial, "profile", None), "command", None)
        words = command.split() if isinstance(command, str) else []
        if words and words[0].endswith(("mpirun", "mpiexec", "srun")):
            words = [*dropwhile(_LAUNCHERS_OPTION.match, words[1:])]
        return [words] if words and re.fullmatch(r"[\w./+-]+", words[0]) else []

    @cached_property
    def _trial(self) -> Any:
        """Made only if it seems to be of that kind. Another may be costly, or need a GPU."""
        from ase.calculators.calculator import FileIOCalculator
        from ase.calculators.genericfileio import GenericFileIOCalculator

        names = dict(vars(inspect.getmodule(self._factory) or object))
        mentioned = getattr(getattr(self._factory, "__code__", None), "co_names", ())
        for module in filter(re.compile(r"ase\.calculators\.[\w.]+").fullmatch, mentioned):
            with suppress(ImportError):  # it imports this itself
                names |= vars(importlib.import_module(module))
        used, kinds = (
            [self._factory, *map(names.get, mentioned)],
            (FileIOCalculator, GenericFileIOCalculator),
        )
        if not any(inspect.isclass(each) and issubclass(each, kinds) for each in used):
            return None
        try:
            return self.calculator()
        except Exception as error:
            raise LuciolaError(
                f"target.factory: {self.settings.target.factory} cannot be made: "
                f"{type(error).__name__}: {error}"
            ) from None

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
        super().check()
        self.programs()
