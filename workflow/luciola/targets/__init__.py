"""The expensive methods whose minima are wanted."""

from typing import Any

from luciola.settings import Settings
from luciola.structures.substrate import Substrate
from luciola.targets.base import NoTarget, Target
from luciola.targets.calculators import Emt, Xtb
from luciola.targets.factory import Factory
from luciola.targets.gpaw import Gpaw
from luciola.targets.instance import Instance
from luciola.targets.vasp.target import Vasp

_KINDS: dict[str, type[Target]] = {
    "vasp": Vasp,
    "gpaw": Gpaw,
    "xtb": Xtb,
    "emt": Emt,
    "ase": Factory,
    "none": NoTarget,
}


def make_target(
    settings: Settings, substrate: Substrate | None = None, calculator: Any = None
) -> Target:
    """Cheap: a target imports its packages only when it computes."""
    if settings.target.calculator == "object":
        return Instance(settings, substrate, calculator)
    return _KINDS[settings.target.calculator](settings, substrate)
