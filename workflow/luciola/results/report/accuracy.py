"""Errors of predictions, as numbers and as a parity plot."""

import math
from typing import Any

import numpy as np

from luciola.results.report.figures import new_figure, png
from luciola.structures.frame import Array


def errors(labels: Array, predictions: Array) -> dict[str, float | None]:
    """R² and Pearson's coefficient are None where nothing varies."""
    mse = float(np.mean((predictions - labels) ** 2))
    varies = min(labels.std(), predictions.std()) > 1e-12
    return {
        "MAE": float(np.abs(predictions - labels).mean()),
        "MSE": mse,
        "RMSE": math.sqrt(mse),
        "R2": 1 - mse / float(labels.var()) if labels.std() > 1e-12 else None,
        "PCC": float(np.corrcoef(labels, predictions)[0, 1]) if varies else None,
    }


def in_words(numbers: dict[str, float | None]) -> str:
    return "  ".join(f"{k} {'-' if v is None else f'{v:.4g}'}" for k, v in numbers.items())


def draw_parity(axes: Any, title: str, labels: Array, predictions: Array) -> None:
    axes.plot(labels, predictions, ".", markersize=4, alpha=0.5, rasterized=True)
    axes.axline((labels.mean(), labels.mean()), slope=1, color="black", lw=0.7)
    axes.locator_params(nbins=4)
    rmse = errors(labels, predictions)["RMSE"]
    axes.set(title=f"{title}: RMSE {rmse:.3g}", xlabel="label", ylabel="prediction")


def parity_plot(quantities: dict[str, tuple[Array, Array]]) -> bytes:
    figure = new_figure(4.5 * len(quantities), 4.3)
    panels = figure.subplots(1, len(quantities), squeeze=False)[0]
    for axes, (name, pair) in zip(panels, quantities.items(), strict=True):
        draw_parity(axes, name, *pair)
    return png(figure)
