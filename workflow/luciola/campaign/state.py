"""A campaign's folder and settings, from which a step gets its problems, ledger and target."""

import json
import platform
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from luciola import __version__
from luciola.campaign.budget import equal_share
from luciola.campaign.folder import FORMAT, PLAN, Folder
from luciola.campaign.givens import Givens, calculation_name
from luciola.campaign.ledger import Ledger
from luciola.campaign.ownership import ResultFiles
from luciola.campaign.plan import Plan
from luciola.campaign.problem import Problem, random_numbers
from luciola.errors import DamagedError
from luciola.settings import Settings
from luciola.settings.formulas import numbers_of
from luciola.settings.loading import second_settings
from luciola.settings.shares import by_problem
from luciola.store.atomic import write_atomically
from luciola.store.frames import read_frames, write_frames
from luciola.store.theory import CODE, changes, declaration, is_the_factorys, shareable
from luciola.structures.frame import RERANK, Frame
from luciola.structures.spaces import make_space, make_support, support_record
from luciola.structures.spaces.base import Space
from luciola.structures.substrate import Substrate
from luciola.targets import make_target
from luciola.targets.base import Target

if TYPE_CHECKING:
    from luciola.campaign.data import UsersData

ATOMS = ("system.formula", "system.substrate")  # physics, but no part of the level of theory


@dataclass(frozen=True, eq=False)
class Campaign:
    folder: Folder
    settings: Settings
    recorded_physics: dict[str, Any] | None = None  # spares a reader the POTCARs
    recorded_support: dict[str, Any] | None = None  # and the user's file, which may change
    recorded_seconds: dict[str, str] | None = None  # the theories of `rerank`
    recorded_format: int = FORMAT
    calculator: Any = None  # an ASE calculator that stands for the target

    @classmethod
    def load(cls, root: Path = Path(), calculator: Any = None) -> Self:
        """The campaign in `root`, with the settings of its latest run."""
        folder = Folder(root.absolute())
        record = folder.record()
        try:
            settings = Settings.model_validate(record["settings"])
        except ValueError:
            raise DamagedError(f"{folder.settings} is damaged") from None
        more = record.get("substrate"), record.get("second_theories"), record["format_version"]
        return cls(folder, settings, shareable(record["physics"]), *more, calculator)

    def save(self) -> None:
        record = {
            "format_version": FORMAT,
            "physics": self.physics,
            "settings": self.settings.model_dump(mode="json"),
            "substrate": support_record(self.support),
            "second_theories": self.second_theories,
            "versions": _versions(),
        }
        self.results.open_register()
        if self.settings.seeds:
            write_frames(self.folder.copy_of("seeds"), self.givens.seeds)
        if self.settings.data:
            write_frames(self.folder.copy_of("data"), self.givens.data)
        text = json.dumps(record, indent=2) + "\n"
        write_atomically(self.folder.settings, text, private=bool(self.settings.secrets))

    @cached_property
    def results(self) -> ResultFiles:
        return ResultFiles(self.folder.root)

    def publish(self, name: str, content: bytes | str, problem: str = "") -> None:
        """Write a file of results/."""
        self.results.write(self.folder.result(name, problem), content)

    def _copy_of(self, name: str) -> list[Frame]:
        return read_frames(self.folder.copy_of(name, self.recorded_format))

    @cached_property
    def support(self) -> Substrate | None:
        return make_support(self.settings.system, self.recorded_support)

    @cached_property
    def users_data(self) -> UsersData:
        """As read from their files."""
        from luciola.campaign.data import read_data

        return read_data(self.settings, self.theory, set(self.space.numbers.tolist()))

    @cached_property
    def givens(self) -> Givens:
        """Jobs go by the folder's copies of the data and the seeds."""
        settings, data, seeds = self.settings, [], []
        if settings.data:
            data = self._copy_of("data") if self.recorded_physics else self.users_data.frames
        if settings.seeds and self.recorded_physics:
            seeds = self._copy_of("seeds")
        elif settings.seeds:
            from luciola.campaign.seeds import read_seeds

            seeds = read_seeds(settings, self.space)
        return Givens(settings, self.theory, data, seeds)

    @cached_property
    def second_targets(self) -> dict[str, Campaign]:
        """This campaign under each target of `rerank`."""
        return {
            second.name: Campaign(
                self.folder,
                second_settings(self.settings, second),
                None,
                support_record(self.support),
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
        return replace(make_space(self.settings, self.support), span=self.target.span)

    @cached_property
    def target(self) -> Target:
        target = make_target(self.settings, self.support, self.calculator)
        target.take_up(self.recorded_physics or self.folder.record_if_whole().get("physics") or {})
        return target

    @cached_property
    def physics(self) -> dict[str, Any]:
        """The settings that all labels share, by dotted key."""
        return self.recorded_physics or self.present_physics()

    def present_physics(self) -> dict[str, Any]:
        system, target = self.settings.system, self.settings.target
        return {
            "system.formula": system.recorded_formula,
            "system.substrate": self.space.support_name,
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

    def named(self, index: int, frame: Frame) -> Frame:
        """Ready to be requested in that round."""
        theory = frame.theory or self.theory
        name = calculation_name(index, theory, frame.numbers, frame.positions)
        return replace(frame, round=index, relaxation=name, theory=theory)

    def plan(self, index: int) -> Plan:
        return Plan.load(self.folder.path(PLAN, index), self.settings.system.spin)

    def ledger(self, through: int | None = None) -> Ledger:
        """Of rounds 0 to `through`; or of all, with the finished calls of the open one."""
        if through is not None:
            return Ledger.of([*self.folder.collected(through)], self.settings.verification)
        calls = [*self.folder.collected(self.folder.last_collected()), *self.folder.uncollected()]
        return Ledger.of(calls, self.settings.verification)

    def problems(self) -> list[Problem]:
        shares = by_problem(self.settings, self._share).items()
        return [Problem(n, self.space.with_placed(own.system.numbers), own) for n, own in shares]

    def _share(self) -> int:
        """Of what the references leave of the budget, and formulas that are no longer asked for."""
        settings, ledger = self.settings, self.ledger(self.folder.last_collected())
        placed = (self.space.placed_in(call) for call in ledger.stored if call.is_candidate)
        used = Counter(tuple(numbers.tolist()) for numbers in placed)
        planned = sum(reference.calls for reference in settings.references_to_compute)
        left = settings.budget.target_calls - max(planned, len(ledger) - used.total())
        spent = [used.pop(tuple(numbers_of(each)), 0) for each in settings.system.formulas]
        return equal_share(left - used.total(), spent)

    def rng(self, index: int, step: str) -> np.random.Generator:
        return random_numbers(self.settings.seed, index, step)


def _versions() -> dict[str, str]:
    from importlib.metadata import PackageNotFoundError, version

    versions = {"luciola": __version__, "python": platform.python_version()}
    for package in ("snakemake", "torch", "ase", "numpy", "pymatgen", "tblite", "gpaw"):
        with suppress(PackageNotFoundError):
            versions[package] = version(package)
    return versions
