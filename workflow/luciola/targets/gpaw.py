"""GPAW as the target. It runs as a program of its own, serial or on the job's MPI ranks."""

import json
import math
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from luciola.errors import LuciolaError
from luciola.settings.programs import GpawOptions
from luciola.structures.frame import ATOM, Array, Frame
from luciola.targets import program
from luciola.targets.base import Run
from luciola.targets.moments import starting_moments
from luciola.targets.room import boxed

_NUMERICAL = {"maxiter", "mixer", "eigensolver", "convergence", "nbands", "parallel", "random"}
_NUMERICAL |= {"legacy_gpaw"}  # which of its two implementations runs
_OURS = {"mode", "xc", "basis", "h", "gpts", "kpts", "charge", "spinpol", "occupations", "txt"}
_EDGE = 5.0  # Å between a slab's outermost atoms and the ends of the grid


def _direct_minimisation(mode: str) -> dict[str, Any]:
    """With whole orbitals, which in an open d shell change places for ever under mixing."""
    solver: dict[str, Any] = {"eigensolver": {"name": "etdm-fdpw", "converge_unocc": False}}
    if mode == "lcao":
        solver = {"eigensolver": {"name": "etdm-lcao"}, "nbands": "nao"}
    return solver | {"occupations": {"name": "fixed-uniform"}, "mixer": {"backend": "no-mixing"}}


class Gpaw(program.Program):
    Options = GpawOptions
    options: GpawOptions
    _is_atom = False

    def physical_options(self) -> dict[str, Any]:
        resolution = {"lcao": {"basis", "h"}, "fd": {"h"}, "pw": {"cutoff"}}[self.options.mode]
        keys = {"xc", "mode", "smearing", "spin_polarised"} | resolution
        own = {f"keywords.{k}": v for k, v in self.options.keywords.items() if k not in _NUMERICAL}
        return self.options.model_dump(include=keys) | own

    def check(self) -> None:
        program.require_elements("options.moments", self.options.moments, self.numbers)
        self._require_collinear_substrate()
        self.programs()
        for key in _OURS & self.options.keywords.keys():
            raise LuciolaError(f"target.options.keywords.{key}: follows from the other settings")
        if self.system.spin and not self.options.spin_polarised:
            raise LuciolaError("system.spin: unpaired electrons need target.options.spin_polarised")

    def for_reference(self, frame: Frame) -> Self:
        twin = super().for_reference(frame)
        twin._is_atom = frame.purpose == ATOM
        if twin.system.spin:
            twin.options = self.options.model_copy(update={"spin_polarised": True})
        return twin

    def programs(self) -> list[list[str]]:
        name, *rest = self._words("command")
        # An environment that was never activated is not on the PATH.
        return [[shutil.which(name, path=Path(sys.executable).parent) or name, *rest]]

    def _placed(self, frame: Frame) -> tuple[Array, Array, list[bool]]:
        """Positions, cell and periodicity. A slab stands upright."""
        positions = frame.positions
        if self.crystal is not None:
            return positions, frame.cell, [True] * 3
        if not (slab := self.substrate):
            pbc = [self.options.mode == "pw"] * 3
            return *boxed(positions, self.box), pbc
        floor = slab.top - slab.thickness - _EDGE
        height = slab.thickness + slab.headroom + 2 * _EDGE
        cell = np.vstack([slab.cell[slab.plane.pbc] @ slab.axes.T * [1, 1, 0], [0, 0, height]])
        return positions @ slab.axes.T - [0, 0, floor], cell, [True, True, False]

    def write_inputs(self, run: Run) -> None:
        options, spin = self.options, self.system.spin
        # With a spin, GPAW holds the total at its starting value.
        moments = starting_moments(run.frame.numbers, options.moments, self.substrate, spin)
        if spin is None:
            # GPAW shares the charge among the atoms, and refuses more moment than an atom has left.
            moments *= max(1 - abs(self.system.charge) / len(moments), 0.1)
        polarised = options.spin_polarised and (spin != 0 or bool(self._substrates_moments()))
        is_atom, plane_waves = run.frame.purpose == ATOM, options.mode == "pw"
        width = min(options.smearing, program.ATOM_SMEARING) if is_atom else options.smearing
        fixed = polarised and spin is not None
        keywords: dict[str, Any] = {
            "mode": {"name": "pw", "ecut": options.cutoff} if plane_waves else options.mode,
            "xc": options.xc,
            "basis": options.basis,
            "charge": self.system.charge,
            "spinpol": polarised,
            "occupations": {"name": "fermi-dirac", "width": width, "fixmagmom": fixed},
            "symmetry": "off",
            "maxiter": 200,
        }
        if is_atom:
            keywords["hund"] = polarised  # it starts from whole orbitals, not from a sphere
        positions, cell, pbc = self._placed(run.frame)
        if not plane_waves:
            # One cell and one grid for all structures: a changing spacing shifts the energy.
            step = 4 if any(run.frame.pbc) else 8
            edges = np.linalg.norm(cell if self.crystal is None else self.crystal, axis=1)
            keywords["gpts"] = [step * math.ceil(edge / options.h / step - 1e-9) for edge in edges]
        if self.crystal is not None:
            keywords |= {"kpts": {"size": self.mesh, "gamma": True}, "symmetry": {}}
        elif self.substrate:
            sizes = [*np.array(self.mesh)[self.substrate.plane.pbc].tolist(), 1]
            keywords |= {"kpts": {"size": sizes, "gamma": True}, "symmetry": {"point_group": False}}
            keywords["poissonsolver"] = {"dipolelayer": "xy"}
        atoms = {
            "numbers": run.frame.numbers.tolist(),
            "positions": positions.tolist(),
            "cell": cell.tolist(),
            "pbc": pbc,
            "magmoms": moments.tolist() if polarised else None,
        }
        keywords |= options.keywords
        if is_atom and run.mending:
            keywords |= _direct_minimisation(options.mode)
        request = {"atoms": atoms, "keywords": keywords}
        (run.workdir / "input.json").write_text(json.dumps(request, indent=1))
        shutil.copy(Path(__file__).with_name("gpaw_script.py"), run.workdir / "run.py")

    def label(self, run: Run) -> list[Frame]:
        self.write_inputs(run)
        status = program.execute([*self.programs()[0], "run.py"], run.workdir)
        said = program.last_words(run.workdir / program.STDERR)
        failed = replace(run.frame, error=f"GPAW failed (exit {status}): {said}")
        return self.recover(run) or [failed]

    def can_mend(self, workdir: Path) -> bool:
        return self._is_atom and (workdir / "result.json").exists()

    def recover(self, run: Run) -> list[Frame]:
        if not (path := run.workdir / "result.json").exists():
            return []
        result = json.loads(path.read_bytes())
        if "forces" in result:
            axes = self.substrate.axes if self.substrate else np.eye(3)
            result["forces"] = np.array(result["forces"]) @ axes
        return [replace(run.frame, **result)]
