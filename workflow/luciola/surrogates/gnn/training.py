"""Descent with held-out labels, early stopping and checkpoints, and the loss head's fit."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

from luciola.structures.frame import Frame
from luciola.surrogates.checkpoint import Checkpoint
from luciola.surrogates.gnn.network import Lesson, Network
from luciola.surrogates.gnn.observations import Group, group_frames

# The summed loss of some of a group's frames, differentiable in the parameters.
Loss = Callable[[Group, Tensor], Tensor]

_HELD_OUT = 1 / 6
_HEAD_ATOMS = 200_000
_ATOMS_PER_STEP = 120
_FEWEST_STEPS = 20  # between two validations
_AVERAGE = 0.1  # weight of the newest step in the running mean of the parameters


@dataclass(frozen=True)
class Schedule:
    training: list[Group]
    validation: list[Group]
    steps: int  # at most
    patience: int  # validations without a gain
    seed: int
    key: dict[str, Any]  # describes the training, so that no other's checkpoint is taken up
    checkpoint: Path | None = None


def split(labels: Sequence[Frame]) -> tuple[list[Frame], list[Frame]]:
    """Training and validation labels. One relaxation's frames are near twins, and stay together.

    A relaxation's name decides its side, so that a warm start has not trained on the validation
    labels of later rounds. Labels of a single relaxation have to serve as both.
    """
    roots: dict[str, str] = {}  # a verification goes on from an earlier relaxation
    for label in labels:
        roots.setdefault(label.relaxation, roots.get(label.parent, label.relaxation))
    names = [roots[label.relaxation].encode() or label.positions.tobytes() for label in labels]
    # An isolated atom is a reference, which nothing else in training could stand in for.
    draws = [
        1.0 if len(label.numbers) == 1 else zlib.crc32(name) / 2**32
        for label, name in zip(labels, names, strict=True)
    ]
    limit = max(_HELD_OUT, min(draws)) if max(draws) > _HELD_OUT else min(draws)
    training = [label for label, draw in zip(labels, draws, strict=True) if draw > limit]
    validation = [label for label, draw in zip(labels, draws, strict=True) if draw <= limit]
    return training or validation, validation


def scheduled(model: Network, lesson: Lesson) -> Schedule:
    settings, rng, patience = lesson.settings, lesson.rng, lesson.settings.early_stopping
    taught, held = (group_frames(model, s, rng, settings.focus) for s in split(lesson.labels))
    steps, seed = settings.sizes(model.spec["network"])["body_steps"], int(rng.integers(2**62))
    return Schedule(taught, held, steps, patience, seed, model.spec, lesson.checkpoint)


def batch_size(group: Group) -> int:
    return 1 + _ATOMS_PER_STEP // len(group.numbers)


def total(loss: Loss, groups: list[Group]) -> float:
    return sum(
        float(loss(group, frames).detach())
        for group in groups
        for frames in torch.arange(len(group.energies)).split(2 * batch_size(group))
    )


def descend(parts: list[tuple[list[Tensor], float]], loss: Loss, schedule: Schedule) -> int:
    """Adam on each part's parameters at its rate. Returns the number of steps taken.

    The parameters end as the running mean that validated best.
    """
    training, validation = schedule.training, schedule.validation
    parameters = [parameter.requires_grad_() for part, _ in parts for parameter in part]
    optimiser = torch.optim.Adam([{"params": part} for part, _ in parts])
    sizes = np.array([len(group.energies) for group in training])
    interval = max(_FEWEST_STEPS, 3 * sum(len(g.energies) // batch_size(g) for g in validation))
    start = parameters_to_vector(parameters).detach()
    state = {"mean": start.clone(), "best": start.clone(), "lowest": torch.tensor(math.inf)}
    state |= {"step": torch.tensor(0), "stale": torch.tensor(0)}
    key = schedule.key | {"parameters": len(start), "steps": schedule.steps, "seed": schedule.seed}
    checkpoint = Checkpoint(schedule.checkpoint, key, optimiser, state)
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
        checkpoint.save_if_due()
    vector_to_parameters(state["best"], parameters)
    for parameter in parameters:
        parameter.requires_grad_(False).grad = None
    return int(state["step"])


def label_errors(model: Network, group: Group, frames: Tensor) -> tuple[Tensor, Tensor]:
    """Of energies [frames] and forces [frames, atoms, 3], differentiable in the parameters."""
    positions = group.positions[frames].to(model.weights.dtype).requires_grad_()
    graph = model.graph(group.numbers, positions, group.lattice)
    energies, forces = model.binding(graph), 0 * positions
    if group.has_forces[frames].any():
        forces = -torch.autograd.grad(energies.sum(), positions, create_graph=True)[0]
    force_errors = (forces - group.forces[frames]) * group.has_forces[frames, None, None]
    return energies.double() + model.offset(group.numbers) - group.energies[frames], force_errors


def predicted(model: Network, group: Group) -> tuple[Tensor, Tensor]:
    return model.energy_and_forces(group.numbers, group.positions, group.lattice)


def train_head(model: Network, schedule: Schedule, rng: Generator) -> None:
    """The head is detached, so it is trained once the network's errors are final."""
    if not model.head:
        return
    share = _HEAD_ATOMS / sum(group.forces.numel() / 3 for group in schedule.training)
    invariants, errors = [], []
    for group in schedule.training:
        drawn = torch.as_tensor(rng.random(len(group.forces)) < share).to(group.has_forces)
        chosen = group.has_forces & drawn
        invariants.append(model.invariants(group.numbers, group.positions, group.lattice)[chosen])
        errors.append((predicted(model, group)[1] - group.forces)[chosen].norm(dim=2).flatten())
    if len(all_errors := torch.cat(errors)):
        model.head.learn(torch.cat([part.flatten(0, 1) for part in invariants]), all_errors, rng)
    frames = [
        (atoms, model.species(group.numbers))
        for group in schedule.validation
        for atoms in model.invariants(group.numbers, group.positions, group.lattice)
    ]
    missed = [predicted(model, group)[0] - group.energies for group in schedule.validation]
    model.head.calibrate(frames, torch.cat(missed))
