"""A cross-validation's figures: the data, the first model, its features, and all models."""

from typing import Any

import numpy as np

from luciola.results.report.accuracy import draw_parity, errors
from luciola.results.report.figures import new_figure, png
from luciola.structures.frame import Array

Runs = dict[tuple[str, str], dict[str, Array]]  # by model and split


def validation_figure(energies: Array, outliers: Array, runs: Runs) -> bytes:
    figure = new_figure(15, 9)
    (data, training, test), (shap, boxes, bars) = figure.subplots(2, 3)
    (model, split), first = next(iter(runs.items()))
    data.hist([energies, outliers], 50, stacked=True, log=True, label=["used", "outliers"])
    data.set(title="The data", xlabel="energy (eV)", ylabel="structures")
    data.legend()
    known, title = np.isfinite(first["fitted"]), f"{model}, training labels of one fold"
    draw_parity(training, title, energies[known], first["fitted"][known])
    draw_parity(test, f"{model}, held out, {split} folds", energies, first["predicted"])
    if "shap" in first:
        _draw_shap(shap, first["shap"], first["features"])
    else:
        shap.set_axis_off()

    models, splits = ([*dict.fromkeys(side)] for side in zip(*runs, strict=True))
    misses = [runs[name, split]["predicted"] - energies for name in models]
    boxes.boxplot(misses, whis=(10, 90), flierprops={"markersize": 2})
    boxes.set_xticks(range(1, len(models) + 1), models, rotation=40, ha="right")
    boxes.set(title=f"Held-out errors, {split} folds", ylabel="eV")
    for number, name in enumerate(splits):
        heights = [errors(energies, runs[m, name]["predicted"])["RMSE"] for m in models]
        drawn = bars.bar(np.arange(len(models)) + 0.4 * number, heights, 0.4, label=f"{name} folds")
        bars.bar_label(drawn, fmt="%.2f", fontsize=7)
    bars.set_xticks(np.arange(len(models)) + 0.2, models, rotation=40, ha="right")
    bars.set(title="Pooled RMSE", ylabel="eV")
    bars.legend()
    return png(figure)


def _draw_shap(axes: Any, shap: Array, features: Array) -> None:
    order = np.abs(shap).mean(0).argsort()[-20:]
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(shap))
    for row, feature in enumerate(order):
        ranks = features[:, feature].argsort().argsort()
        axes.scatter(shap[:, feature], row + jitter, 3, ranks, cmap="coolwarm", rasterized=True)
    axes.set_yticks(range(len(order)), [f"λ{feature + 1}" for feature in order])
    axes.set(title="SHAP values (red: a high eigenvalue)", xlabel="eV")
