import pkgutil
import subprocess
import sys

import numpy as np
import pytest

from helpers import EIGHT, cluster_of, disguise
from luciola import search
from luciola.search.swarm import lattice_starts
from luciola.settings import parse_settings
from luciola.structures import moves, spaces
from luciola.structures.alignment import displacement
from luciola.structures.conditioning import condition, overlapping
from luciola.structures.generation import initial_structures, uniform_starts, varied_start
from luciola.structures.identity import distinct
from luciola.structures.spaces.base import Space


class Sheet(Space):
    """Atoms in the plane z = 0."""

    @classmethod
    def suits(cls, support, system):
        return support is None

    def uniform_start(self, rng, thickness=None):
        return self.pinned(rng.random((len(self), 3)) * self.bond * len(self) ** 0.5)

    def pinned(self, positions):
        return positions * [1, 1, 0]


@pytest.fixture
def sheet(monkeypatch, tmp_path):
    monkeypatch.setattr(spaces, "KINDS", (f"{__name__}:Sheet", *spaces.KINDS))
    config = {"system": {"formula": "Cu5Ag4"}, "target": {"calculator": "emt"}}
    return spaces.make_space(parse_settings(config, tmp_path))


def test_the_first_kind_that_suits_is_taken(sheet):
    kinds = sheet, sheet.with_placed([29, 29]), sheet.alone, cluster_of("O", EIGHT)
    assert [type(space).__name__ for space in kinds] == ["Sheet", "Sheet", "FreeCluster", "OnSlab"]


def test_starts_and_moves_stay_in_a_new_kind_of_space(sheet, rng):
    first = initial_structures(sheet, 3, rng)
    rows = np.sort(sheet.distances(first[0])), np.sort(sheet.distances(first[1]))
    raw = [
        varied_start(sheet, rng),
        moves.move_surface_atoms(sheet, first[0], rng),
        moves.swap_elements(sheet, first[0], rng),
        sheet.twisted(first[0], rng),
        first[0] + displacement(sheet, *first[:2], *rows) / 2,
    ]
    starts = [*first, *uniform_starts(sheet, 3, rng), *lattice_starts(sheet, 3, rng)]
    for positions in [*starts, *condition(sheet, np.array(raw))]:
        assert not positions[:, 2].any()
        assert sheet.is_intact(positions) and not overlapping(sheet, positions, 0.79)


def test_a_new_kind_of_space_tells_isomers_apart(sheet, rng):
    a, b = initial_structures(sheet, 2, rng)
    copy = a[disguise(sheet, rng)[1]][:, [1, 0, 2]] + [1, 2, 0]
    assert distinct(sheet, [a, copy, b, sheet.shaken(b, 0.002, rng)]) == [0, 2]


LIGHT = [each.name for each in pkgutil.iter_modules(search.__path__) if each.name != "relaxation"]


@pytest.mark.parametrize(
    ("code", "heavy"),
    [
        ("import " + ", ".join(f"luciola.search.{name}" for name in LIGHT), "torch"),
        ("from luciola.structures.spaces import space_of; space_of([29])", "scipy.linalg"),
        ("import luciola.structures.slabs", "scipy.linalg"),
    ],
    ids=["search", "spaces", "slabs"],
)
def test_imports_stay_cheap(code, heavy):
    """SciPy itself is quick to load, but its parts are not, and those in use all need linalg."""
    check = f"{code}; import sys; sys.exit({heavy!r} in sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
