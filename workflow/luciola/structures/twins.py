"""Near-identical structures in a data set, and splits that keep them together."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import scipy
from numpy.random import Generator

from luciola.structures.frame import Array, Frame
from luciola.structures.lattice import Lattice

TWIN = 0.01  # Å within which all sorted pair distances agree
_MOST_DISTANCES = 3000  # compared of a large structure, evenly through the sorted list


def twin_groups(frames: Sequence[Frame]) -> Array:
    """[frames] a number that a frame shares with its twins, and theirs."""
    by_formula, groups = defaultdict(list), np.arange(len(frames))
    for index, frame in enumerate(frames):
        by_formula[np.sort(frame.numbers).tobytes()].append(index)
    for members in by_formula.values():
        distances = np.array([_sorted_distances(frames[index]) for index in members])
        # Means of stretches differ by no more than their entries, so a tree over them misses none.
        parts = np.array_split(distances, min(8, distances.shape[1]), axis=1)
        tree = scipy.spatial.KDTree(outlines := np.stack([part.mean(1) for part in parts], 1))
        own = groups[members]
        for first, outline in enumerate(outlines):
            near = np.array(tree.query_ball_point(outline, TWIN, p=np.inf, return_sorted=False))
            near = near[own[near] != own[first]]
            if len(twins := near[np.abs(distances[near] - distances[first]).max(1) <= TWIN]):
                own[np.isin(own, own[twins])] = own[first]
        groups[members] = own
    return groups


def families(frames: Sequence[Frame], twins: Array, least: int) -> Array:
    """[frames] a name for each one's relaxation, or else its twins; at `least` so many names."""
    names = np.array([f.relaxation or f"\n{twin}" for f, twin in zip(frames, twins, strict=True)])
    return names if len(set(names)) >= least else twins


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


def hold_out(frames: Sequence[Frame], share: float, rng: Generator) -> tuple[Array, Array]:
    """Masks of the training and the test frames.

    A relaxation is held out whole. Those of its frames that have a twin in training are in neither.
    """
    twins, count = twin_groups(frames), round(1 / share)
    held = folds(families(frames, twins, count), count, rng) == 1
    return ~held, held & ~np.isin(twins, twins[~held])
