"""Figures as the bytes of a file. No window and no global state are involved."""

import io

from matplotlib.figure import Figure


def new_figure(width: float, height: float) -> Figure:
    return Figure((width, height), dpi=130, layout="constrained")


def png(figure: Figure) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", metadata={"Software": None})
    return image.getvalue()
