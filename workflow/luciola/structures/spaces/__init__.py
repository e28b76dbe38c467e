"""Where the atoms may be: one class for each kind of space."""

from collections.abc import Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any

import numpy as np

from luciola.errors import LuciolaError
from luciola.settings import Settings
from luciola.settings.formulas import MAX_ELEMENTS
from luciola.settings.system import MAX_SLAB_ATOMS, System
from luciola.structures.frame import Array
from luciola.structures.spaces.base import Space, atomic_radii
from luciola.structures.substrate import Substrate

# The first that suits is taken. They go by name, since they use modules that import `base`.
KINDS = (f"{__name__}.slab:OnSlab", f"{__name__}.free:FreeCluster")


def make_support(system: System, record: dict[str, Any] | None = None) -> Substrate | None:
    """What the atoms are placed on. A `record` outranks the user's file, which may change."""
    from luciola.structures.slabs import make_substrate

    if record:
        return Substrate.from_record(record)
    return make_substrate(system.substrate) if system.substrate else None


def support_record(support: Substrate | None) -> dict[str, Any] | None:
    return support.record() if support else None


def space_of(
    placed: Sequence[int] | Array, substrate: Substrate | None = None, system: System | None = None
) -> Space:
    kind = next(kind for kind in map(resolve_name, KINDS) if kind.suits(substrate, system))
    numbers = np.array([*(substrate.numbers if substrate else ()), *placed])
    return kind(numbers, atomic_radii(numbers, system.radii if system else {}), substrate=substrate)


def make_space(settings: Settings, substrate: Substrate | None = None) -> Space:
    system = settings.system
    space = space_of(system.numbers, substrate, system)
    numbers, region = space.numbers, None if system.region is None else np.array(system.region)
    if len(numbers) > MAX_SLAB_ATOMS or len(set(numbers)) > MAX_ELEMENTS:
        raise LuciolaError(
            f"system: with the substrate there are {len(numbers)} atoms of {len(set(numbers))} "
            f"elements; the limits are {MAX_SLAB_ATOMS} and {MAX_ELEMENTS}"
        )
    try:
        system.check_against(numbers[~space.placed].tolist())
    except ValueError as error:
        raise LuciolaError(f"system: {error}") from None
    return replace(space, region=region, min_distance=settings.search.min_distance).configured(
        system
    )
