"""Relaxes one isomer on the target, and makes sure that it is a minimum.

Every call serves both ends. What they have shown of the slope and the Hessian says how much energy
is left to gain, and whether a downward curvature could still be hidden.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from luciola.search.curvature import made_positive
from luciola.search.descent import REMEMBERED, Descent
from luciola.search.isomers import TIE
from luciola.search.noise import QUIET, SAME_SPOT, largest_by_chance
from luciola.search.vibrations import Chart
from luciola.settings.model import Verification
from luciola.structures.agreement import work
from luciola.structures.frame import JOINS, PROBE, STUCK, VERIFY, Array, Frame, largest_force
from luciola.structures.identity import SAME_ISOMER, Catalogue
from luciola.structures.overlay import overlays

_KICK_ENERGY = 0.0005  # eV in each vibration
_KICK, _PUSH, _SHORT_PROBE, _LONG_PROBE, _NEARBY = 0.03, 0.12, 0.004, 0.12, 0.25  # bond lengths
_FLAT = 0.004  # eV/Å² of downward curvature that make no saddle point
# The most of its usual share of the kick that an unstable mode could still have. It is less once
# the assumed Hessian has proved far off, since the kick was sized by that.
_HIDDEN, _HIDDEN_IF_OFF, _FAR_OFF = 0.5, 0.15, 0.6
_MARGIN = 4  # on the energy left to gain, since a soft mode may be softer yet
_RANGE = 0.3  # Å over which a mode without stiffness is taken to go on falling
_VOTES = 3  # calls that must agree on the energy, beyond those that contradict it
_LITTLE = 0.0007  # eV for each free atom
_WINDING = 4  # calls of a descent
_MOST_PUSHES, _MOST_WITNESSES = 3, 12
_FIRM, _NOISY = 0.5, 0.002  # eV/Å² of mean stiffness, and eV/Å; below both, thresholds shrink


class Verifier:
    def __init__(self, descent: Descent, settings: Verification, earlier: Sequence[Frame]) -> None:
        """`earlier` are the campaign's labels so far."""
        self._descent, self._space, self._settings = descent, descent.space, settings
        self._earlier, self._repeated = earlier, False
        self._probes = self._pushes = self._witnesses = 0
        self._seen = 0  # calls up to the last look beyond a shoulder

    def run(self, start: Array) -> Frame | None:
        """The call at which it ends: `converged`, or else with the `ending` that says why not."""
        descent, settings = self._descent, self._settings
        if not self._begin(start):
            return None
        while True:
            allowance = largest_by_chance(descent.noise, int(self._space.free.sum()))
            end = replace(descent.point, force_noise=allowance, to_gain=self._left_to_gain())
            if ending := descent.ending or (JOINS if self._has_joined() else ""):
                return replace(end, ending=ending)
            tolerance = settings.tolerance * self._firmness()
            if end.max_force > settings.fmax + allowance or end.to_gain > tolerance:
                self._go_down()
            elif descent.votes > 0 and self._test_for_a_saddle():
                continue
            elif descent.votes > 0 and self._may_be_a_shoulder():
                self._look_beyond()
            elif descent.votes >= _VOTES:
                return replace(end, converged=True)
            elif self._witnesses == _MOST_WITNESSES:  # the energies will never agree
                return replace(end, ending=STUCK)
            else:
                self._seek_a_witness()

    def _may_be_a_shoulder(self) -> bool:
        """Whether it took several steps, as where a slope flattens out and then goes on down."""
        descent = self._descent
        steps = sum(call.purpose == VERIFY for call in descent.calls[self._seen :])
        return steps >= _WINDING and descent.noise < _NOISY and bool(self._settings.probes)

    def _look_beyond(self) -> None:
        """Well past the bottom of the softest mode, and go on from there if that is lower."""
        descent, local = self._descent, self._descent.local
        direction = local.modes[1][:, 0]
        move = -np.copysign(_LONG_PROBE, local.slope @ direction) * direction
        descent.scout(move / local.reach(direction), PROBE)
        self._seen = len(descent.calls)

    def _seek_a_witness(self) -> None:
        descent, self._witnesses = self._descent, self._witnesses + 1
        if descent.votes > 0:
            self._probe(descent.rng.normal(size=len(descent.local.slope)))
        else:  # the minimum needs another call to stand on
            descent.step(VERIFY)

    def _firmness(self) -> float:
        """One, or less where only dispersion binds: there a bond is as weak as a tolerance."""
        stiffness = float(np.abs(self._descent.local.modes[0]).mean())
        return min(max(stiffness / _FIRM, self._descent.noise / _NOISY), 1)

    def _begin(self, start: Array) -> bool:
        """With a kick that breaks any symmetry."""
        descent, chart, known = self._descent, Chart(self._space, start), self._nearby(start)
        stiffness, modes, _ = made_positive(chart.basis.T @ descent.hessian @ chart.basis)
        # Random signs with fixed sizes: a Gaussian could miss the one mode that matters.
        signs = descent.rng.choice([-1, 1], len(stiffness))
        kick = chart.basis @ modes @ (signs * np.sqrt(2 * _KICK_ENERGY / stiffness))
        self._kick = kick * min(1, _KICK * self._space.bond / (largest_force(kick) or 1))
        trials = (chart.structure(s * self._kick @ chart.basis) for s in (1, -1, 0.5, -0.2, 0.01))
        intact = (first for first in trials if self._space.is_intact(first, loosely=True))
        return any(descent.begin(start, first, VERIFY, known) for first in intact)

    def _nearby(self, start: Array) -> list[Frame]:
        """The earlier labels of this basin, laid on the start."""
        space, limit, found = self._space, _NEARBY * self._space.bond, []
        shapes = Catalogue(space, (label.positions for label in self._earlier))
        for index in shapes.matches(start, 3 * SAME_ISOMER)[-REMEMBERED:]:
            label = self._earlier[index]
            if largest_force(label.positions - start) < limit:
                found.append(label)
            else:
                ways = overlays(space, start, label.positions, limit, 1)
                found += [way.of(label) for way in ways]
        return found

    def _has_joined(self) -> bool:
        """Whether it has come into the basin of a minimum that is verified already."""
        point = self._descent.point
        lower = (f for f in self._earlier if f.converged and f.energy < point.energy + TIE)
        return bool(Catalogue(self._space, (f.positions for f in lower)).matches(point.positions))

    def _left_to_gain(self) -> float:
        """By the slopes that were seen, and by those that noise may hide."""
        local = self._descent.local
        values, vectors = local.modes

        def gain(slopes: Array) -> float:
            stiffness = np.maximum(np.abs(values), slopes / (2 * _RANGE))
            return float((slopes**2 / (2 * stiffness)).sum())

        hidden = np.full(len(values), local.slope_error)
        return _MARGIN * gain(np.abs(local.slope @ vectors)) + gain(hidden)

    def _go_down(self) -> None:
        descent = self._descent
        if self._may_be_noise():  # a second call on the same spot shows it
            self._repeated = True
            descent.look(descent.rng.normal(0, SAME_SPOT, len(descent.local.slope)), PROBE)
        else:
            descent.step(VERIFY)

    def _may_be_noise(self) -> bool:
        """Whether the forces have stopped falling, though the steps gain next to nothing."""
        descent = self._descent
        last = [call for call in descent.calls if call.purpose == VERIFY][-3:]
        if self._repeated or descent.noise > QUIET or len(last) < 3:
            return False
        first, *later = (call.max_force for call in last)
        little = _LITTLE * self._space.free.sum()
        still = all(abs(work(a, b)) < little for a, b in pairwise(last))
        return still and min(later) > max(first / 1.5, self._settings.fmax)

    def _test_for_a_saddle(self) -> bool:
        """Push off a saddle point, or look where one could hide. False if nothing is left to do."""
        descent, local = self._descent, self._descent.local
        if not self._settings.probes:
            return False
        softest, direction = local.modes[0][0], local.modes[1][:, 0]
        may_probe = self._probes < self._settings.probes
        flat = _FLAT * self._firmness() + descent.noise / 2
        if may_probe and -2 * local.doubt(direction) < softest < -flat:
            self._probe(direction)
        elif softest < -flat and self._pushes == _MOST_PUSHES:
            descent.ending = STUCK
        elif softest < -flat:
            length = -np.copysign(_PUSH / 2**self._pushes, local.slope @ direction)
            self._probes, self._pushes = 0, self._pushes + 1
            descent.jump(length * direction / local.reach(direction), VERIFY)
        else:
            challenge = local.scaled(self._kick @ local.chart.basis)
            share, direction = local.unexplained(challenge, flat)
            hidden = _HIDDEN_IF_OFF if local.surprise > _FAR_OFF else _HIDDEN
            if not may_probe or share < hidden / np.sqrt(len(challenge)):
                return False
            self._probe(direction)
        return True

    def _probe(self, direction: Array) -> None:
        """As short as the noise allows, and uphill, so that it does not lie below a minimum."""
        local = self._descent.local
        direction = direction / local.reach(direction)
        needed = 40 * local.scaled_noise * np.sqrt(len(direction))
        length = np.clip(
            needed / np.linalg.norm(local.scaled(direction)), _SHORT_PROBE, _LONG_PROBE
        )
        length *= np.copysign(self._descent.rng.uniform(0.8, 1), local.slope @ direction)
        self._probes += self._descent.look(length * direction, PROBE)
