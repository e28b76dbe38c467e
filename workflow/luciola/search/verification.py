"""Relaxes one isomer on the target, and makes sure that it is a minimum.

The surrogate lends its Hessian. That sizes the kick that breaks any symmetry, starts BFGS close
to Newton's method, and preconditions the Lanczos search for a downward curvature at the end.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from luciola.settings.model import Verification
from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array, Frame, largest_force

# One call, for positions and a purpose. It raises when the calls are used up.
Evaluate = Callable[[Array, str], Frame]

_KICK_ENERGY = 0.001  # eV in each vibration
_KICK, _MAX_MOVE, _PROBE = 0.04, 0.12, 0.012  # bond lengths
_SPRING, _SOFTENING = 15.0, 5.0  # eV per squared bond length, and per bond length
_SHORT_DESCENT = 10  # steps
_MOST_MISSES = 5  # failed probes
_FIRM = 0.25  # share of the assumed stiffness that the target must show
_ENERGY_NOISE, _GAIN = 1e-4, 1e-3  # eV


class _UnconfirmedError(Exception):
    """The probes keep failing, so nothing shows that the point is no saddle."""


def vibrations(cluster: Cluster, positions: Array) -> Array:
    """[coordinates, modes] orthonormal displacements of the free atoms, less any rigid motion."""
    if not cluster.free.all():
        return np.eye(positions.size)[:, cluster.free.repeat(3)]
    centred = positions - positions.mean(0)
    shifts = [np.tile(axis, len(positions)) for axis in np.eye(3)]
    turns = [np.cross(axis, centred).ravel() for axis in np.eye(3) if not cluster.substrate]
    basis, sizes, _ = np.linalg.svd(np.array(shifts + turns).T)
    # A nearly straight chain has two bends, not one bend and a turn about its axis.
    return basis[:, (sizes > 0.05 * sizes[0]).sum() :]


def spring_hessian(cluster: Cluster, positions: Array) -> Array:
    """A guess where no model lends one: springs that soften with length, and a little sideways."""
    vectors = cluster.plane.shortest(positions[:, None] - positions)
    lengths = np.linalg.norm(vectors, axis=2) + np.eye(len(cluster))
    stretch = lengths / (cluster.radii[:, None] + cluster.radii) - 1
    stiffness = (
        _SPRING / cluster.bond**2 * np.exp(-_SOFTENING * stretch.clip(-0.2)) * (cluster.bonds > 0)
    )
    units = vectors / lengths[:, :, None]
    blocks = -stiffness[:, :, None, None] * (
        units[..., None] * units[..., None, :] + 0.1 * np.eye(3)
    )
    blocks[np.diag_indices(len(cluster))] = -blocks.sum(1)
    return blocks.transpose(0, 2, 1, 3).reshape(positions.size, -1)


def _forces(frame: Frame) -> Array:
    assert frame.forces is not None
    return frame.forces.ravel()


@dataclass
class Verifier:
    cluster: Cluster
    evaluate: Evaluate
    settings: Verification
    hessian: Array  # [coordinates, coordinates]; learns from every step
    rng: Generator

    def __post_init__(self) -> None:
        stiffness = np.abs(self.hessian.diagonal()[self.cluster.free.repeat(3)])
        self._typical, self._lessons = max(float(stiffness.mean()), 0.05), 0

    def run(self, start: Array) -> Frame | None:
        """The minimum, or None if the relaxation is stuck."""
        stiffness, modes = self._modes(start)
        self.hessian = modes * stiffness @ modes.T
        point = self._descend(self._kick(start, stiffness, modes))
        try:
            while point and (suspect := self._suspect_direction(point, start)) is not None:
                lower = self._leave(point, suspect)
                if lower is point:
                    break
                point = lower
        except _UnconfirmedError:
            return None
        return point

    def relax(self, start: Array, purpose: str, calls: int) -> None:
        """Only the downhill steps, and only a few: a short relaxation."""
        self._descend(self._try(start, np.zeros(start.size), purpose), purpose, calls - 1)

    def _modes(self, positions: Array) -> tuple[Array, Array]:
        """Stiffnesses, made positive and kept in a sane range, and their [coordinates, modes]."""
        basis = vibrations(self.cluster, positions)
        values, vectors = np.linalg.eigh(basis.T @ self.hessian @ basis)
        return np.abs(values).clip(0.01 * self._typical, 20 * self._typical), basis @ vectors

    def _limited(self, move: Array, longest: float) -> Array:
        return move * min(1, longest * self.cluster.bond / (largest_force(move) or 1))

    def _try(self, positions: Array, move: Array, purpose: str = "verify") -> Frame | None:
        positions = positions + move.reshape(-1, 3)
        if not self.cluster.is_intact(positions):
            return None
        frame = self.evaluate(positions, purpose)
        return None if frame.error else frame

    def _kick(self, start: Array, stiffness: Array, modes: Array) -> Frame | None:
        # Random signs with fixed sizes: a Gaussian could miss the one mode that matters.
        for _ in range(4):
            sizes = self.rng.choice([-1, 1], len(stiffness)) * np.sqrt(2 * _KICK_ENERGY / stiffness)
            if frame := self._try(start, self._limited(modes @ sizes, _KICK)):
                return frame
        return None

    def _descend(
        self, point: Frame | None, purpose: str = "verify", steps: float = np.inf
    ) -> Frame | None:
        """Quasi-Newton steps within a trust radius, down to the force threshold."""
        radius = _MAX_MOVE
        while point is not None and point.max_force > self.settings.fmax:
            if radius < 1e-5 or (steps := steps - 1) < 0:
                return None
            stiffness, modes = self._modes(point.positions)
            self.hessian = modes * stiffness @ modes.T
            move = self._limited(modes @ (_forces(point) @ modes / stiffness), radius)
            trial = self._try(point.positions, move, purpose)
            if trial is not None:
                self._learn(move, _forces(point) - _forces(trial))
            if trial is not None and trial.energy < point.energy + _ENERGY_NOISE:
                point, radius = trial, min(2 * radius, _MAX_MOVE)
            else:
                radius = 0.5 * largest_force(move) / self.cluster.bond
        return point

    def _learn(self, move: Array, change: Array) -> None:
        """BFGS with Powell's damping: a concave direction becomes soft, never attractive."""
        expected, self._lessons = self.hessian @ move, self._lessons + 1
        assumed, found = move @ expected, move @ change
        if assumed < 1e-14:
            return
        if found < 0.2 * assumed:
            share = 0.8 * assumed / (assumed - found)
            change = share * change + (1 - share) * expected
        self.hessian = self.hessian + np.outer(change, change) / (move @ change)
        self.hessian -= np.outer(expected, expected) / assumed

    def _suspect_direction(self, point: Frame, start: Array) -> Array | None:
        """A direction in which the target may curve down, by Lanczos steps of one call each.

        In coordinates where the assumed Hessian is the identity, an unstable mode is the one
        outlier. The leftover force points at it, and so does the part of the kick that the
        relaxation did not undo. Probing ends once the target agrees with that Hessian.
        """
        stiffness, modes = self._modes(point.positions)
        stretch = modes / np.sqrt(stiffness)
        guess = np.eye(len(stiffness))[0]
        kept = (point.positions - start).ravel() @ modes * np.sqrt(stiffness)
        for hint in (kept, _forces(point) @ stretch):
            guess += hint / np.copysign(np.linalg.norm(hint) or 1, hint @ guess)
        tried, images = np.zeros((2, 0, len(guess)))
        misses, suspect = 0, None
        # A long descent shows a poor Hessian, with which two probes can agree by chance.
        fewest = 2 if self._lessons <= _SHORT_DESCENT else 6
        while len(tried) < min(self.settings.probes, len(guess)):
            guess = guess + 1e-3 * np.linalg.norm(guess) * self.rng.normal(size=len(guess))
            guess -= guess @ tried.T @ tried
            # Against the force, so that no probe of a minimum lies below it.
            guess /= -np.copysign(np.linalg.norm(guess), _forces(point) @ stretch @ guess)
            length = _PROBE * self.cluster.bond / np.linalg.norm(stretch @ guess) * 0.9**misses
            probe = self._try(point.positions, length * stretch @ guess, "probe")
            if probe is None:
                if (misses := misses + 1) == _MOST_MISSES:
                    raise _UnconfirmedError
                continue
            tried = np.vstack([tried, guess])
            images = np.vstack([images, (_forces(point) - _forces(probe)) @ stretch / length])
            values, vectors = np.linalg.eigh((tried @ images.T + images @ tried.T) / 2)
            lowest = vectors[:, 0] @ tried
            guess = vectors[:, 0] @ images - values[0] * lowest
            doubt = np.linalg.norm(guess)
            if len(tried) >= fewest and values[0] - 3 * doubt > _FIRM:
                return None
            suspect = None if values[0] - doubt > _FIRM else stretch @ lowest
            if values[0] < -doubt:
                break
        return suspect

    def _leave(self, point: Frame, direction: Array) -> Frame | None:
        """Push along `direction` and relax: a lower point, or `point` if the cluster returns.

        A straight step stretches bonds, so it may go uphill even from a saddle point.
        """
        move = direction / np.copysign(largest_force(direction), _forces(point) @ direction)
        move *= _MAX_MOVE * self.cluster.bond
        pushed = point
        for _ in range(3):
            # Held stiff along the push at first, or the stretched bonds would just pull it back.
            self.hessian = self.hessian + self._typical * np.outer(move, move) / (move @ move)
            starts = (self._try(pushed.positions, share * move) for share in (1, 0.9, 0.7, 0.5))
            relaxed = self._descend(next(filter(None, starts), None))
            if relaxed is None or relaxed.energy < point.energy - _GAIN:
                return relaxed
            if (relaxed.positions - pushed.positions).ravel() @ move < 0.5 * move @ move:
                break
            pushed = relaxed
        return point
