"""Scales the descriptors to the labels, and picks the environments that atoms are compared with."""

import torch
from numpy.random import Generator
from torch import Tensor, nn

from luciola.surrogates.gnn.network import Network
from luciola.surrogates.gnn.observations import Group

_CENTRES = (300, 1000)  # between these, one for each label
_POOL = 4000  # environments that they are chosen from
_MOST_GROUPS = 200  # that they come from, where each frame has a cell of its own
_MESSAGE_SHARE = 0.15  # of a message block in that variance, beside 1 for each local part
_EQUALISE = 0.3  # 0 keeps the invariants' own variances, 1 makes them all alike


def similarity(a: Tensor, b: Tensor) -> Tensor:
    """The rational quadratic kernel 1 / (1 + |a − b|²), whose long tail spans length scales."""
    left = torch.cat([a, (a * a).sum(-1, keepdim=True) + 1, torch.ones_like(a[..., :1])], -1)
    right = torch.cat([-2 * b, torch.ones_like(b[..., :1]), (b * b).sum(-1, keepdim=True)], -1)
    return (left @ right.mT).reciprocal()


def descriptors_of(model: Network, invariants: Tensor, species: Tensor) -> Tensor:
    element = nn.functional.one_hot(species, len(model.offsets))
    return torch.cat([(invariants - model.shift) * model.scale, 0.5 * element], 1)


@torch.no_grad()
def place_centres(model: Network, groups: list[Group], rng: Generator) -> None:
    count = min(max(sum(len(group.energies) for group in groups), _CENTRES[0]), _CENTRES[1])
    groups = groups[:: 1 + len(groups) // _MOST_GROUPS]
    parts = [_environments(model, group, _POOL // len(groups), rng) for group in groups]
    pool, species, relevance = map(torch.cat, zip(*parts, strict=True))
    kept = model.centres[: max(len(model.source_weights) - sum(model.feature_sizes()[:-1]), 0)]
    if not len(kept):  # a source's weights hold only for its own scales and centres
        _scale_descriptors(model, pool, relevance)
    pool = descriptors_of(model, pool, species)
    new = _pivots(pool.float(), relevance.float(), max(count - len(kept), count // 2))
    model.centres = torch.cat([kept, pool[new]])
    identity = torch.eye(len(model.centres)).to(pool)
    factor = torch.linalg.cholesky(similarity(model.centres, model.centres) + 1e-5 * identity)
    model.whitening = torch.linalg.solve_triangular(factor, identity, upper=False)


def _scale_descriptors(model: Network, pool: Tensor, relevance: Tensor) -> None:
    model.shift = relevance @ pool / relevance.sum()
    variances = (relevance @ (pool - model.shift) ** 2 / relevance.sum()).split(model.body.sizes)
    shares = [1.0, 1.0] + [_MESSAGE_SHARE] * (len(model.body.sizes) - 2)
    scales = []
    for variance, share in zip(variances, shares, strict=True):
        boost = (variance + 1e-3 * variance.mean() + 1e-12) ** -_EQUALISE
        scales.append(
            (boost * share / sum(shares) / (boost @ variance + 1e-3)).sqrt() / model.kernel_length
        )
    model.scale = torch.cat(scales)


def _environments(
    model: Network, group: Group, most: int, rng: Generator
) -> tuple[Tensor, Tensor, Tensor]:
    """Invariants, species and relevance of the atoms of the best frames, and of shaken copies.

    The copies give the kernel slopes around each label, for its forces to determine.
    """
    frames = max(1, most // len(group.numbers))
    best = group.energy_noise.argsort(stable=True)
    if group.energy_noise.min() == group.energy_noise.max():  # the first few may be one trajectory
        best = best[torch.as_tensor(rng.permutation(len(best)))]
    best = best[:frames]
    chosen = best.repeat(min(frames // len(best), 8))
    shake = rng.normal(0, 0.02 * float(model.baseline.bonds.mean()), group.positions[chosen].shape)
    shake[: len(best)] = 0
    graph = model.graph(group.numbers, group.positions[chosen] + model.tensor(shake), group.lattice)
    relevance = group.energy_noise.min() / group.energy_noise[chosen]
    return model.body(graph), graph.species, relevance.repeat_interleave(len(group.numbers))


def _pivots(pool: Tensor, relevance: Tensor, count: int) -> list[int]:
    """Pivoted Cholesky: each next centre is the relevant environment explained worst so far."""
    factor = pool.new_zeros(count, len(pool))
    unexplained, chosen = torch.ones_like(relevance), list[int]()
    squares = (pool**2).sum(1)
    while len(chosen) < count and (score := unexplained * relevance).max() > 1e-4:
        pivot, done = int(score.argmax()), len(chosen)
        column = 1 / (1 + squares + squares[pivot] - 2 * (pool @ pool[pivot]))
        factor[done] = (column - factor[:done, pivot] @ factor[:done]) / unexplained[pivot].sqrt()
        unexplained -= factor[done] ** 2
        chosen.append(pivot)
    return chosen
