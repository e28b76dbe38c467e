"""Vietoris-Rips barcodes, persistent pairwise independence (PPI), and fingerprints of them.

The method is that of Chen, Chen, Weng, Jiang, Wei and Pan (2020). An edge appears when the
filtration parameter equals its length.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
from scipy.spatial.distance import pdist, squareform

from luciola.settings.regression import Topology
from luciola.structures.frame import Array

KINDS = ("beta0", "beta1", "beta2", "ppi")
MAX_ATOMS = 200  # voids cost about the fourth power of the atoms


def barcodes(positions: Array, reach: float = np.inf, dimension: int = 2) -> list[Array]:
    """[bars, 2] births and deaths for each of KINDS. What outlasts `reach` never dies."""
    from ripser import ripser

    distances = pdist(positions)
    pairs = np.column_stack([np.zeros(len(distances)), distances])
    if len(positions) < 2:
        return [np.array([[0, np.inf]] * len(positions)).reshape(-1, 2), pairs, pairs, pairs]
    # Without a threshold ripser finds a tighter one itself, and keeps to its faster dense form.
    bars = ripser(squareform(distances), dimension, distance_matrix=True)["dgms"]
    bars = [np.where(part > reach, np.inf, part)[part[:, 0] <= reach] for part in bars]
    return [*bars, *[pairs[:0]] * (2 - dimension), pairs]


def _counts(bars: Array, letters: str, settings: Topology) -> list[Array]:
    """For each letter, how many bars are born in, persist in, or die in each bin."""
    bins = round(settings.range * settings.resolution)
    # ripser works in single precision, which must not move a bar across the edge of a bin.
    first, last = np.minimum(bars * settings.resolution + 1e-4, bins).astype(int).T
    births, deaths = (np.bincount(index, minlength=bins + 1)[:bins] for index in (first, last))
    counts = {"b": births, "p": (births - deaths).cumsum() + deaths, "d": deaths}
    return [counts[letter] for letter in letters] if letters != "none" else []


def count_bars(bars: Sequence[Array], settings: Topology) -> Array:
    kinds = zip(bars, KINDS, strict=True)
    counts = [c for part, kind in kinds for c in _counts(part, getattr(settings, kind), settings)]
    return np.concatenate(counts)


def fingerprint(
    numbers: Array, positions: Array, elements: Sequence[int], settings: Topology
) -> Array:
    """The counts for all atoms; then each element's, and each pair's distances."""
    dimension = 2 if settings.beta2 != "none" else 1
    parts = [count_bars(barcodes(positions, settings.range, dimension), settings)]
    if settings.by_element and len(elements) > 1:
        for element in elements:
            bars = barcodes(positions[numbers == element], settings.range, dimension)
            parts.append(count_bars(bars, settings))
        for a, b in combinations(elements, 2):
            offsets = positions[numbers == a, None] - positions[numbers == b]
            lengths = np.linalg.norm(offsets, axis=2).ravel()
            parts += _counts(np.column_stack([0 * lengths, lengths]), "d", settings)
    return np.concatenate(parts).astype(np.float32)
