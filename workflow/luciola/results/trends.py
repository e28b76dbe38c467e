"""A sweep's table and figures."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from matplotlib.figure import Figure

from luciola.results.report.figures import new_plot
from luciola.results.stability import Stability
from luciola.results.tables import Row, Table

_LEGEND = 8  # entries at most


def sweep_table(stability: Stability, rows: list[Row]) -> Table:
    """`rows` describe each formula's search and its lowest isomer."""
    shown = {
        "formula": ("formula", ""),
        "energy": ("lowest energy (eV)", ".4f"),
        "point_group": ("point group", ""),
        "converged": ("verified minimum", ""),
        "binding_energy": ("binding (eV/atom)", ".4f"),
        "formation_energy": ("formation (eV)", ".3f"),
    }
    columns: dict[str, Mapping[str, Any]] = {"binding_energy": stability.binding}
    if stability.area:
        columns = {"formation_energy": stability.formation}
    for z, differences in stability.second_differences.items():
        key = f"second_difference_{chemical_symbols[z]}"
        columns[key], shown[key] = differences, (f"Δ₂E in {chemical_symbols[z]} (eV)", ".3f")
    for place, key in enumerate(("mixing_energy", "above_hull") * bool(stability.mixing)):
        columns[key] = {formula: pair[place] for formula, pair in stability.mixing.items()}
        shown[key] = f"{key.replace('_', ' ')} (eV/atom)", ".4f"
    for place, key in enumerate(("stable_from", "stable_to") * bool(stability.phases)):
        columns[key] = {formula: span[place] for formula, span in stability.phases.items()}
        shown[key] = f"{key.replace('_', ' ')} Δμ (eV)", ".2f"
    shown |= {"target_calls": ("calls", "d"), "stop_reason": ("stopped by", "")}
    full = [row | {key: of.get(row["formula"]) for key, of in columns.items()} for row in rows]
    return Table(full, shown)


def sweep_figures(stability: Stability) -> dict[str, Figure]:
    figures = {}
    sizes = {int(counts.sum()) for counts in stability.counts.values()}
    if stability.binding and len(sizes) > 1:
        what = "formation" if stability.area else "binding"
        along = np.ptp([*stability.counts.values()], axis=0).argmax()
        figures[f"{what}_energy"] = _against_count(
            stability, stability.binding, stability.elements[along], f"{what} energy (eV/atom)"
        )
    for z, differences in stability.second_differences.items():
        figure = _against_count(stability, differences, z, "second difference (eV)")
        figure.axes[0].axhline(0, color="black", lw=0.7)
        figures[f"second_difference_{chemical_symbols[z]}"] = figure
    if binary := [series for series in stability.alloys if len(stability.varying(series)) == 2]:
        figures["mixing"] = _mixing(stability, binary)
    if stability.phases:
        figures["surface_stability"] = _phases(stability)
    return figures


def _against_count(stability: Stability, values: Mapping[str, float], z: int, label: str) -> Figure:
    """One line for each content of the other elements."""
    lines, column = defaultdict(list), stability.elements.index(z)
    for formula, value in values.items():
        counts = zip(stability.elements, stability.counts[formula], strict=True)
        rest = "".join(f"{chemical_symbols[other]}{n}" for other, n in counts if other != z)
        lines[rest].append((stability.counts[formula][column], value))
    figure, axes = new_plot()
    for rest, points in lines.items():
        axes.plot(*np.transpose(sorted(points)), "o-", markersize=4, label=f"with {rest}")
    if 1 < len(lines) <= _LEGEND:
        axes.legend(frameon=False, fontsize=8)
    axes.set(xlabel=f"{chemical_symbols[z]} atoms", ylabel=label)
    axes.locator_params(axis="x", integer=True)
    return figure


def _mixing(stability: Stability, binary: list[list[str]]) -> Figure:
    figure, axes = new_plot()
    for series in binary:
        column, size = stability.varying(series)[1], stability.counts[series[0]].sum()
        share, excess, above = np.transpose(
            sorted((stability.counts[f][column] / size, *stability.mixing[f]) for f in series)
        )
        symbol = chemical_symbols[stability.elements[column]]
        on = above < 1e-6
        (hull,) = axes.plot(share[on], 1000 * excess[on], "o-", label=f"{symbol} in {size} atoms")
        axes.plot(share[~on], 1000 * excess[~on], "o", color=hull.get_color(), fillstyle="none")
    axes.axhline(0, color="black", lw=0.7)
    axes.set(xlabel="share of the atoms", ylabel="mixing energy (meV/atom)")
    if len(binary) <= _LEGEND:
        axes.legend(frameon=False, fontsize=8)
    return figure


def _phases(stability: Stability) -> Figure:
    assert stability.area
    turns = [low for low, _ in stability.phases.values() if math.isfinite(low)]
    ends = np.array([min([-2, *turns]) - 0.3, max([0, *turns]) + 0.3])
    figure, axes = new_plot()
    scale = 1000 / stability.area
    for energy, count in stability.lines.values():
        axes.plot(ends, scale * (energy - count * ends), color="#ccc", lw=0.8)
    for name, span in stability.phases.items():
        (energy, count), potentials = stability.lines[name], np.clip(span, *ends)
        axes.plot(potentials, scale * (energy - count * potentials), lw=2.5, label=name or "clean")
    axes.axvline(0, color="black", lw=0.7)
    depth = max(-axes.get_ylim()[0], 10)
    axes.set(xlim=ends, ylim=(-depth, 0.6 * depth))
    axes.set(xlabel=f"Δμ of {stability.open_symbol} (eV)", ylabel="free energy (meV/Å²)")
    axes.legend(frameon=False, fontsize=8, loc="lower left")
    return figure
