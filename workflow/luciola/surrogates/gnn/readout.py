"""The closed-form fit: Bayesian ridge regression on energies and forces.

The spreads of the weights, both noises and the baseline's shape maximise the marginal likelihood.
"""

from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import pad

from luciola.surrogates.gnn.network import START, Network
from luciola.surrogates.gnn.observations import Group, design_matrix, rows
from luciola.surrogates.graph import with_forces

_FLOOR = (1.0, 0.003, 0.003, 0.01, 0.1, 0.003, 0.003)  # in the order of START
_TRUST = 10.0  # observations that the starting values are worth
# Left alone, the likelihood explains every force and the model extrapolates wildly. So this
# share of what the baseline leaves unexplained is always taken for noise.
_UNEXPLAINED = 0.25
_SOURCE_SHARE = 0.8  # of the source's readout that is expected to carry over
_STRAIGHT = 0.4  # prior spreads over which the slopes by the baseline's shape are taken to hold


class _Problem:
    """`design` is [rows, features], energy rows first, and `sizes` are of the feature groups."""

    def __init__(self, design: Tensor, energy_rows: int, sizes: list[int]) -> None:
        self.design, self.sizes = design, sizes
        self.row_counts = [energy_rows, len(design) - energy_rows]
        self.grams = [part.T @ part for part in design.split(self.row_counts)]


class _Posterior:
    """Of the weights, for given spreads and noises."""

    def __init__(self, problem: _Problem, amplitudes: Tensor) -> None:
        self.problem, self.amplitudes = problem, amplitudes
        counts = torch.tensor(problem.sizes + problem.row_counts, device=amplitudes.device)
        per_entry = amplitudes.repeat_interleave(counts)[:, None]
        self.spreads, self.noises = per_entry.split([sum(problem.sizes), len(problem.design)])
        self.information = [g / n**2 for g, n in zip(problem.grams, amplitudes[-2:], strict=True)]
        precision = self.spreads * sum(self.information) * self.spreads.T
        precision.diagonal().add_(1)
        factor = torch.linalg.cholesky(precision)
        self.log_volume = factor.diagonal().log().sum() + self.noises.log().sum()
        self.root = torch.linalg.solve_triangular(factor, self.spreads[:, 0].diag(), upper=False).T

    def weights(self, targets: Tensor) -> Tensor:
        """[features, k] for [rows, k]."""
        return self.root @ (self.root.T @ (self.problem.design.T @ (targets / self.noises**2)))

    def misfit(self, targets: Tensor) -> Tensor:
        """Weights and residuals in standard deviations; their squares add up to the χ²."""
        weights = self.weights(targets)
        left = targets - self.problem.design @ weights
        return torch.cat([weights / self.spreads, left / self.noises])

    def likelier_amplitudes(self, target: Tensor) -> Tensor:
        """MacKay's update: each variance is a sum of squares over its degrees of freedom."""
        problem, covariance = self.problem, self.root @ self.root.T
        determined = 1 - covariance.diagonal() / self.spreads[:, 0] ** 2
        freedom = [part.sum() for part in determined.split(problem.sizes)]
        for count, information in zip(problem.row_counts, self.information, strict=True):
            freedom.append(count - (covariance * information).sum())
        parts = self.misfit(target).split(problem.sizes + problem.row_counts)
        squares = torch.stack([part.square().sum() for part in parts]) * self.amplitudes**2
        start, floor = target.new_tensor(START), target.new_tensor(_FLOOR)
        forces = target[problem.row_counts[0] :]
        floor[-1] = floor[-1].maximum(_UNEXPLAINED * forces.norm() / max(len(forces), 1) ** 0.5)
        variances = (squares + _TRUST * start**2) / (torch.stack(freedom) + _TRUST)
        # Half a step: that floor and the baseline's shape would otherwise chase each other.
        return (variances.sqrt().maximum(floor) * self.amplitudes).sqrt()


