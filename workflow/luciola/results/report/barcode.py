"""A structure's barcodes, one panel for each kind of bar."""

from collections.abc import Sequence

import numpy as np

from luciola.results.report.figures import new_figure, png
from luciola.structures.frame import Array

_PANELS = {"β₀": "#5d3a9b", "β₁": "#0072b2", "β₂": "#e69f00", "PPI": "#009e73"}


def barcode_plot(bars: Sequence[Array], reach: float) -> bytes:
    figure = new_figure(6, 6)
    panels = figure.subplots(len(_PANELS), sharex=True)
    for axes, (name, colour), part in zip(panels, _PANELS.items(), bars, strict=True):
        births, deaths = np.minimum(part[np.lexsort(part.T)], reach).T
        axes.barh(np.arange(len(part)), deaths - births, 0.7, births, color=colour)
        axes.set(ylabel=name, yticks=[], xlim=(0, reach), ylim=(-1, max(len(part), 4)))
    panels[-1].set_xlabel("filtration parameter (Å)")
    return png(figure)
