"""Config files in, settings out, with messages that name the key."""

import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from os import PathLike
from pathlib import Path
from typing import Any

from ase import Atoms
from pydantic import ValidationError
from pydantic.fields import FieldInfo

from luciola.errors import LuciolaError
from luciola.settings.documents import parse_yaml, parts_of_value, read_yaml, require_small
from luciola.settings.manual import walk
from luciola.settings.model import Settings, Surrogate
from luciola.settings.section import Section
from luciola.settings.system import System
from luciola.settings.targets import SecondTarget, Target

_MOST_PROBLEMS, _LONGEST_LINE = 20, 400  # in one message


def load_settings(path: Path, data_paths: Sequence[Path] | None = None) -> Settings:
    """`data_paths` start at the working directory, and replace the file's `data`."""
    data = read_yaml(path)
    if data_paths and isinstance(data, dict):
        data["data"] = [str(entry.absolute()) for entry in data_paths]
    return parse_settings(data or {}, path.absolute().parent)


def settings_from_python(config: Any, has_calculator: bool) -> Settings:
    """From a path or a dict. A calculator object takes the place of the config's method."""
    data, directory = config, Path.cwd()
    if isinstance(config, str | PathLike):
        path = Path(config).expanduser()
        data, directory = read_yaml(path) or {}, path.absolute().parent
    elif isinstance(config, Mapping):  # it may hold paths, tuples and NumPy's numbers
        try:
            require_small(dict(config), parts_of_value)
            data = _as_in_yaml(config)
        except ValueError as error:
            raise LuciolaError(f"the settings are not valid: {error}") from None
    if (
        has_calculator
        and isinstance(data, dict)
        and isinstance(own := data.get("target") or {}, dict)
    ):
        method = ("calculator", "factory", "options", "same_theory")
        data["target"] = {k: v for k, v in own.items() if k not in method} | {
            "calculator": "object"
        }
    return parse_settings(data, directory)


def _as_in_yaml(value: Any, key: str = "") -> Any:
    if isinstance(value, Mapping):
        return {name: _as_in_yaml(v, f"{key}.{name}".lstrip(".")) for name, v in value.items()}
    if isinstance(value, list | tuple):
        return [_as_in_yaml(each, key) for each in value]
    if isinstance(value, Atoms):
        raise ValueError(f"{key}: cannot hold ASE structures; write them to a file, and name that")
    if key == "target" and hasattr(value, "get_forces"):
        raise ValueError("target: cannot hold a calculator object; give it as `calculator=`")
    if isinstance(value, PathLike):
        return str(value)
    return value.tolist() if hasattr(value, "tolist") else value


def parse_settings(data: Any, directory: Path = Path()) -> Settings:
    """Validate a config whose relative paths start at `directory`; report all mistakes."""
    settings = _anchored(_validate(Settings, data, ""), directory)
    settings = _with_plain_formula(_with_sweep_budget(settings))
    for second in settings.rerank.targets:
        second_settings(settings, second)
    # Once more, so that the defaults have the types that a job reads back from settings.json.
    return Settings.model_validate(settings.model_dump())


def _with_sweep_budget(settings: Settings) -> Settings:
    budget = settings.budget
    if "target_calls" in budget.model_fields_set:
        return settings
    calls = budget.target_calls * len(settings.system.formulas)
    calls += sum(reference.calls for reference in settings.references_to_compute)
    return settings.model_copy(update={"budget": budget.model_copy(update={"target_calls": calls})})


def _with_plain_formula(settings: Settings) -> Settings:
    """A range or list that leaves one formula is that formula."""
    if settings.system.is_sweep:
        return settings
    system = settings.system.model_copy(update={"formula": settings.system.formulas[0]})
    return settings.model_copy(update={"system": system})


def second_settings(settings: Settings, second: SecondTarget) -> Settings:
    """The settings with a target of `rerank` in the place of their own."""
    prefix = f"rerank.targets ({second.name})."
    spin = settings.system.spin if second.spin is None else second.spin
    system = _validate(System, dict(settings.system) | {"spin": spin}, prefix)
    target = _validate(Target, second.beside(settings.target), prefix)
    return settings.model_copy(update={"system": system, "target": target})


