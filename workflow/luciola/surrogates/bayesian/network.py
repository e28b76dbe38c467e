"""The default network, and its fit: readout and baseline every time, the body as labels grow."""

import copy
from functools import partial
from typing import Self

import torch
from numpy.random import Generator
from torch import Tensor

from luciola.surrogates.bayesian.body import CompactBody
from luciola.surrogates.bayesian.centres import descriptors_of, place_centres, similarity
from luciola.surrogates.gnn import training
from luciola.surrogates.gnn.network import START, Lesson, Network
from luciola.surrogates.gnn.observations import Group, group_frames
from luciola.surrogates.gnn.readout import solve_readout
from luciola.surrogates.gnn.training import Schedule
from luciola.surrogates.graph import Graph, Spec

_GROWTH = 1.5  # of the labels, between two trainings of the body
_BODY_RATE, _READOUT_RATE = 5e-3, 0.1  # the second in posterior standard deviations
_KERNEL_LENGTHS = (2.0, 4.0, 8.0)
_DECISIVE = 10.0  # logarithm of a ratio of marginal likelihoods
_BASELINE_ATOMS = 2500  # in the labels that the few parameters of the baseline are fitted to


class BayesianNetwork(Network):
    """An atom's features are its element, its two-body terms, its descriptor (the body's
    invariants, scaled), and the descriptor's similarity to `centres` from the training set.

    A `source` is a fit to other labels, on which the priors of this one are centred.
    """

    make_body, usual_baselines = CompactBody, ("wall", "tight_binding", "bands")

    def __init__(self, spec: Spec) -> None:
        super().__init__(spec)
        self.scale = torch.full(self.scale.shape, 0.1).double()

    def features(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        invariants, shape = self.body(graph), graph.positions.shape[:2]
        flat = descriptors_of(self, invariants, graph.species)
        descriptors = flat.unflatten(0, shape)
        element = 2 * descriptors[:, :, -len(self.offsets) :].detach()
        pair = invariants[:, : self.body.pair_size].unflatten(0, shape)
        groups = [
            element.sum(1),
            (element.mT @ pair).flatten(1),
            descriptors.sum(1),
            similarity(flat, self.centres).unflatten(0, shape).sum(1),
        ]
        return torch.cat(groups, 1), descriptors, invariants

    def _variances(self, factors: Tensor, features: Tensor, descriptors: Tensor) -> Tensor:
        """With that of environments that no centre resembles, which no weight can express."""
        explained = features[:, features.shape[1] - len(self.centres) :] @ self.whitening.T
        novelty = similarity(descriptors, descriptors).sum((1, 2)) - (explained**2).sum(1)
        return factors.square().sum(1) + self.amplitudes[3] ** 2 * novelty.clamp(min=0)

    def as_source(self, key: str) -> Self:
        """Later fits only correct what it predicts."""
        twin = super().as_source(key)
        twin.source_weights, twin.source_shape = self.weights, self.baseline.shape
        twin.amplitudes, twin.body_trained_on = self.weights.new_tensor(START), 0
        # What its own labels left open says nothing of how another method differs.
        twin.spread = 1e-3 * torch.eye(len(self.weights)).to(self.weights)
        return twin

    def fit(self, lesson: Lesson) -> Self:
        model, labels, settings, rng = self, lesson.labels, lesson.settings, lesson.rng
        grouped = partial(group_frames, self, rng=rng, focus=settings.focus)
        due = len(labels) >= max(settings.train_body_from, _GROWTH * model.body_trained_on)
        if due and len(model.source_weights):  # outgrown, and tied to the body as it was
            model = copy.deepcopy(model)
            model.source_weights = model.source_weights[:0]
        if len(model.source_weights):
            model = model._with_source_if_it_helps(grouped(labels), rng)
            if not model.head:
                return model
        if (atoms := sum(len(label.numbers) for label in labels)) > _BASELINE_ATOMS:
            count = max(int(_BASELINE_ATOMS / atoms * len(labels)), 2)
            sample = [labels[index] for index in rng.permutation(len(labels))[:count].tolist()]
            model = model._with_readout(grouped(sample), rng, reshape=True)
        if due or model.head:
            schedule = training.scheduled(model, lesson)
            model = model._with_readout(schedule.training, rng)
            if due:
                model = model._with_better_kernel(schedule, rng)._with_better_body(schedule, rng)
                model.body_trained_on = len(labels)
            training.train_head(model, schedule, rng)
        return model._with_readout(grouped(labels), rng)

    def _with_source_if_it_helps(self, groups: list[Group], rng: Generator) -> Self:
        """A source is given up for good once the labels are far likelier without it."""
        warm, cold = copy.deepcopy(self), type(self)(self.spec).to(self.weights.device)
        cold.source_key, cold.baseline = self.source_key, copy.deepcopy(self.baseline)
        cold.spec, cold.baseline.shape = cold.baseline.spec, torch.zeros_like(self.source_shape)
        evidence = []
        for trial in (warm, cold):
            place_centres(trial, groups, rng)
            evidence.append(solve_readout(trial, groups, reshape=True))
        return warm if evidence[0] > evidence[1] - _DECISIVE else cold

    def _with_readout(self, groups: list[Group], rng: Generator, reshape: bool = False) -> Self:
        model = copy.deepcopy(self)
        place_centres(model, groups, rng)
        atoms = sum(group.forces.numel() // 3 for group in groups)
        solve_readout(model, groups, reshape or atoms <= _BASELINE_ATOMS)
        return model

    def _with_better_kernel(self, schedule: Schedule, rng: Generator) -> Self:
        """A long kernel suits data that ranges widely, a short one a search's close cousins."""
        trials = [self]
        for length in sorted({*_KERNEL_LENGTHS} - {self.kernel_length}):
            trial = copy.deepcopy(self)
            trial.kernel_length = length
            trials.append(trial._with_readout(schedule.training, rng))
        return _likeliest(trials, schedule.validation)

    def _with_better_body(self, schedule: Schedule, rng: Generator) -> Self:
        """Descend on the χ², with the readout following along the axes of its posterior.

        The new body is kept only if held-out labels agree.
        """
        trial, noises = copy.deepcopy(self), self.amplitudes[-2:]
        drift = torch.zeros_like(self.spread[0])

        def loss(group: Group, frames: Tensor) -> Tensor:
            trial.weights = self.weights + self.spread @ drift
            return _chi_squared(trial, noises, group, frames)

        parts = [([*trial.body.parameters()], _BODY_RATE), ([drift], _READOUT_RATE)]
        training.descend(parts, loss, schedule)  # type: ignore[arg-type]
        trial.weights = self.weights
        return _likeliest([self, trial._with_readout(schedule.training, rng)], schedule.validation)


def _chi_squared(model: Network, noises: Tensor, group: Group, frames: Tensor) -> Tensor:
    energies, forces = training.label_errors(model, group, frames)
    energies = energies / group.energy_noise[frames] / noises[0]
    forces = forces / group.force_noise[frames, None, None] / noises[1]
    return energies.square().sum() + forces.square().sum()


def _likeliest[N: Network](models: list[N], validation: list[Group]) -> N:
    noises = models[0].amplitudes[-2:]
    return min(models, key=lambda m: training.total(partial(_chi_squared, m, noises), validation))