def solve_readout(model: Network, groups: list[Group], reshape: bool) -> float:
    """Fit all but the body and the centres, starting from the model's earlier fit.

    Returns the logarithm of the marginal likelihood. Without `reshape` the baseline stays as it
    is, which saves most of the time on much data.
    """
    shape, sizes = model.baseline.shape, model.feature_sizes()
    # The source's whole readout is one more feature, so the labels decide how far it is trusted.
    source = pad(model.source_weights, (0, sum(sizes) - len(model.source_weights)))[:, None]
    unwhiten = torch.block_diag(torch.eye(sum(sizes[:-1])).to(source), model.whitening.T)
    unwhiten = torch.cat([unwhiten, source], 1)
    design = design_matrix(model, groups) @ unwhiten
    problem = _Problem(design, sum(len(group.energies) for group in groups), [*sizes, 1])
    baseline = _BaselineFit(model, groups, _SOURCE_SHARE * design[:, -1:])
    posterior = _Posterior(problem, model.amplitudes)
    settled = model.weights.any() and not torch.equal(shape, model.source_shape)
    for _ in range(3 if settled else 7):
        if reshape and len(shape):
            baseline.improve(posterior)
        posterior = _Posterior(problem, posterior.likelier_amplitudes(baseline.target))
    model.weights = (unwhiten @ posterior.weights(baseline.target) + _SOURCE_SHARE * source)[:, 0]
    model.spread = unwhiten @ posterior.root
    model.amplitudes, model.baseline.shape = posterior.amplitudes, baseline.shape
    moved = (baseline.shape - model.source_shape).square().sum()
    squares = posterior.misfit(baseline.target).square().sum() + moved
    return -float(posterior.log_volume + squares / 2)


class _BaselineFit:
    """Sets the offsets, and takes Gauss-Newton steps on the baseline's shape."""

    slopes: tuple[Tensor, Tensor] | None = None  # of the target, and the shape they were taken at

    def __init__(self, model: Network, groups: list[Group], expected: Tensor) -> None:
        """The readout is `expected` to give [rows, 1] before its weights are fitted."""
        self.model, self.groups, self.expected = model, groups, expected
        self.shape = model.baseline.shape
        left = self._left(self.shape)
        model.offsets = offsets_for(model, groups, left[0])
        self.target = self._target(*left)

    def _left(self, shape: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        """Each group's energies and forces, less the baseline's."""
        energies, forces = [], []
        for group in self.groups:
            graphs = self.model.graphs(group.numbers, group.positions, group.lattice, times=2)
            energy, force = with_forces(partial(self.model.baseline, shape=shape), graphs)
            energies.append(group.energies - energy)
            forces.append(group.forces - force)
        return energies, forces

    def _target(self, energies: list[Tensor], forces: list[Tensor]) -> Tensor:
        """[rows, 1] that the readout's weights have to explain."""
        left = [
            e - self.model.offset(g.numbers) for g, e in zip(self.groups, energies, strict=True)
        ]
        return rows(self.groups, left, forces)[:, None] - self.expected

    def improve(self, posterior: _Posterior) -> None:
        """One step, shortened until it helps."""
        shape, centre = self.shape, self.model.source_shape
        eye = torch.eye(len(shape)).to(shape)
        if not self.slopes or (shape - self.slopes[1]).abs().max() > _STRAIGHT:
            nudged = torch.cat([self._target(*self._left(shape + 1e-5 * axis)) for axis in eye], 1)
            self.slopes = (nudged - self.target) / 1e-5, shape
        jacobian, before = posterior.misfit(self.slopes[0]), posterior.misfit(self.target)[:, 0]
        gradient = jacobian.T @ before + shape - centre
        change = -torch.linalg.solve(jacobian.T @ jacobian + eye, gradient)
        change /= change.abs().max().clamp(min=1)
        for length in (1, 0.3, 0.1):
            trial = (shape + length * change).clamp(-6, 6)
            target = self._target(*self._left(trial))
            cost = posterior.misfit(target).square().sum() + (trial - centre).square().sum()
            if cost < before @ before + (shape - centre).square().sum():
                self.shape, self.target = trial, target
                return


def offsets_for(model: Network, groups: list[Group], energies: list[Tensor]) -> Tensor:
    """[species] energies whose sums best explain each group's `energies`."""
    counts, remainders = [], []
    for group, energy in zip(groups, energies, strict=True):
        count = torch.bincount(model.species(group.numbers), minlength=len(model.offsets))
        counts.append(count / group.energy_noise[:, None])
        remainders.append(energy / group.energy_noise)
    return torch.linalg.pinv(torch.cat(counts)) @ torch.cat(remainders)
