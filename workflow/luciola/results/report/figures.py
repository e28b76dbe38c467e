"""Figures as the bytes of a file. No window and no global state are involved."""

import io
from pathlib import Path
from typing import Any

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, UnidentifiedImageError

BLUE, ORANGE = "#0072b2", "#d55e00"
_DPI = 130
# The same figure gives the same bytes, and no matplotlibrc brings back a layout engine.
_STYLE: Any = {"svg.hashsalt": "luciola", "figure.autolayout": False}
_STYLE |= {"figure.constrained_layout.use": False}


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=_DPI, layout="constrained")


def new_plot(width: float = 5, height: float = 3.6) -> tuple[Figure, Axes]:
    figure = new_figure(width, height)
    return figure, figure.subplots()


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()


def is_our_png(path: Path) -> bool:
    """Ours state this resolution and nothing else, whereas programs sign theirs."""
    try:
        with Image.open(path, formats=["PNG"]) as image:
            return [*image.info] == ["dpi"] and round(image.info["dpi"][0]) == _DPI
    except UnidentifiedImageError:
        return False


def svg(figure: Figure) -> bytes:
    """It leaves the figure laid out, so that a PNG after it is drawn only once."""
    for axes in figure.axes:
        if not axes.axison:  # to place a title, matplotlib would still make and measure ticks
            axes.yaxis.set_visible(False)
    image = io.BytesIO()
    with rc_context(_STYLE):
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
        figure.set_layout_engine(None)  # "none" leaves a placeholder, which costs a dry run
    return image.getvalue()
