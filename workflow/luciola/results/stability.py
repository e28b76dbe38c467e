"""What a sweep's lowest energies say: binding, magic sizes, mixing, and a surface's phases."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import chemical_symbols
from scipy.optimize import linprog

from luciola.settings.formulas import numbers_of
from luciola.settings.reservoirs import GASES, needed_references
from luciola.settings.system import System
from luciola.structures.frame import Array

_MAGIC = 0.05  # eV that a second difference must reach, to stand out from unconverged energies


@dataclass(frozen=True)
class Stability:
    """Results are by formula, and leave out those for which they are not defined."""

    system: System
    energies: Mapping[str, float]  # the lowest of each formula that has a label
    references: Mapping[str, float | None]
    area: float | None = None  # Å² of a substrate's cell

    @cached_property
    def elements(self) -> list[int]:
        return sorted(set(self.system.numbers))

    @cached_property
    def counts(self) -> dict[str, Array]:
        return {f: np.bincount(numbers_of(f), minlength=119)[self.elements] for f in self.energies}

    @cached_property
    def _zero(self) -> tuple[Array, float]:
        """The energy of each element's atom in its reference, and of the bare slab; or NaN."""
        each = [
            math.nan if (energy := self.references[r.name]) is None else energy / r.atoms
            for r in needed_references(self.system)
        ]
        return np.array(each[: len(self.elements)]), sum(each[len(self.elements) :])

    @cached_property
    def formation(self) -> dict[str, float]:
        """From isolated atoms; on a substrate, from the clean slab and the reservoirs."""
        atoms, slab = self._zero
        values = {
            f: self.energies[f] - slab - float(n[n > 0] @ atoms[n > 0])
            for f, n in self.counts.items()
        }
        return {formula: value for formula, value in values.items() if math.isfinite(value)}

    @cached_property
    def binding(self) -> dict[str, float]:
        return {f: energy / int(self.counts[f].sum()) for f, energy in self.formation.items()}

    @cached_property
    def second_differences(self) -> dict[int, dict[str, float]]:
        """E(n + 1) + E(n − 1) − 2 E(n), by the element whose count n is."""
        known = {tuple(n): self.energies[formula] for formula, n in self.counts.items()}
        atoms, slab = self._zero
        steps = np.eye(len(self.elements), dtype=int)
        if self.area:
            known[(0,) * len(steps)] = slab
        elif not self.system.charge:
            known |= {tuple(step): atom for step, atom in zip(steps, atoms, strict=True)}
        result = defaultdict[int, dict[str, float]](dict)
        for z, step in zip(self.elements, steps, strict=True):
            for formula, n in self.counts.items():
                beside = sum(known.get(tuple(n + sign * step), math.nan) for sign in (-1, 1))
                if math.isfinite(beside):
                    result[z][formula] = beside - 2 * self.energies[formula]
        return dict(result)

    @cached_property
    def magic(self) -> list[str]:
        """Formulas that are more stable than their neighbours along every element, best first."""
        differences = self.second_differences.values()
        least = {f: min((d[f] for d in differences if f in d), default=0) for f in self.energies}
        return sorted((f for f in least if least[f] > _MAGIC), key=lambda f: -least[f])

    @cached_property
    def alloys(self) -> list[list[str]]:
        """Series of one size, and the same gas atoms, that run between end members."""
        series, gas = defaultdict(list), np.isin(self.elements, GASES)
        for formula, n in self.counts.items():
            series[n.sum(), *n[gas]].append(formula)
        return [each for each in series.values() if 1 < len(self._ends(each)) < len(each)]

    def varying(self, series: list[str]) -> Array:
        """Indices of the elements whose counts differ."""
        return np.flatnonzero(np.ptp([self.counts[f] for f in series], axis=0))

    def _ends(self, series: list[str]) -> list[str]:
        """For each element the formula that is richest in it, if those span the series."""
        varying = self.varying(series)
        ends = [max(series, key=lambda f: self.counts[f][element]) for element in varying]
        spanning = ends and np.linalg.matrix_rank([self.counts[f] for f in ends]) == len(ends)
        return ends if spanning else []

    @cached_property
    def mixing(self) -> dict[str, tuple[float, float]]:
        """Per atom: the energy above the end members' plane, and above the convex hull."""
        result = {}
        for series in self.alloys:
            ends, counts = self._ends(series), np.array([self.counts[f] for f in series])
            corners = [self.counts[f] for f in ends]
            plane = np.linalg.lstsq(corners, [self.energies[f] for f in ends])[0]
            excess = ([self.energies[f] for f in series] - counts @ plane) / counts[0].sum()
            for formula, n, own in zip(series, counts, excess, strict=True):
                hull = linprog(excess, A_eq=counts.T, b_eq=n).fun
                result[formula] = round(float(own), 9) + 0.0, round(max(float(own - hull), 0.0), 9)
        return result

    @cached_property
    def open_element(self) -> int:
        """Whose chemical potential varies over a surface: oxygen, another gas, or the first."""
        return min(self.elements, key=lambda z: (z != 8, z not in GASES))

    @property
    def open_symbol(self) -> str:
        return chemical_symbols[self.open_element]

    @cached_property
    def lines(self) -> dict[str, tuple[float, int]]:
        """A surface's free energy is a − n Δμ for each cell. The clean one's name is empty."""
        if not self.area or not self.formation:
            return {}
        column = self.elements.index(self.open_element)
        lines = {f: (energy, int(self.counts[f][column])) for f, energy in self.formation.items()}
        return {"": (0.0, 0)} | lines

    @cached_property
    def phases(self) -> dict[str, tuple[float, float]]:
        """The range of Δμ in which each line is the lowest, from poor to rich."""
        result = {}
        for name, (energy, count) in self.lines.items():
            others = self.lines.values()
            low = max([-math.inf, *((energy - e) / (count - n) for e, n in others if n < count)])
            high = min([math.inf, *((e - energy) / (n - count) for e, n in others if n > count)])
            if low < high and not any(n == count and e < energy for e, n in others):
                result[name] = low, high
        return dict(sorted(result.items(), key=lambda item: item[1]))
