"""Lets a long training go on where a killed job left it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from luciola.store.hdf5 import arrays_if_whole, write_arrays

INTERVAL = 60.0  # seconds


@dataclass
class Checkpoint:
    """An optimiser's and its loop's state, valid only for the training that `key` describes."""

    path: Path
    key: dict[str, Any]
    _saved_at: float = field(default_factory=time.monotonic)

    def restore(self, optimiser: torch.optim.Optimizer, loop: dict[str, Tensor]) -> None:
        """Load both, if they were saved."""
        arrays, meta = arrays_if_whole(self.path, "training")
        if meta.get("key") != self.key:
            return
        for name, value in loop.items():
            value.copy_(torch.as_tensor(arrays.pop(name)))
        state: dict[int, dict[str, Tensor]] = {}
        for name, array in arrays.items():
            number, part = name.split(".")
            state.setdefault(int(number), {})[part] = torch.as_tensor(array)
        for index, parameter in enumerate(_parameters(optimiser)):
            parameter.data.copy_(state[index].pop("value"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def save_if_due(self, optimiser: torch.optim.Optimizer, loop: dict[str, Tensor]) -> None:
        if time.monotonic() - self._saved_at < INTERVAL:
            return
        tensors = loop | {
            f"{index}.{part}": value
            for index, parameter in enumerate(_parameters(optimiser))
            for part, value in (optimiser.state[parameter] | {"value": parameter}).items()
        }
        arrays = {name: value.detach().cpu().numpy() for name, value in tensors.items()}
        write_arrays(self.path, "training", arrays, {"key": self.key})
        self._saved_at = time.monotonic()


def _parameters(optimiser: torch.optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]
