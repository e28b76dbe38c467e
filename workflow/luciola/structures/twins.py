"""Near-identical structures in a data set, and splits that keep them together."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.random import Generator
from scipy.cluster.hierarchy import DisjointSet
from scipy.spatial import KDTree

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import Lattice

TWIN = 0.01  # Å within which all sorted pair distances agree
_MOST_DISTANCES = 3000  # compared of a large structure, evenly through the sorted list


def twin_groups(frames: Sequence[Frame]) -> Array:
    """[frames] a number that a frame shares with its twins, and theirs."""
    by_formula, groups = defaultdict(list), DisjointSet(range(len(frames)))
    for index, frame in enumerate(frames):
        by_formula[np.sort(frame.numbers).tobytes()].append(index)
    for members in by_formula.values():
        distances = np.array([_sorted_distances(frames[index]) for index in members])
        # Means of stretches differ by no more than their entries, so a tree over them misses none.
        parts = np.array_split(distances, min(8, distances.shape[1]), axis=1)
        tree = KDTree(outlines := np.stack([part.mean(1) for part in parts], 1))
        for first, outline in enumerate(outlines):
            near = np.array(tree.query_ball_point(outline, TWIN, p=np.inf))
            near = near[near > first]
            for other in near[np.abs(distances[near] - distances[first]).max(1) <= TWIN]:
                groups.merge(members[first], members[other])
    return np.array([groups[index] for index in range(len(frames))])


def _sorted_distances(frame: Frame) -> Array:
    matrix = Lattice(frame.cell, frame.pbc).between(frame.positions, frame.positions)
    distances = np.sort(matrix[np.triu_indices(len(matrix), len(matrix) > 1)])
    return distances[:: 1 + len(distances) // _MOST_DISTANCES].astype(np.float32)


def folds(groups: Array, count: int, rng: Generator) -> Array:
    """[frames] the fold of each. A group lies in one, and the folds are about the same size."""
    _, member_of, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    fold, loads = np.zeros(len(sizes), int), np.zeros(count)
    shuffled = rng.permutation(len(sizes))
    # Large groups first, but not so strictly that one fold takes all of a kind.
    for group in shuffled[
        np.argsort(-(sizes[shuffled] > len(groups) / count / 4).astype(int), kind="stable")
    ]:
        fold[group] = loads.argmin()
        loads[fold[group]] += sizes[group]
    return fold[member_of]


def held_out(frames: Sequence[Frame], share: float, rng: Generator) -> Array:
    """[frames] of bool. No held-out frame has a twin among the others.

    A relaxation is held out whole, less the frames that have twins outside it.
    """
    twins, count = twin_groups(frames), round(1 / share)
    names = np.array([f.relaxation or f"\n{twin}" for f, twin in zip(frames, twins, strict=True)])
    chosen = folds(names if len(set(names)) >= count else twins, count, rng) == 1
    return chosen & ~np.isin(twins, twins[~chosen])
