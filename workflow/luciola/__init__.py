"""Luciola: active-learning search for the lowest-energy structures of clusters and surfaces."""

from typing import Any

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """`Calculator` is imported when asked for, so that the command starts quickly."""
    if name == "Calculator":
        from luciola.calculator import Calculator

        return Calculator
    raise AttributeError(f"module 'luciola' has no attribute {name!r}")
