"""How a search went: the lowest energy against calls, and the model against later labels."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.special import erf

from luciola.results.report.figures import BLUE, ORANGE, new_plot
from luciola.results.tables import Table
from luciola.structures.frame import Frame


def progress_figure(calls: Sequence[Frame]) -> Figure:
    """`calls` are of one formula, and have a label among them."""
    energies = np.array([c.energy if c.is_candidate and not c.error else np.nan for c in calls])
    excess, counts = energies - np.nanmin(energies), np.arange(1, len(calls) + 1)
    figure, axes = new_plot()
    axes.plot(counts, excess, ".", color=BLUE, label="label", rasterized=len(calls) > 2000)
    axes.step(counts, np.fmin.accumulate(excess), where="post", color=ORANGE, label="lowest so far")
    axes.set_yscale("symlog", linthresh=0.1)
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set(xlabel="target calls", ylabel="above the lowest label (eV)", xlim=0, ylim=-0.01)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    return figure


def prediction_figures(calls: Sequence[Frame]) -> dict[str, Figure]:
    """Of the structures that the model chose, as it saw them before their labels were known."""
    chosen = [call for call in calls if call.was_predicted]
    if not chosen:
        return {}
    lowest: dict[bytes, float] = defaultdict(lambda: math.inf)
    for call in filter(lambda call: not call.error, calls):
        lowest[call.numbers.tobytes()] = min(lowest[call.numbers.tobytes()], call.energy)
    zero = np.array([lowest[call.numbers.tobytes()] for call in chosen])
    labels, predicted, sigma, rounds = np.array(
        [(call.energy, call.predicted, call.uncertainty, call.round) for call in chosen]
    ).T
    parity, axes = new_plot()
    axes.axline((0, 0), slope=1, color="black", lw=0.7)
    axes.errorbar(labels - zero, predicted - zero, sigma, fmt="none", ecolor="#bbb", zorder=1)
    dots = axes.scatter(labels - zero, predicted - zero, 14, rounds, zorder=2)
    parity.colorbar(dots, label="round", ticks=MaxNLocator(5, integer=True))
    axes.set(xlabel="later label, above the lowest (eV)", ylabel="prediction ± σ (eV)")
    if not (known := sigma > 0).any():
        return {"predictions": parity}

    scores = np.sort(np.abs(labels - predicted)[known] / sigma[known])
    calibration, axes = new_plot()
    axes.plot([0, 100], [0, 100], color="black", lw=0.7)
    shares = 100 * np.arange(len(scores) + 1) / len(scores)
    axes.step([0, *100 * erf(scores / 2**0.5), 100], [*shares, 100], where="post", color=BLUE)
    axes.text(3, 93, "σ too large")
    axes.text(97, 3, "σ too small", ha="right")
    axes.set(xlabel="labels that an interval should hold (%)", ylabel="labels that it held (%)")
    axes.set_title(f"{np.mean(scores < 1):.0%} of {len(scores)} within σ, for 68%", fontsize=10)
    return {"predictions": parity, "calibration": calibration}


def failure_table(calls: Sequence[Frame]) -> Table:
    """Messages that begin alike, numbers aside, have one cause."""
    causes = defaultdict(list)
    for call in filter(lambda call: call.error, calls):
        causes[re.sub(r"[-+]?\d[\d.e+-]*", "#", call.error)[:80]].append(call)
    rows = [
        {"calls": len(alike), "cause": alike[0].error, "example": alike[0].relaxation}
        for alike in sorted(causes.values(), key=len, reverse=True)
    ]
    shown = {"calls": ("calls", "d"), "cause": ("cause", ""), "example": ("in calculations/", "")}
    return Table(rows, shown)


def time_table(seconds: dict[str, float]) -> Table:
    total = sum(seconds.values()) or 1
    rows = [{"stage": name, "cpu": cpu, "share": cpu / total} for name, cpu in seconds.items()]
    shown = {"stage": ("stage", ""), "cpu": ("CPU seconds", ",.1f"), "share": ("share", ".1%")}
    return Table(rows, shown)
