"""Luciola: active-learning search for the lowest-energy structures of clusters and surfaces."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from luciola.api import Result, load, run
    from luciola.calculator import Calculator
    from luciola.errors import LuciolaError

__all__ = ["Calculator", "LuciolaError", "Result", "load", "run"]
_HOMES = dict.fromkeys(__all__, "api") | {"Calculator": "calculator", "LuciolaError": "errors"}
__version__ = "0.1.0"


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    """The names are imported when asked for, so that the command and its jobs start quickly."""
    if name not in _HOMES:
        raise AttributeError(f"module 'luciola' has no attribute {name!r}")
    return getattr(import_module(f"luciola.{_HOMES[name]}"), name)
