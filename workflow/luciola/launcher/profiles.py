"""Snakemake profiles: where they are, and what they ask for each rule.

Snakemake's own parser reads them, so that a check sees what a run would.
"""

import io
from argparse import Namespace
from collections.abc import Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from luciola.errors import LuciolaError
from luciola.launcher import needs
from luciola.launcher.layout import workflow_root
from luciola.settings import unknown_name
from luciola.settings.documents import read_yaml

_LOCAL_RULES = (
    "seed",
    "collect",
    "select",
    "report",
    "landscape",
    "study",
    "comparison",
    "validation",
)
_NOT_FOR_CAMPAIGNS = ("dryrun", "touch", "slurm-jobstep")


def _parse(path: Path, given: Sequence[str]) -> Namespace:
    from snakemake.cli import parse_args
    from snakemake.profiles import ProfileConfigFileParser
    from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

    registry, file = ExecutorPluginRegistry(), path / "config.yaml"
    snakefile = workflow_root() / "Snakefile"
    usable = sorted(set(registry.get_registered_plugins()).difference(_NOT_FOR_CAMPAIGNS))
    read_yaml(file)  # to refuse a repeated key, which Snakemake lets erase the first
    try:
        with redirect_stderr(io.StringIO()) as said, file.open() as stream:
            executor = ProfileConfigFileParser().parse(stream).get("executor", "local")
            if executor in usable:
                parsed = parse_args([f"--snakefile={snakefile}", f"--profile={path}", *given])[1]
                plugin = registry.get_plugin(parsed.executor or "local")
                parsed.executor_settings = plugin.get_settings(parsed)
                return parsed
    except (SystemExit, Exception) as error:
        reason = said.getvalue().partition(": error: ")[2].strip() or error
        raise LuciolaError(f"Snakemake refuses {' '.join([str(file), *given])}: {reason}") from None
    if executor in _NOT_FOR_CAMPAIGNS:
        raise LuciolaError(f"{file}: the executor `{executor}` cannot run a campaign")
    raise LuciolaError(
        f"{file}: the executor `{executor}` is not installed. Install its Snakemake plugin, "
        f"or choose from: {', '.join(usable)}"
    )


def _value(name: str, resource: Any, attempt: int, threads: int) -> Any:
    """For a campaign's first job, and inputs of no size."""
    from snakemake.iocontainers import InputFiles, Wildcards

    wildcards = dict.fromkeys(("job", "key", "algorithm", "replicate", "model", "split"), "0")
    try:
        return resource.evaluate(
            Wildcards(fromdict=wildcards | {"round": "0000"}),
            input=InputFiles(),
            attempt=attempt,
            threads=threads,
            rulename="",
            async_run=None,
        ).value
    except Exception as error:  # an expression may raise anything
        reason = " ".join(str(error).partition("Additional quoting")[0].split())
        raise LuciolaError(f"cannot work out `{name}`: {reason}") from None


@dataclass(frozen=True)
class Profile:
    path: Path
    parsed: Namespace | None = None  # the shipped local profile is not worth importing Snakemake

    @classmethod
    def find(cls, name: str, given: Sequence[str] = ()) -> Self:
        """`given` are options for Snakemake, which outrank the profile's."""
        shipped = {path.name: path for path in (workflow_root() / "profiles").iterdir()}
        path = Path(name) if (Path(name) / "config.yaml").exists() else shipped.get(name)
        if path is None:
            raise LuciolaError(
                f"--profile {name} is no folder with a config.yaml, nor a shipped profile; "
                + unknown_name(name, shipped)
            )
        if path == shipped["local"] and not given:
            return cls(path.absolute())
        profile = cls(path.absolute(), _parse(path.absolute(), given))
        rules = (*needs.THREADS, *_LOCAL_RULES)
        for section in ("set-resources", "set-threads", "groups"):
            for rule in profile._section(section).keys() - rules:
                advice = unknown_name(rule, rules)
                raise LuciolaError(f"{path / 'config.yaml'}: {section}.{rule} is no rule; {advice}")
        return profile

    def option(self, name: str) -> Any:
        return getattr(self.parsed, name.replace("-", "_"), None)

    def _section(self, name: str) -> dict[str, Any]:
        return dict(self.option(name) or {})

    @property
    def uses_slurm(self) -> bool:
        return self.option("executor") == "slurm"

    @property
    def uses_conda(self) -> bool:
        methods = [method.name for method in self.option("software-deployment-method") or ()]
        return "CONDA" in methods or bool(self.option("use-conda"))

    @property
    def missing_limits(self) -> list[str]:
        """Options without which Snakemake would not start."""
        is_local = self.option("executor") in (None, "local")
        if not self.parsed or self.option("jobs") or (is_local and self.option("cores")):
            return []
        return ["--cores=all"] if is_local else ["--jobs=20"]

    def group(self, rule: str) -> str | None:
        return self._section("groups").get(rule)

    def threads(self, rule: str, attempt: int = 1) -> int:
        if (asked := self._section("set-threads").get(rule)) is None:
            return needs.THREADS[rule]
        if not isinstance(threads := _value("set-threads", asked, attempt, 1), int):
            raise LuciolaError(f"`set-threads` needs a whole number, not {threads!r}")
        return threads

    def resources(self, rule: str, attempt: int = 1) -> dict[str, Any]:
        """The rule's own time and memory outrank `default-resources`."""
        threads, own = self.threads(rule, attempt), needs.resources(rule, attempt)
        asked = {k: v for k, v in self._section("default-resources").items() if k not in own}
        asked |= dict(self._section("set-resources").get(rule, {}))
        values = own | {name: _value(name, v, attempt, threads) for name, v in asked.items()}
        return {name: value for name, value in values.items() if value is not None}
