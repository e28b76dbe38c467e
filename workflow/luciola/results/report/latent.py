"""Structures as points in a plane: attention pooling, then a variational autoencoder."""

from collections.abc import Callable

import torch
from numpy.random import Generator
from torch import Tensor, nn

from luciola.structures.frame import Array

_COMPONENTS, _WIDTH = 24, 64
_STEPS, _BATCH, _RATE = 400, 96, 5e-3
_NOISE = 0.3  # standard deviation of the decoder's likelihood; the pooled descriptors have 1


def _network(inputs: int, outputs: int) -> nn.Module:
    hidden = [nn.Linear(inputs, _WIDTH), nn.SiLU(), nn.Linear(_WIDTH, _WIDTH), nn.SiLU()]
    return nn.Sequential(*hidden, nn.Linear(_WIDTH, outputs))


def _standardised(values: Tensor) -> Tensor:
    centred = values - values.mean(0)
    return centred / (centred.square().mean() + 1e-10).sqrt()


class Embedding(nn.Module):
    def __init__(self, size: int) -> None:
        super().__init__()
        self.attention = nn.Sequential(nn.Linear(size, 16), nn.Tanh(), nn.Linear(16, 1))
        self.encoder, self.decoder = _network(size, 4), _network(2, size)

    def pooled(self, descriptors: Tensor) -> Tensor:
        """[structures, atoms, size] -> [structures, size], weighted by a softmax over the atoms.

        Standardised, or the attention could make all structures alike and easy to reconstruct.
        """
        return _standardised((self.attention(descriptors).softmax(1) * descriptors).sum(1))

    def reconstruction_error(self, descriptors: Tensor) -> Tensor:
        pooled = self.pooled(descriptors)
        return (self.decoder(self.encoder(pooled)[:, :2]) - pooled).square().mean()

    def negative_elbo(self, pooled: Tensor) -> Tensor:
        mean, log_variance = self.encoder(pooled).chunk(2, 1)
        log_variance = log_variance - 4  # begin where the first step left off: with little noise
        drawn = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        misfit = ((self.decoder(drawn) - pooled) / _NOISE).square().sum(1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(1)
        return (misfit + divergence).mean() / 2


def embed(descriptors: Array, rng: Generator) -> Array:
    """[structures, atoms, descriptor] -> [structures, 2], trained in NARA's two steps."""
    with torch.random.fork_rng([]):
        torch.manual_seed(int(rng.integers(2**62)))
        atoms = _standardised(torch.as_tensor(descriptors, dtype=torch.float32).flatten(0, 1))
        # The leading principal components hold nearly all variance, at a fraction of the cost.
        atoms = _standardised(atoms @ torch.linalg.eigh(atoms.T @ atoms)[1][:, -_COMPONENTS:])
        structures, model = atoms.unflatten(0, descriptors.shape[:2]), Embedding(atoms.shape[1])
        _train([*model.parameters()], model.reconstruction_error, structures)
        pooled = model.pooled(structures).detach()
        autoencoder = [*model.encoder.parameters(), *model.decoder.parameters()]
        _train(autoencoder, model.negative_elbo, pooled)
        return model.encoder(pooled)[:, :2].detach().numpy()


def _train(parameters: list[nn.Parameter], loss: Callable[[Tensor], Tensor], data: Tensor) -> None:
    optimiser = torch.optim.Adam(parameters, fused=True)
    for step in range(_STEPS):
        optimiser.param_groups[0]["lr"] = _RATE * (1 - step / _STEPS)
        optimiser.zero_grad()
        loss(data[torch.randint(len(data), (_BATCH,))]).backward()
        optimiser.step()
