"""Candidates that show whether a cluster would rather fall apart.

The search keeps only intact structures, and so would never label the lowest ones of such a cluster.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from luciola.search.searcher import Searcher
from luciola.structures.conditioning import join_fragments
from luciola.structures.description import fragments
from luciola.structures.frame import Array, Frame

_WAYS = 2  # of splitting, in a round
_MOST_LABELS = 3  # of one way


def barely_held(searcher: Searcher, labels: Sequence[Frame]) -> list[Array]:
    """For the best ways in which agents split: the pieces, slid back to the edge of contact.

    A way gets one label, and more only while the model puts it below all labels.
    """
    space, found = searcher.space, dict[tuple[str, ...], Array]()
    broken = sum(searcher.broken[1:], searcher.broken[0])
    if not len(broken):
        return []
    labels = [label for label in labels if label.is_candidate]
    seen = Counter(fragments(space, label.positions) for label in labels)
    lowest = min((label.energy for label in labels), default=np.inf)
    for index in np.argsort(broken.lower_confidence_bound(searcher.exploration)):
        if len(found) == _WAYS or space.is_whole(positions := broken.positions[index]):
            continue
        held = space.settled(join_fragments(space, positions, barely=True))
        way = fragments(space, held)
        allowed = _MOST_LABELS if broken.energies[index] < lowest else 1
        if seen[way] < allowed and space.is_intact(held):
            found.setdefault(way, held)
    return [*found.values()]
