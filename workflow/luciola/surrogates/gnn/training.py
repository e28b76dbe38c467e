"""From labels to a fitted model: always the readout, and the body once there is enough data."""

import copy
import math
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from luciola.settings.model import Surrogate
from luciola.structures.frame import Frame
from luciola.surrogates.gnn.centres import place_centres
from luciola.surrogates.gnn.checkpoint import Checkpoint
from luciola.surrogates.gnn.model import GNN
from luciola.surrogates.gnn.observations import Group, group_frames
from luciola.surrogates.gnn.readout import solve_readout

_GROWTH = 1.5  # of the labels, between two trainings of the body
_ATOMS_PER_STEP = 200
_BODY_RATE, _READOUT_RATE = 5e-3, 0.1  # the second in posterior standard deviations


def fit(
    model: GNN,
    labels: Sequence[Frame],
    settings: Surrogate,
    rng: Generator,
    checkpoint: Path | None = None,
) -> GNN:
    """A model fitted to `labels`, warm-started from `model`, which is left as it is."""
    if not labels:
        return model
    if len(labels) >= max(settings.train_body_from, _GROWTH * model.body_trained_on):
        model = _with_better_body(model, labels, settings.body_steps, rng, checkpoint)
    return _with_readout(model, group_frames(model, labels, rng), rng)


def _with_readout(model: GNN, groups: list[Group], rng: Generator) -> GNN:
    model = copy.deepcopy(model)
    place_centres(model, groups, rng)
    solve_readout(model, groups)
    return model


def _with_better_body(
    model: GNN, labels: Sequence[Frame], steps: int, rng: Generator, checkpoint: Path | None
) -> GNN:
    """Train the body by gradient descent, and keep it only if held-out labels agree."""
    # Frames of one relaxation are near twins, so they stay on one side.
    names = [label.relaxation or str(index) for index, label in enumerate(labels)]
    held_out = np.isin(names, rng.permutation(sorted(set(names)))[::6])
    if held_out.all():
        return model
    training, validation = (
        group_frames(model, list(compress(labels, side)), rng) for side in (~held_out, held_out)
    )
    before = _with_readout(model, training, rng)
    after = _with_readout(_descend(before, training, steps, rng, checkpoint), training, rng)

    def error(candidate: GNN) -> float:
        noises = before.amplitudes[-2:]
        return sum(
            float(_loss(candidate, group, frames, noises).detach())
            for group in validation
            for frames in torch.arange(len(group.energies)).split(8)
        )

    best = min(before, after, key=error)
    best.body_trained_on = len(labels)
    return best


def _loss(model: GNN, group: Group, frames: Tensor, noises: Tensor) -> Tensor:
    """The χ² of some frames, differentiable in the model's parameters."""
    positions = group.positions[frames].requires_grad_()
    energies = model.binding(group.numbers, positions)
    forces = -torch.autograd.grad(energies.sum(), positions, create_graph=True)[0]
    energy_errors = energies + model.offset(group.numbers) - group.energies[frames]
    force_errors = (forces - group.forces[frames]).flatten(1)
    return (energy_errors / group.energy_noise[frames] / noises[0]).square().sum() + (
        force_errors / group.force_noise[frames, None] / noises[1]
    ).square().sum()


def _descend(model: GNN, groups: list[Group], steps: int, rng: Generator, path: Path | None) -> GNN:
    """Adam on the body, with the readout following along the axes of its posterior."""
    model = copy.deepcopy(model)
    fitted, drift = model.weights, torch.zeros_like(model.weights, requires_grad=True)
    parts = (list(model.body.requires_grad_().parameters()), [drift])
    optimiser = torch.optim.Adam([{"params": part} for part in parts])
    sizes, seed = np.array([len(group.energies) for group in groups]), int(rng.integers(2**62))
    key = {"spec": model.spec, "features": len(fitted), "steps": steps, "seed": seed}
    checkpoint = Checkpoint(path, key) if path else None
    for step in range(checkpoint.restore(optimiser) if checkpoint else 0, steps):
        # Rates and batches follow from the step alone, so a resumed training is the same one.
        for part, rate in zip(optimiser.param_groups, (_BODY_RATE, _READOUT_RATE), strict=True):
            part["lr"] = rate * (1 + math.cos(math.pi * step / steps)) / 2
        draw = np.random.default_rng([seed, step])
        group = groups[draw.choice(len(groups), p=sizes / sizes.sum())]
        frames = draw.permutation(len(group.energies))[: 1 + _ATOMS_PER_STEP // len(group.numbers)]
        model.weights = fitted + model.spread @ drift
        optimiser.zero_grad()
        _loss(model, group, torch.as_tensor(frames), model.amplitudes[-2:]).backward()
        optimiser.step()
        if checkpoint:
            checkpoint.save_if_due(optimiser, step + 1)
    model.weights = (fitted + model.spread @ drift).detach()
    return model.requires_grad_(False)
