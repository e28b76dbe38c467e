"""NARA's network: a wall, and a readout of the last block, with all weights trained by Adam."""

import copy
from functools import partial
from typing import Self

import torch
from torch import Tensor, nn

from luciola.surrogates.gnn.network import Lesson, Network
from luciola.surrogates.gnn.observations import Group, group_frames
from luciola.surrogates.gnn.readout import offsets_for, solve_readout
from luciola.surrogates.gnn.training import descend, label_errors, predicted, scheduled, train_head
from luciola.surrogates.graph import Graph
from luciola.surrogates.nara.body import NaraBody

_RATE = 1e-2


class NaraNetwork(Network):
    """An atom's features are its element and its descriptor: the last block's 0e features."""

    make_body, usual_baselines, usual_cutoff, pair_cost = NaraBody, ("wall",), 5.0, 3

    def features(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        invariants, shape = self.body(graph), graph.positions.shape[:2]
        element = nn.functional.one_hot(graph.species, len(self.offsets)).to(invariants)
        flat = torch.cat([invariants[:, -self.body.read :], 0.5 * element], 1)
        element, descriptors = element.unflatten(0, shape), flat.unflatten(0, shape)
        return torch.cat([element.sum(1), descriptors.sum(1)], 1), descriptors, invariants

    def fit(self, lesson: Lesson) -> Self:
        model, schedule = copy.deepcopy(self), scheduled(self, lesson)
        _centre_energies(model, schedule.training)
        twin = model.fast()
        parts = [([*twin.body.parameters(), twin.weights], _RATE)]
        descend(parts, partial(target_loss, twin), schedule)
        model.body.load_state_dict(twin.body.state_dict())
        model.weights = twin.weights.double()
        _centre_energies(model, schedule.training)
        train_head(model, schedule, lesson.rng)
        if not model.head:
            groups = group_frames(model, lesson.labels, lesson.rng, lesson.settings.focus)
            solve_readout(model, groups, reshape=True)
        return model


def target_loss(model: Network, group: Group, frames: Tensor) -> Tensor:
    """((Ê − E) / N)² + mean ‖ΔF‖², summed over the frames."""
    (energies, forces), atoms = label_errors(model, group, frames), len(group.numbers)
    return (energies.square().sum() / atoms + forces.square().sum()) / atoms


def _centre_energies(model: Network, groups: list[Group]) -> None:
    """The offsets are too large for a gradient to find, and have a closed form."""
    left = [group.energies - predicted(model, group)[0] for group in groups]
    model.offsets = model.offsets + offsets_for(model, groups, left)
