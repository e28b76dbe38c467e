"""YAML as users write it, within limits that keep any file cheap."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import yaml

from luciola.errors import LuciolaError

MAX_BYTES, MAX_WRITTEN, MAX_DEPTH = 1_000_000, 30_000, 30
# With aliases written out. A shell may expand `--data` to thousands of paths.
MAX_VALUES, MAX_LETTERS = 300_000, 10_000_000
_TOO_DEEP = f"it is nested beyond the limit of {MAX_DEPTH} levels"


def require_small(root: Any, parts: Callable[[Any], str | Iterable[Any]]) -> None:
    """Aliases count each time that they are used. `parts` gives an item's text or its children."""
    waiting, values, letters = [(root, 0)], 0, 0
    while waiting:
        item, depth = waiting.pop()
        if isinstance(content := parts(item), str):
            letters += len(content)
        else:
            waiting += [(child, depth + 1) for child in content]
        if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if (values := values + 1) + len(waiting) > MAX_VALUES or letters > MAX_LETTERS:
            raise ValueError(
                f"with its aliases written out, it is beyond the limit of {MAX_VALUES:,} values "
                f"and {MAX_LETTERS:,} characters"
            )


def parts_of_value(value: Any) -> str | Iterable[Any]:
    if isinstance(value, dict):
        return [*value, *value.values()]
    return value if isinstance(value, str | list | tuple) else ()


def _parts_of_node(node: yaml.Node) -> str | Iterable[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return node.value


class _Loader(yaml.SafeLoader):
    depth = written = 0

    def compose_node(self, parent: Any, index: Any) -> yaml.Node:
        if (depth := self.depth) > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if self.written >= MAX_WRITTEN:
            raise ValueError(f"it is beyond the limit of {MAX_WRITTEN:,} keys and values")
        self.depth, self.written = depth + 1, self.written + 1
        node = super().compose_node(parent, index)
        self.depth = depth
        return node

    def construct_document(self, node: yaml.Node) -> Any:
        require_small(node, _parts_of_node)  # before merge keys copy what they name
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuses a repeated key, which PyYAML would let erase the first."""
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                problem = f"`{key.value}` is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# YAML 1.1 takes 1e-5 for text, and a calculator would get it as such.
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"^[-+]?\d+\.?\d*[eE][-+]?\d+$"), list("-+0123456789")
)


def parse_yaml(text: str | bytes) -> Any:
    """Raises `ValueError`."""
    if len(text) > MAX_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_BYTES:,} bytes")
    try:
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        raise ValueError(str(error).replace('in "<byte string>", ', "at ")) from None


def read_yaml(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            return parse_yaml(stream.read(MAX_BYTES + 1))
    except (OSError, ValueError) as error:
        raise LuciolaError(f"cannot read {path}: {error}") from None
