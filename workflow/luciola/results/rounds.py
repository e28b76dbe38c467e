"""A campaign round by round, as numbers and as text."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from luciola.structures.frame import Frame

HEADINGS = ("round", "stage", "calls", "failed", "best energy (eV)", "model error (eV)")


@dataclass(frozen=True)
class RoundSummary:
    round: int
    stage: str
    target_calls: int  # so far
    failed_calls: int  # so far
    best_energy: float | None  # so far; in a sweep, the mean of its formulas'
    model_error: float | None  # mean absolute, of this round's energies before they were known

    def cells(self) -> tuple[str, ...]:
        counts = (self.round, self.stage, self.target_calls, self.failed_calls)
        energies = ("-" if e is None else f"{e:.3f}" for e in (self.best_energy, self.model_error))
        return (*map(str, counts), *energies)


def summarise_rounds(calls: Sequence[Frame]) -> list[RoundSummary]:
    rounds, used, failed, best = [], 0, 0, dict[bytes, float]()
    for index, group in groupby(calls, key=lambda call: call.round):
        members = list(group)
        labels = [call for call in members if not call.error]
        used, failed = used + len(members), failed + len(members) - len(labels)
        for label in filter(lambda label: label.is_candidate, labels):
            formula = label.numbers.tobytes()
            best[formula] = min(label.energy, best.get(formula, label.energy))
        errors = [abs(f.predicted - f.energy) for f in labels if f.was_predicted]
        lowest, error = fmean(best.values()) if best else None, fmean(errors) if errors else None
        rounds.append(RoundSummary(index, members[0].purpose, used, failed, lowest, error))
    return rounds


def text_row(cells: Sequence[str]) -> str:
    return "  ".join(
        cell.rjust(max(len(head), 7)) for cell, head in zip(cells, HEADINGS, strict=True)
    )
