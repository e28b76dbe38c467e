"""Lets a long training go on where a killed job left it."""

import time
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer

from luciola.store.hdf5 import arrays_if_whole, write_arrays

INTERVAL = 60.0  # seconds


class Checkpoint:
    """An optimiser's and its loop's state, valid only for the training that `key` describes."""

    def __init__(
        self, path: Path | None, key: dict[str, Any], optimiser: Optimizer, loop: dict[str, Tensor]
    ) -> None:
        """Loads both, if they were saved."""
        self.path, self.key, self.optimiser, self.loop = path, key, optimiser, loop
        self.parameters = [each for group in optimiser.param_groups for each in group["params"]]
        self._saved_at = time.monotonic()
        arrays, meta = arrays_if_whole(path, "training")
        if meta.get("key") != key:
            return
        for name, value in loop.items():
            value.copy_(torch.as_tensor(arrays.pop(name)))
        state: dict[int, dict[str, Tensor]] = {}
        for name, array in arrays.items():
            number, part = name.split(".")
            state.setdefault(int(number), {})[part] = torch.as_tensor(array)
        for index, parameter in enumerate(self.parameters):
            parameter.data.copy_(state[index].pop("value"))
        optimiser.load_state_dict(optimiser.state_dict() | {"state": state})

    def save_if_due(self) -> None:
        if not self.path or time.monotonic() - self._saved_at < INTERVAL:
            return
        tensors = self.loop | {
            f"{index}.{part}": value
            for index, parameter in enumerate(self.parameters)
            for part, value in (self.optimiser.state[parameter] | {"value": parameter}).items()
        }
        arrays = {name: value.detach().cpu().numpy() for name, value in tensors.items()}
        write_arrays(self.path, "training", arrays, {"key": self.key})
        self._saved_at = time.monotonic()
