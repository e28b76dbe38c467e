"""Which labels stand for an isomer: the minima to report, and those still to verify."""

from collections.abc import Sequence

from luciola.structures.cluster import Cluster
from luciola.structures.frame import Array, Frame
from luciola.structures.identity import SAME_ISOMER, Catalogue, distinct

_TIE = 0.01  # eV within which the converged one of two like structures is preferred
_NEARLY_RELAXED = 1.0  # eV/Å; random structures have more, and a new family's first label less
_ROUGHLY_SAME = 1.5 * SAME_ISOMER  # two such labels are further from their minimum, and each other


def _rank(frame: Frame) -> float:
    return frame.energy - _TIE * frame.converged


def is_verification(frame: Frame) -> bool:
    return frame.purpose in ("verify", "probe")


def _superseded(labels: Sequence[Frame]) -> set[str]:
    """Jobs that a later one has taken to convergence, or at least lower."""
    lowest: dict[str, float] = {}
    for label in labels:
        lowest[label.relaxation] = min(label.energy, lowest.get(label.relaxation, label.energy))
    return {
        label.parent
        for label in labels
        if label.parent in lowest and (label.converged or label.energy < lowest[label.parent])
    }


def end_points(labels: Sequence[Frame]) -> list[Frame]:
    """The best frame of each label job that no later one has superseded, lowest first."""
    superseded = _superseded(labels)
    ends: dict[str, Frame] = {}
    for label in sorted(labels, key=_rank):
        if label.is_candidate and label.relaxation not in superseded:
            ends.setdefault(label.relaxation, label)
    return list(ends.values())


def minima(cluster: Cluster, labels: Sequence[Frame]) -> list[Frame]:
    """Distinct ends of relaxations on the target, and the lowest end of all; lowest first.

    Other single points are left out: nothing shows that they are not saddle points.
    """
    ends = [end for n, end in enumerate(end_points(labels)) if n == 0 or is_verification(end)]
    kept = distinct(cluster, (end.positions for end in ends))
    return sorted((ends[index] for index in kept), key=lambda end: end.energy)


def isomers(cluster: Cluster, labels: Sequence[Frame], most: int) -> list[Frame]:
    """The minima, and up to `most` other labels that are nearly relaxed; lowest first."""
    found, superseded, others = minima(cluster, labels), _superseded(labels), list[Frame]()
    starts = [label for label in labels if label.relaxation in superseded]
    known = Catalogue(cluster, (frame.positions for frame in (*found, *starts)))
    for end in end_points(labels):
        if len(others) == most:
            break
        if end.max_force < _NEARLY_RELAXED and not known.matches(end.positions, _ROUGHLY_SAME):
            known.add(end.positions)
            others.append(end)
    return sorted(found + others, key=lambda frame: frame.energy)


def still_to_verify(
    cluster: Cluster, labels: Sequence[Frame], ends: Sequence[Frame], basins: Array, count: int
) -> list[int]:
    """Indices of the unconverged among the `count` best distinct `ends`.

    `basins` holds the ends after relaxation on the surrogate, which shows when two rough
    geometries are one isomer.
    """
    continued = _superseded(labels)
    left = Catalogue(cluster, (old.positions for old in labels if old.relaxation in continued))
    verified = Catalogue(cluster, (end.positions for end in ends if end.converged))
    seen, waiting, isomers = Catalogue(cluster), [], 0
    for index, (end, basin) in enumerate(zip(ends, basins, strict=True)):
        if isomers == count:
            break
        shapes = [end.positions] if end.converged else [end.positions, basin]
        known = [seen] + ([] if is_verification(end) else [left])
        known += [] if end.converged or index == 0 else [verified]
        if any(catalogue.matches(shape) for catalogue in known for shape in shapes):
            continue
        for shape in shapes:
            seen.add(shape)
        isomers += 1
        if not end.converged:
            waiting.append(index)
    return waiting
