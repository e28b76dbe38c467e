"""Structures as balls and sticks: the data for the page's viewer, and a still picture."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from ase.data import chemical_symbols
from ase.data.colors import jmol_colors
from matplotlib.collections import EllipseCollection, LineCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure

from luciola.results.report.figures import new_figure
from luciola.structures.description import is_planar
from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space, pair_distances

_BONDED = 1.2  # bond lengths
_COLUMNS, _LAYERS = 4, 6


@dataclass(frozen=True)
class Scene:
    caption: str
    numbers: Array
    positions: Array  # [atoms, 3], centred, with z towards the eye
    radii: Array  # of the balls
    colours: Array  # [atoms, 3]
    bonds: Array  # [bonds, 2]

    @classmethod
    def of(cls, caption: str, space: Space, positions: Array) -> Self:
        positions = space.view(positions, is_planar(space, positions))
        atoms = np.arange(len(positions)) % len(space)
        radii, placed = space.radii[atoms], space.placed[atoms]
        near = pair_distances(positions) < _BONDED * (radii[:, None] + radii)
        colours = jmol_colors[space.numbers[atoms]]
        return cls(
            caption,
            space.numbers[atoms],
            positions - positions.mean(0),
            radii * np.where(placed, 0.5, 0.85),
            np.where(placed[:, None], colours, 0.6 + 0.35 * colours),
            np.argwhere(np.triu(near, 1) & placed & placed[:, None]),
        )

    def for_viewer(self) -> dict[str, Any]:
        return {
            "symbols": [chemical_symbols[z] for z in self.numbers],
            "positions": self.positions.round(3).tolist(),
            "radii": self.radii.round(3).tolist(),
            "colours": [to_hex(colour) for colour in self.colours],
            "bonds": self.bonds.tolist(),
        }

    def draw(self, axes: Any, reach: float) -> None:
        """From back to front, in a few slices: an artist for each atom would be slow."""
        points, depth = self.positions[:, :2], self.positions[:, 2]
        layer = (_LAYERS * (depth - depth.min()) / (np.ptp(depth) + 1)).astype(int)
        shade = 1 - 0.35 * (depth.max() - depth) / max(np.ptp(depth), 3)
        for number in np.unique(layer):
            sticks = points[self.bonds[layer[self.bonds].min(1) == number]]
            axes.add_collection(LineCollection([*sticks], colors="#666", lw=1.5, zorder=number))
            balls = np.flatnonzero(layer == number)
            balls = balls[np.argsort(depth[balls])]
            sizes = 2 * self.radii[balls]
            looks = {"facecolors": self.colours[balls] * shade[balls, None], "edgecolors": "#333"}
            place = {"units": "xy", "offsets": points[balls], "offset_transform": axes.transData}
            axes.add_collection(
                EllipseCollection(sizes, sizes, 0, lw=0.5, zorder=number + 0.5, **looks, **place)
            )
        axes.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect=1)
        axes.set_title(self.caption, fontsize=10)


def gallery(scenes: Sequence[Scene]) -> Figure:
    columns, rows = min(len(scenes), _COLUMNS), math.ceil(len(scenes) / _COLUMNS)
    figure = new_figure(2.4 * columns, 2.5 * rows)
    reach = max((np.abs(s.positions[:, :2]).max(1) + s.radii).max() for s in scenes) + 0.1
    panels = figure.subplots(rows, columns, squeeze=False).ravel()
    for axes in panels:
        axes.set_axis_off()
    for axes, scene in zip(panels, scenes, strict=False):
        scene.draw(axes, reach)
    return figure
