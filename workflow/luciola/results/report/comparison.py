"""Search algorithms side by side: NARA's figures 4B and 4C, and success curves."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from luciola.results.report.figures import new_figure, png
from luciola.structures.frame import Array

_LOOKS = {
    "firefly": ("firefly", "#d55e00"),
    "basin_hopping": ("single basin hopping", "#0072b2"),
    "parallel_basin_hopping": ("parallel basin hopping", "#009e73"),
    "firefly_extra_moves": ("firefly with extra moves", "#5d3a9b"),
}


def _finite(value: float) -> float | None:
    return round(float(value), 5) if math.isfinite(value) else None


@dataclass(frozen=True)
class Comparison:
    energies: dict[str, Array]  # by algorithm, [replicates, relaxations]; infinite if not intact
    agents: int
    tolerance: float

    @cached_property
    def minimum(self) -> float:
        return float(min(runs.min() for runs in self.energies.values()))

    @cached_property
    def excess(self) -> dict[str, Array]:
        """[replicates, generations] the lowest energy so far, above the minimum."""
        return {
            name: np.minimum.accumulate(runs, 1)[:, self.agents - 1 :: self.agents] - self.minimum
            for name, runs in self.energies.items()
        }

    def numbers(self) -> dict[str, Any]:
        def row(excess: Array) -> dict[str, Any]:
            reached = excess <= self.tolerance
            needed = np.where(reached[:, -1], self.agents * (reached.argmax(1) + 1), np.inf)
            return {
                "runs": len(excess),
                "successes": int(reached[:, -1].sum()),
                "median_relaxations": _finite(np.median(needed)),
                "mean_excess": [*map(_finite, excess.mean(0))],
                "std_excess": [*map(_finite, excess.std(0))],
                "success_rate": [*map(_finite, reached.mean(0))],
            }

        return {
            "minimum": _finite(self.minimum),
            "tolerance": self.tolerance,
            "relaxations_per_generation": self.agents,
            "algorithms": {name: row(excess) for name, excess in self.excess.items()},
        }

    def figure(self) -> bytes:
        figure = new_figure(12, 4)
        single, parallel, success = figure.subplots(1, 3)
        for name, excess in self.excess.items():
            label, colour = _LOOKS[name]
            mean, spread, generations = excess.mean(0), excess.std(0), np.arange(excess.shape[1])
            relaxations = self.agents * (generations + 1)
            panels = [(single, relaxations)] * (name != "parallel_basin_hopping")
            panels += [(parallel, generations)] * (name != "basin_hopping")
            for axes, x in panels:
                axes.plot(x, mean, "o-", color=colour, markersize=3)
                axes.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.15, lw=0)
            rate = 100 * (excess <= self.tolerance).mean(0)
            success.step(relaxations, rate, where="post", color=colour, label=label)
        above = "lowest so far, above the minimum (eV)"
        single.set(title="Against one walker", xlabel="local relaxations", ylabel=above, ylim=0)
        parallel.set(title=f"From the same {self.agents} starts", xlabel="generation", ylim=0)
        parallel.locator_params(axis="x", integer=True)
        success.set(title=f"Within {self.tolerance:g} eV", xlabel="local relaxations")
        success.set(ylabel="runs (%)", ylim=(-2, 102))
        figure.legend(loc="outside lower center", ncols=4, frameon=False)
        return png(figure)
