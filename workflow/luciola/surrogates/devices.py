"""Where torch computes."""

import os

import torch

from luciola.errors import LuciolaError

# Freeing one large block makes glibc reuse smaller ones, instead of mapping each intermediate
# tensor afresh. Those page faults would otherwise take a third of a force call.
torch.empty(30 << 20, dtype=torch.uint8)


def choose_device(name: str) -> torch.device:
    if name == "cpu" or not torch.cuda.is_available():
        if name == "cuda":
            raise LuciolaError("surrogate.device is cuda, but torch finds no GPU here")
        return torch.device("cpu")
    # A GPU otherwise sums in any order, and one seed would give a different campaign each time.
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
    torch.use_deterministic_algorithms(True, warn_only=True)
    return torch.device("cuda")
