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
_KICK, _MAX_MOVE, _PROBE = 0.04, 0.12, 0.02  # bond lengths
_FLAT = 0.01  # eV/Å²; a curvature above minus this is not told from noise
_ENERGY_NOISE = 1e-4  # eV


def vibrations(positions: Array) -> Array:
    """[coordinates, modes] orthonormal displacements that neither shift nor turn the cluster."""
    centred = positions - positions.mean(0)
    shifts = [np.tile(axis, len(positions)) for axis in np.eye(3)]
    turns = [np.cross(axis, centred).ravel() for axis in np.eye(3)]
    basis, sizes, _ = np.linalg.svd(np.array(shifts + turns).T)
    # A nearly straight chain has two bends, not one bend and a turn about its axis.
    return basis[:, (sizes > 0.05 * sizes[0]).sum() :]


def _stable_modes(hessian: Array, positions: Array) -> tuple[Array, Array]:
    """Stiffnesses, all made positive and softest first, and their [coordinates, modes]."""
    basis = vibrations(positions)
    values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
    values = np.abs(values)
    return np.maximum(values, max(0.01 * values.mean(), 1e-3)), basis @ vectors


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

    def run(self, start: Array) -> Frame | None:
        """The minimum, or None if the relaxation is stuck."""
        stiffness, modes = _stable_modes(self.hessian, start)
        self.hessian = modes * stiffness @ modes.T
        point: Frame | None = self._kick(start, stiffness, modes)
        while point is not None and (point := self._descend(point)) is not None:
            downhill = self._downward_curvature(point)
            lower = point if downhill is None else self._slide(point, downhill)
            if lower is point:
                return point
            point = lower
        return None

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

    def _descend(self, point: Frame) -> Frame | None:
        """Quasi-Newton steps within a trust radius, down to the force threshold."""
        radius = _MAX_MOVE
        while point.max_force > self.settings.fmax:
            if radius < 1e-5:
                return None
            stiffness, modes = _stable_modes(self.hessian, point.positions)
            move = self._limited(modes @ (_forces(point) @ modes / stiffness), radius)
            trial = self._try(point.positions, move)
            if trial is not None:
                self._learn(move, _forces(point) - _forces(trial))
            if trial is not None and trial.energy < point.energy + _ENERGY_NOISE:
                point, radius = trial, min(2 * radius, _MAX_MOVE)
            else:
                radius = 0.5 * largest_force(move) / self.cluster.bond
        return point

    def _learn(self, move: Array, change: Array) -> None:
        """BFGS with Powell's damping: a concave direction becomes soft, never attractive."""
        expected = self.hessian @ move
        assumed, found = move @ expected, move @ change
        if assumed < 1e-14:
            return
        if found < 0.2 * assumed:
            share = 0.8 * assumed / (assumed - found)
            change = share * change + (1 - share) * expected
        self.hessian = self.hessian + np.outer(change, change) / (move @ change)
        self.hessian -= np.outer(expected, expected) / assumed

    def _downward_curvature(self, point: Frame) -> Array | None:
        """A unit direction in which the target curves down, by Lanczos steps of one call each.

        In coordinates where the assumed Hessian is the identity, an unstable mode is the one
        outlier. The leftover force points at it, since the relaxation has removed the rest.
        """
        stiffness, modes = _stable_modes(self.hessian, point.positions)
        stretch = modes / np.sqrt(stiffness)
        guess = _forces(point) @ stretch
        guess /= np.linalg.norm(guess) or 1
        guess[0] += np.copysign(0.5, guess[0])
        tried, images = np.zeros((2, 0, len(guess)))
        misses = 0
        while len(tried) < min(self.settings.probes, len(guess)) and misses < 10:
            guess = guess + 1e-3 * np.linalg.norm(guess) * self.rng.normal(size=len(guess))
            guess -= guess @ tried.T @ tried
            # Against the force, so that no probe of a minimum lies below it.
            guess /= -np.copysign(np.linalg.norm(guess), _forces(point) @ stretch @ guess)
            length = _PROBE * self.cluster.bond / np.linalg.norm(stretch @ guess) * 0.9**misses
            probe = self._try(point.positions, length * stretch @ guess, "probe")
            if probe is None:
                misses += 1
                continue
            tried = np.vstack([tried, guess])
            guess = (_forces(point) - _forces(probe)) @ stretch / length
            images = np.vstack([images, guess])
            values, vectors = np.linalg.eigh((tried @ images.T + images @ tried.T) / 2)
            direction = stretch @ (vectors[:, 0] @ tried)
            if values[0] < -_FLAT * (direction @ direction):
                return direction / np.copysign(np.linalg.norm(direction), _forces(point) @ direction)
        return None

    def _slide(self, point: Frame, direction: Array) -> Frame:
        """Ever longer steps along `direction`, for as long as they lead down."""
        lowest = point
        for length in 2 * _PROBE * self.cluster.bond * 2.0 ** np.arange(4):
            trial = self._try(point.positions, length * direction)
            if trial is not None and trial.energy >= lowest.energy:
                break
            lowest = trial or lowest
        return lowest