def _anchored[Model: Section](section: Model, directory: Path) -> Model:
    """With every path made absolute."""

    def anchored(value: Any) -> Any:
        if isinstance(value, Path):
            return (directory / value.expanduser()).resolve()
        if isinstance(value, Section):
            return _anchored(value, directory)
        return [*map(anchored, value)] if isinstance(value, list) else value

    changes: dict[str, Any] = {}
    for name, value in section:
        if (new := anchored(value)) != value:
            changes[name] = new
    return section.model_copy(update=changes)


def parse_options[Model: Section](model: type[Model], settings: Settings) -> Model:
    """`target.options`, for a calculator that has a model of them."""
    return _validate(model, settings.target.options, "target.options.")


def parse_surrogate(assignments: Iterable[str], defaults: Mapping[str, Any]) -> Surrogate:
    """The `surrogate` section from `key=value` words, such as `topology.resolution=5`."""
    data = dict(defaults)
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        *parents, name = key.strip().removeprefix("surrogate.").split(".")
        try:
            section = reduce(lambda part, key: part.setdefault(key, {}), parents, data)
            section[name] = parse_yaml(text or "]")
        except ValueError, TypeError, AttributeError:
            raise LuciolaError(f"cannot read {assignment[:_LONGEST_LINE]!r} as key=value") from None
    return _validate(Surrogate, data, "surrogate.")


def _validate[Model: Section](model: type[Model], data: Any, prefix: str) -> Model:
    try:
        require_small(data, parts_of_value)
        return model.model_validate(data)
    except ValidationError as error:
        keys, problems = dict([*walk(model, prefix), *walk()]), error.errors()
        lines = [_shortened(_explain(each, prefix, keys)) for each in problems[:_MOST_PROBLEMS]]
        lines += [f"and {len(problems) - len(lines)} more"] * (len(problems) > len(lines))
    except ValueError as error:
        lines = [str(error)]
    raise LuciolaError("\n  ".join(["the settings are not valid:", *lines]))


def _shortened(line: str) -> str:
    half = _LONGEST_LINE // 2
    return line if len(line) <= _LONGEST_LINE else f"{line[:half]} … {line[-half:]}"


def unknown_name(name: str, valid: Iterable[str]) -> str:
    """Advice on a name that is not among the valid ones."""
    by_case = {choice.lower(): choice for choice in valid}
    if close := difflib.get_close_matches(name[:100].lower(), by_case, n=1):
        return f"did you mean `{by_case[close[0]]}`?"
    return f"choose from {', '.join(by_case.values())}"


def _explain(problem: Mapping[str, Any], prefix: str, keys: dict[str, FieldInfo]) -> str:
    path = (prefix + ".".join(map(str, problem["loc"]))).removesuffix(".") or "the config"
    match problem["type"]:
        case "extra_forbidden":
            return f"{path}: unknown key; {_nearest_key(path, list(keys))}"
        case "literal_error":
            choices = re.findall(r"'(.*?)'", problem["ctx"]["expected"])
            advice = unknown_name(str(problem["input"]), choices)
            return f"{path}: {problem['input']!r} is not available; {advice}"
        case "missing":
            needed = [k for k, f in keys.items() if k.startswith(f"{path}.") and f.is_required()]
            return f"{', '.join(needed) or path}: required"
        case "value_error":
            return f"{path}: {problem['ctx']['error']}"
        case "model_type":
            return f"{path}: expected `key: value` lines, not {problem['input']!r}"
    return f"{path}: {problem['msg']}, not {problem['input']!r}"


def _nearest_key(path: str, keys: list[str]) -> str:
    section, _, name = re.sub(r"\.\d+\.", ".", path).rpartition(".")
    if misplaced := [key for key in keys if key.rpartition(".")[2] == name]:
        return f"did you mean `{misplaced[0]}`?"
    if section == "target.options" and name.isupper():
        return f"INCAR tags go under `{section}.incar`"
    siblings = [key.rpartition(".")[2] for key in keys if key.rpartition(".")[0] == section]
    return unknown_name(name, siblings)
