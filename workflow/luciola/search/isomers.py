"""Which labels stand for an isomer, and which of those are verified minima."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from luciola.settings.model import Verification
from luciola.structures.frame import SPLITS, Frame
from luciola.structures.identity import SAME_ISOMER, Catalogue
from luciola.structures.spaces.base import Space

TIE = 0.01  # eV; two energies that are closer may be those of one minimum
_ONE_FLOPPY_MINIMUM = 3 * SAME_ISOMER


def accepted(calls: Iterable[Frame], asked: Verification) -> list[Frame]:
    """The labels among the calls; converged only if they meet these thresholds too."""

    def falls_short(call: Frame) -> bool:
        return call.max_force > asked.fmax + call.force_noise or call.to_gain > asked.tolerance

    return [
        replace(call, converged=False) if call.converged and falls_short(call) else call
        for call in calls
        if not call.error
    ]


def job_ends(labels: Sequence[Frame]) -> dict[str, Frame]:
    """By label job: the call at which it came to an end, or else its lowest."""
    ends: dict[str, Frame] = {}
    for label in sorted(labels, key=lambda f: (not (f.converged or f.ending), f.energy)):
        if label.is_candidate:
            ends.setdefault(label.relaxation, label)
    return ends


def is_continued(end: Frame, later: Frame) -> bool:
    """Whether a verification that began at `end` has taken its place."""
    finished = later.converged or later.ending
    return later.energy < end.energy + (2 * TIE if finished else 0)


def end_points(labels: Sequence[Frame]) -> list[Frame]:
    """The ends of the jobs that no later one has continued, lowest first."""
    ends = job_ends(labels)
    continued = {
        later.parent
        for later in ends.values()
        if later.parent in ends and is_continued(ends[later.parent], later)
    }
    kept = (end for name, end in ends.items() if name not in continued)
    return sorted(kept, key=lambda end: end.energy - TIE * end.converged)


def minima(space: Space, labels: Sequence[Frame]) -> list[Frame]:
    """The distinct verified minima, lowest first."""
    found, shapes = list[Frame](), Catalogue(space)
    for label in sorted(labels, key=lambda label: label.energy):
        if not (label.converged and label.is_candidate) or shapes.matches(label.positions):
            continue
        # Along a soft mode two relaxations into one minimum stop well apart.
        alike = shapes.matches(label.positions, _ONE_FLOPPY_MINIMUM)
        tie = TIE / 2 + label.force_noise / 4
        if not any(label.energy - found[index].energy < tie for index in alike):
            found.append(label)
            shapes.add(label.positions)
    return found


def answer(space: Space, labels: Sequence[Frame]) -> list[Frame]:
    """The minima, or while there is none the lowest point."""
    return minima(space, labels) or end_points(labels)[:1]


def isomers(space: Space, labels: Sequence[Frame], others: Collection[str]) -> list[Frame]:
    """The answer, and then the unverified labels with these names, each lowest first."""
    first = answer(space, labels)
    rest = [f for f in labels if f.name in others and not f.converged and f not in first]
    return first + sorted(rest, key=lambda label: label.energy)


def split(labels: Sequence[Frame]) -> Frame | None:
    """The lowest point at which the cluster fell apart, if no verified minimum is lower."""
    ends = (label for label in labels if label.converged or label.ending == SPLITS)
    lowest = min(ends, key=lambda end: end.energy, default=None)
    return lowest if lowest and lowest.ending else None
