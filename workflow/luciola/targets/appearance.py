"""What a calculator object shows of the energies that it will give."""

import hashlib
import inspect
import json
from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

import numpy as np
from ase.calculators.calculator import BaseCalculator

_NO_PHYSICS = {
    "atoms", "results", "label", "directory", "_directory", "txt", "profile", "restart", "device",
    "verbosity", "implemented_properties",
}  # fmt: skip
_DEEPEST, _MOST_PARTS = 8, 20_000


def _parts(value: Any, seen: dict[int, Any], depth: int = 0) -> Iterator[Any]:
    """It and all that it holds: attributes, weights, its `calculate`, and the globals of that."""
    if isinstance(value, float | int | str | None) or id(value) not in seen:
        seen[id(value)] = value  # kept alive, or another object could get its id
        yield value
        for part in _held_by(value) if depth < _DEEPEST else ():
            yield from _parts(part, seen, depth + 1)


def _held_by(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [value[key] for key in sorted(value, key=str) if key not in _NO_PHYSICS]
    if isinstance(value, list | tuple):
        return [*value]
    if inspect.isfunction(value):
        used = inspect.getclosurevars(value)
        return [value.__code__.co_consts, value.__defaults__, used.nonlocals, used.globals]
    if inspect.isclass(value) or inspect.ismodule(value):
        return []
    if hasattr(value, "state_dict"):
        return [*value.state_dict().values()]
    code = [vars(kind).get("calculate") for kind in type(value).__mro__]
    return [*_held_by(getattr(value, "__dict__", {})), *filter(None, code)]


def _in_words(part: Any) -> str:
    """The same in every process, so never an address."""
    if isinstance(part, float | int | str | None):
        return repr(part)
    if inspect.isfunction(part):
        return part.__code__.co_code.hex()
    array = part.detach().cpu().double().numpy() if hasattr(part, "is_leaf") else part  # a tensor
    if isinstance(array, np.ndarray | np.generic) and not array.dtype.hasobject:
        return hashlib.sha256(array.tobytes()).hexdigest()
    return type(part).__name__


def appearance(calculator: Any) -> str:
    words = map(_in_words, islice(_parts(calculator, {}), _MOST_PARTS))
    digest = hashlib.sha256(" ".join(words).encode()).hexdigest()[:12]
    return f"{type(calculator).__name__} ({digest})"


def with_inner_ones(calculator: Any) -> list[Any]:
    parts = islice(_parts(calculator, {}), 1, _MOST_PARTS)
    return [calculator, *(part for part in parts if isinstance(part, BaseCalculator))]


def parameters(calculator: Any) -> dict[str, Any]:
    """ASE's record of them, as plain values."""

    def plain(value: Any) -> Any:
        return (
            value.tolist() if isinstance(value, np.ndarray | np.generic) else type(value).__name__
        )

    given = getattr(calculator, "parameters", None)
    kept = (
        {k: v for k, v in given.items() if k not in _NO_PHYSICS} if isinstance(given, dict) else {}
    )
    return json.loads(json.dumps(kept, default=plain, skipkeys=True))
