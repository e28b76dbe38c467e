"""NARA's network: gated equivariant convolutions on 0e + 0o + 1e + 1o, with edges of 0e + 1o.

A feature is [nodes, components, channels]. Couplings that no input reaches, or that never reach
the energy, are left out. With three blocks that is all of 0o and 1e, at no loss.
"""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import silu

from luciola.surrogates.gnn.body import Body, random_weights
from luciola.surrogates.graph import Graph, Spec

_BESSEL, _HIDDEN = 8, 64
_NEIGHBOURS = 16  # a typical count, which keeps sums of messages near one
_GAIN = 1.68  # of SiLU, to keep a unit variance


def _copy(sent: Tensor, _: Tensor) -> Tensor:
    return sent.sum(1)


def _outer(sent: Tensor, edges: Tensor) -> Tensor:
    return edges.mT @ sent[:, :, 0] * math.sqrt(3)


def _dot(sent: Tensor, edges: Tensor) -> Tensor:
    return edges.flatten(1)[:, None] @ sent.flatten(1, 2)


def _cross(sent: Tensor, edges: Tensor) -> Tensor:
    products = (edges.mT @ sent.flatten(2)).unflatten(2, (3, -1))
    first, second = [1, 2, 0], [2, 0, 1]
    return (products[:, first, second] - products[:, second, first]) * math.sqrt(1.5)


# (sender, receiver): from [nodes, slots, components, channels] and unit edges, a sum over slots
_COUPLINGS: dict[tuple[str, str], Callable[[Tensor, Tensor], Tensor]] = {
    **{(irrep, irrep): _copy for irrep in ("0e", "0o", "1e", "1o")},
    ("0e", "1o"): _outer, ("0o", "1e"): _outer,
    ("1o", "0e"): _dot, ("1e", "0o"): _dot,
    ("1o", "1e"): _cross, ("1e", "1o"): _cross,
}  # fmt: skip


def _paths(blocks: int) -> list[list[tuple[str, str]]]:
    """Each block's couplings. They are symmetric, so n steps lead from 0e where n lead to it."""
    within = [{"0e"}]
    for _ in range(blocks):
        within.append({out for sender, out in _COUPLINGS if sender in within[-1]})
    return [
        [(a, b) for a, b in _COUPLINGS if a in within[block] and b in within[blocks - block - 1]]
        for block in range(blocks)
    ]


class Convolution(nn.Module):
    def __init__(
        self, paths: list[tuple[str, str]], kinds: int, channels: int, rng: torch.Generator
    ) -> None:
        super().__init__()
        self.paths, self.channels = paths, channels
        senders, receivers = (sorted(set(side)) for side in zip(*paths, strict=True))
        self.gated = [irrep for irrep in receivers if irrep[0] == "1"]
        self.widths = widths = {
            r: channels * (1 + len(self.gated) * (r == "0e")) for r in receivers
        }
        self.radial = nn.ParameterList(random_weights(n, _HIDDEN, rng) for n in (_BESSEL, _HIDDEN))
        self.filters = nn.ParameterList(random_weights(_HIDDEN, channels, rng) for _ in paths)
        self.before = nn.ParameterDict(
            {s: random_weights(channels, channels, rng) for s in senders}
        )
        self.after = nn.ParameterList(random_weights(channels, widths[r], rng) for _, r in paths)
        self.own = nn.ParameterDict(
            {r: random_weights(channels, kinds * widths[r], rng) for r in receivers if r in senders}
        )

    def forward(
        self, features: dict[str, Tensor], graph: Graph, basis: Tensor, edges: Tensor
    ) -> dict[str, Tensor]:
        # Without biases, the filters vanish where the basis does: at the cutoff.
        for layer in self.radial:
            basis = silu(basis @ (layer * _GAIN))
        sent = {
            irrep: (features[irrep] @ weights)
            .index_select(0, graph.senders.flatten())
            .unflatten(0, graph.senders.shape)
            for irrep, weights in self.before.items()
        }
        nodes, sums = torch.arange(len(edges), device=edges.device), {}
        for irrep, weights in self.own.items():
            by_element = (features[irrep] @ weights).unflatten(2, (-1, self.widths[irrep]))
            sums[irrep] = by_element[nodes, :, graph.species]
        for path, radial, mix in zip(self.paths, self.filters, self.after, strict=True):
            message = _COUPLINGS[path](sent[path[0]] * (basis @ radial)[:, :, None], edges)
            sums[path[1]] = message @ (mix / _NEIGHBOURS) + sums.get(path[1], 0)
        scalars, *gates = (silu(sums["0e"]) * _GAIN).split(self.channels, 2)
        odd = {"0o": torch.tanh(sums["0o"])} if "0o" in sums else {}
        return {"0e": scalars, **odd} | {
            irrep: sums[irrep] * gate for irrep, gate in zip(self.gated, gates, strict=True)
        }


class NaraBody(Body):
    def __init__(self, spec: Spec) -> None:
        super().__init__()
        rng = torch.Generator().manual_seed(0)
        kinds, blocks, channels = len(spec["elements"]), spec["blocks"], spec["channels"]
        self.cutoff, self.sizes, self.read = spec["cutoff"], [channels] * blocks, channels
        self.embedding = random_weights(kinds, channels, rng)
        self.embedding.data *= math.sqrt(kinds)
        self.blocks = nn.ModuleList(Convolution(p, kinds, channels, rng) for p in _paths(blocks))

    def forward(self, graph: Graph) -> Tensor:
        """[nodes, sum(sizes)]: the 0e features after each block."""
        place = (graph.lengths / self.cutoff).clamp(max=1)[:, :, None]
        envelope = 1 - place**6 * (28 - 48 * place + 21 * place * place)
        orders = torch.arange(1, _BESSEL + 1, dtype=place.dtype, device=place.device)
        basis = torch.sin(math.pi * orders * place) * (envelope / place)
        edges = graph.directions.permute(1, 2, 0).contiguous()
        features, invariants = {"0e": self.embedding[graph.species][:, None]}, []
        for block in self.blocks:
            features = block(features, graph, basis, edges)
            invariants.append(features["0e"][:, 0])
        return torch.cat(invariants, 1)
