"""A relaxation on the target that learns from every call."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator

from luciola.search.curvature import Curvature
from luciola.search.noise import QUIET, SAME_SPOT, force_noise
from luciola.search.vibrations import Chart
from luciola.structures.agreement import Jury
from luciola.structures.frame import SPLITS, STUCK, Array, Frame, largest_force
from luciola.structures.spaces.base import Space

# One call, for positions and a purpose. It raises when the calls are used up.
Evaluate = Callable[[Array, str], Frame]

_TINY, _FIRST_MOVE, _LONGEST_MOVE, _LEFT_BEHIND = 0.005, 0.12, 0.25, 0.15  # bond lengths
_CLEARLY = 0.001  # eV
_MOST_MISSES = 5  # failed calls in a row
REMEMBERED = 30  # calls


class Descent:
    """Trust-region Newton steps from `point`, on the model `local` of all calls around it.

    It goes by the structures that the calls return, not by those it asked for. So it can take up
    the stored calls of a job that took other steps.
    """

    point: Frame
    local: Curvature

    def __init__(self, space: Space, evaluate: Evaluate, hessian: Array, rng: Generator) -> None:
        """`hessian` is assumed at the start."""
        self.space, self.rng, self.hessian, self._evaluate = space, rng, hessian, evaluate
        self.calls: list[Frame] = []  # those with a result
        self.noise = QUIET
        self.votes = 1  # for the energy of `point`
        self.ending = ""  # why it cannot go on
        self._path: list[Frame] = []
        self._radius, self._misses, self._outwards = _FIRST_MOVE, 0, 0

    def relax(self, start: Array, purpose: str, calls: int, fmax: float) -> None:
        """Only a few steps: a short relaxation."""
        if self.begin(start, start, purpose):
            for _ in range(calls - 1):
                if not self.ending and self.point.max_force > fmax:
                    self.step(purpose)

    def begin(self, start: Array, first: Array, purpose: str, known: Sequence[Frame] = ()) -> bool:
        """Whether the call at `first` gave a result. `known` calls lie around `start`."""
        self._anchor, self.calls = Chart(self.space, start), [*known]
        if call := self._call(first, purpose):
            self._path.append(call)
            self._learn()
        return bool(call)

    def step(self, purpose: str) -> None:
        """Newton's, damped until it is within the trusted radius."""
        values, vectors = self.local.modes
        slopes = self.local.slope @ vectors
        for damping in np.geomspace(1e-3, 1e6, 90):
            move = vectors @ (-slopes / (np.abs(values) + damping))
            if self.local.reach(move) <= self._radius:
                break
        whole = self.space.is_whole(self.local.chart.structure(move), loosely=True)
        self._outwards = 0 if whole else self._outwards + 1
        if self._outwards == 2:
            self.ending = SPLITS
            return
        # A call that fails, or is refuted, would do so again on the very same spot.
        call, length = self._try(move + self.rng.normal(0, SAME_SPOT, len(move)), purpose)
        if not call:
            self._radius = 0.7 * min(self._radius, max(length, 0.01))
        elif self._is_progress(call, length):
            self._path.append(call)
            if length > 0.7 * self._radius:
                self._radius = min(1.5 * self._radius, _LONGEST_MOVE)
        else:
            self._radius = length / 2
        self._learn()

    def _is_progress(self, call: Frame, length: float) -> bool:
        # Energies are noisy where forces are, and say nothing of the smallest steps.
        lower = call.energy < self.point.energy + 1e-3 + self.noise
        return lower or length < _TINY or self._is_refuted

    def look(self, move: Array, purpose: str) -> bool:
        """A call that only informs. Returns whether it gave a result."""
        call, _ = self._try(move, purpose)
        self._learn()
        return bool(call)

    def scout(self, move: Array, purpose: str) -> None:
        """A call from which it goes on only if that is clearly lower."""
        call, _ = self._try(move, purpose)
        if call and call.energy < self.point.energy - _CLEARLY:
            self._path.append(call)
        self._learn()

    def jump(self, move: Array, purpose: str) -> None:
        """A step that is kept even if it leads uphill."""
        call, length = self._try(move, purpose)
        if call:
            self._path.append(call)
            self._radius = length
        self._learn()

    def _try(self, move: Array, purpose: str) -> tuple[Frame | None, float]:
        """The call after as much of `move` as leaves the cluster intact, and that length."""
        for share in 0.5 ** np.arange(8):
            positions = self.local.chart.structure(share * move)
            if self.space.is_intact(positions, loosely=True):
                return self._call(positions, purpose), self.local.reach(share * move)
        self.ending = SPLITS if self._outwards else STUCK
        return None, 0.0

    def _call(self, positions: Array, purpose: str) -> Frame | None:
        call = self._evaluate(positions, purpose)
        self._misses = self._misses + 1 if call.error else 0
        if self._misses == _MOST_MISSES:
            self.ending = STUCK
        if call.error:
            return None
        self.calls.append(call)
        return call

    def _learn(self) -> None:
        """Judge all calls afresh, and fit those that stand."""
        jury = Jury(self.calls)
        sound = [call for call, off in zip(self.calls, jury.deficits, strict=True) if not off]
        self.point = point = next((c for c in reversed(self._path) if c in sound), self._path[-1])
        self.votes, self._is_refuted = jury.votes[self.calls.index(point)], point not in sound
        near = [point, *(call for call in sound[-REMEMBERED:] if call is not point)]
        # As the bonds turn, their stiffness turns with them.
        carried = self._anchor.basis @ self._anchor.at(point.positions)[1]
        assumed = carried.T @ self.hessian @ carried
        self.noise = force_noise(self.space, near, assumed)
        self.local = Curvature(self.space, near, assumed, self.noise)
        if largest_force(point.positions - self._anchor.origin) > _LEFT_BEHIND * self.space.bond:
            # Distant calls count for little, so what they have taught is kept here.
            self._anchor, basis = self.local.chart, self.local.chart.basis
            self.hessian = basis @ self.local.hessian @ basis.T
