"""The topology paper's network: batch norm → 800 tanh → 800 tanh → 800 ReLU → 1."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from torch import nn

from luciola.structures.frame import Array
from luciola.surrogates.checkpoint import Checkpoint
from luciola.surrogates.devices import choose_device

_WIDTH, _BATCH, _RATE = 800, 128, 1e-3


def _network(inputs: int) -> nn.Sequential:
    return nn.Sequential(
        # A bin that no training structure fills has no variance, and a larger cluster may fill it.
        nn.BatchNorm1d(inputs, eps=0.1),
        *(nn.Linear(inputs, _WIDTH), nn.Tanh(), nn.Linear(_WIDTH, _WIDTH), nn.Tanh()),
        *(nn.Linear(_WIDTH, _WIDTH), nn.ReLU(), nn.Linear(_WIDTH, 1), nn.Flatten(0)),
    )


@dataclass(frozen=True)
class Perceptron:
    network: nn.Sequential
    scale: Array  # the values' mean and spread

    @classmethod
    def fit(
        cls, features: Array, values: Array, epochs: int, rng: Generator, device: str,
        path: Path | None = None,
    ) -> Self:  # fmt: skip
        """Adam on the mean absolute error."""
        seed, scale = int(rng.integers(2**62)), np.array([values.mean(), values.std() + 1e-6])
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            network = _network(features.shape[1]).to(choose_device(device))
        inputs = torch.as_tensor(features, dtype=torch.float32, device=choose_device(device))
        wanted = inputs.new_tensor((values - scale[0]) / scale[1])
        network.get_parameter("1.weight").data[:, inputs.std(0, correction=0) == 0] = 0
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        state = {name.replace(".", "_"): value for name, value in network.named_buffers()}
        state["epoch"], count = torch.tensor(0), len(values)
        key = {"shape": list(features.shape), "epochs": epochs, "seed": seed}
        checkpoint = Checkpoint(path, key, optimiser, state)
        for epoch in range(int(state["epoch"]), epochs):
            optimiser.param_groups[0]["lr"] = _RATE * (1 + math.cos(math.pi * epoch / epochs)) / 2
            # Batch norm needs two rows, so a single label is repeated.
            order = np.random.default_rng([seed, epoch]).permutation(max(count, 2)) % count
            for batch in torch.as_tensor(order).tensor_split(math.ceil(len(order) / _BATCH)):
                optimiser.zero_grad()
                (network(inputs[batch]) - wanted[batch]).abs().mean().backward()
                optimiser.step()
            state["epoch"] += 1
            checkpoint.save_if_due()
        return cls(network.cpu().eval(), scale)

    @torch.no_grad()
    def predict(self, features: Array) -> Array:
        batches = torch.as_tensor(features, dtype=torch.float32).split(4096)
        mean, spread = self.scale
        return mean + spread * torch.cat([*map(self.network, batches)]).double().numpy()

    def arrays(self) -> dict[str, Array]:
        return {"scale": self.scale} | {k: v.numpy() for k, v in self.network.state_dict().items()}

    @classmethod
    def from_arrays(cls, arrays: dict[str, Array]) -> Self:
        network = _network(len(arrays["0.weight"]))
        state = {name: torch.as_tensor(arrays[name]) for name in network.state_dict()}
        network.load_state_dict(state)
        return cls(network.eval(), arrays["scale"])
