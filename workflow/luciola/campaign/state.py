"""A campaign's folder and settings, as every step sees them."""

import gc
import hashlib
import json
import platform
import sys
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from ase.data import chemical_symbols

from luciola import __version__
from luciola.campaign.folder import FORMAT, PLAN, Folder, round_name
from luciola.campaign.ownership import ResultFiles
from luciola.campaign.plan import Plan
from luciola.campaign.usage import metered
from luciola.errors import DamagedError, LuciolaError
from luciola.search.isomers import accepted
from luciola.settings import Settings
from luciola.settings.loading import second_settings
from luciola.settings.reservoirs import needed_references
from luciola.store.atomic import write_atomically
from luciola.store.frames import read_frames, write_frames
from luciola.store.theory import CODE, changes, declaration, is_the_factorys, shareable
from luciola.structures.frame import ATOM, RERANK, Array, Frame
from luciola.structures.slabs import make_substrate
from luciola.structures.spaces import make_space
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate
from luciola.targets import make_target
from luciola.targets.base import KilledError, Target

if TYPE_CHECKING:
    from luciola.campaign.data import Earlier

ATOMS = ("system.formula", "system.substrate")  # physics, but no part of the level of theory


@dataclass(frozen=True, eq=False)
class Campaign:
    folder: Folder
    settings: Settings
    recorded_physics: dict[str, Any] | None = None  # spares a reader the POTCARs
    recorded_substrate: dict[str, Any] | None = None  # and the user's file, which may change
    recorded_seconds: dict[str, str] | None = None  # the theories of `rerank`
    recorded_format: int = FORMAT

    @classmethod
    def load(cls, root: Path = Path()) -> Self:
        """The campaign in `root`, with the settings of its latest run."""
        folder = Folder(root.absolute())
        record = folder.record()
        try:
            settings = Settings.model_validate(record["settings"])
        except ValueError:
            raise DamagedError(f"{folder.settings} is damaged") from None
        more = record.get("substrate"), record.get("second_theories"), record["format_version"]
        return cls(folder, settings, shareable(record["physics"]), *more)

    def save(self) -> None:
        record = {
            "format_version": FORMAT,
            "physics": self.physics,
            "settings": self.settings.model_dump(mode="json"),
            "substrate": self.substrate_record,
            "second_theories": self.second_theories,
            "versions": _versions(),
        }
        self.results.open_register()
        if self.settings.seeds:
            write_frames(self.folder.copy_of("seeds"), self.seeds)
        if self.settings.data:
            write_frames(self.folder.copy_of("data"), self.data)
        text = json.dumps(record, indent=2) + "\n"
        write_atomically(self.folder.settings, text, private=bool(self.settings.secrets))

    @cached_property
    def results(self) -> ResultFiles:
        return ResultFiles(self.folder.root)

    def publish(self, name: str, content: bytes | str) -> None:
        """Write a file of results/."""
        self.results.write(self.folder.result(name), content)

    def _copy_of(self, name: str) -> list[Frame]:
        return read_frames(self.folder.copy_of(name, self.recorded_format))

    @cached_property
    def substrate(self) -> Substrate | None:
        if self.recorded_substrate:
            return Substrate.from_record(self.recorded_substrate)
        slab = self.settings.system.substrate
        return make_substrate(slab) if slab else None

    @property
    def substrate_record(self) -> dict[str, Any] | None:
        return self.substrate.record() if self.substrate else None

    @cached_property
    def earlier(self) -> Earlier:
        """The user's data, read from their files."""
        from luciola.campaign.data import read_earlier

        return read_earlier(self.settings, self.theory, set(self.space.numbers.tolist()))

    @cached_property
    def data(self) -> list[Frame]:
        """Its frames. Jobs go by the folder's copy."""
        if not self.settings.data:
            return []
        return self._copy_of("data") if self.recorded_physics else self.earlier.frames

    @cached_property
    def seeds(self) -> list[Frame]:
        """The user's known structures. Jobs go by the folder's copy."""
        if not self.settings.seeds:
            return []
        if self.recorded_physics:
            return self._copy_of("seeds")
        from luciola.campaign.seeds import read_seeds

        return read_seeds(self.settings, self.space)

    @cached_property
    def second_targets(self) -> dict[str, Campaign]:
        """This campaign under each target of `rerank`."""
        return {
            second.name: Campaign(
                self.folder, second_settings(self.settings, second), None, self.substrate_record
            )
            for second in self.settings.rerank.targets
        }

    @cached_property
    def second_theories(self) -> dict[str, str]:
        """As their calls so far spell them, where that is the same physics."""
        if self.recorded_seconds or not self.second_targets:
            return self.recorded_seconds or {}
        calls = (c for index in self.folder.rounds() for c in self.folder.surviving_calls(index))
        used = [*dict.fromkeys(call.theory for call in calls if call.purpose == RERANK)]
        used += (self.folder.record_if_whole().get("second_theories") or {}).values()
        return {
            name: next((old for old in used if not second.changes_since(old)), second.theory)
            for name, second in self.second_targets.items()
        }

    def second_target(self, theory: str) -> Campaign | None:
        names = (name for name, recorded in self.second_theories.items() if recorded == theory)
        return next((self.second_targets[name] for name in names), None)

    @cached_property
    def space(self) -> Space:
        return replace(make_space(self.settings, self.substrate), span=self.target.span)

    @cached_property
    def target(self) -> Target:
        target = make_target(self.settings, self.substrate)
        target.take_up(self.recorded_physics or self.folder.record_if_whole().get("physics") or {})
        return target

    @cached_property
    def physics(self) -> dict[str, Any]:
        """The settings that all labels share, by dotted key."""
        return self.recorded_physics or self.present_physics()

    def present_physics(self) -> dict[str, Any]:
        system, target = self.settings.system, self.settings.target
        elements = ", ".join(chemical_symbols[z] for z in sorted(set(system.numbers)))
        return {
            # A sweep may gain and lose formulas, but its elements decide the model and the cutoff.
            "system.formula": f"a sweep of {elements}" if system.is_sweep else system.formula,
            "system.substrate": self.substrate and str(self.substrate),
            "system.charge": system.charge,
            "system.spin": system.spin,
            "target.calculator": target.calculator,
            "target.factory": target.factory,
            **shareable(self.target.physics()),
        }

    @cached_property
    def theory(self) -> str:
        """The level of theory, as stored with each label."""
        method = {k: v for k, v in self.physics.items() if k not in ATOMS and v is not None}
        return json.dumps(method, sort_keys=True)

    def changes_since(self, theory: str) -> dict[str, tuple[Any, Any]]:
        """How the physics differs from a label's record, less what the user has declared alike."""
        old, new = json.loads(theory), json.loads(self.theory)
        changed = changes(old, new)
        if CODE not in new or self.settings.target.same_theory != declaration(new):
            return changed
        return {key: pair for key, pair in changed.items() if not is_the_factorys(key, old, new)}

    @cached_property
    def secrets(self) -> list[str]:
        """Of the options, and of a factory's code. For a label job, which has the target."""
        return [*self.settings.secrets, *self.target.secrets()]

    def calculation_name(
        self, index: int, numbers: Array, positions: Array, theory: str = ""
    ) -> str:
        """Names a label job by its structure and physics. The round tells retries apart."""
        content = (theory or self.theory).encode() + numbers.tobytes() + positions.tobytes()
        return f"{round_name(index)}-{hashlib.sha256(content).hexdigest()[:12]}"

    def labels(self, calls: Iterable[Frame]) -> list[Frame]:
        return accepted(calls, self.settings.verification)

    def atom_energies(self, calls: Iterable[Frame]) -> dict[int, float]:
        """Of the isolated atoms: the user's, or else the target's."""
        calls = [*self.data, *calls]
        computed = {int(c.numbers[0]): c.energy for c in calls if c.purpose == ATOM and not c.error}
        given = {
            reference.number: self.settings.references[reference.name]
            for reference in needed_references(self.settings.system)
            if reference.kind == ATOM and reference.name in self.settings.references
        }
        return computed | self.settings.surrogate.atom_energies_by_number | given

    def plan(self, index: int) -> Plan:
        return Plan.load(self.folder.path(PLAN, index))

    def calls(self, through: int) -> list[Frame]:
        return self.folder.calls(through)

    def own(self, frames: list[Frame]) -> list[Frame]:
        """Those that belong to this campaign, which for a sweep's member are not all."""
        return frames

    def neighbours(self, through: int) -> list[Frame]:
        """The labels of a sweep's other formulas."""
        return []

    def rests(self, index: int) -> bool:
        """Whether the rounds go on without this formula, after plan `index`."""
        return False

    def rng(self, index: int, step: str) -> np.random.Generator:
        """Random numbers that depend on nothing but the seed, the round and the step."""
        return np.random.default_rng([self.settings.seed, index, zlib.crc32(step.encode())])


def _versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {"luciola": __version__, "python": platform.python_version()}
    for package in ("snakemake", "torch", "ase", "numpy", "pymatgen", "tblite", "gpaw"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions


def run_step(step: Callable[..., None]) -> None:
    """A rule's entry: the campaign is the working directory."""
    try:
        campaign = Campaign.load()
        with metered(campaign.folder, step.__name__):
            step(campaign, *(int(word) if word.isdigit() else word for word in sys.argv[1:]))
    except (LuciolaError, KilledError) as error:
        sys.exit(f"luciola: {error}")
    # Tearing torch down takes longer than a small step's work.
    gc.freeze()
