"""The box and the starting moments that a user's own ASE calculator gets."""

import math
import re
from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from ase import Atoms

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.structures.frame import ATOM, Array, Frame
from luciola.structures.substrate import Substrate
from luciola.targets.calculators import AseTarget
from luciola.targets.moments import starting_moments
from luciola.targets.program import require_elements
from luciola.targets.room import GAP, GAS_BOX, boxed, default_box

_LEAST_GAP = 6.0  # Å that must stay between images when a sweep grows in its box
# These take the sum of the starting moments for the spin, and hold it.
_HOLD_THE_SPIN = re.compile("tblite|xtb|gaussian|nwchem|mopac|gamess|psi4|orca|qchem|turbomole")


def _holds_the_spin(calculator: Any) -> bool:
    """Also if it wraps such a calculator, as those that add dispersion do."""
    from ase.calculators.calculator import BaseCalculator

    parts = [*getattr(calculator, "__dict__", {}).values()]
    parts += getattr(getattr(calculator, "mixer", None), "calcs", ())
    inner = [part for part in parts if isinstance(part, BaseCalculator)]
    kinds = (kind for each in (calculator, *inner) for kind in type(each).__mro__)
    return any(_HOLD_THE_SPIN.search(kind.__module__) for kind in kinds)


class Boxed(AseTarget):
    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        self._box, moments = settings.target.box, settings.target.moments
        self._moments = None if moments == "none" else moments or {}

    @cached_property
    def _default_box(self) -> float:
        return default_box(self.settings, self.substrate)

    def take_up(self, physics: Mapping[str, Any]) -> None:
        # An ion's energy depends on its box, so fitted ones go on only if the user says so.
        unboxed_ion = self.system.charge and "target.box" not in physics
        then, now = (
            (physics.get("target.calculator"), physics.get("target.factory")),
            self.settings.target,
        )
        if then != (now.calculator, now.factory) or unboxed_ion:
            return
        if self.settings.target.moments is None and physics.get("target.moments") is None:
            self._moments = None
        if self._box is None and not self.substrate:
            box: Any = physics.get("target.box") or "fitted"
            if box == "fitted" or box - _LEAST_GAP >= self._default_box - GAP:
                self._box = box

    @property
    def box(self) -> float | None:
        return None if self.substrate or self._box == "fitted" else self._box or self._default_box

    @property
    def span(self) -> float:
        if self.box is None:
            return math.inf
        return (self.box if self.settings.target.box else max(self.box, self._default_box)) - GAP

    def for_reference(self, frame: Frame) -> Self:
        twin = super().for_reference(frame)
        twin._box = self.box or (GAS_BOX if self.substrate else "fitted")
        return twin

    def atoms(self, frame: Frame, calculator: Any) -> Atoms:
        atoms = super().atoms(frame, calculator)
        if self.box and not frame.pbc.any():
            atoms.positions, atoms.cell = boxed(frame.positions, self.box, frame.purpose == ATOM)
        if self._moments is not None and (moments := self._start(frame, calculator)).any():
            atoms.set_initial_magnetic_moments(moments)
        return atoms

    def _start(self, frame: Frame, calculator: Any) -> Array:
        """Moments whose sum is a possible spin, since a calculator may hold it."""
        start = partial(starting_moments, frame.numbers, self._moments or {}, self.substrate)
        if self.system.spin is not None:
            return start(self.system.spin, others=0)
        total, odd = start(None, others=0).sum(), (frame.numbers.sum() - self.system.charge) % 2
        if _holds_the_spin(calculator) and not self._moments:
            return np.full(len(frame.numbers), odd / len(frame.numbers))
        if frame.pbc.any():
            return start(None, others=0)
        return start(2 * math.floor((total - odd) / 2 + 0.5) + odd, others=0)

    def physics(self) -> dict[str, Any]:
        own: dict[str, Any] = {"target.box": self.box, "target.moments": None}
        if self._moments is not None:
            own |= {"target.moments": "by element"} | self._substrates_moments()
        return super().physics() | own

    def check(self) -> None:
        require_elements("moments", self._moments or {}, self.numbers)
        if self.substrate and self.settings.target.box:
            raise LuciolaError("target.box: a substrate brings its own cell")
