"""The landscape map: structures in the latent plane, the agents' paths, and the minima."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from luciola.results.report.figures import new_plot, png
from luciola.structures.frame import Array

_MOST_ARROWS = 6  # of a path: its last ones


@dataclass(frozen=True)
class Landscape:
    """The target's minima come first, lowest first. All energies are the surrogate's."""

    points: Array  # [structures, 2]
    energies: Array  # [structures]
    minima: int
    paths: list[list[int]]

    def table(self) -> str:
        ranks = {index: index + 1 for index in range(self.minima)}
        paths = {index: number for number, path in enumerate(self.paths, 1) for index in path}
        rows = (
            f"{x:.4f},{y:.4f},{energy:.4f},{ranks.get(i, '')},{paths.get(i, '')}\n"
            for i, ((x, y), energy) in enumerate(zip(self.points, self.energies, strict=True))
        )
        return "x,y,predicted_energy,minimum,path\n" + "".join(rows)

    def figure(self, title: str) -> bytes:
        figure, axes = new_plot(7.5, 6)
        excess = self.energies - self.energies[0]
        order = np.argsort(-excess)  # the low ones on top
        highest = max(float(np.percentile(excess, 90)), excess.min() + 0.01)
        x, y = self.points[order].T
        dots = axes.scatter(x, y, c=excess[order], s=12, lw=0, vmax=highest)
        figure.colorbar(dots, extend="max", label="model energy above minimum 1 (eV)")
        arrow = {"arrowstyle": "->", "color": "black", "lw": 0.8, "shrinkA": 1, "shrinkB": 1}
        for number, path in enumerate(self.paths):
            stops = self._stops(path)
            label = None if number else "agents' paths"
            axes.plot(*stops[0], "k*", markersize=7, label=label)
            for start, end in pairwise(stops):
                axes.annotate("", end, start, arrowprops=arrow)
        minima = self.points[: self.minima]
        star = {"markersize": 15, "markerfacecolor": "white", "zorder": 5}
        axes.plot(*minima.T, "r*", label="minima on the target", **star)  # type: ignore[arg-type]
        for rank, point in enumerate(minima, 1):
            axes.annotate(str(rank), point, (8, 6), textcoords="offset points", color="red")
        axes.set(xlabel="latent 1", ylabel="latent 2")
        axes.set_title(title, parse_math=False)
        figure.legend(loc="outside lower center", ncols=2, frameon=False)
        return png(figure)

    def _stops(self, path: list[int]) -> Array:
        """A path's points, without those at which the agent stayed where it was."""
        points = self.points[path]
        moved = np.linalg.norm(np.diff(points, axis=0), axis=1) > 0.01 * np.ptp(self.points)
        return points[np.append(moved, True)][-_MOST_ARROWS - 1 :]
