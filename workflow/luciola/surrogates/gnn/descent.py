"""Gradient descent with validation, early stopping and checkpoints."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from luciola.surrogates.checkpoint import Checkpoint
from luciola.surrogates.gnn.observations import Group

# The summed loss of some of a group's frames, differentiable in the parameters.
Loss = Callable[[Group, Tensor], Tensor]

_ATOMS_PER_STEP = 120
_FEWEST_STEPS = 20  # between two validations
_AVERAGE = 0.1  # weight of the newest step in the running mean of the parameters


@dataclass(frozen=True)
class Schedule:
    steps: int  # at most
    patience: int  # validations without a gain
    seed: int
    checkpoint: Path | None = None


def batch_size(group: Group) -> int:
    return 1 + _ATOMS_PER_STEP // len(group.numbers)


def total(loss: Loss, groups: list[Group]) -> float:
    return sum(
        float(loss(group, frames).detach())
        for group in groups
        for frames in torch.arange(len(group.energies)).split(2 * batch_size(group))
    )


def descend(
    parts: list[tuple[list[Tensor], float]],
    loss: Loss,
    training: list[Group],
    validation: list[Group],
    schedule: Schedule,
    key: dict[str, Any],
) -> int:
    """Adam on each part's parameters at its rate. Returns the number of steps taken.

    The parameters end as the running mean that validated best. `key` describes the training, so
    that no other's checkpoint is taken up.
    """
    parameters = [parameter.requires_grad_() for part, _ in parts for parameter in part]
    optimiser = torch.optim.Adam([{"params": part} for part, _ in parts])
    sizes = np.array([len(group.energies) for group in training])
    interval = max(_FEWEST_STEPS, 3 * sum(len(g.energies) // batch_size(g) for g in validation))
    start = parameters_to_vector(parameters).detach()
    state = {"mean": start.clone(), "best": start.clone(), "lowest": torch.tensor(math.inf)}
    state |= {"step": torch.tensor(0), "stale": torch.tensor(0)}
    key = key | {"parameters": len(start), "steps": schedule.steps, "seed": schedule.seed}
    checkpoint = Checkpoint(schedule.checkpoint, key) if schedule.checkpoint else None
    if checkpoint:
        checkpoint.restore(optimiser, state)
    while (step := int(state["step"])) < schedule.steps and state["stale"] < schedule.patience:
        # Rates and batches follow from the step alone, so a resumed training is the same one.
        factor = min((step + 1) / 10, 1) * (1 + math.cos(math.pi * step / schedule.steps)) / 2
        for settings, (_, rate) in zip(optimiser.param_groups, parts, strict=True):
            settings["lr"] = rate * factor
        draw = np.random.default_rng([schedule.seed, step])
        group = training[draw.choice(len(training), p=sizes / sizes.sum())]
        frames = torch.as_tensor(draw.permutation(len(group.energies))[: batch_size(group)])
        optimiser.zero_grad()
        (loss(group, frames) / len(frames)).backward(inputs=parameters)
        torch.nn.utils.clip_grad_norm_(parameters, 10.0)
        optimiser.step()
        current = parameters_to_vector(parameters).detach()
        state["mean"].lerp_(current, max(_AVERAGE, 1 / (step + 1)))
        state["step"] += 1
        if state["step"] % interval == 0 or state["step"] == schedule.steps:
            vector_to_parameters(state["mean"].clone(), parameters)
            error = total(loss, validation)
            vector_to_parameters(current, parameters)
            state["stale"] += 1
            if error < state["lowest"]:
                state |= {"best": state["mean"].clone(), "lowest": torch.tensor(error)}
                state["stale"].zero_()
        if checkpoint:
            checkpoint.save_if_due(optimiser, state)
    vector_to_parameters(state["best"], parameters)
    for parameter in parameters:
        parameter.requires_grad_(False).grad = None
    return int(state["step"])
