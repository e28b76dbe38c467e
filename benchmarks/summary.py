"""The tables and success curves of docs/benchmarks.md, from the runs in results/."""

import argparse
import csv
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from matplotlib.figure import Figure

from problems import PEER_RUNS, PROBLEMS, RUNS, TOLERANCE

PEERS = ("BEACON", "GOFEE")
OURS = "default", 1


@dataclass(frozen=True)
class Run:
    calls: int
    found: bool  # otherwise it was cut off after those calls
    rounds: int = 0
    matched: bool = False

    def __str__(self) -> str:
        return f"{'' if self.found else '>'}{self.calls}"


Runs = dict[tuple[str, str, int], list[Run]]  # by problem, variant or peer, and batch


def read_runs(table: Path) -> Runs:
    runs = defaultdict(list)
    for row in sorted(csv.DictReader(table.read_text().splitlines()), key=lambda r: int(r["seed"])):
        found, matched = float(row["excess"]) <= TOLERANCE, row["matched"] == "1"
        run = Run(int(row["calls"]), found, int(row["rounds"]), matched)
        runs[row["problem"], row["variant"], int(row["batch"])].append(run)
    for row in csv.DictReader(PEER_RUNS.read_text().splitlines()):
        runs[row["problem"], row["peer"], 1].append(Run(int(row["calls"]), row["found"] == "1"))
    return runs


def calls(runs: list[Run]) -> float:
    return median(run.calls for run in runs)


def is_lower_bound(runs: list[Run]) -> bool:
    return median(run.calls if run.found else np.inf for run in runs) != calls(runs)


def line(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|")


def against_peers(runs: Runs) -> None:
    ratios = {}
    for name in PROBLEMS:
        if not (ours := runs[name, *OURS]):
            continue
        ratio, peers = "", [runs[name, peer, 1] for peer in PEERS]
        if peers[0]:
            best = min(filter(None, peers), key=calls)
            ratios[name] = calls(ours) / calls(best)
            ratio = f"{'≤ ' * is_lower_bound(best)}{ratios[name]:.2f}"
        matched = f"{sum(run.matched for run in ours)}/{len(ours)}"
        lists = (" ".join(map(str, some)) for some in (ours, *peers))
        line(name, f"**{calls(ours):g}**", next(lists), matched, *lists, ratio)
    held_out = [name for name in ratios if not PROBLEMS[name].tuned]
    for title, names in (
        ("all", ratios),
        ("held out", held_out),
        ("tuned", ratios.keys() - held_out),
    ):
        print(f"geometric mean, {title}: {geometric_mean(ratios[name] for name in names):.2f}")
    small = [r for n, p in PROBLEMS.items() if len(p.minimum) <= 26 for r in runs[n, *OURS]]
    print(f"up to 26 atoms: {sum(run.found for run in small)} of {len(small)} runs succeed")


def batches(runs: Runs) -> None:
    sizes = sorted({batch for (_, _, batch), some in runs.items() if some})
    names = [name for name in PROBLEMS if all(runs[name, "default", size] for size in sizes)]
    medians = np.array(
        [
            [(median(run.rounds for run in some), calls(some)) for some in row]
            for row in ([runs[name, "default", size] for size in sizes] for name in names)
        ]
    )
    line("batch", *sizes)
    for name, row in zip(names, medians, strict=True):
        line(name, *(f"{rounds:g}, {count:g}" for rounds, count in row))
    means = np.exp(np.log(medians / medians[:, :1]).mean(0))
    line("Ratio, geometric mean", *(f"{rounds:.2f}, {count:.1f}" for rounds, count in means))


def variants(runs: Runs) -> None:
    for (name, variant, batch), some in sorted(runs.items()):
        if some and variant not in ("default", *PEERS):
            ratio = calls(some) / calls(runs[name, "default", batch])
            line(name, variant, f"{calls(some):g}", " ".join(map(str, some)), f"{ratio:.2f}")


def success_curves(runs: Runs) -> Figure:
    figure, budgets = Figure((11, 7.5), layout="constrained"), np.arange(1, 251)
    panels = figure.subplots(4, 4, sharex=True, sharey=True).ravel()
    for axes, (name, problem) in zip(panels, PROBLEMS.items(), strict=False):
        for colour, who in enumerate(("default", *PEERS)):
            some = runs[name, who, 1]
            # A curve ends where nothing more is known.
            known = budgets <= max((r.calls for r in some if not r.found), default=np.inf)
            shares = [
                sum(r.found and r.calls <= n for r in some) / len(some)
                for n in budgets[known]
                if some
            ]
            label = "Luciola" if who == "default" else who
            axes.step(budgets[: len(shares)], shares, where="post", c=f"C{colour}", label=label)
        axes.set_title(name + ("" if problem.tuned else " (held out)"), fontsize=10)
    panels[0].set(xscale="log", ylim=(-0.05, 1.05))
    for axes in panels[len(PROBLEMS) :]:
        axes.set_axis_off()
    panels[-1].legend(*panels[0].get_legend_handles_labels(), loc="center")
    figure.supxlabel("Target calls")
    figure.supylabel("Share of runs that have succeeded")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=RUNS)
    parser.add_argument("--figure", type=Path, default=Path("docs/figures/success.png"))
    args = parser.parse_args()
    runs = read_runs(args.table)
    for table in (against_peers, batches, variants):
        table(runs)
        print()
    success_curves(runs).savefig(args.figure, dpi=80)


if __name__ == "__main__":
    main()
