"""What VASP and GPAW have in common: an outside program, on MPI ranks, with a box or a k-mesh."""

import math
import os
import re
import shlex
import subprocess
from abc import abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from ase.data import chemical_symbols

from luciola.errors import LuciolaError
from luciola.parallel import LAUNCHER
from luciola.settings import Settings, parse_options, unknown_name
from luciola.settings.programs import ProgramOptions
from luciola.structures.frame import BULK, Array, Frame
from luciola.structures.lattice import Lattice
from luciola.structures.substrate import Substrate
from luciola.targets.base import KilledError, Target
from luciola.targets.room import GAP, GAS_BOX, default_box

STDOUT, STDERR = "stdout.txt", "stderr.txt"
ATOM_SMEARING = 0.01  # eV; more would keep an open shell spherical, and its energy too high
_KILLED = {-1, -2, -9, -15, 129, 130, 137, 143}  # by HUP, INT, KILL or TERM; directly or as 128 + n
_NOISE = re.compile(r"I REFUSE TO CONTINUE|^[ERO# ]+$|^srun: (forcing|got|Job step|Terminating)")
_OUT_OF_MEMORY = re.compile(r"oom.kill|Out Of Memory")
# After these it is the launcher that kills the other ranks.
_OWN_ERROR = re.compile(r"MPI_A(bort|BORT)|forrtl: severe|Traceback|EEEEEEE|I REFUSE TO CONTINUE")


class Program(Target):
    Options: ClassVar[type[ProgramOptions]]
    has_mesh = True
    crystal: Array | None = None  # of a bulk reference: the cell that its mesh and grid are for

    def __init__(self, settings: Settings, substrate: Substrate | None) -> None:
        super().__init__(settings, substrate)
        self.options = parse_options(self.Options, settings)

    @cached_property
    def box(self) -> float:
        return self.options.box or default_box(self.settings, self.substrate)

    @property
    def span(self) -> float:
        return math.inf if self.substrate else self.box - GAP

    @property
    def mesh(self) -> tuple[int, int, int]:
        """Like VASP's KSPACING, except that vacuum gets one point."""
        if self.crystal is not None:
            lattice = Lattice(self.crystal, np.ones(3, bool))
        elif self.substrate:
            lattice = self.substrate.plane
        else:
            return 1, 1, 1
        lengths, counts = 2 * np.pi * np.linalg.norm(lattice.own_dual, axis=0), np.ones(3, int)
        counts[lattice.pbc] = np.ceil(lengths / self.options.kpoint_spacing - 1e-9)
        return int(counts[0]), int(counts[1]), int(counts[2])

    def for_reference(self, frame: Frame) -> Self:
        twin = super().for_reference(frame)
        if self.substrate:
            twin.box = GAS_BOX
        if frame.purpose == BULK:  # one mesh for all volumes, or the energy would jump
            from ase.build import bulk

            twin.crystal = bulk(chemical_symbols[frame.numbers[0]]).cell.array
        return twin

    @abstractmethod
    def physical_options(self) -> dict[str, Any]:
        """The physics beside the box or mesh, by key under `target.options`."""

    def physics(self) -> dict[str, Any]:
        if self.substrate and self.options.box:
            raise LuciolaError("target.options.box: a substrate brings its own cell")
        mesh = "×".join(map(str, self.mesh))
        room = {"kpoint_spacing": mesh} if self.substrate else {"box": self.box}
        options = self.physical_options() | room
        return {f"target.options.{k}": v for k, v in options.items()} | self._substrates_moments()

    def _words(self, key: str) -> list[str]:
        """A command as a list. No shell sees it, and a relative program path starts at `base`."""
        command, base = getattr(self.options, key), self.settings.target.base_directory
        try:
            program, *arguments = shlex.split(command)
        except ValueError:
            problem = f"cannot read {command!r} as a command"
            raise LuciolaError(f"target.options.{key}: {problem}") from None
        program = os.path.expandvars(program)
        return [str(base / Path(program).expanduser()) if "/" in program else program, *arguments]


def execute(command: list[str], workdir: Path) -> int:
    """Run on the job's ranks, and return the exit status."""
    launcher = shlex.split(os.environ.get(LAUNCHER, ""))
    with (workdir / STDOUT).open("wb") as out, (workdir / STDERR).open("wb") as err:
        status = subprocess.run(
            [*launcher, *command], cwd=workdir, stdin=subprocess.DEVNULL, stdout=out, stderr=err
        ).returncode
    said = "".join((workdir / name).read_text(errors="replace") for name in (STDOUT, STDERR))
    signalled = status in _KILLED and not _OWN_ERROR.search(said)
    if signalled or (status and _OUT_OF_MEMORY.search(said)):
        raise KilledError(f"{command[0]} was killed. {last_words(workdir / STDERR)}")
    return status


def last_words(*paths: Path) -> str:
    """The last few lines of each file, without the frames that programs draw around errors."""
    said = []
    for path in filter(Path.exists, paths):
        text = path.read_text(errors="replace")
        lines = (" ".join(line.strip(" |-=").split()) for line in text.splitlines())
        said += [line[:200] for line in lines if line and not _NOISE.search(line)][-3:]
    return " ".join(said)


def require_elements(
    key: str, given: Mapping[str, object], numbers: list[int], also: Iterable[str] = ()
) -> None:
    present = sorted({*(chemical_symbols[z] for z in numbers), *also})
    for symbol in given.keys() - present:
        advice = unknown_name(symbol, present)
        raise LuciolaError(f"target.{key}.{symbol}: not among the atoms; {advice}")
