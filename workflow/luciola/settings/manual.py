"""The settings as a list of dotted keys, and as their manual page."""

from collections.abc import Iterator
from typing import Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from luciola.settings.model import Settings
from luciola.settings.programs import OPTIONS
from luciola.settings.section import Section

_HEAD = """\
# Settings

<!-- Generated from workflow/luciola/settings/ by `make docs`. -->

A config is a YAML file. Only `system.formula` and `target.calculator` are required, and a key
left blank takes its default. Units are eV and Å. A *bond length* is the sum of two atoms' radii.

"""


def _section(field: FieldInfo) -> type[Section] | None:
    kinds = (field.annotation, *get_args(field.annotation))
    return next((k for k in kinds if isinstance(k, type) and issubclass(k, Section)), None)


def walk(model: type[Section] = Settings, prefix: str = "") -> Iterator[tuple[str, FieldInfo]]:
    for name, field in model.model_fields.items():
        yield prefix + name, field
        if section := _section(field):
            yield from walk(section, f"{prefix}{name}.")


def reference_page() -> str:
    tables = [f"\n## `target.options` of `{name}`\n\n{_table(m)}" for name, m in OPTIONS.items()]
    return _HEAD + _table(Settings) + "".join(tables)


def _table(model: type[Section]) -> str:
    rows = ["| Key | Default | Meaning |\n|---|---|---|\n"]
    for key, field in walk(model):
        if _section(field) and not field.description:
            continue
        meaning = " ".join((field.description or "").split())
        if get_origin(field.annotation) is Literal:
            meaning += f" One of: {', '.join(f'`{c}`' for c in get_args(field.annotation))}."
        if largest := next((m.le for m in field.metadata if hasattr(m, "le")), None):
            meaning += f" At most {largest:,}."
        shown = type(field.default) in (bool, int, float, str) and field.default != ""
        default = "required" if field.is_required() else f"`{field.default}`" if shown else ""
        rows.append(f"| `{key}` | {default} | {meaning} |\n")
    return "".join(rows)
