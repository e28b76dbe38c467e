"""Figures as the bytes of a file. No window and no global state are involved."""

import io
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure
from PIL import Image, UnidentifiedImageError

BLUE, ORANGE = "#0072b2", "#d55e00"
_DPI = 130


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=_DPI, layout="constrained")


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
    image = io.BytesIO()
    with rc_context({"svg.hashsalt": "luciola"}):  # the same figure gives the same bytes
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    figure.set_layout_engine("none")  # it is laid out now, which takes half of the time
    return image.getvalue()
