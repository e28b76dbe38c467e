"""The expensive methods whose minima are wanted."""

from pathlib import Path
from typing import Any, Protocol

from luciola.settings import Settings
from luciola.structures.frame import Frame
from luciola.targets.calculators import Emt, Factory, Xtb


class Target(Protocol):
    def physics(self) -> dict[str, Any]:
        """Every option that changes the answer, by dotted key, defaults included."""

    def check(self) -> None:
        """Raise `LuciolaError` for whatever would fail in every call."""

    def label(self, frame: Frame, workdir: Path) -> Frame:
        """One call: `frame` with its energy and forces. A failure raises."""


def make_target(settings: Settings) -> Target:
    kinds: dict[str, Any] = {"xtb": Xtb, "emt": Emt, "ase": Factory}
    return kinds[settings.target.calculator](settings)
