"""The one box that all of a campaign's clusters are computed in."""

import math

import numpy as np

from luciola.settings import Settings
from luciola.settings.formulas import numbers_of
from luciola.structures.frame import Array
from luciola.structures.spaces import make_space
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate

GAP = 10.0  # Å between a cluster and its images
GAS_BOX = 14.0  # Å, for the references of a surface
_UNEVEN = 0.0, 0.5, 1.0  # Å added to the edges


def default_box(settings: Settings, substrate: Substrate | None) -> float:
    """The edge of a cube with room for flat and prolate isomers, and the gap."""
    whole = make_space(settings, substrate)
    spaces = (whole.with_placed(numbers_of(formula)) for formula in settings.system.formulas)
    return float(math.ceil(max(map(_longest, spaces)) + GAP))


def _longest(space: Space) -> float:
    chain = 1.15 * space.bond * (len(space) - 1) + 1
    return min(chain, max(space.bond * (1.2 * len(space) ** (1 / 3) + 1.7), 10))


def boxed(positions: Array, box: float, uneven: bool = False) -> tuple[Array, Array]:
    """The centred positions and the cell. An `uneven` one lets an atom lose its spherical shape."""
    edges = box + uneven * np.array(_UNEVEN)
    return positions + edges / 2 - (positions.min(0) + positions.max(0)) / 2, np.diag(edges)
