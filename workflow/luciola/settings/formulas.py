"""Chemical formulas, and the ranges and lists of them that make a sweep."""

import math
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import product

from ase.data import atomic_numbers
from ase.formula import Formula

MAX_ATOMS = 500
MAX_ELEMENTS = 10
MAX_FORMULAS = 200
HEAVIEST_ELEMENT = 96  # the table of covalent radii ends at curium
_MOST_ENTRIES, _MOST_COMBINATIONS = 2000, 200_000  # that `system.atoms` may choose from
_LONGEST = 200  # characters of a formula
_RANGE = re.compile(r"([A-Z][a-z]?)(\d+)(?:[-–]|\.\.)\1?(\d+)")


def numbers_of(formula: str) -> list[int]:
    return sorted(atomic_numbers[symbol] for symbol in Formula(formula))


def _counts(text: str) -> dict[str, int]:
    if len(text) > _LONGEST:
        raise ValueError(f"a formula is longer than the limit of {_LONGEST} characters")
    try:
        counts = {symbol: n for symbol, n in Formula(text).count().items() if n}
    except ValueError:
        raise ValueError(
            f"{text!r} is not a chemical formula; write symbols with their capitals, "
            "as in Au11, Cu6Ag7 or the sweep Cu10-20"
        ) from None
    for symbol in counts:
        if not 1 <= atomic_numbers.get(symbol, 0) <= HEAVIEST_ELEMENT:
            raise ValueError(f"{symbol} is not an element from H to Cm")
    return counts


def _spelt(counts: dict[str, int]) -> str:
    if not 1 <= sum(counts.values()) <= MAX_ATOMS:
        raise ValueError(f"needs up to {MAX_ATOMS} atoms, not {sum(counts.values())}")
    if len(counts) > MAX_ELEMENTS:
        raise ValueError(f"holds {len(counts)} elements; the limit is {MAX_ELEMENTS}")
    return Formula.from_dict(counts).format("hill")


def normal_formula(text: str) -> str:
    return _spelt(_counts(re.sub(r"\s+", "", text)))


def normal_formulas(text: str) -> str:
    """One formula, or several between commas, each perhaps with ranges."""
    entries = [entry for entry in re.sub(r"\s+", "", text).split(",") if entry] or [""]
    if len(entries) > _MOST_ENTRIES or sum(map(_count, entries)) > _MOST_COMBINATIONS:
        raise ValueError(f"{text} is more than the limit of {MAX_FORMULAS} formulas")
    return ", ".join(e if _RANGE.search(e) else normal_formula(e) for e in entries)


def _count(entry: str) -> int:
    """Of its combinations."""
    spans = _RANGE.findall(entry)
    return math.prod(max(int(last) - int(first) + 1, 0) for _, first, last in spans)


def _combinations(entry: str, atoms: int | None) -> Iterator[dict[str, int]]:
    fixed, found = _counts(_RANGE.sub("", entry)), _RANGE.findall(entry)
    if found and "(" in entry:
        raise ValueError(f"{entry} has both ranges and brackets; list its formulas instead")
    ranges = [range(int(first), int(last) + 1) for _, first, last in found]
    if not all(ranges):
        raise ValueError(f"{entry} has a range that runs backwards")
    for chosen in product(*ranges):
        if atoms in (None, sum(fixed.values()) + sum(chosen)):
            yield _counts(
                "".join(f"{s}{n}" for s, n in fixed.items())
                + "".join(f"{s}{n}" for (s, *_), n in zip(found, chosen, strict=True))
            )


@lru_cache(16)
def expanded(text: str, atoms: int | None, fewest: int) -> tuple[str, ...]:
    """The formulas of `normal_formulas`' text that have `atoms` atoms, and at least `fewest`."""
    formulas: dict[str, None] = {}
    for entry in text.split(", "):
        for counts in _combinations(entry, atoms):
            if sum(counts.values()) >= fewest:
                formulas[_spelt(counts)] = None
            if len(formulas) > MAX_FORMULAS:
                raise ValueError(f"{text} is more than the limit of {MAX_FORMULAS} formulas")
    return tuple(formulas)
