"""Searching the text of an output."""

import re
from itertools import pairwise


def pieces(text: str, start: str) -> list[str]:
    """The text before the first line that holds `start`, and then from each such line on."""
    cuts = (text.rfind("\n", 0, m.start()) + 1 for m in re.finditer(start, text, re.MULTILINE))
    return [text[a:b] for a, b in pairwise([0, *dict.fromkeys(cuts), len(text)])]


def first(pattern: str, text: str) -> str:
    """What the pattern's group holds, with single spaces; empty if it is not found."""
    match = re.search(pattern, text, re.MULTILINE)
    return " ".join(match[match.re.groups].split()) if match else ""


def last(pattern: str, text: str) -> str:
    """As `first`, but with the spaces as they are."""
    return "".join(re.findall(pattern, text, re.MULTILINE)[-1:])
