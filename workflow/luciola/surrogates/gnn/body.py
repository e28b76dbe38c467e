"""The part of a network that takes a graph to invariants of its atoms."""

import math

import torch
from torch import Tensor, nn


class Body(nn.Module):
    sizes: list[int]  # of each block's invariants
    read: int  # the last so many invariants reach the readout
    pair_size = 0  # the first so many are two-body terms, which each element weighs by itself


def buffer(start: Tensor) -> Tensor:
    """Float64 state that a module saves and moves with its weights, and that no gradient trains."""
    return nn.Buffer(start.double())


def random_weights(rows: int, columns: int, generator: torch.Generator) -> nn.Parameter:
    weights = torch.randn(rows, columns, generator=generator, dtype=torch.float64)
    return nn.Parameter(weights / math.sqrt(rows))
