"""Learning loss: a head that ranks atoms by force error, and its scale in eV."""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import one_hot, relu, softplus

from luciola.surrogates.gnn.body import buffer, random_weights

MARGIN = 1.0
_WIDTH = 64
_PAIRS, _RATE = 256, 3e-3
_EPOCHS, _STEPS = 20, (150, 3000)


def margin_ranking_loss(predicted: Tensor, errors: Tensor) -> Tensor:
    """max(0, −y (L̂ᵢ − L̂ⱼ) + ξ), averaged over the pairs in [2, pairs]."""
    order = torch.where(errors[0] > errors[1], 1.0, -1.0)
    return relu(MARGIN - order * (predicted[0] - predicted[1])).mean()


class LossHead(nn.Module):
    """Each block's invariants → linear → ReLU; all of them → linear → Softplus."""

    def __init__(self, sizes: list[int], kinds: int) -> None:
        super().__init__()
        rng, self.sizes = torch.Generator().manual_seed(0), sizes
        self.hidden = nn.ParameterList(random_weights(size + 1, _WIDTH, rng) for size in sizes)
        self.output = random_weights(_WIDTH * len(sizes) + 1, 1, rng)
        self.mean = buffer(self.output.new_zeros(sum(sizes)))
        self.spread = buffer(self.output.new_ones(sum(sizes)))
        self.calibration = buffer(self.output.new_zeros(2, kinds))  # a and b, by species

    def forward(self, invariants: Tensor) -> Tensor:
        """[..., invariants] -> [...]. No gradient passes back into the network."""
        blocks = ((invariants.detach() - self.mean) / self.spread).split(self.sizes, -1)
        hidden = [relu(x @ w[1:] + w[0]) for x, w in zip(blocks, self.hidden, strict=True)]
        return softplus(torch.cat(hidden, -1) @ self.output[1:] + self.output[0])[..., 0]

    def in_electronvolts(self, invariants: Tensor, species: Tensor) -> Tensor:
        """Each atom's share of the expected energy error: max(a L̂ + b, 0)."""
        slope, intercept = self.calibration[:, species]
        return relu(slope * self(invariants) + intercept)

    def learn(self, invariants: Tensor, errors: Tensor, rng: Generator) -> None:
        """Adam on random pairs of [atoms, invariants], whose force errors are [atoms]."""
        self.mean = invariants.mean(0)
        spread = invariants.std(0, correction=0)
        self.spread = spread + 1e-3 * spread.mean() + 1e-9
        steps = int(np.clip(_EPOCHS * len(errors) / _PAIRS, *_STEPS))
        optimiser = torch.optim.AdamW(self.requires_grad_().parameters(), _RATE, weight_decay=0.1)
        for step in range(steps):
            optimiser.param_groups[0]["lr"] = _RATE * (1 - step / steps)
            pairs = torch.as_tensor(rng.integers(len(errors), size=(2, _PAIRS)))
            optimiser.zero_grad()
            margin_ranking_loss(self(invariants[pairs]), errors[pairs]).backward()
            optimiser.step()
        self.requires_grad_(False)

    def calibrate(self, frames: list[tuple[Tensor, Tensor]], errors: Tensor) -> None:
        """Least squares for |ΔE| = Σ (a L̂ + b), from each frame's invariants and species.

        A slope stays positive: a few frames could otherwise turn the ranking upside down.
        """
        from scipy.optimize import lsq_linear

        kinds, rows = self.calibration.shape[1], []
        for invariants, species in frames:
            elements = one_hot(species, kinds).to(invariants)
            rows.append(torch.cat([self(invariants) @ elements, elements.sum(0)]))
        design = torch.stack(rows).cpu().numpy()
        # One composition cannot tell the elements' intercepts apart; the ridge shares them out.
        ridge = 1e-2 * np.diag(np.sqrt((design**2).mean(0)) + 1e-9)
        wanted = np.concatenate([errors.abs().cpu().numpy(), np.zeros(2 * kinds)])
        lowest = np.repeat([0, -np.inf], kinds)
        solution = lsq_linear(np.vstack([design, ridge]), wanted, (lowest, np.inf)).x
        self.calibration = self.calibration.new_tensor(solution).view(2, kinds)
