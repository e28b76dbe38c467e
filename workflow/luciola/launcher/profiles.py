"""Snakemake profiles: where they are, and what they ask for each rule."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from luciola.errors import LuciolaError
from luciola.launcher.layout import workflow_root
from luciola.settings import unknown_name
from luciola.settings.documents import read_yaml

QUEUED_RULES = ("label", "train", "search")
_RULES = (
    *QUEUED_RULES,
    "seed",
    "collect",
    "select",
    "report",
    "landscape",
    "study_run",
    "study",
    "validation_run",
    "validation",
)


def _mapping(section: Any) -> dict[str, Any]:
    """Snakemake also takes a section as a list of `name=value` or `rule:name=value`."""
    if isinstance(section, Mapping):
        return dict(section)
    result: dict[str, Any] = {}
    for entry in [section] if isinstance(section, str) else section or ():
        key, _, value = entry.partition("=")
        rule, _, name = key.rpartition(":")
        (result.setdefault(rule, {}) if rule else result)[name] = value
    return result


def _evaluate(value: Any, attempt: int, threads: int) -> Any:
    """As Snakemake does: a Python expression if it is one, and else plain text."""
    if not isinstance(value, str):
        return value
    value = os.path.expandvars(value)
    try:
        return eval(value, {"attempt": attempt, "threads": threads})
    except NameError as error:
        return None if error.name in ("wildcards", "input") else value  # known only for a real job
    except Exception:
        return value


@dataclass(frozen=True)
class Profile:
    path: Path
    options: dict[str, Any]

    @classmethod
    def find(cls, name: str) -> Self:
        shipped = {path.name: path for path in (workflow_root() / "profiles").iterdir()}
        path = Path(name) if (Path(name) / "config.yaml").exists() else shipped.get(name)
        if path is None:
            raise LuciolaError(
                f"--profile {name} is no folder with a config.yaml, nor a shipped profile; "
                + unknown_name(name, shipped)
            )
        if not isinstance(options := read_yaml(path / "config.yaml") or {}, dict):
            raise LuciolaError(f"cannot read {path / 'config.yaml'}: it needs `key: value` lines")
        for section in ("set-resources", "set-threads", "groups"):
            for rule in _mapping(options.get(section)).keys() - _RULES:
                advice = unknown_name(rule, _RULES)
                raise LuciolaError(f"{path / 'config.yaml'}: {section}.{rule} is no rule; {advice}")
        return cls(path.absolute(), options)

    @property
    def uses_slurm(self) -> bool:
        return self.options.get("executor") == "slurm"

    @property
    def uses_conda(self) -> bool:
        return "conda" in str([self.options.get(k) for k in ("sdm", "software-deployment-method")])

    def group(self, rule: str) -> str | None:
        return _mapping(self.options.get("groups")).get(rule)

    def threads(self, rule: str) -> int:
        threads = _evaluate(_mapping(self.options.get("set-threads")).get(rule), 1, 1)
        return threads if isinstance(threads, int) else 1

    def resources(self, rule: str, attempt: int = 1) -> dict[str, Any]:
        own = _mapping(self.options.get("set-resources")).get(rule)
        asked = _mapping(self.options.get("default-resources")) | _mapping(own)
        return {name: _evaluate(v, attempt, self.threads(rule)) for name, v in asked.items()}
