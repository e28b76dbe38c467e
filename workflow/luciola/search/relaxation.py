"""L-BFGS for a whole population at once. No structure's path depends on another's."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace

import torch
from torch import Tensor

from luciola.parallel import spread

Potential = Callable[[Tensor], tuple[Tensor, Tensor]]

_MEMORY = 10
_UNWATCHED = 10  # steps that a GPU takes before the host asks which structures are done
_STIFFNESS = 8.0  # eV/Å², assumed for the first step
_MAX_MOVE = 0.4  # Å, of any atom in one step
_ENERGY_NOISE = 2e-3  # eV; a rise below this is float32 round-off, not an overshoot
_BLOCK_ATOMS = 250, 900  # a block has about enough work to outweigh the interpreter


@dataclass(frozen=True)
class Relaxed:
    positions: Tensor  # [structures, atoms, 3]
    energies: Tensor  # [structures]; NaN if the start had no finite energy and forces
    converged: Tensor  # [structures]
    evaluations: int  # force calls, summed over the structures

    def cpu(self) -> Relaxed:
        tensors = (self.positions, self.energies, self.converged)
        positions, energies, converged = (tensor.cpu() for tensor in tensors)
        return Relaxed(positions, energies, converged, self.evaluations)

    @staticmethod
    def join(parts: list[Relaxed]) -> Relaxed:
        return Relaxed(
            torch.cat([part.positions for part in parts]),
            torch.cat([part.energies for part in parts]),
            torch.cat([part.converged for part in parts]),
            sum(part.evaluations for part in parts),
        )


@dataclass(frozen=True)
class _State:
    """One row for each structure that still moves. Coordinates are flattened."""

    index: Tensor
    positions: Tensor
    energies: Tensor
    forces: Tensor
    radius: Tensor  # largest trusted move of an atom
    softness: Tensor  # scale of the inverse Hessian
    steps: Tensor  # [structures, memory, coordinates], oldest first
    changes: Tensor  # of the gradient, likewise

    def keep(self, rows: Tensor) -> _State:
        return _State(*(getattr(self, field.name)[rows] for field in fields(self)))


def relax_in_blocks(potential: Potential, batch: Tensor, fmax: float, max_steps: int) -> Relaxed:
    """Ranks and then threads share out the blocks.

    The blocks do not depend on the number of either. Round-off differs between batch sizes, and a
    relaxation can magnify it into another minimum.
    """
    threads = torch.get_num_threads()

    def one(block: Tensor) -> Relaxed:
        return relax(potential, block, fmax, max_steps).cpu()

    def share(blocks: Sequence[Tensor]) -> list[Relaxed]:
        workers = 1 if batch.is_cuda else min(threads, len(blocks))
        if workers < 2:
            return [one(block) for block in blocks]
        torch.set_num_threads(threads // workers)  # small tensors thread badly
        try:
            with ThreadPoolExecutor(workers) as pool:
                return list(pool.map(one, blocks))
        finally:
            torch.set_num_threads(threads)

    atoms, (fewest, most) = batch.numel() // 3, _BLOCK_ATOMS
    count = 1 if atoms < 2 * fewest else 2 * math.ceil(atoms / (2 * most))
    if batch.is_cuda:
        count = math.ceil(atoms / (50 * most))
    return Relaxed.join(spread(share, batch.tensor_split(min(count, len(batch)))))


def relax(potential: Potential, positions: Tensor, fmax: float, max_steps: int) -> Relaxed:
    """Relax [structures, atoms, 3] until no force exceeds `fmax`, dropping each as it is done."""
    state = _init(potential, positions)
    final, energies = state.positions.clone(), state.energies.clone()
    converged = torch.zeros_like(energies, dtype=torch.bool)
    evaluations = len(positions)
    for step in range(max_steps + 1):
        still = _longest(state.forces) < fmax
        done = still | (state.radius < 1e-4) | state.energies.isnan() | (step == max_steps)
        looks = positions.is_cpu or step % _UNWATCHED == 0 or step == max_steps
        if looks and done.any():
            rows = state.index[done]
            final[rows], energies[rows] = state.positions[done], state.energies[done]
            converged[rows] = still[done]
            state, done = state.keep(~done), done[~done]
        if not len(state.index):
            break
        state = _step(potential, state, done)
        evaluations += len(state.index)
    return Relaxed(final.view_as(positions), energies, converged, evaluations)


def _longest(flat: Tensor) -> Tensor:
    return flat.unflatten(1, (-1, 3)).square().sum(2).amax(1).sqrt()


def _evaluate(potential: Potential, flat: Tensor) -> tuple[Tensor, Tensor]:
    energies, forces = potential(flat.unflatten(1, (-1, 3)))
    forces = forces.flatten(1)
    return energies.where((energies + forces.sum(1)).isfinite(), torch.nan), forces


def _init(potential: Potential, positions: Tensor) -> _State:
    flat = positions.flatten(1)
    history = flat.new_zeros(len(flat), _MEMORY, flat.shape[1])
    return _State(
        torch.arange(len(flat), device=flat.device),
        flat,
        *_evaluate(potential, flat),
        flat.new_full((len(flat),), _MAX_MOVE),
        flat.new_full((len(flat),), 1 / _STIFFNESS),
        history,
        history,
    )


def _direction(state: _State) -> Tensor:
    """The two-loop recursion, written as two triangular solves (Byrd, Nocedal and Schnabel)."""
    steps, changes, forces = state.steps, state.changes, state.forces[:, :, None]
    overlaps = steps @ changes.mT
    curvatures = overlaps.diagonal(dim1=1, dim2=2)
    triangle = overlaps + torch.diag_embed(curvatures == 0)  # an empty slot adds nothing
    first = torch.linalg.solve_triangular(triangle, steps @ forces, upper=True)
    scaled = state.softness[:, None, None] * (forces - changes.mT @ first)
    remainder = curvatures[:, :, None] * first - changes @ scaled
    second = torch.linalg.solve_triangular(triangle.mT, remainder, upper=False)
    return (scaled + steps.mT @ second)[:, :, 0]


def _step(potential: Potential, state: _State, resting: Tensor) -> _State:
    move = _direction(state)
    length = _longest(move)
    move = move * (state.radius / length).clamp(max=1).masked_fill(resting, 0)[:, None]
    energies, forces = _evaluate(potential, state.positions + move)
    better = energies < state.energies + _ENERGY_NOISE
    change = state.forces - forces
    curvature = (move * change).sum(1)
    convex = (curvature > 1e-3 * move.norm(dim=1) * change.norm(dim=1)) & (
        energies < state.energies + 1
    )

    def remember(history: Tensor, latest: Tensor) -> Tensor:
        shifted = torch.cat([history[:, 1:], latest[:, None]], 1)
        # A concave stretch contradicts the memory, so it starts afresh.
        return shifted.where(convex[:, None, None], 0)

    softness = (curvature / change.square().sum(1)).where(convex, 2 * state.softness)
    shrunk = torch.minimum(length, state.radius).nan_to_num(0) / 3
    return replace(
        state,
        positions=(state.positions + move).where(better[:, None], state.positions),
        energies=energies.where(better, state.energies),
        forces=forces.where(better[:, None], state.forces),
        radius=(2 * state.radius).clamp(max=_MAX_MOVE).where(better, shrunk),
        softness=softness.clamp(1e-3, 100),
        steps=remember(state.steps, move),
        changes=remember(state.changes, change),
    )
